//! `canary`, `promote` and `rollback`: each prints its decision and what the name serves now.

use donegate_service::cases::{CanaryView, RolloutView};

use crate::backend::{Backend, RolloutStep};
use crate::exit::{Exit, Result};
use crate::{print, render};

pub(super) async fn execute(step: RolloutStep, target: &str, backend: &Backend) -> Result<Exit> {
    let view = &backend.roll_out(step, target).await?;
    if backend.invocation.json {
        return print::json(view).map(|()| Exit::Done);
    }
    let RolloutView { name, serving, canary, decision } = view;
    decision
        .iter()
        .try_for_each(|it| print::line(format_args!("Decided: {}.", render::decision(it))))?;
    print::line(format_args!("`{name}` serves {}.", serving.as_deref().unwrap_or("nothing")))?;
    if let Some(CanaryView { release: id, standing }) = canary {
        print::line(format_args!("Its canary {id} is {standing}."))?;
    }
    Ok(Exit::Done)
}
