//! The branch that a step writes, in the repository or on its remote.

use std::collections::BTreeMap;
use std::fmt;

use donegate_core::settings::{DeliverSettings, Delivery};
use donegate_host::process::CommitLock;
use donegate_workspace::Base;
use reqwest::Url;

use super::error::{DeliveryError, Result};
use super::git::Git;

/// A URL's user name may be a token. A shorter one is taken for a person's name.
const SHORTEST_TOKEN: usize = 20;

pub(super) struct Destination {
    pub(super) branch: String,
    /// The branch's current commit. The write is refused if the branch has moved since.
    tip: Option<String>,
    pub(super) remote: Option<Remote>,
}

pub(super) struct Remote {
    name: String,
    /// As the user wrote it, before git's `insteadOf`.
    pub(super) written: String,
    /// Pushing to the address and not to the name leaves the user's tracking refs alone.
    pub(super) url: String,
    default_branch: Option<String>,
    tips: BTreeMap<String, String>,
}

impl Remote {
    async fn query(git: &Git, name: &str) -> Result<Self> {
        let setting = async |key| {
            git.call(&["config", "--get-all", &format!("remote.{name}.{key}")]).found().await
        };
        let written = setting("pushurl").await?.or(setting("url").await?);
        let written = written.ok_or_else(|| DeliveryError::NoRemote(name.into()))?;
        // If the remote has several URLs, the push goes to the first.
        let written = written.lines().next().unwrap_or_default().to_owned();
        let url = git.call(&["remote", "get-url", "--push", "--", name]).text().await?;
        if let Ok(url) = Url::parse(&url) {
            let token = Some(url.username()).filter(|name| name.len() >= SHORTEST_TOKEN);
            git.secrets.learn(url.password().or(token).map(Into::into));
        }
        let listed =
            git.call(&["ls-remote", "--symref", "--", &url, "HEAD", "refs/heads/*"]).text().await?;
        let (mut default_branch, mut tips) = (None, BTreeMap::new());
        for (value, name) in listed.lines().filter_map(|line| line.split_once('\t')) {
            match (value.strip_prefix("ref: "), name.strip_prefix("refs/heads/")) {
                (Some(target), None) => {
                    default_branch = target.strip_prefix("refs/heads/").map(Into::into)
                }
                (None, Some(branch)) => drop(tips.insert(branch.into(), value.into())),
                _ => {}
            }
        }
        Ok(Self { name: name.into(), written, url, default_branch, tips })
    }

    /// The URL without its user name and password.
    pub(super) fn shown(&self) -> String {
        let Ok(mut url) = Url::parse(&self.url) else { return self.url.clone() };
        let _ = (url.set_username(""), url.set_password(None));
        url.into()
    }

    fn default_branch(&self) -> Result<String> {
        self.default_branch.clone().ok_or_else(|| DeliveryError::NoDefaultBranch(self.name.clone()))
    }
}

impl Destination {
    pub(super) async fn of(
        git: &Git,
        settings: &DeliverSettings,
        step: Delivery,
        run: &str,
    ) -> Result<Self> {
        let mut branch = settings.branch.replace("{run}", run);
        let full_name = format!("refs/heads/{branch}");
        let is_valid = git.call(&["check-ref-format", &full_name]).found().await?.is_some();
        if !is_valid || branch.starts_with('-') || branch == "HEAD" {
            return Err(DeliveryError::BadBranch(branch));
        } else if step == Delivery::Branch {
            return Ok(Self { tip: git.commit_named(&full_name).await?, branch, remote: None });
        }
        let remote = Remote::query(git, &settings.remote).await?;
        if step == Delivery::DefaultBranch {
            branch = remote.default_branch()?;
        } else if remote.default_branch.as_ref() == Some(&branch) {
            return Err(DeliveryError::IsDefaultBranch(branch));
        }
        Ok(Self { tip: remote.tips.get(&branch).cloned(), branch, remote: Some(remote) })
    }

    pub(super) fn is_default(&self) -> bool {
        self.remote.as_ref().is_some_and(|it| it.default_branch.as_ref() == Some(&self.branch))
    }

