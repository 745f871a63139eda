//! Recovers the user's uncommitted work after an agent's git commands have discarded it.
//!
//! An agent runs `git stash` or `git checkout FILE` to undo its own edits, which discards the
//! user's too. An edit by other means is deliberate, even one that equals a commit. So git's own
//! trace decides whether to check, at the end of the attempt, since a stash may yet be popped.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use donegate_core::snapshot::Snapshot;
use donegate_sandbox::{Command, FileError};
use donegate_store::blobs::Blobs;

use super::git_trace::Overwritten;
use super::undo::Repair;
use super::{Saved, Workspace};
use crate::base::{Recovery, distance, recover};
use crate::change_set::{Change, ChangeSet, Files};
use crate::error::{SnapshotError, shown};
use crate::git::{Committed, entries};
use crate::limits::MAX_CHANGED_BYTES;

type Result<T, E = SnapshotError> = std::result::Result<T, E>;

/// These three are in the sandbox's folder for temporary files.
const TRACE: &str = ".donegate-git-trace";
const ANSWER: &str = ".donegate-git-answer";
const DISPLACED: &str = "displaced";
const MOST_TRACE_BYTES: u64 = 32 << 20;

/// Holds the attempt's [`Overwritten`]. Snapshots include `.git`, so it survives a crash.
const DISCARDED: &str = ".git/donegate-tidied";
const STASH: &str = ".git/refs/stash";
/// A copy of [`STASH`], made once the user's work has been recovered from that stash.
const STASH_SEEN: &str = ".git/donegate-stash-seen";

impl Workspace {
    /// Makes every git process that `command` starts write to the trace.
    pub fn traced(&self, command: Command) -> Command {
        let trace = self.sandbox.temporary().join(TRACE);
        let command = command.env("GIT_TRACE2_EVENT", trace.to_string_lossy());
        command.env("GIT_TRACE2_EVENT_BRIEF", "1").env("GIT_TRACE2_EVENT_NESTING", "1")
    }

    /// Whether [`Workspace::final_snapshot`] may have something to recover after `snapshot`.
    pub fn needs_recovery(blobs: &Blobs, snapshot: &Snapshot) -> Result<bool> {
        let git =
            snapshot.git.map(|list| ChangeSet::load(blobs, list)).transpose()?.unwrap_or_default();
        let [discarded, stash, seen] =
            [DISCARDED, STASH, STASH_SEEN].map(|it| git.get(it.as_ref()));
        Ok(discarded.is_some() || (stash.is_some() && stash != seen))
    }

    pub(super) async fn read_trace(&self) -> Result<()> {
        let path = self.sandbox.temporary().join(TRACE);
        let Some(trace) = found(self.sandbox.read(&path, 0, MOST_TRACE_BYTES).await)? else {
            return Ok(());
        };
        let mut overwritten = self.overwritten().await?;
        overwritten.everything |= trace.size > MOST_TRACE_BYTES;
        overwritten.read(&trace.bytes, self.root());
        if overwritten != Overwritten::default() && self.lower.base.committed().is_some() {
            let record = serde_json::json!(overwritten).to_string();
            found(self.sandbox.write(DISCARDED.as_ref(), record.as_bytes()).await)?;
        }
        found(self.sandbox.remove(&path).await).map(drop)
    }

