//! Why a change was not applied.

use donegate_core::run::{RunResult, Status};
use donegate_core::verdict::some_of;
use donegate_workspace::{Base, ChangeSet};

use crate::error::Result;

/// In each case the source is as it was.
#[derive(Debug, thiserror::Error)]
pub enum NotLanded {
    #[error("run {0} needs review. See `donegate show {0}`, and then `donegate accept {0}`")]
    NeedsReview(String),
    #[error(
        "run {0} is not verified. See `donegate show {0}`, and pass --unverified to apply it anyway"
    )]
    NotVerified(String),
    #[error(
        "nothing was applied, because the change would destroy work that git has no copy of: {}. \
         See `donegate diff {run}`. Commit that work first, or pass --discard",
        some_of(files)
    )]
    Losses { run: String, files: Vec<String> },
    #[error(
        "nothing of run {run} was applied, because it conflicts with what has changed since it \
         began: {}. `donegate rebase {run}` hands that to its agent",
        some_of(files)
    )]
    Conflict { run: String, files: Vec<String> },
    #[error(
        "nothing of run {run} was applied, because the repository has changed since it began, and \
         the merged tree does not pass:\n  {}\n`donegate rebase {run}` hands that to its agent",
        reasons.join("\n  ")
    )]
    Fails { run: String, reasons: Vec<String> },
    #[error(
        "nothing of run {run} was applied, because the repository has changed since it began, and \
         the merged tree has items that nobody has accepted:\n  {}\nRun `donegate rebase {run}`, \
         and review the result",
        reasons.join("\n  ")
    )]
    NewItems { run: String, reasons: Vec<String> },
    #[error(
        "nothing of run {0} was applied, because the repository changed each time that the merged \
         tree was judged. Stop what writes to it, and try again"
    )]
    KeepsMoving(String),
    #[error(
        "nothing of run {0} was applied, because your files are not those that the server judged \
         it with, and this machine has no test command to judge them. Run `donegate init`, or pass \
         --unverified"
    )]
    Unjudged(String),
    #[error(
        "nothing of run {run} was applied, because your files are not those that the server judged \
         it with, and it does not pass with yours:\n  {}\nSee `donegate show {check} --server ''`",
        reasons.join("\n  ")
    )]
    FailsHere { run: String, check: String, reasons: Vec<String> },
}

impl NotLanded {
    pub fn for_status(id: &str, status: Status) -> Option<Self> {
        match status {
            _ if status.may_land() => None,
            Status::NeedsReview => Some(Self::NeedsReview(id.into())),
            _ => Some(Self::NotVerified(id.into())),
        }
    }

    /// `changes` are the run's, as they would be made to the source of `base`.
    pub fn for_losses(run: &RunResult, base: &Base, changes: &ChangeSet) -> Result<Option<Self>> {
        let has_ended = run.status.may_land() && run.recheck.is_none();
        let mut files = super::names(&base.losses(changes, has_ended)?);
        files.retain(|file| !asks_to_remove(&run.goal, file));
        Ok((!files.is_empty()).then(|| Self::Losses { run: run.run_id.clone(), files }))
    }
}

/// A removal that the goal asks for, as in "Delete draft.md", is no side effect.
fn asks_to_remove(goal: &str, file: &str) -> bool {
    let words = goal.split_whitespace().map(|it| it.trim_matches(['`', '"', '\'', ',']));
    let words = Vec::from_iter(words);
    let is_verb = |word: &&str| ["delete", "remove"].iter().any(|it| word.eq_ignore_ascii_case(it));
    let is_file = |word: &str| word.trim_end_matches(['.', '`']) == file;
    words.iter().enumerate().any(|(at, word)| {
        let before = &words[at.saturating_sub(4)..at];
        is_file(word)
            && before.iter().any(is_verb)
            && !before.contains(&"from")
            && !before.iter().any(|it| ["not", "never", "don't"].contains(&&*it.to_lowercase()))
    })
}
