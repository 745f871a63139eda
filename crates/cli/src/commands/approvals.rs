use std::time::SystemTime;

use donegate_core::run::Status;

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::{ending, print};

/// List the requests that wait for a person
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn execute(_: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let statuses = [Status::Waiting, Status::Running, Status::Interrupted].map(Some);
    let mut results = Vec::new();
    if let Some(server) = &invocation.server {
        for status in statuses {
            results.extend(server.results(status).await?);
        }
    } else {
        let runs = invocation.runs().await?;
        for status in statuses {
            results.extend(runs.list_with(status, |error| print::error(&error.to_string())).await?);
        }
    }
    let requests = results.iter().flat_map(|result| &result.waiting_on);
    let open: Vec<_> =
        requests.filter(|it| it.expires_at.is_none_or(|at| at > SystemTime::now())).collect();
    if invocation.json {
        return print::json(&open).map(|()| Exit::Done);
    } else if open.is_empty() {
        print::note("Nothing waits for you.");
    }
    for request in open {
        ending::request_lines(request).into_iter().try_for_each(print::line)?;
        print::line(format_args!("{}\n", ending::how_to_answer(request)))?;
    }
    Ok(Exit::Done)
}
