//! The baseline and the verdicts of a session.

use std::time::{Duration, SystemTime};

use donegate_core::digest::Digest;
use donegate_core::text::one_line;
use donegate_core::verdict::{
    Altered, Baseline, Finding, FindingKind, Level, Verdict, Verification,
};
use donegate_host::secrets::Secrets;
use donegate_store::StoreError;
use donegate_verify::{Verifier, VerifyError};
use donegate_workspace::{Base, ChangeSet};
use serde::{Deserialize, Serialize};

use super::folder::{BASELINE, Folder};
use super::{Gate, Sessions};
use crate::error::{Result, RunError};
use crate::execution::{ExecutionError, blocking};

/// After this long, the verifier checks a baseline again before it blames a change.
const FRESH: Duration = Duration::from_hours(1);

#[derive(Serialize, Deserialize)]
struct Taken {
    /// As the set-up command left it.
    base: Digest,
    baseline: Baseline,
    at: SystemTime,
}

pub(super) struct Judge<'a> {
    sessions: &'a Sessions,
    folder: &'a Folder,
    gate: &'a Gate,
    verifier: Verifier,
}

impl<'a> Judge<'a> {
    pub(super) fn new(sessions: &'a Sessions, folder: &'a Folder, gate: &'a Gate) -> Result<Self> {
        let (Sessions { sources, workspaces, owner }, settings) = (sessions, &gate.settings);
        let factory =
            workspaces.factory(owner, settings, &sources.env, Verifier::masked(settings))?;
        let verifier = Verifier::new(workspaces, factory, settings, &sources.home)?;
        Ok(Self { sessions, folder, gate, verifier: verifier.excusing_old_failures() })
    }

    /// Waits for a process that is taking the baseline, and takes it if none has.
    pub(super) async fn baseline(&self) -> Result<(Base, Baseline)> {
        let _taking = self.folder.lock(BASELINE).await?;
        if let Some(Taken { base: id, mut baseline, at }) = self.folder.read(BASELINE)? {
            let base = self.runnable(id).await?;
            if base.id() == id {
                baseline.reused |= !at.elapsed().is_ok_and(|age| age < FRESH);
                return Ok((base, baseline));
            }
        }
        let base = self.runnable(self.gate.base).await?;
        let (base, baseline) = match Box::pin(self.verifier.baseline(&base, &|_| {})).await {
            Ok(taken) => taken,
            Err(error) => {
                let advice = base.advice_on_left_out(&error.to_string());
                return Err(match advice.is_empty() {
                    true => error.into(),
                    false => ExecutionError::LeftOut { source: Box::new(error), advice }.into(),
                });
            }
        };
        let taken = Taken { base: base.id(), baseline, at: SystemTime::now() };
        self.folder.write(BASELINE, &taken)?;
        Ok((base, taken.baseline))
    }

    /// A session pins no copy between its stops, so `gc` may have freed it. It then has a new id.
    async fn runnable(&self, id: Digest) -> Result<Base> {
        let (workspaces, owner) = (self.sessions.workspaces.clone(), self.sessions.owner.clone());
        let (base, settings) = (workspaces.open(id)?, self.gate.settings.clone());
        Ok(blocking(move || workspaces.revive_for(&owner, &base, &settings)).await??)
    }

    /// Tests that cannot run are a verdict too, so that no later stop waits for them again.
    pub(super) async fn verdict(&self, tree: Digest) -> Result<Verification> {
        let verification = match self.verify(tree).await {
            Err(RunError::Execution(error)) if is_about_the_tests(&error) => Verification {
                verdict: Verdict::CouldNotRun,
                findings: vec![Finding::new(FindingKind::CommandFailed, error.to_string())],
                ..Verification::default()
            },
            other => other?,
        };
        let secrets = Secrets::of(&self.gate.settings, &self.sessions.sources.env);
        Ok(secrets.redact_in(verification).map_err(StoreError::from)?)
    }

    async fn verify(&self, tree: Digest) -> Result<Verification> {
        let changes = ChangeSet::load(self.sessions.workspaces.blobs(), tree)?;
        let (base, baseline) = self.baseline().await?;
        let mut verification =
            Box::pin(self.verifier.verify(&base, &baseline, &changes, &[], &|_| {})).await?;
        excuse_old_faults(&mut verification, &baseline);
        if !verification.is_refusal() {
            for criterion in &self.gate.settings.criteria {
                let message =
                    format!("See that this criterion is met: {}", one_line(criterion, 600));
                verification.add(Finding::item(FindingKind::Criterion, message));
            }
        }
        Ok(verification)
    }
}

fn is_about_the_tests(error: &ExecutionError) -> bool {
    let error: &VerifyError = match error {
        ExecutionError::Verify(error) => error,
        ExecutionError::LeftOut { source, .. } => source.as_ref(),
        _ => return false,
    };
    matches!(
        error,
        VerifyError::Unusable { .. } | VerifyError::SetUp { .. } | VerifyError::Check { .. }
    )
}

/// A command or a check that failed in the same way before, with no single test to blame, is not the
/// agent's task either. It could hide a new failure, so it goes to the person and is never a pass.
fn excuse_old_faults(verification: &mut Verification, before: &Baseline) {
    if verification.verdict != Verdict::Fail || verification.findings.is_empty() {
        return;
    }
    // With no test to tell apart, any edit on the test side may be one to the failing test.
    let is_edited = before.tests.passed == 0
        && verification.test_changes.first.iter().any(|it| it.how != Altered::Added);
    let ends_alike = !is_edited && verification.exit_code == before.exit_code;
    let mut failed_checks = verification.checks.iter().filter(|it| !it.passed && !it.advisory);
    let checks_fail_alike = failed_checks.all(|it| before.failing_checks.contains(&it.name));
    let counts_alike = verification.tests == before.tests;
    let findings = std::mem::take(&mut verification.findings);
    verification.verdict = Verdict::Pass;
    for mut finding in findings {
        let is_old = match finding.kind {
            FindingKind::CommandFailed => ends_alike && before.tests.failed == 0,
            FindingKind::NoTests | FindingKind::TimedOut | FindingKind::EndedEarly => {
                ends_alike && counts_alike && before.exit_code != Some(0)
            }
            FindingKind::CheckFailed => checks_fail_alike,
            _ => false,
        };
        if is_old {
            finding.level = Level::Review;
            finding.message.insert_str(0, "As before the session: ");
        }
        verification.add(finding);
    }
}
