//! A run's files, for `apply` and `checkout` on another machine.

use donegate_core::run::Status;
use donegate_runtime::runs::RunError;
use donegate_workspace::PatchError;

use crate::{Caller, Kind, Result, Service};

impl Service {
    /// A bundle of the run's files, and the run's status with exactly those files. `whole` includes
    /// files that the run never showed, so it needs the right to steer the run.
    pub(crate) async fn files(
        &self,
        caller: &Caller,
        run: &str,
        whole: bool,
    ) -> Result<(Status, Vec<u8>)> {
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
                Ok(()) => Ok((state.result().status, bundle)),
                Err(PatchError::TooLarge(_)) => Err(Kind::TooLarge.error(
                    "the run has over 50,000 files or 256 MiB. Apply it to a clone of your own",
                )),
                Err(error) => Err(RunError::from(error).into()),
            }
        })
        .await
    }
}
