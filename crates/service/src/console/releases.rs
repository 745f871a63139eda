//! Releases, their decisions and their canaries.

use axum::extract::{Path, Query};
use axum::response::{Redirect, Response};
use donegate_control::release::Difference;
use donegate_control::rollout::{Decision, Ruling, TO_PROMOTE, TO_ROLL_BACK};
use minijinja::{Value, context};
use serde_json::json;

use super::viewer::{PageQuery, Viewer};
use crate::cases::{CanaryView, EvalConduct, ReleaseView};
use crate::{Kind, Result};

pub(super) async fn list(viewer: Viewer, Query(query): Query<PageQuery>) -> Result<Response> {
    let Viewer { service, caller, .. } = &viewer;
    let (page, mut canaries) = (service.releases(caller, query.into()).await?, Vec::new());
    for row in page.items.iter().filter(|row| row.state == "canary") {
        let canary = service.release(caller, &row.id).await?.canary;
        canaries.extend(canary.map(|canary| canary_card(&row.name, &canary)));
    }
    let pager = viewer.pager(page.next.as_deref());
    let (old, new) = (viewer.asked("old"), viewer.asked("new"));
    let differences = match (&old, &new) {
        (Some(old), Some(new)) => Some(rows(service.release_diff(caller, old, new).await?)),
        _ => None,
    };
    let values = context! { releases => page.items, canaries, pager, old, new, differences };
    viewer.page("releases.html", values).await
}

fn rows(differences: Vec<Difference>) -> Vec<[String; 3]> {
    differences.into_iter().map(|it| [it.key, it.old.to_string(), it.new.to_string()]).collect()
}

pub(super) async fn show(viewer: Viewer, Path(release): Path<String>) -> Result<Response> {
    let Viewer { service, caller, .. } = &viewer;
    let view = service.release(caller, &release).await?;
    let (id, content) = (&view.release.id, &view.release.content);
    let differences = match service.release_diff(caller, &content.name, id).await {
        // The name serves nothing yet.
        Err(error) if error.kind == Kind::NotFound => Vec::new(),
        other => other?,
    };
    let decisions = view.decisions.iter().rev().map(|decision| {
        let outcome = match &decision.ruling {
            Ruling::CanaryRollback { standing } => Some(standing),
            Ruling::Promote { standing, .. } => standing.as_ref(),
            _ => None,
        };
        context! { outcome => outcome.map(ToString::to_string), ..Value::from_serialize(decision) }
    });
    let fixed = content.pins.fixed.iter().filter_map(|key| {
        let value = key.splitn(2, '.').fold(&content.pins.settings, |value, name| &value[name]);
        is_set(value).then(|| (key, value.to_string()))
    });
    let values = context! {
        release => view.release,
        state => view.state,
        canary => view.canary.as_ref().map(|canary| canary_card(&content.name, canary)),
        decisions => Vec::from_iter(decisions),
        differences => rows(differences),
        gate_under_way => service.evals.gate_of(id),
        fixed => Vec::from_iter(fixed),
        pinned => format!("{:#}", content.pins.settings),
        is_from_other_harness => view.release.other_harness().is_some(),
        name_serves => view.decisions.iter().any(|it| matches!(it.ruling, Ruling::Promote { .. })),
    };
    viewer.page("release.html", values).await
}

fn is_set(value: &serde_json::Value) -> bool {
    match value.as_object() {
        Some(table) => table.values().any(is_set),
        None => ![json!(null), json!(""), json!([])].contains(value),
    }
}

/// Each meter shows evidence against its threshold, on a log scale since evidence multiplies.
fn canary_card(name: &str, CanaryView { release, standing }: &CanaryView) -> Value {
    let meter = |claim: &str, factor: f64, goal: f64| {
        context! { claim, factor, goal, share => factor.log(goal).clamp(0.0, 1.0) }
    };
    let evidence = standing.evidence;
    let to_promote = [
        meter("Succeeds about as often", evidence.success_within_margin, TO_PROMOTE),
        meter("Is about as safe", evidence.risk_within_margin, TO_PROMOTE),
    ];
    let to_roll_back = [
        meter("Succeeds less often", evidence.less_success, TO_ROLL_BACK),
        meter("Costs too much", evidence.more_cost, TO_ROLL_BACK),
        meter("Has more safety events", evidence.more_risk, TO_ROLL_BACK),
    ];
    context! { name, release, standing, to_promote, to_roll_back }
}

pub(super) async fn act(
    viewer: Viewer,
    Path((release, verb)): Path<(String, String)>,
) -> Result<Redirect> {
    let Viewer { service, caller, .. } = &viewer;
    caller.require_operator()?;
    let view = service.release(caller, &release).await?;
    let (id, name) = (&view.release.id, &view.release.content.name);
    match verb.as_str() {
        "gate" => {
            let eval = match service.evals.gate_of(id) {
                Some(under_way) => under_way,
                None => service.gate(caller, id, EvalConduct::default()).await?.report.eval_id,
            };
            return Ok(Redirect::to(&format!("/console/evals/{eval}")));
        }
        "promote" => drop(service.promote(caller, id).await?),
        "canary" => drop(service.canary(caller, id).await?),
        "rollback" if view.state == if view.canary.is_some() { "canary" } else { "serving" } => {
            service.rollback(caller, name).await?;
        }
        // A rollback acts on the name, which has moved on since the page was made.
        "rollback" => match rollback_of(&view) {
            Some(earlier) if earlier.by == caller.name => {}
            Some(Decision { by, .. }) => {
                return Err(Kind::Conflict.error(format!("it was already rolled back by {by}")));
            }
            None => {
                return Err(Kind::Conflict.error(
                    "a rollback would now undo another release than this one. Reload its page",
                ));
            }
        },
        _ => return Err(Kind::NotFound.error("gate, promote, try or roll back the release")),
    }
    Ok(Redirect::to(&format!("/console/releases/{id}?done={verb}")))
}

/// The last decision about the release, if that rolled it back.
fn rollback_of(view: &ReleaseView) -> Option<&Decision> {
    let last = view.decisions.iter().rfind(|it| it.release == view.release.id);
    last.filter(|it| matches!(it.ruling, Ruling::Rollback { .. } | Ruling::CanaryRollback { .. }))
}
