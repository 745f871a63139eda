//! Builds the commits that hold a run's tree. They are reproducible, so a retry gets the same ids.

use std::path::PathBuf;
use std::time::SystemTime;

use donegate_core::settings::DeliverSettings;
use donegate_workspace::{Base, ChangeSet};

use super::error::{DeliveryError, Result};
use super::git::{Git, fields, path_of};
use super::index::Index;

const UNCOMMITTED: &str = "Add changes that were not yet committed\n\n\
    They were in the working tree when the next commit was made and verified.\n";
const FALLBACK_IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "donegate"),
    ("GIT_AUTHOR_EMAIL", "agent@donegate.invalid"),
    ("GIT_COMMITTER_NAME", "donegate"),
    ("GIT_COMMITTER_EMAIL", "agent@donegate.invalid"),
];

/// The files that a run started from, as git knows them.
pub(super) struct StartingPoint<'a> {
    git: &'a Git,
    index: Index<'a>,
    /// The user's commit that the delivery rests on.
    pub(super) parent: String,
    tree: String,
    /// The paths at which the starting files differ from the parent.
    pub(super) uncommitted: Vec<PathBuf>,
    /// How many files were taken from the parent unchecked, because a git filter handles them.
    pub(super) uncompared: usize,
    time: SystemTime,
}

impl<'a> StartingPoint<'a> {
    /// The parent is the commit that was checked out when the run began or, if the user has
    /// committed exactly the run's starting files since, that one.
    pub(super) async fn find(
        git: &'a Git,
        base: &'a Base,
        settings: &DeliverSettings,
        time: SystemTime,
    ) -> Result<Self> {
        let then = match base.head() {
            Some(head) => git.commit_named(&head.commit).await?,
            None => None,
        };
        let now = git.commit_named("HEAD").await?.filter(|now| Some(now) != then.as_ref());
        if now.is_some() {
            for candidate in then.iter().chain(&now) {
                let start = Self::on(git, base, candidate.clone(), time).await;
                if start.as_ref().is_ok_and(|start| start.uncommitted.is_empty()) {
                    return start;
                }
            }
        }
        let start = Self::on(git, base, then.ok_or(DeliveryError::NoCommit)?, time).await?;
        match start.uncommitted.is_empty() || settings.include_uncommitted {
            true => Ok(start),
            false => Err(DeliveryError::Uncommitted(start.uncommitted)),
        }
    }

    /// All starting points share one scratch index, so only the latest is usable.
    pub(super) async fn on(
        git: &'a Git,
        base: &'a Base,
        parent: String,
        time: SystemTime,
    ) -> Result<Self> {
        let index = Index::at(git, base, &parent).await?;
        let (tree, uncompared) = index.add_base().await?;
        let differing =
            git.call(&["diff-tree", "-r", "-z", "--name-only", &parent, &tree]).bytes().await?;
        let uncommitted = fields(&differing).map(path_of).collect();
        Ok(Self { git, index, parent, tree, uncommitted, uncompared, time })
    }

    /// Commits the agent's change. The user's uncommitted edits go in a separate commit before it.
    pub(super) async fn commit(&self, change: &ChangeSet, message: &str) -> Result<String> {
        let tree = self.index.add_change(change).await?;
        if tree == self.tree {
            return Err(DeliveryError::NoChange);
        } else if self.uncommitted.is_empty() {
            return self.commit_tree(&tree, &self.parent, message).await;
        }
        let below = self.commit_tree(&self.tree, &self.parent, UNCOMMITTED).await?;
        self.commit_tree(&tree, &below, message).await
    }

    async fn commit_tree(&self, tree: &str, parent: &str, message: &str) -> Result<String> {
        let seconds =
            self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let date = format!("@{seconds} +0000");
        let mut call = self.git.call(&["commit-tree", "--no-gpg-sign", "-p", parent, tree]);
        for who in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            if self.git.call(&["var", who]).bytes().await.is_err() {
                call = FALLBACK_IDENTITY
                    .iter()
                    .fold(call, |call, (name, value)| call.env(name, value));
            }
        }
        let call = call.env("GIT_AUTHOR_DATE", &date).env("GIT_COMMITTER_DATE", &date);
        call.input(message.as_bytes()).text().await
    }
}