    fn full_name(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// A default branch only moves forward. Any other must be new, or hold one of `own` commits.
    pub(super) async fn admits(&self, git: &Git, commit: &str, own: &[String]) -> Result<()> {
        let Some(tip) = &self.tip else { return Ok(()) };
        if self.is_default() {
            return match git.descends(commit, tip).await? {
                true => Ok(()),
                false => Err(DeliveryError::Behind(self.to_string())),
            };
        } else if !own.contains(tip) {
            return Err(DeliveryError::Taken(self.to_string()));
        }
        let ask = ["for-each-ref", "--format=%(worktreepath)", &self.full_name()];
        if self.remote.is_none() && tip != commit && !git.call(&ask).text().await?.is_empty() {
            return Err(DeliveryError::CheckedOut(self.to_string()));
        }
        Ok(())
    }

    /// Whether the remote lets this user push at all.
    pub(super) async fn check_access(&self, git: &Git, commit: &str) -> Result<()> {
        match &self.remote {
            Some(remote) => self.push(git, remote, commit, None).await,
            None => Ok(()),
        }
    }

    pub(super) async fn write(
        &self,
        git: &Git,
        commit: &str,
        parent: &str,
        lock: &CommitLock,
    ) -> Result<()> {
        if self.tip.as_deref() == Some(commit) {
            return Ok(());
        } else if let Some(remote) = &self.remote {
            return self.push(git, remote, commit, Some(lock)).await;
        }
        let range = format!("{commit}\n^{parent}\n");
        let pack = ["pack-objects", "--revs", "--local", "--stdout", "-q"];
        let pack = git.call(&pack).input(range.as_bytes()).bytes().await?;
        git.in_repository(&["unpack-objects", "-q"]).input(&pack).bytes().await?;
        let (name, lease) = (self.full_name(), self.tip.as_deref().unwrap_or_default());
        let update = ["update-ref", "--no-deref", "-m", "donegate", &name, commit, lease];
        git.in_repository(&update).commit(Some(lock)).await
    }

    /// With no lock, this is a dry run.
    async fn push(
        &self,
        git: &Git,
        remote: &Remote,
        commit: &str,
        lock: Option<&CommitLock>,
    ) -> Result<()> {
        let name = self.full_name();
        let lease =
            format!("--force-with-lease={name}:{}", self.tip.as_deref().unwrap_or_default());
        let dry_run = if lock.is_some() { "--no-dry-run" } else { "--dry-run" };
        let only_this =
            ["--no-verify", "--no-follow-tags", "--recurse-submodules=no", "--no-signed"];
        let what = [&lease, dry_run, "--", &remote.url, &format!("{commit}:{name}")];
        git.call(&[&["push"][..], &only_this, &what].concat()).commit(lock).await
    }

    /// Whether the commit is on the branch, even below what others have added since.
    pub(super) async fn holds(&self, git: &Git, commit: &str) -> Result<bool> {
        let Some(tip) = self.tip.as_ref().filter(|tip| *tip != commit) else {
            return Ok(self.tip.is_some());
        };
        if let Some(remote) = &self.remote
            && git.commit_named(tip).await?.is_none()
        {
            let only_objects =
                ["--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "-q"];
            let what = ["--", &remote.url, &self.full_name()];
            git.call(&[&["fetch"][..], &only_objects, &what].concat()).bytes().await?;
        }
        git.descends(tip, commit).await
    }

    /// The tip of a default branch that has gained commits on top of `commit`.
    pub(super) async fn moved_on_from(&self, git: &Git, commit: &str) -> Result<Option<String>> {
        match self.tip.as_ref().filter(|tip| self.is_default() && *tip != commit) {
            Some(tip) => Ok(self.holds(git, commit).await?.then(|| tip.clone())),
            None => Ok(None),
        }
    }

    /// The user's own commits, up to `parent`, that a push takes along. One line each.
    pub(super) async fn newly_published(&self, git: &Git, parent: &str) -> Result<Vec<String>> {
        let Some(remote) = &self.remote else { return Ok(Vec::new()) };
        let counts = |branch: &String| (*branch == self.branch) == self.is_default();
        let known = remote.tips.iter().filter(|(branch, _)| counts(branch));
        let known: String = known.map(|(_, tip)| format!("^{tip}\n")).collect();
        let mut list = vec!["log", "--no-show-signature", "--abbrev=12", "--format=%h %s"];
        list.extend(["--ignore-missing", "--stdin", parent]);
        // The remote's branches may have moved on to commits that are not here.
        let last_fetched = format!("--remotes={}", remote.name);
        if !self.is_default() {
            list.extend(["--not", &last_fetched]);
        }
        Ok(git.call(&list).input(known.as_bytes()).text().await?.lines().map(Into::into).collect())
    }

    /// What a merge request asks to change: the branch that the run began on, if the remote has it.
    pub(super) fn target(&self, settings: &DeliverSettings, base: &Base) -> Result<String> {
        let remote =
            self.remote.as_ref().ok_or_else(|| DeliveryError::NoRemote(settings.remote.clone()))?;
        let began_on = base.head().and_then(|head| head.branch.as_ref());
        match (&settings.target, began_on) {
            (Some(target), _) if !remote.tips.contains_key(target) => {
                Err(DeliveryError::NoTarget(target.clone()))
            }
            (Some(target), _) => Ok(target.clone()),
            (None, Some(branch)) if remote.tips.contains_key(branch) => Ok(branch.clone()),
            (None, _) => remote.default_branch(),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remote {
            Some(remote) => write!(f, "the branch {} at {}", self.branch, remote.shown()),
            None => write!(f, "the local branch {}", self.branch),
        }
    }
}
