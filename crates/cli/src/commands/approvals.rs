use std::time::SystemTime;

use donegate_core::run::Status;

use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::{print, render};

/// List the requests that wait for a person
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn execute(_: Args, backend: &Backend) -> Result<Exit> {
    let mut results = Vec::new();
    for status in [Status::Waiting, Status::Running, Status::Interrupted] {
        results.extend(backend.list(Some(status)).await?);
    }
    let requests = results.iter().flat_map(|result| &result.waiting_on);
    let open: Vec<_> =
        requests.filter(|it| it.expires_at.is_none_or(|at| at > SystemTime::now())).collect();
    if backend.invocation.json {
        return print::json(&open).map(|()| Exit::Done);
    } else if open.is_empty() {
        print::note("Nothing waits for you.");
    }
    for request in open {
        render::request_lines(request).into_iter().try_for_each(print::line)?;
        print::line(format_args!("{}\n", render::how_to_answer(request)))?;
    }
    Ok(Exit::Done)
}