    async fn small_file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(found(self.sandbox.read(path.as_ref(), 0, 1 << 20).await)?.map(|read| read.bytes))
    }

    async fn overwritten(&self) -> Result<Overwritten> {
        let record = self.small_file(DISCARDED).await?.unwrap_or_default();
        Ok(serde_json::from_slice(&record).unwrap_or_default())
    }

    /// The snapshot that ends an attempt. End the processes first.
    pub async fn final_snapshot(&self) -> Result<Saved> {
        let saved = self.snapshot().await?;
        let base = &self.lower.base;
        let Some(committed) = base.committed() else { return Ok(saved) };
        if !Self::needs_recovery(base.blobs(), &saved.snapshot)? {
            return Ok(saved);
        }
        let (mut overwritten, stash) = (self.overwritten().await?, self.small_file(STASH).await?);
        overwritten.everything |= stash.is_some() && stash != self.small_file(STASH_SEEN).await?;
        let (back, mut notes) = self.plan_recovery(committed, &overwritten, &saved.tree).await?;
        notes.extend(Repair::of(back).perform(&self.sandbox, &self.lower).await?);
        found(self.sandbox.remove(DISCARDED.as_ref()).await)?;
        // From here on an edit is deliberate, so this stash must not trigger recovery again.
        if let Some(stash) = stash {
            found(self.sandbox.write(STASH_SEEN.as_ref(), &stash).await)?;
        }
        let again = self.snapshot().await?;
        Ok(Saved { reverted: [saved.reverted, notes, again.reverted].concat(), ..again })
    }

    /// Returns the content to restore at each path, and notes for the model.
    async fn plan_recovery(
        &self,
        git: &Committed,
        overwritten: &Overwritten,
        changes: &ChangeSet,
    ) -> Result<(Files, Vec<String>)> {
        let listed = match &git.commit {
            Some(commit) => self.git(&["ls-tree", "-r", "-z", commit]).await?,
            None => None,
        };
        let listed = listed.unwrap_or_default();
        let in_commit: HashMap<&Path, [&str; 3]> =
            entries(&listed).map(|(fields, path)| (path, fields)).collect();
        let (mut back, mut notes) = (Files::default(), Vec::new());
        for (path, now) in changes.changes() {
            let [mode, _, object] = in_commit.get(path).map_or([None; 3], |it| it.map(Some));
            let objects = [object, git.staged.get(path).map(String::as_str)];
            let is_written = overwritten.has_written(path);
            if !(is_written || overwritten.has_printed(path)) {
                continue;
            }
            let held = self.lower.initial().files.at(path);
            if let (Change::File { blob: users, .. }, Change::File { blob, executable }) =
                (held, now)
                && users == blob
            {
                // Only the mode differs. The user had changed it if git's is the new one.
                if is_written && mode.is_some_and(|mode| (mode == "100755") == *executable) {
                    back.insert(path.into(), held.clone());
                }
                continue;
            }
            let recovered = self.recovered((path, now), objects, is_written, changes, &mut notes);
            if let Some(held) = recovered.await? {
                back.insert(path.into(), held);
            }
        }
        if !back.is_empty() {
            let names = donegate_core::verdict::some_of(back.keys().map(|path| shown(path)));
            let told = format!(
                "Git commands took away work that the user had not committed, so it was put back: \
                 {names}. To change or remove it on purpose, edit the files"
            );
            notes.insert(0, told);
        }
        Ok((back, notes))
    }

    /// `objects` are the path's ids in the commit and, if it differs, in the index.
    async fn recovered(
        &self,
        (path, now): (&Path, &Change),
        objects: [Option<&str>; 2],
        is_written: bool,
        changes: &ChangeSet,
        notes: &mut Vec<String>,
    ) -> Result<Option<Change>> {
        let (base, contents) = (&self.lower.base, &self.lower.contents);
        let held = self.lower.initial().files.at(path);
        let (users, latest) = (contents.bytes(path, held)?, contents.bytes(path, now)?);
        let name = |content: &[u8]| base.record().object_format.name(content);
        match (held, now) {
            (Change::Deleted, _) => {
                let is_back = objects.contains(&Some(&name(&latest)));
                return Ok(is_back.then_some(Change::Deleted));
            }
            (_, Change::Deleted) => {
                let is_lost = objects[0].is_none() && !base.is_moved(&users, changes)?;
                return Ok(is_lost.then(|| held.clone()));
            }
            _ if objects[0] == Some(&name(&users)) => return Ok(None),
            _ => {}
        }
        let mut versions = Vec::new();
        for object in objects.into_iter().flatten() {
            let place = format!("--path={}", base.record().rules.prefix.join(path).display());
            versions.extend(self.git(&["cat-file", "--filters", &place, object]).await?);
        }
        versions.retain(|version| *version != users);
        // Git removes an untracked file, so a later one of that name began empty.
        versions.extend(objects[0].is_none().then(Vec::new));
        let nearest = versions.iter().min_by_key(|version| distance(version, &latest));
        Ok(match (nearest.and_then(|it| recover(it, &users, &latest)), held) {
            (None, _) => None,
            (Some(Recovery::Unclear), _) if !is_written => None,
            (Some(Recovery::Merged(merged)), &Change::File { executable, .. }) => {
                Some(Change::File { blob: base.blobs().put(&merged)?, executable })
            }
            (Some(_), _) => {
                let copy = self.sandbox.temporary().join(DISPLACED).join(path);
                found(self.sandbox.write(&copy, &latest).await)?;
                notes.push(format!(
                    "Your version of {} does not merge with that work, and is now at {}. Make \
                     your change again",
                    shown(path),
                    shown(&copy)
                ));
                Some(held.clone())
            }
        })
    }

    /// Git's output in the sandbox, if it succeeds. The agent can forge it, but gains only a change
    /// to files that it may write anyway.
    async fn git(&self, args: &[&str]) -> Result<Option<Vec<u8>>> {
        let answer: PathBuf = self.sandbox.temporary().join(ANSWER);
        let mut command = Command::shell(r#"git "$@" > "$0""#);
        command.argv.push(answer.to_string_lossy().into());
        command.argv.extend(args.iter().map(|word| (*word).to_owned()));
        let command = command.timeout(std::time::Duration::from_mins(1));
        if !self.sandbox.run(command).await?.ending.success() {
            return Ok(None);
        }
        Ok(found(self.sandbox.read(&answer, 0, MAX_CHANGED_BYTES).await)?.map(|read| read.bytes))
    }
}

/// The agent may have done anything to these files. Only a broken sandbox is an error.
fn found<T>(outcome: Result<T, FileError>) -> Result<Option<T>> {
    match outcome {
        Err(FileError::Sandbox(error)) => Err(error.into()),
        other => Ok(other.ok()),
    }
}
