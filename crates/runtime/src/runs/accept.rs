//! Recording that a person accepts a run's review items.

use donegate_core::run::{Input, RunResult, Status};

use super::{Result, RunError, Runs};

impl Runs {
    /// With `tree`, or the start of one, it accepts only that tree, which is what the person saw.
    pub async fn accept(&self, id: &str, by: String, tree: Option<&str>) -> Result<RunResult> {
        // Asked first, so that a live run is refused at once instead of being waited for.
        refuse_unless_open(&self.store.result(id).await?, tree)?;
        let mut log = self.store.claim(id).await?;
        let outcome = async {
            refuse_unless_open(&log.state().result(), tree)?;
            match log.commit([Input::Accept { by }]).await?.is_empty() {
                true => {
                    Err(RunError::NotAccepted(format!("run {id} has a message to act on first")))
                }
                false => Ok(()),
            }
        };
        let outcome = outcome.await;
        let result = log.close().await.result();
        outcome.map(|()| result)
    }
}

fn refuse_unless_open(run: &RunResult, tree: Option<&str>) -> Result<()> {
    let is_seen = tree.is_none_or(|seen| run.tree.as_ref().is_some_and(|it| it.starts_with(seen)));
    let why = match (&run.acceptance, run.status) {
        (Some(acceptance), _) => format!("was already accepted by {}", acceptance.by),
        (_, Status::NeedsReview) if is_seen => return Ok(()),
        (_, Status::NeedsReview) => "has another tree now, so review it again".into(),
        (_, Status::Verified) => "is verified, and needs no acceptance".into(),
        (_, status) => {
            format!("has the status `{status}`, and only `needs_review` can be accepted")
        }
    };
    let id = &run.run_id;
    Err(RunError::NotAccepted(format!("run {id} {why}. See `donegate show {id}`")))
}
