//! Trying a task in the sandbox, exactly as its file stands.

use donegate_core::policy::PathPolicy;
use donegate_core::settings::Settings;
use donegate_core::verdict::{Baseline, Progress, Verdict};
use donegate_runtime::settings::{self, Sources};
use donegate_store::Store;
use donegate_verify::{HiddenTests, Split, Verifier};
use donegate_workspace::{Base, ChangeSet, OpenError, WorkspaceFactory, WorkspaceStore};
use serde_json::Value;

use super::draft::Draft;
use super::{Reason, TaskProgress, TaskResult};
use crate::Control;

/// Holds scratch space and bases in the state folder until it is dropped.
pub(super) struct ScratchOwner {
    pub(super) id: String,
    workspaces: WorkspaceStore,
}

impl Drop for ScratchOwner {
    fn drop(&mut self) {
        // `gc` frees whatever this leaves.
        drop(self.workspaces.release(&self.id));
    }
}

pub(super) struct TaskValidator<'a> {
    pub(super) settings: Settings,
    pub(super) policy: PathPolicy,
    /// After [`TaskValidator::baseline`], with what the set-up command has added.
    pub(super) base: Base,
    pub(super) factory: WorkspaceFactory,
    pub(super) verifier: Verifier,
    progress: Box<dyn Fn(Progress) + Send + Sync + 'a>,
}

impl Control {
    pub(super) fn owner(&self) -> ScratchOwner {
        ScratchOwner {
            id: format!("task-{}", Store::new_id()),
            workspaces: self.runs.workspaces.clone(),
        }
    }

    /// Writes `task` as the draft's file, and loads it as trusted. So any unsafe setting in it must
    /// come from the user.
    pub(super) fn validator<'a>(
        &self,
        owner: &ScratchOwner,
        draft: &Draft<'a>,
        task: &Value,
    ) -> TaskResult<TaskValidator<'a>> {
        draft.write(task)?;
        let (cwd, task) = (draft.repo(), Some(draft.file.clone()));
        // The user's own settings have loaded before, so the fault is this task's.
        let settings = settings::load(&Sources { cwd, task, ..self.sources() });
        let settings = settings.map_err(|error| Reason::Unsupported.because(error))?;
        settings::require_folders(&settings, &self.runs.env)?;
        let (workspaces, masked) = (&self.runs.workspaces, Verifier::masked(&settings));
        let policy = PathPolicy::new(&settings.policy).map_err(OpenError::from)?;
        let base = workspaces.capture_for(&owner.id, &settings)?;
        let factory = workspaces.factory(&owner.id, &settings, &self.runs.env, masked)?;
        let verifier = Verifier::new(workspaces, factory.clone(), &settings, &self.runs.home)?;
        let listener = draft.to.listener;
        let progress = Box::new(move |it| listener(TaskProgress::Verifying(it)));
        Ok(TaskValidator { settings, policy, base, factory, verifier, progress })
    }
}

impl TaskValidator<'_> {
    pub(super) async fn baseline(&mut self) -> TaskResult<Baseline> {
        let (base, baseline) = self.verifier.baseline(&self.base, &self.progress).await?;
        self.base = base;
        Ok(baseline)
    }

    /// Skips a task whose hidden tests pass before any change.
    pub(super) async fn failing_baseline(&mut self) -> TaskResult<(Baseline, HiddenTests)> {
        let baseline = self.baseline().await?;
        let hidden = HiddenTests::of(self.base.blobs(), &baseline)?.filter(|it| it.fail_on_base);
        Ok((baseline, hidden.ok_or(Reason::PassesBefore)?))
    }

    pub(super) async fn split(&self, baseline: &Baseline, change: &ChangeSet) -> TaskResult<Split> {
        Ok(self.verifier.split(&self.base, baseline, change, &self.progress).await?)
    }

    /// Skips a task whose `solution` the verifier would refuse from an agent.
    pub(super) async fn pass(&self, baseline: &Baseline, solution: &ChangeSet) -> TaskResult<()> {
        let verification =
            self.verifier.verify(&self.base, baseline, solution, &[], &self.progress).await?;
        if verification.verdict == Verdict::Pass {
            return Ok(());
        }
        let mut why = verification.remaining().join(". ");
        if verification.hidden_tests_passed == Some(false) {
            let reports = Verifier::reports(self.base.blobs(), &verification).unwrap_or_default();
            let end_of = |name: &str| {
                let text = reports.get(&format!("hidden/{name}.txt"))?.trim();
                Some(&text[text.ceil_char_boundary(text.len().saturating_sub(200))..])
            };
            why = Vec::from_iter(["findings", "stderr", "stdout"].into_iter().filter_map(end_of))
                .join(" ");
        }
        Err(Reason::FailsAfter.because(why))
    }
}
