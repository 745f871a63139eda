//! Tasks from a repository's history: commits whose tests fail before and pass after.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_core::policy::PathPolicy;
use donegate_core::settings::{Settings, VerifySettings};
use donegate_core::text::one_line;
use donegate_core::verdict::{Evidence, Outcome, some_of};
use donegate_runtime::runs::RunError;
use donegate_runtime::settings::{self, REPO_FILE};
use donegate_verify::Split;
use donegate_workspace::{Change, ChangeSet, Commit, GitError, OpenError};
use serde_json::{Value, json};

use super::draft::Draft;
use super::validator::{ScratchOwner, TaskValidator};
use super::{Destination, NewTask, Reason, TaskError, TaskProgress, TaskResult, TaskSummary};
use crate::{Control, ControlError, Result};

const LONGEST_SLUG: usize = 40;

pub struct Mining {
    /// The repository's current settings, which judge every commit.
    pub settings: Settings,
    /// Revision ranges, in git's syntax.
    pub ranges: Vec<String>,
    /// Only commits that touch one of these, if there are any.
    pub paths: Vec<PathBuf>,
    pub max_commits: u32,
    pub max_tasks: Option<usize>,
}

impl Control {
    /// Goes from the newest commit to the oldest. Each task is kept as soon as it is valid.
    pub async fn mine(&self, mining: Mining, to: &Destination<'_>) -> Result<TaskSummary> {
        let Mining { mut settings, ranges, paths, max_commits, max_tasks } = mining;
        settings::require_test_command(&settings)?;
        settings.repo = self.runs.workspaces.folder_of(&settings).map_err(RunError::from)?;
        // These are about one task, and not about the repository.
        settings.criteria.clear();
        settings.verify = VerifySettings {
            must_pass: Vec::new(),
            may_change: Vec::new(),
            require_new_test: false,
            refactor: false,
            ..settings.verify
        };
        let task = self.task_of(&settings, None)?;
        let listed =
            self.runs.workspaces.with_history(&self.owner().id, &settings.repo, |history| {
                // One by one, or git would let each range exclude the commits of the others.
                let each = ranges.iter().map(|range| history.commits(range, &paths, max_commits));
                Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
            });
        let commits = listed.map_err(|error| match error {
            GitError::NoRepository(folder) => ControlError::WrongCall(format!(
                "{} is in no git repository, so it has no history. Name one with -C",
                folder.display()
            )),
            other => RunError::from(other).into(),
        })?;
        let (mut summary, mut seen) = (TaskSummary::default(), BTreeSet::new());
        let commits = commits.into_iter().filter(|commit| seen.insert(commit.id.clone()));
        for commit in commits.take(max_commits as usize) {
            if max_tasks == Some(summary.tasks.len()) {
                break;
            }
            let origin = format!("commit {} {}", &commit.id[..12], one_line(subject(&commit), 72));
            (to.listener)(TaskProgress::Trying(&origin));
            let outcome = self.mine_one(&commit, &settings, task.clone(), to, &origin).await;
            summary.take(to, &origin, outcome)?;
        }
        summary.close(self, to)
    }

    async fn mine_one(
        &self,
        commit: &Commit,
        settings: &Settings,
        mut task: Value,
        to: &Destination<'_>,
        origin: &str,
    ) -> TaskResult<NewTask> {
        let parent = match commit.parents.as_slice() {
            [] => return Err(Reason::NoParent.into()),
            [parent] => parent,
            _ => return Err(Reason::Merge.into()),
        };
        task["goal"] = goal(&commit.message).ok_or(Reason::NoGoal)?.into();
        let (owner, mut draft) = (self.owner(), Draft::begin(to, &name(commit), origin)?);
        let policy = PathPolicy::new(&settings.policy).map_err(OpenError::from)?;
        let answers = to.answers_in(settings);
        // The task's own file takes the place of the repository's, which nobody has trusted.
        let wanted = |path: &Path| {
            let is_answer = answers.iter().any(|it| path.starts_with(it));
            path != REPO_FILE && !policy.is_hidden(path) && !is_answer
        };
        let change = self.runs.workspaces.with_history(&owner.id, &settings.repo, |history| {
            history.write(parent, &draft.repo(), wanted)?;
            history.change(parent, &commit.id)
        });
        let mut change = change.map_err(|error| match error {
            GitError::UnknownRef(_) => Reason::Unsupported.because(error),
            other => other.into(),
        })?;

        let mut validator = self.validator(&owner, &draft, &task)?;
        let is_out_of_sight = |path: &Path, held: &Change| {
            let is_new = validator.base.get(path).is_none();
            !wanted(path) || (is_new && (*held == Change::Deleted || validator.base.ignores(path)))
        };
        change = without(&change, is_out_of_sight);
        if !validator.verifier.may_change_tests(&validator.base, &change)? {
            return Err(Reason::NoTestChange.into());
        }
        let baseline = validator.baseline().await?;
        let split = validator.split(&baseline, &change).await?;
        if !draft.write_hidden(self.runs.workspaces.blobs(), &split.tests)? {
            return Err(Reason::NoTestChange.into());
        } else if split.source.is_empty() {
            return Err(Reason::OnlyTests.into());
        } else if split.evidence.was_cut_short() {
            return Err(Reason::FailsAfter.because("The test command fails on the commit"));
        }
        self.validate(&owner, &mut draft, task, &split, &change).await?;
        Ok(draft.keep()?)
    }

