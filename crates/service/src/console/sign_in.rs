//! Signing in with a token, and signing out.

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use minijinja::context;
use serde::Deserialize;

use super::forms::Fields;
use super::sessions::{self, SESSION_COOKIE, Secret};
use super::viewer::Viewer;
use super::{HOME, SIGN_IN, render};
use crate::{Kind, Result, Service};

/// Ties the form to a browser that has no session yet.
const VISITOR_COOKIE: &str = "donegate_visitor";

#[derive(Deserialize)]
pub(super) struct SignInQuery {
    #[serde(default)]
    next: String,
}

pub(super) async fn form(
    Query(wanted): Query<SignInQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let next = within_console(&wanted.next);
    // A cross-site link omits strict cookies, so this page redirects again from our own origin.
    if headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site") {
        return render::page("sign_in.html", context! { next, is_passing => true });
    }
    let visitor = Secret::sent(&headers, VISITOR_COOKIE).map_or_else(Secret::new, Ok)?;
    let page = render::page("sign_in.html", context! { next, csrf => visitor.csrf() })?;
    let cookie = visitor.cookie(VISITOR_COOKIE, &headers).to_string();
    Ok(([(header::SET_COOKIE, cookie)], page).into_response())
}

pub(super) async fn enter(State(service): State<Service>, request: Request) -> Result<Response> {
    let (headers, peer) = (request.headers().clone(), crate::api::peer(request.extensions())?);
    let form = Fields::of(request, Secret::sent(&headers, VISITOR_COOKIE).as_ref()).await?;
    let next = form.get("next");
    let next = within_console(&next);
    let token = form.get("token");
    let caller = peer.throttle(service.authenticate(token.trim_start_matches('\u{feff}'))).await;
    peer.set_authenticated(caller.is_ok());
    let caller = match caller {
        Err(error) if error.kind == Kind::Unauthenticated => {
            let values = context! { next, csrf => form.get("csrf"), error => error.message };
            let page = render::page("sign_in.html", values)?;
            return Ok((StatusCode::FORBIDDEN, page).into_response());
        }
        other => other?,
    };
    if let Some(earlier) = Secret::sent(&headers, SESSION_COOKIE) {
        sessions::end(&service, &earlier).await?;
    }
    let cookie = sessions::begin(&service, &caller).await?.cookie(SESSION_COOKIE, &headers);
    tracing::info!(by = caller.name, token = caller.token_id, "a session has begun");
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to(next)).into_response())
}

pub(super) async fn leave(viewer: Viewer, headers: HeaderMap) -> Result<Response> {
    sessions::end(&viewer.service, &viewer.session).await?;
    let mut cookie = viewer.session.cookie(SESSION_COOKIE, &headers);
    cookie.make_removal();
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to(SIGN_IN)).into_response())
}

/// Anyone can write a link to the sign-in, so it must not lead on to another site.
fn within_console(next: &str) -> &str {
    let is_ours = next.starts_with("/console/") && next.bytes().all(|it| it.is_ascii_graphic());
    if is_ours && !next.starts_with(SIGN_IN) { next } else { HOME }
}
