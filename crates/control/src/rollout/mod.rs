//! Promoting a release, rolling it back, and trying it as a canary.

mod canary;

use crate::decision::{Check, Finding, GateEvidence, no_regression};
pub use crate::decision::{Decision, Rollout, Ruling, Standing, TO_PROMOTE, TO_ROLL_BACK};
use crate::release::Release;
use crate::{Control, ControlError, Result};
pub use canary::Choice;

impl Control {
    /// `None` if the release is serving already.
    pub async fn promote(&self, release: &Release, by: &str) -> Result<Option<Decision>> {
        let rollout = self.rollout(&release.content.name).await?;
        if rollout.serving() == Some(&release.id) {
            return Ok(None);
        }
        let grounds = self.gate_evidence(&rollout, release).await?;
        let standing = match rollout.canary().filter(|start| start.release == release.id) {
            Some(start) => Some(self.standing(&rollout, start).await?),
            None => None,
        };
        let ruling = Ruling::Promote { grounds, standing };
        self.decide(&rollout, &release.id, ruling, by).await.map(Some)
    }

    /// Ends the name's canary if it has one, and otherwise returns to the release before.
    pub async fn rollback(&self, name: &str, by: &str) -> Result<Decision> {
        let rollout = self.rollout(name).await?;
        if let Some(start) = rollout.canary() {
            let ruling = Ruling::CanaryRollback { standing: self.standing(&rollout, start).await? };
            return self.decide(&rollout, &start.release, ruling, by).await;
        }
        match rollout.promoted()[..] {
            [.., to, from] => {
                self.decide(&rollout, from, Ruling::Rollback { to: to.into() }, by).await
            }
            _ => Err(ControlError::Refused(format!(
                "`{name}` has no earlier release to return to. Gate and promote another"
            ))),
        }
    }

    /// A gate says nothing of a release that began to serve after it. If that one was gated on
    /// the same suite, the two evals can be compared without another run.
    async fn gate_evidence(&self, rollout: &Rollout, release: &Release) -> Result<GateEvidence> {
        let id = &release.id;
        let refuse = |cause: String| {
            ControlError::Refused(format!("release {id} {cause}. Run `donegate release gate {id}`"))
        };
        let (seq, gate) = rollout.gate_of(id).ok_or_else(|| refuse("has not been gated".into()))?;
        if let Some(failed) = gate.checks.iter().find(|check| !check.passed) {
            let Check { name, evidence, .. } = failed;
            return Err(refuse(format!("failed its gate, on `{name}`: {evidence}")));
        }
        let showed_harm = |it: &Decision| match &it.ruling {
            Ruling::CanaryRollback { standing } if it.seq > seq && it.release == *id => {
                !matches!(standing.finding, None | Some(Finding::AsGood | Finding::Inconclusive))
            }
            _ => false,
        };
        if rollout.decisions.iter().any(showed_harm) {
            return Err(refuse("did harm as a canary after its gate".into()));
        }
        let Some(serving) = rollout.serving().filter(|it| gate.against.as_deref() != Some(it))
        else {
            return Ok(GateEvidence { gate: seq, recheck: None });
        };
        let stale = || refuse(format!("was not gated against {serving}, which serves now"));
        let (_, theirs) = rollout.gate_of(serving).ok_or_else(stale)?;
        let (ours, theirs) =
            (self.report(&gate.eval_id).await?, self.report(&theirs.eval_id).await?);
        let recheck = no_regression(&release.content.pins.read()?.gate, &ours.against(&theirs));
        let is_alike = ours.suite_content == theirs.suite_content && ours.harness == theirs.harness;
        match is_alike && theirs.is_complete() && recheck.passed {
            true => Ok(GateEvidence { gate: seq, recheck: Some(recheck) }),
            false => Err(stale()),
        }
    }
}
