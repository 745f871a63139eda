//! Judging a change that exists already.

use std::path::Path;

use donegate_core::run::{Input, RunResult, TreeChange, Worker};
use donegate_core::settings::Settings;
use donegate_core::text::one_line;
use donegate_store::Store;
use donegate_workspace::{Base, ChangeSet, Commit, Span};

use super::{Result, RunError, Runs, blocking, keep_only_the_reviewer, start};
use crate::driver::Options;
use crate::execution::{first_change, sources_among};
use crate::settings::{self, REPO_FILE, Sources};

pub enum Subject {
    /// The working tree, against this commit.
    Since(String),
    /// The second commit, against the first.
    Between(String, String),
    /// This patch, on the working tree.
    Patch(Vec<u8>),
    /// This commit, against its first parent.
    Commit(Commit),
}

impl Runs {
    /// The last commits on the first-parent line of HEAD that change the folder, newest first. One
    /// with no parent has nothing to be compared with, and is left out.
    pub async fn last_commits(&self, sources: &Sources, most: u32) -> Result<Vec<Commit>> {
        let settings = settings::load(sources)?;
        settings::require_test_command(&settings)?;
        let (workspaces, owner) = (self.workspaces.clone(), Store::new_id());
        let mut commits = blocking(move || {
            let folder = workspaces.folder_of(&settings)?;
            let commits = workspaces.with_history(&owner, &folder, |it| it.first_parents(most));
            workspaces.release(&owner)?;
            Ok::<_, RunError>(commits?)
        })
        .await??;
        commits.retain(|commit| !commit.parents.is_empty());
        Ok(commits)
    }

    pub async fn check(
        &self,
        sources: Sources,
        subject: Subject,
        options: Options,
    ) -> Result<RunResult> {
        let log = self.store.begin()?;
        let (runs, owner) = (self.clone(), log.state().id.clone());
        let (settings, base, change) = blocking(move || {
            let captured = runs.capture_change(&owner, &sources, &subject);
            let (settings, base, changes) =
                captured.inspect_err(|_| drop(runs.workspaces.release(&owner)))?;
            runs.workspaces.share(&owner, &base)?;
            runs.workspaces.carry_folders(&owner, &settings, None)?;
            let left_out = match subject {
                Subject::Since(_) => base.left_out_files(),
                _ => Vec::new(),
            };
            let change =
                TreeChange { ignored: sources_among(left_out), ..first_change(&base, &changes)? };
            Ok::<_, RunError>((settings, base.id(), change))
        })
        .await??;
        let driver = self.driver(log, &settings, options)?;
        driver.drive(vec![start(Worker::Nobody, settings), Input::Captured { base, change }]).await
    }

    fn capture_change(
        &self,
        owner: &str,
        sources: &Sources,
        subject: &Subject,
    ) -> Result<(Settings, Base, ChangeSet)> {
        // A change must not choose the checks that judge it.
        let mut settings = match subject {
            // Old commits are judged as the gate is set up today.
            Subject::Patch(_) | Subject::Commit(_) => settings::load(sources)?,
            Subject::Since(commit) | Subject::Between(commit, _) => {
                settings::load_with(sources, |repo| {
                    let (name, limit) = (Path::new(REPO_FILE), settings::MAX_FILE_BYTES);
                    let file = self.workspaces.file_at(owner, repo, commit, name, limit);
                    file.map_err(RunError::from)
                })?
            }
        };
        if let (Subject::Since(commit) | Subject::Between(commit, _), None) =
            (subject, &settings.verify.command)
            && settings.repo.join(REPO_FILE).exists()
        {
            return Err(RunError::WrongCall(format!(
                "there is no test command at {}, and a change may not choose its own. Commit \
                 {REPO_FILE} there first, or pass `--verify 'COMMAND'`",
                one_line(commit, 80)
            )));
        }
        settings::require_test_command(&settings)?;
        settings::require_folders(&settings, &self.env)?;
        // No agent runs and nothing is delivered, so only a reviewer needs a model.
        settings.deliver = Default::default();
        settings.review_criteria();
        keep_only_the_reviewer(&mut settings);
        let (base, changes) = match subject {
            Subject::Since(commit) => {
                self.workspaces.capture_at(owner, &settings, Span::Since(commit))?
            }
            Subject::Between(base, head) => {
                self.workspaces.capture_at(owner, &settings, Span::Between(base, head))?
            }
            Subject::Commit(commit) => {
                settings.goal = commit.subject().into();
                self.workspaces.capture_at(owner, &settings, Span::Commit(&commit.id))?
            }
            Subject::Patch(patch) => {
                let base = self.workspaces.capture_for(owner, &settings)?;
                let changes = base.tree_from_patch(patch)?;
                (base, changes)
            }
        };
        Ok((settings, base, changes))
    }
}
