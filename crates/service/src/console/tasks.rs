//! The form for a new task. It makes the same task that `POST /v1/runs` takes.

use axum::response::{IntoResponse, Redirect, Response};
use minijinja::context;
use serde_json::{Value, json};

use super::forms::{Fields, number_or_text};
use super::viewer::Viewer;
use crate::Result;
use crate::cases::Table;

pub(super) async fn form(viewer: Viewer) -> Result<Response> {
    page(&viewer, None).await
}

pub(super) async fn start(viewer: Viewer) -> Result<Response> {
    // With the key, even another server takes the same form only once.
    let key = viewer.form.identity("task").map(|it| it.to_string());
    match viewer.service.submit(&viewer.caller, task(&viewer.form), key.as_deref()).await {
        Ok(new) => {
            let run = new.result.run_id;
            Ok(Redirect::to(&format!("/console/runs/{run}?done=start")).into_response())
        }
        Err(error) => {
            let page = page(&viewer, Some(&error.message)).await?;
            Ok((error.kind.status(), page).into_response())
        }
    }
}

/// After an error, the form still holds what was typed.
async fn page(viewer: &Viewer, error: Option<&str>) -> Result<Response> {
    let choices = viewer.service.choices(&viewer.caller).await?;
    viewer.page("task.html", context! { choices, error, typed => viewer.form }).await
}

/// An empty field leaves its setting to the operator and the repository.
fn task(form: &Fields) -> Table {
    let text = |name: &str| form.given(name).map(Value::from);
    let number = |name: &str| form.given(name).map(number_or_text);
    let criteria = Some(form.lines("criteria")).filter(|it| !it.is_empty()).map(Value::from);
    let mut task = json!({});
    for (key, value) in [
        ("repo", text("repo")),
        ("revision", text("revision")),
        ("goal", text("goal")),
        ("criteria", criteria),
        ("release", text("release")),
        ("agent.model", text("model")),
        ("agent.preset", text("preset")),
        ("verify.command", text("verify")),
        ("verify.refactor", form.given("refactor").map(|_| Value::Bool(true))),
        ("budget.attempts", number("attempts")),
        ("budget.cost_usd", number("cost_usd")),
    ] {
        if let Some(value) = value {
            *key.split('.').fold(&mut task, |table, name| &mut table[name]) = value;
        }
    }
    task.as_object().cloned().unwrap_or_default()
}
