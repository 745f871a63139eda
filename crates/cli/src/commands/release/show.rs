use donegate_service::cases::ReleaseView;
use serde_json::json;

use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::{print, render};

/// Show what a release pins, and every decision about its name
#[derive(clap::Args)]
pub(super) struct Args {
    /// A release's id or its prefix, or a name for the release that it serves
    release: String,
}

pub(super) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let view = &backend.release(&args.release).await?;
    if backend.invocation.json {
        return print::json(view).map(|()| Exit::Done);
    }
    let ReleaseView { release, state, decisions, canary } = view;
    let (content, id) = (&release.content, &release.id);
    print::line(format_args!(
        "Release {id} of {} · {state} · {}",
        content.name, release.created_at
    ))?;
    let other = release.other_harness().map_or("", |_| ", which is not this one");
    print::line(format_args!("Made by donegate {}{other}", content.harness))?;
    let fixed = content.pins.fixed.iter().filter_map(|key| {
        let value = key.splitn(2, '.').fold(&content.pins.settings, |value, name| &value[name]);
        let mut value = value.clone();
        let is_set =
            |it: &serde_json::Value| ![json!(null), json!(""), json!([]), json!({})].contains(it);
        value.as_object_mut().into_iter().for_each(|table| table.retain(|_, it| is_set(it)));
        is_set(&value).then(|| format!("{key} = {value}"))
    });
    render::section("Fixed settings (--json has all that is pinned)", fixed)?;
    render::section("Skills", content.skills.iter().flat_map(|listing| listing.paths()))?;
    render::section("Suite", content.suite.map(|digest| format!("content {}", digest.short())))?;
    render::section("Canary", canary.iter().map(|it| format!("{}: {}", it.release, it.standing)))?;
    let decisions =
        decisions.iter().map(|it| format!("{} by {}: {}", it.at, it.by, render::decision(it)));
    render::section("Decisions", decisions).map(|()| Exit::Done)
}
