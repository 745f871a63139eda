//! Starting, continuing and stopping runs. Their progress is shown while they go on.

use donegate_core::run::{Event, Record, Resolution, RunResult, Status, Steering};
use donegate_runtime::delivery::issue_flags;
use donegate_runtime::driver::Options;
use donegate_runtime::runs::{RunError, Steered};
use donegate_runtime::settings::{self, Flag, Sources};
use donegate_service::cases::{Decided, Fork, Message};
use donegate_store::Store;
use reqwest::Method;
use serde_json::{Value, json};

use super::Target::{Local, Remote};
use super::{Backend, Purpose, not_on_a_server};
use crate::arguments::RunArg;
use crate::client::Server;
use crate::exit::{Failure, Result};
use crate::invocation::Invocation;
use crate::{print, progress, render};

pub(crate) struct NewRun {
    pub(crate) sources: Sources,
    /// The URL of the issue that holds the goal.
    pub(crate) issue: Option<String>,
    pub(crate) release: Option<String>,
    pub(crate) canary_key: Option<String>,
}

/// What `continue` did, with the run's result.
pub(crate) enum FollowUp {
    /// The run was live, so it only got the message.
    Sent(RunResult),
    /// The run was reopened, and driven until it ended or waited.
    Driven(RunResult),
}

impl Backend {
    /// With `detach`, it returns as soon as a server has queued the run.
    pub(crate) async fn start(&self, new: NewRun, detach: bool) -> Result<RunResult> {
        let server = match &self.server {
            Some(_) if new.issue.is_some() => return Err(not_on_a_server("--issue")),
            Some(server) => server,
            None if detach => {
                return Err(Failure::wrong_call("--detach needs a server. Name one with --server"));
            }
            None => return start_locally(new, &self.invocation).await,
        };
        let mut task = new.sources.as_task()?;
        for (key, value) in [("release", new.release), ("canary_key", new.canary_key)] {
            task.extend(value.map(|value| (key.to_owned(), value.into())));
        }
        let key = Store::new_id() + &Store::new_id();
        let call = server.call(Method::POST, &["runs"])?.header("Idempotency-Key", &key);
        let call = call.body(&task)?.idempotent();
        if detach {
            return call.json().await;
        }
        let followed = progress::track(&self.invocation, async |options| {
            let queued: RunResult = call.until(&options.cancel).json().await?;
            server.follow(&queued.run_id, &[], &options).await
        });
        followed.await
    }

    /// Waits for a server's run without changing it.
    pub(crate) async fn follow(&self, run: &RunArg) -> Result<RunResult> {
        let server = self.server.as_ref().ok_or_else(|| {
            Failure::wrong_call("--follow is for a run on a server. Name it with --server")
        })?;
        self.post_and_follow(server, &self.id(run, Purpose::Act).await?, None).await
    }

    pub(crate) async fn resume(&self, run: &RunArg, flags: Vec<Flag>) -> Result<RunResult> {
        let (id, invocation) = (self.find(run, Purpose::Act).await?, &self.invocation);
        let server = match self.runs().await? {
            Local(runs) => {
                return progress::track(invocation, |it| runs.resume(&id, &flags, it)).await;
            }
            Remote(server) => server,
        };
        let changes = Sources { flags, ..invocation.sources() }.as_request()?;
        refuse_settings_if(changes.keys().any(|key| key != "budget"))?;
        let run = server.result(&id).await?;
        let has_no_driver =
            run.submitter.is_none() && matches!(run.status, Status::Waiting | Status::Interrupted);
        // A run that is under way is only followed.
        let reopens = !changes.is_empty() || run.status == Status::Error || has_no_driver;
        self.post_and_follow(server, &run.run_id, reopens.then(|| ("resume", changes.into()))).await
    }

    pub(crate) async fn follow_up(
        &self,
        run: &RunArg,
        text: String,
        flags: &[Flag],
    ) -> Result<FollowUp> {
        let id = self.find(run, Purpose::Act).await?;
        match self.runs().await? {
            Local(runs) => {
                // Check the flags first: a refused command must leave no message in the log.
                runs.settings_with(&runs.store.state(&id).await?, flags)?;
                let message = Steering::Message { text, by: Some(self.invocation.user()) };
                if let Steered::Claimed(log) = runs.steer(&id, message).await? {
                    let drive = |options| runs.take_up(*log, flags, options);
                    return progress::track(&self.invocation, drive).await.map(FollowUp::Driven);
                }
                Ok(FollowUp::Sent(runs.store.result(&id).await?))
            }
            Remote(server) => {
                refuse_settings_if(!flags.is_empty())?;
                let (run, message) = (server.result(&id).await?, json!(Message { text }));
                let id = &run.run_id;
                if run.status == Status::Running {
                    return server
                        .post(&["runs", id, "continue"], &message)
                        .await
                        .map(FollowUp::Sent);
                }
                let request = Some(("continue", message));
                self.post_and_follow(server, id, request).await.map(FollowUp::Driven)
            }
        }
    }

