//! Starting a server's runs, and having them go on.

use donegate_core::run::{Event, Record, Resolution, RunResult, Status};
use donegate_runtime::driver::Options;
use donegate_runtime::settings::{Flag, Sources};
use donegate_service::cases::{Decided, Fork, Message, Table};
use donegate_store::Store;
use reqwest::Method;
use serde_json::json;

use super::Server;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::{ending, print, watch};

pub(crate) enum FollowUp {
    /// The run was live, and only got the message.
    Sent(Box<RunResult>),
    Followed(Exit),
}

impl Server {
    pub(crate) async fn run(
        &self,
        task: Table,
        detach: bool,
        invocation: &Invocation,
    ) -> Result<Exit, Failure> {
        let key = Store::new_id() + &Store::new_id();
        let call = self.call(Method::POST, &["runs"])?.header("Idempotency-Key", &key);
        let call = call.body(&task)?.persistent();
        if !detach {
            return self
                .watch(invocation, async |options| {
                    let begun: RunResult = call.until(&options.cancel).json().await?;
                    self.follow(&begun.run_id, &[], options).await
                })
                .await;
        }
        let begun: RunResult = call.json().await?;
        if invocation.json { print::json(&begun) } else { print::line(&begun.run_id) }?;
        print::note(format_args!("To follow it: donegate resume {} --follow", begun.run_id));
        self.remind();
        Ok(Exit::Done)
    }

    pub(crate) async fn only_follow(
        &self,
        run: &str,
        invocation: &Invocation,
    ) -> Result<Exit, Failure> {
        let id = self.result(run).await?.run_id;
        let seen = self.records(&id).await?;
        self.watch(invocation, async |options| self.follow(&id, &seen, options).await).await
    }

    /// A run that is under way is only followed.
    pub(crate) async fn resume(
        &self,
        run: &str,
        flags: Vec<Flag>,
        invocation: &Invocation,
    ) -> Result<Exit, Failure> {
        let changes = Sources { flags, ..invocation.sources() }.as_request()?;
        if changes.keys().any(|key| key != "budget") {
            return Err(fixed_settings());
        }
        let run = self.result(run).await?;
        let is_stranded =
            run.submitter.is_none() && matches!(run.status, Status::Waiting | Status::Interrupted);
        let reopens = !changes.is_empty() || run.status == Status::Error || is_stranded;
        let (id, seen) = (&run.run_id, self.records(&run.run_id).await?);
        self.watch(invocation, async |options| {
            if reopens {
                self.steer(id, "resume", &changes, options).await?;
            }
            self.follow(id, &seen, options).await
        })
        .await
    }

    pub(crate) async fn follow_up(
        &self,
        run: &str,
        text: String,
        flags: &[Flag],
        invocation: &Invocation,
    ) -> Result<FollowUp, Failure> {
        flags.is_empty().then_some(()).ok_or_else(fixed_settings)?;
        let (run, message) = (self.result(run).await?, Message { text });
        let id = &run.run_id;
        if run.status == Status::Running {
            return self.post(&["runs", id, "continue"], &message).await.map(FollowUp::Sent);
        }
        let seen = self.records(id).await?;
        let ended = self.watch(invocation, async |options| {
            self.steer(id, "continue", &message, options).await?;
            self.follow(id, &seen, options).await
        });
        ended.await.map(FollowUp::Followed)
    }

    pub(crate) async fn fork(
        &self,
        run: &str,
        fork: Fork,
        flags: &[Flag],
        invocation: &Invocation,
    ) -> Result<Exit, Failure> {
        flags.is_empty().then_some(()).ok_or_else(fixed_settings)?;
        self.watch(invocation, async |options| {
            let id = self.steer(run, "fork", &fork, options).await?.run_id;
            let records = self.records(&id).await?;
            let is_fork = |record: &Record| matches!(record.event, Event::Fork { .. });
            let copied = records.iter().rposition(is_fork).unwrap_or_default();
            self.follow(&id, &records[..copied], options).await
        })
        .await
    }

    /// Returns once the run has stopped.
    pub(crate) async fn cancel(&self, run: &str) -> Result<RunResult, Failure> {
        let id = self.result(run).await?.run_id;
        let call = self.call(Method::POST, &["runs", &id, "cancel"])?;
        match call.persistent().json::<RunResult>().await? {
            run if run.stop_reason.is_some() => Ok(run),
            _ => self.follow(&id, &[], &Options::default()).await,
        }
    }

    /// The server records it under the token's name, whoever `resolution` names.
    pub(crate) async fn decide(
        &self,
        id: &str,
        resolution: &Resolution,
    ) -> Result<Decided, Failure> {
        let (verb, body) = match resolution {
            Resolution::Approved { .. } => ("approve", json!({})),
            Resolution::Answered { text, .. } => ("answer", json!({ "text": text })),
            Resolution::Denied { reason, .. } => ("deny", json!({ "reason": reason })),
            _ => ("deny", json!({})),
        };
        self.post(&["approvals", id, verb], &body).await
    }

    async fn steer(
        &self,
        run: &str,
        verb: &str,
        body: &impl serde::Serialize,
        options: &Options,
    ) -> Result<RunResult, Failure> {
        let call = self.call(Method::POST, &["runs", run, verb])?.body(body)?;
        call.until(&options.cancel).json().await
    }

    async fn watch(
        &self,
        invocation: &Invocation,
        drive: impl AsyncFnOnce(&Options) -> Result<RunResult, Failure>,
    ) -> Result<Exit, Failure> {
        let result = watch::over(invocation, |options| async move { Ok(drive(&options).await) });
        let exit = ending::conclude(&result.await??, invocation)?;
        self.remind();
        Ok(exit)
    }

    /// The commands that are suggested name no server.
    fn remind(&self) {
        if self.is_from_flag {
            print::note(format_args!("Add --server {} to each, or set DONEGATE_SERVER.", self.url));
        }
    }
}

fn fixed_settings() -> Failure {
    Failure::wrong_call(
        "on a server only `resume` takes --set, and only for keys of [budget]. Start a new run",
    )
}
