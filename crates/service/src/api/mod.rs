//! The REST API: each handler reads a request, calls one use case, and writes the reply.

mod approvals;
mod document;
mod evals;
mod extract;
mod files;
mod health;
mod output;
mod releases;
mod runs;
mod stream;
mod tokens;

use axum::routing::get;
use axum::{Json, Router};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{Kind, Service};
pub(crate) use extract::{BODY_TIMEOUT, peer};

pub const MAX_BODY_BYTES: usize = 1 << 20;

pub(crate) fn router() -> Router<Service> {
    let (api, paths) = routes().split_for_parts();
    let document = document::complete(&paths);
    api.route("/openapi.json", get(async move || Json(document)))
        .method_not_allowed_fallback(async || {
            Kind::WrongMethod.error("this path does not take that method. See /openapi.json")
        })
        .fallback(async || Kind::NotFound.error("there is no such path. See /openapi.json"))
}

fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(runs::submit_run, runs::list_runs))
        .routes(routes!(runs::show_run))
        .routes(routes!(runs::list_events))
        .routes(routes!(stream::follow_run))
        .routes(routes!(output::list_output))
        .routes(routes!(runs::diff_run))
        .routes(routes!(files::bundle_files))
        .routes(routes!(runs::note_applied))
        .routes(routes!(runs::show_evidence))
        .routes(routes!(runs::show_context))
        .routes(routes!(runs::cancel_run))
        .routes(routes!(runs::resume_run))
        .routes(routes!(runs::continue_run))
        .routes(routes!(runs::fork_run))
        .routes(routes!(runs::accept_run))
        .routes(routes!(runs::recheck_run))
        .routes(routes!(runs::deliver_run))
        .routes(routes!(approvals::list_approvals))
        .routes(routes!(approvals::approve))
        .routes(routes!(approvals::deny))
        .routes(routes!(approvals::answer))
        .routes(routes!(releases::create_release, releases::list_releases))
        .routes(routes!(releases::show_release))
        .routes(routes!(releases::diff_releases))
        .routes(routes!(releases::gate))
        .routes(routes!(releases::promote))
        .routes(routes!(releases::canary))
        .routes(routes!(releases::rollback))
        .routes(routes!(evals::start_eval, evals::list_evals))
        .routes(routes!(evals::show_eval))
        .routes(routes!(evals::cancel_eval))
        .routes(routes!(tokens::create_token, tokens::list_tokens))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(tokens::whoami))
        .routes(routes!(health::health))
        .routes(routes!(health::metrics))
}
