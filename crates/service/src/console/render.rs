//! Templates. Every value is HTML-escaped, and its invisible characters are shown as escapes.

use std::fmt::Write;
use std::sync::LazyLock;

use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use donegate_control::eval::percent;
use donegate_core::text::{inert, one_line};
use donegate_store::Store;
use minijinja::{Environment, HtmlEscape, Value, context, escape_formatter};

use super::viewer::Viewer;
use crate::{Error, Kind, Result};

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("templates/", $name)))),*] };
}

static ENGINE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_trim_blocks(true);
    engine.set_lstrip_blocks(true);
    engine.set_formatter(|out, state, value| match value.as_str().filter(|_| !value.is_safe()) {
        Some(text) => escape_formatter(out, state, &visible(text).into()),
        None if value.is_none() => Ok(()),
        None => escape_formatter(out, state, value),
    });
    engine.add_filter("exact", exact);
    engine.add_filter("prose", |text: &str| text.replace("\r\n", "\n").trim_end().to_owned());
    engine.add_filter("line", |text: &str, width: usize| one_line(text, width));
    engine.add_filter("words", |name: &str| name.replace('_', " "));
    engine.add_filter("sentence", sentence);
    engine.add_filter("percent", percent);
    engine.add_filter("dollars", dollars);
    engine.add_filter("grouped", grouped);
    engine.add_filter("duration", duration);
    engine.add_function("new_id", Store::new_id);
    // The names end in `.html`, which makes the engine escape every value.
    for (name, source) in templates!(
        "layout.html",
        "parts.html",
        "request.html",
        "items.html",
        "sign_in.html",
        "error.html",
        "runs.html",
        "task.html",
        "run.html",
        "steering.html",
        "delivery.html",
        "timeline.html",
        "step.html",
        "diff.html",
        "evidence.html",
        "approvals.html",
        "releases.html",
        "release.html",
        "canary.html",
        "evals.html",
        "eval.html",
        "plots.html"
    ) {
        engine.add_template(name, source).expect("the templates are valid");
    }
    engine
});

pub(super) fn page(template: &str, values: Value) -> Result<Response> {
    let html = ENGINE.get_template(template).and_then(|it| it.render(values)).map_err(|error| {
        Kind::Unavailable.error(format!("there is a bug in donegate: {error}. Please report it"))
    })?;
    Ok(Html(html).into_response())
}

/// Makes a page of an error, whether that is a use case's JSON or an extractor's plain text.
pub(super) async fn as_error_page(response: Response, viewer: Option<&Viewer>) -> Response {
    let kind = response.headers().get(header::CONTENT_TYPE);
    if response.status().as_u16() < 400
        || kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
    {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let body = axum::body::to_bytes(body, 1 << 20).await.unwrap_or_default();
    let message = serde_json::from_slice(&body)
        .map_or_else(|_| String::from_utf8_lossy(&body).into(), |error: Error| error.message);
    let frame = viewer.map_or_else(|| context! {}, Viewer::frame);
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    let page = page("error.html", context! { status => parts.status.as_u16(), message, ..frame });
    (parts.status, parts.headers, page).into_response()
}

/// Like [`inert`], and also escapes zero-width characters, except joiners, which some scripts need.
fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in inert(text).chars() {
        match c {
            '\u{ad}'
            | '\u{34f}'
            | '\u{115f}'
            | '\u{1160}'
            | '\u{17b4}'
            | '\u{17b5}'
            | '\u{180e}'
            | '\u{200b}'
            | '\u{2060}'..='\u{206f}'
            | '\u{3164}'
            | '\u{feff}'
            | '\u{ffa0}'
            | '\u{fff9}'..='\u{fffb}'
            | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e007f}' => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown
}

/// For text that a person approves: escapes are highlighted, so typed look-alikes stand apart.
fn exact(text: &str) -> Value {
    let (mut html, mut from) = (String::with_capacity(text.len()), 0);
    for (at, c) in text.match_indices(|c| !matches!(c, ' '..='~' | '\n' | '\t')) {
        let shown = visible(c);
        if shown != c {
            let _ = write!(html, "{}<mark>{shown}</mark>", HtmlEscape(&text[from..at]));
            from = at + c.len();
        }
    }
    let _ = write!(html, "{}", HtmlEscape(&text[from..]));
    Value::from_safe_string(html)
}

/// Formats a terminal message as a sentence: a capital, a full stop, and backticks as `<code>`.
fn sentence(message: &str) -> Value {
    let mut rest = message.trim_end_matches('.').chars();
    let first = rest.next().into_iter().flat_map(char::to_uppercase);
    let text = visible(&String::from_iter(first.chain(rest)));
    let parts = text.split('`').enumerate().map(|(position, part)| match position % 2 {
        0 => HtmlEscape(part).to_string(),
        _ => format!("<code>{}</code>", HtmlEscape(part)),
    });
    Value::from_safe_string(parts.chain([".".into()]).collect())
}

fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => "not metered".into(),
        Some(small) if small > 0.0 && small < 1.0 => format!("${small:.4}"),
        Some(cost) => format!("${cost:.2}"),
    }
}

fn grouped(number: u128) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..10 => format!("{seconds:.1} s"),
        whole @ 10..60 => format!("{whole} s"),
        whole @ 60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_however_a_template_prints_it() {
        let text = "<b a=\"'\">\u{202e}\u{1b}\u{200b}\u{e0041}`<i>`数据";
        for filter in ["", "|exact", "|prose", "|line(99)", "|sentence", "|words", "|list|join"] {
            let source = format!("{{{{ text{filter} }}}}");
            let html = ENGINE.render_named_str("it.html", &source, context! { text }).unwrap();
            let ours = ["<mark>", "</mark>", "<code>", "</code>"];
            let html = ours.iter().fold(html, |html, tag| html.replace(tag, ""));
            assert!(!html.contains(['<', '>', '"', '\'']), "{filter}: {html}");
            assert!(html.contains(r"\u{202e}\u{1b}\u{200b}\u{e0041}"), "{filter}: {html}");
            assert!(html.contains("数据"), "{filter}: {html}");
        }
    }
}
