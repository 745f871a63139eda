//! Accepting a run that needs review, and judging a finished one again.

use donegate_core::run::RunResult;
use donegate_runtime::driver::Options;
use donegate_runtime::settings::Flag;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Table, require_tree};
use crate::access::Role;
use crate::{Caller, Kind, Result, Service};

/// The keys of `[verify]` that a recheck may set. The others choose what runs: the command, the
/// checks and the hidden tests.
const RECHECKED_KEYS: [&str; 8] = [
    "refactor",
    "require_new_test",
    "must_pass",
    "may_change",
    "test_files",
    "source_files",
    "allow_secrets",
    "flaky_reruns",
];

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Accept {
    /// The run's `tree` as you saw it. If it has another now, nothing is accepted.
    pub tree: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NewVerdict {
    /// Keys of `[verify]` to change. The command, the checks and the hidden tests stay.
    pub(crate) verify: Table,
    /// The run's `tree` as you saw it. If it has another now, nothing is rechecked.
    pub(crate) tree: Option<String>,
}

impl Service {
    pub(crate) async fn accept(
        &self,
        caller: &Caller,
        run: &str,
        accept: Accept,
    ) -> Result<RunResult> {
        let (id, by) = (self.decidable_run(caller, run).await?.run_id, caller.name.clone());
        self.on_thread(async move |service| {
            let result = service.runs.accept(&id, by.clone(), accept.tree.as_deref()).await?;
            tracing::info!(run = id, by, "a run was accepted");
            Ok(result)
        })
        .await
    }

    /// The new run has the submitter, and so the rights, of the old one.
    pub(crate) async fn recheck(
        &self,
        caller: &Caller,
        run: &str,
        new: NewVerdict,
    ) -> Result<RunResult> {
        let (run, by) = (self.decidable_run(caller, run).await?, caller.name.clone());
        require_tree(run.tree.as_deref(), new.tree.as_deref())?;
        let id = run.run_id;
        if run.submitter.is_none() {
            let advice =
                format!("run {id} was not submitted to a server. Recheck it where it was started");
            return Err(Kind::Conflict.error(advice));
        }
        // `must_pass` can pick among hidden tests.
        let has_hidden = self.runs.store.state(&id).await?.settings.verify.hidden.is_some();
        let keys = Vec::from_iter(
            RECHECKED_KEYS.into_iter().filter(|key| !has_hidden || *key != "must_pass"),
        );
        if !new.verify.keys().all(|key| keys.contains(&key.as_str())) {
            return Err(Kind::Forbidden.error(format!(
                "a recheck on a server keeps the test command, the checks and the hidden tests. It may set only these keys of [verify]: {}",
                keys.join(", ")
            )));
        }
        self.on_thread(async move |service| {
            service.require_rights(&id, &[]).await?;
            let (_slot, options) = (service.queue_slot().await?, Options::default());
            // A driver that is told to leave before its first effect only queues the new run.
            options.leave.cancel();
            let flags = [Flag::new("the request", "verify", new.verify)];
            let new = service.runs.recheck(&id, by, &flags, options).await?;
            service.wake(&new.run_id).await;
            Ok(service.runs.store.result(&new.run_id).await?)
        })
        .await
    }

    /// Accepting and rechecking both let unproved work land, so each takes the right to approve.
    async fn decidable_run(&self, caller: &Caller, run: &str) -> Result<RunResult> {
        let run = self.show(caller, run).await?;
        caller.require(Role::Approve)?;
        self.refuse_own(caller, &run).await.map(|()| run)
    }
}
