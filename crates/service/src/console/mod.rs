//! The console: each handler calls use cases as its [`viewer::Viewer`], and fills a template.

mod approvals;
mod assets;
mod diff;
mod evals;
mod findings;
mod forms;
mod patch;
mod releases;
mod render;
mod runs;
mod sessions;
mod sign_in;
mod steering;
mod tasks;
mod timeline;
mod viewer;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::HeaderValue;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{Redirect, Response};
use axum::routing::{any, get, post};

use crate::{Kind, Service};

const HOME: &str = "/console/runs";
const SIGN_IN: &str = "/console/sign-in";
/// Small, because thousands of unauthenticated clients may be sending one.
const MAX_SIGN_IN_BYTES: usize = 16 << 10;

/// With no trusted types allowed, not even our own script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn router(service: &Service) -> Router<Service> {
    let home = get(async || Redirect::to(HOME));
    let lost = async || Kind::NotFound.error("there is no such page. Check the address");
    Router::new()
        .route(HOME, get(runs::list))
        .route("/console/runs/new", get(tasks::form).post(tasks::start))
        .route("/console/runs/{run}", get(runs::timeline))
        .route("/console/runs/{run}/steps/{step}", get(runs::step))
        .route("/console/runs/{run}/diff", get(runs::diff))
        .route("/console/runs/{run}/evidence", get(runs::evidence))
        .route("/console/runs/{run}/files/{*name}", get(runs::file))
        .route("/console/runs/{run}/delivery", get(steering::delivery))
        .route("/console/runs/{run}/{verb}", post(steering::act))
        .route("/console/approvals", get(approvals::inbox))
        .route("/console/approvals/{request}/{verb}", post(approvals::decide))
        .route("/console/releases", get(releases::list))
        .route("/console/releases/{release}", get(releases::show))
        .route("/console/releases/{release}/{verb}", post(releases::act))
        .route("/console/evals", get(evals::list))
        .route("/console/evals/{eval}", get(evals::show))
        .route("/console/evals/{eval}/cancel", post(evals::cancel))
        .route("/console/sign-out", post(sign_in::leave))
        .route("/console/{*rest}", any(lost))
        .route_layer(from_fn_with_state(service.clone(), viewer::admit))
        .route(
            SIGN_IN,
            get(sign_in::form).post(sign_in::enter).layer(DefaultBodyLimit::max(MAX_SIGN_IN_BYTES)),
        )
        .route("/console/assets/{name}", get(assets::serve))
        .route("/", home.clone())
        .route("/console", home.clone())
        .route("/console/", home)
        .route_layer(map_response(finish))
}

async fn finish(response: Response) -> Response {
    let mut response = render::as_error_page(response, None).await;
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        // With `no-referrer`, our own forms would have no `Origin`.
        ("referrer-policy", "same-origin"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
