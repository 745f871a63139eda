//! The files that pages load, which are part of the binary.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use donegate_core::digest::Digest;

use crate::{Kind, Result};

pub(super) async fn serve(Path(name): Path<String>, asked: HeaderMap) -> Result<Response> {
    let (kind, content) = match name.as_str() {
        "console.css" => ("text/css; charset=utf-8", include_str!("assets/console.css")),
        "console.js" => ("text/javascript; charset=utf-8", include_str!("assets/console.js")),
        "icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return Err(Kind::NotFound.error("there is no such file. Reload the page")),
    };
    let tag = format!("\"{}\"", Digest::of(content).short());
    let headers =
        [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache"), (header::ETAG, &tag)];
    Ok(match asked.get(header::IF_NONE_MATCH).is_some_and(|held| *held == *tag) {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (headers, content).into_response(),
    })
}
