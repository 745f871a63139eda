//! A run's files, for `apply` and `checkout` on another machine.

use donegate_core::digest::Digest;
use donegate_core::run::{RunResult, Status};
use donegate_runtime::runs::RunError;
use donegate_workspace::PatchError;

use super::require_tree;
use crate::{Caller, Kind, Result, Service};

impl Service {
    /// A bundle of the run's files, after the run's status with exactly those files and its base's
    /// fingerprint. `whole` includes files that the run never showed, so it needs the right to steer.
    pub(crate) async fn files(
        &self,
        caller: &Caller,
        run: &str,
        whole: bool,
    ) -> Result<(Status, Option<Digest>, Vec<u8>)> {
        let run = if whole {
            self.steerable_run(caller, run).await
        } else {
            self.show(caller, run).await
        };
        let (id, caller) = (run?.run_id, caller.clone());
        self.on_thread(async move |service| {
            let state = service.runs.store.state(&id).await?;
            if whole {
                let is_within = caller.grant.admits(&state.settings)?;
                caller.only_if(is_within, "no more limits than the run has")?;
            }
            let ((base, changes), mut bundle) = (service.runs.files(&state)?, Vec::new());
            match base.bundle(&changes, whole, &mut bundle) {
                Ok(()) => Ok((state.result().status, base.fingerprint(), bundle)),
                Err(PatchError::TooLarge(_)) => Err(Kind::TooLarge.error(
                    "the run has over 50,000 files or 256 MiB. Apply it to a clone of your own",
                )),
                Err(error) => Err(RunError::from(error).into()),
            }
        })
        .await
    }

    /// Records that the caller has applied the run's `tree` to a copy of their own.
    pub(crate) async fn note_applied(
        &self,
        caller: &Caller,
        run: &str,
        tree: Option<String>,
    ) -> Result<RunResult> {
        let (run, by) = (self.steerable_run(caller, run).await?, caller.name.clone());
        require_tree(run.tree.as_deref(), tree.as_deref())?;
        if run.status == Status::Running {
            return Err(Kind::Conflict.error("the run is at work. Say so again once it has ended"));
        }
        self.on_thread(async move |service| {
            service.runs.note_applied(&run.run_id, run.tree.as_deref(), by).await?;
            Ok(service.runs.store.result(&run.run_id).await?)
        })
        .await
    }
}