    /// Settles what the task demands, and has the verifier pass the commit as an agent's work.
    async fn validate(
        &self,
        owner: &ScratchOwner,
        draft: &mut Draft<'_>,
        mut task: Value,
        split: &Split,
        change: &ChangeSet,
    ) -> TaskResult<()> {
        let mut validator = self.validator(owner, draft, &task)?;
        let (mut baseline, hidden) = validator.failing_baseline().await?;
        if hidden.on_base.errors().next().is_some() {
            let note = "Its tests do not load before the change. See that the goal gives the names \
                        that they use";
            draft.made.notes.push(note.into());
        }
        let after = &split.evidence;
        if after.failed().next().is_some() || !after.is_whole() {
            // What the commit leaves broken cannot be asked of an agent.
            let fixed = fixed(&hidden.on_base, after);
            if fixed.is_empty() {
                let failed = after.failed().map(|test| test.id.as_str());
                let failed = failed.chain(after.errors().map(|error| error.name()));
                return Err(Reason::FailsAfter.because(some_of(failed)));
            }
            task["verify"]["must_pass"] = json!(fixed);
            validator = self.validator(owner, draft, &task)?;
            baseline = validator.failing_baseline().await?.0;
        }
        let mut solution = within_policy(&split.source, &validator);
        let mut verdict = validator.pass(&baseline, &solution).await;
        let altered = split.tests.changes().map(|(path, _)| path);
        let altered = Vec::from_iter(altered.filter(|path| validator.base.get(path).is_some()));
        if matches!(verdict, Err(TaskError::Skip(Reason::FailsAfter, _))) && !altered.is_empty() {
            // The old tests may assert the behaviour that the commit set out to change.
            task["verify"]["may_change"] = altered.iter().map(|it| it.to_string_lossy()).collect();
            validator = self.validator(owner, draft, &task)?;
            baseline = validator.failing_baseline().await?.0;
            solution = within_policy(change, &validator);
            verdict = validator.pass(&baseline, &solution).await;
        }
        verdict?;
        Ok(draft.write_solution(&validator.base, &solution)?)
    }
}

fn without(changes: &ChangeSet, is_unwanted: impl Fn(&Path, &Change) -> bool) -> ChangeSet {
    let mut rest = changes.clone();
    let unwanted = changes.changes().filter(|(path, held)| is_unwanted(path, held));
    unwanted.for_each(|(path, _)| rest.revert(path));
    rest
}

fn within_policy(changes: &ChangeSet, validator: &TaskValidator) -> ChangeSet {
    without(changes, |path, _| validator.policy.may_change(path).is_err())
}

/// The tests that pass `after`, and failed or did not load `before`.
fn fixed<'a>(before: &Evidence, after: &'a Evidence) -> BTreeSet<&'a str> {
    let failed: BTreeSet<&str> = before.failed().map(|test| test.id.as_str()).collect();
    let passing = after.tests().filter(|test| test.outcome == Outcome::Passed);
    let fixed = passing.filter(|it| failed.contains(it.id.as_str()) || before.could_not_load(it));
    fixed.map(|test| test.id.as_str()).collect()
}

fn subject(commit: &Commit) -> &str {
    commit.message.trim_start().lines().next().unwrap_or_default()
}

fn name(commit: &Commit) -> String {
    let mut name = commit.id[..8].to_owned();
    let subject = subject(commit).to_lowercase();
    for word in subject.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if name.len() + word.len() > 8 + LONGEST_SLUG {
            break;
        }
        name.extend(["-", word]);
    }
    name
}

/// The message without trailers such as `Signed-off-by`, which name people and not the work.
fn goal(message: &str) -> Option<String> {
    let is_trailer = |line: &str| {
        let key = line.split_once(": ").map_or("", |(key, _)| key).to_lowercase();
        !key.contains(' ') && (key.ends_with("-by") || key == "change-id" || key == "cc")
    };
    let mut lines = message.trim_start_matches('\u{feff}').trim().lines();
    let kept = Vec::from_iter(lines.next().into_iter().chain(lines.filter(|it| !is_trailer(it))));
    Some(kept.join("\n").trim().to_owned()).filter(|goal| !goal.is_empty())
}