    pub(crate) async fn fork(&self, run: &RunArg, fork: Fork, flags: &[Flag]) -> Result<RunResult> {
        let id = self.find(run, Purpose::Act).await?;
        let server = match self.runs().await? {
            Local(runs) => {
                let drive = |options| runs.fork(&id, fork.at, fork.text, flags, options);
                return progress::track(&self.invocation, drive).await;
            }
            Remote(server) => server,
        };
        refuse_settings_if(!flags.is_empty())?;
        let call = server.call(Method::POST, &["runs", &id, "fork"])?.body(&fork)?;
        let followed = progress::track(&self.invocation, async |options| {
            let new: RunResult = call.until(&options.cancel).json().await?;
            let records = server.records(&new.run_id).await?;
            let is_fork = |record: &Record| matches!(record.event, Event::Fork { .. });
            let copied = records.iter().rposition(is_fork).unwrap_or_default();
            server.follow(&new.run_id, &records[..copied], &options).await
        });
        followed.await
    }

    /// Returns once the run has stopped.
    pub(crate) async fn cancel(&self, run: &RunArg) -> Result<RunResult> {
        let id = self.id(run, Purpose::Act).await?;
        let server = match self.runs().await? {
            Local(runs) => {
                let options = Options { by: Some(self.invocation.user()), ..Options::default() };
                return Ok(runs.cancel(&id, options).await?);
            }
            Remote(server) => server,
        };
        let call = server.call(Method::POST, &["runs", &id, "cancel"])?;
        match call.idempotent().json::<RunResult>().await? {
            run if run.stop_reason.is_some() => Ok(run),
            _ => server.follow(&id, &[], &Options::default()).await,
        }
    }

    /// Records a person's decision on one of the run's requests.
    pub(crate) async fn decide(
        &self,
        run: &RunArg,
        request: u32,
        resolution: Resolution,
    ) -> Result<Decided> {
        let run_id = self.find(run, Purpose::Act).await?;
        let id = format!("{run_id}-{request}");
        let runs = match self.runs().await? {
            Local(runs) => runs,
            Remote(server) => return server.decide(&id, &resolution).await,
        };
        let steering = Steering::Resolve { request, resolution: resolution.clone() };
        let goes_on = match runs.steer(&run_id, steering).await? {
            Steered::Claimed(log) => log.close().await.stop_reason().is_some(),
            Steered::Live => true,
        };
        Ok(Decided { id, run_id, resolution, goes_on })
    }

    /// Sends `request` (a verb and its body), if any, and shows the run's events from then on.
    async fn post_and_follow(
        &self,
        server: &Server,
        id: &str,
        request: Option<(&str, Value)>,
    ) -> Result<RunResult> {
        let seen = server.records(id).await?;
        let followed = progress::track(&self.invocation, async |options| {
            if let Some((verb, body)) = &request {
                let call = server.call(Method::POST, &["runs", id, verb])?.body(body)?;
                call.until(&options.cancel).json::<RunResult>().await?;
            }
            server.follow(id, &seen, &options).await
        });
        followed.await
    }
}

async fn start_locally(new: NewRun, invocation: &Invocation) -> Result<RunResult> {
    let NewRun { mut sources, issue, release, canary_key } = new;
    let (id, mut chosen) = (Store::new_id(), None);
    if let Some(name) = &release {
        let control = invocation.control().await?;
        let choice = control.choose(name, canary_key.as_deref().unwrap_or(&id)).await?;
        sources.release = Some(control.pin(&choice.release)?);
        chosen = Some((control, choice));
    }
    let mut settings = settings::load(&sources)?;
    if let Some(url) = &issue {
        let flags = issue_flags(url, &settings, &invocation.env).await.map_err(RunError::from)?;
        settings = settings::amend(&settings, &flags, &invocation.env)?;
    }
    let runs = invocation.runs().await?;
    if let Some((control, choice)) = &chosen {
        control.enrol(choice, &id).await?;
    }
    let start = |options| runs.start(settings, Options { id: Some(id), ..options });
    let result = progress::track(invocation, start).await?;
    if let Some((control, choice)) = chosen.filter(|(_, choice)| choice.is_in_canary()) {
        // A failure here must not hide the run's result, and the next run judges the canary again.
        match control.decide_canary(&choice.release.content.name).await {
            Ok(None) => {}
            Ok(Some(it)) => print::note(format_args!("Decided: {}.", render::decision(&it))),
            Err(error) => print::note(format_args!("The canary was not judged: {error}")),
        }
    }
    Ok(result)
}

fn refuse_settings_if(is_refused: bool) -> Result<()> {
    let rule =
        "on a server only `resume` takes --set, and only for keys of [budget]. Start a new run";
    if is_refused { Err(Failure::wrong_call(rule)) } else { Ok(()) }
}
