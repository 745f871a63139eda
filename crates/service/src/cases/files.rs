//! A run's files, for `apply` and `checkout` on another machine.

use donegate_core::run::Status;
use donegate_runtime::runs::RunError;
use donegate_workspace::WorkspaceError;

use crate::{Caller, Kind, Result, Service};

impl Service {
    /// A bundle, and the status that the run had with exactly these files. The `whole` of them is
    /// more than the run may ever have shown, so it is only for those who could have it show them.
    pub(crate) async fn files(
        &self,
        caller: &Caller,
        run: &str,
        whole: bool,
    ) -> Result<(Status, Vec<u8>)> {
        let run =
            if whole { self.steered_by(caller, run).await } else { self.show(caller, run).await };
        let (id, caller) = (run?.run_id, caller.clone());
        self.apart(async move |service| {
            let state = service.runs.store.state(&id).await?;
            if whole {
                let is_within = caller.grant.admits(&state.settings)?;
                caller.only_if(is_within, "no more limits than the run has")?;
            }
            let ((base, tree), mut bundle) = (service.runs.files(&state)?, Vec::new());
            match base.bundle(&tree, whole, &mut bundle) {
                Ok(()) => Ok((state.result().status, bundle)),
                Err(WorkspaceError::TooLarge(_)) => Err(Kind::TooLarge.error(
                    "the run has over 50,000 files or 256 MiB. Apply it to a clone of your own",
                )),
                Err(error) => Err(RunError::from(error).into()),
            }
        })
        .await
    }
}
