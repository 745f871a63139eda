//! Decides which changes a snapshot refuses, and reverts them inside the live sandbox.
//!
//! The saved change set never holds a refused change, even if reverting it fails.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::policy::{PathPolicy, PathRefusal};
use donegate_core::text::inert;
use donegate_sandbox::{Command, FileError, Sandbox};

use super::blocking;
use super::lower::Lower;
use super::scan::{Seen, Written};
use crate::change_set::{Change, ChangeSet, Files};
use crate::disk::{PathMap, folder, paths};
use crate::error::{OverLimit, Result, SnapshotError, shown};
use crate::limits::{MAX_CHANGED_BYTES, MAX_CHANGED_FILES};
use crate::listing::AROUND;

/// More explanations than this would only fill the model's context.
const MAX_EXPLAINED: usize = 10;
/// Keeps git's arguments within the kernel's limit.
const MAX_STAGED: usize = 500;

pub(super) struct Undo<'a> {
    lower: &'a Lower,
    scan: &'a Written,
    /// The content to restore at each refused path.
    back: Files,
    /// The same, for the paths around a package.
    outside: Files,
    notes: Vec<String>,
}

impl<'a> Undo<'a> {
    pub(super) fn new(lower: &'a Lower, scan: &'a Written) -> Self {
        let back = scan.too_deep.iter().map(|path| (path.clone(), Change::Deleted)).collect();
        let limit = scan.too_deep.first().map(|path| OverLimit::depth(path));
        let notes = limit.map(|it| format!("What lay too deep was removed, because {it}"));
        Self { lower, scan, back, outside: Files::default(), notes: notes.into_iter().collect() }
    }

    pub(super) fn take_refused(&mut self, changed: &mut PathMap<Seen>, policy: &PathPolicy) {
        let (initial, hidden) = (self.lower.initial().files, &self.lower.base.record().hidden);
        changed.retain(|path, seen| {
            let refusal = hidden.refusal(path).or_else(|| policy.may_change(path).err());
            let Some(refusal) = refusal else { return true };
            self.notes.push(explain(&refusal, initial.at(path), seen));
            self.back.insert(path.clone(), initial.at(path).clone());
            false
        });
    }

    /// Takes the changes around a package out of those in `.git`, where they are stored.
    pub(super) fn take_outside(&mut self, changed: &mut PathMap<Seen>) {
        let (lower, initial) = (self.lower, self.lower.initial().git);
        changed.retain(|path, _| {
            if !path.starts_with(AROUND) {
                return true;
            }
            self.notes.push(format!(
                "A change was undone: {} is outside this package. Make the change in the package, \
                 or give up and say that the task needs a run at the top of the repository",
                shown(&lower.in_sandbox(path))
            ));
            self.outside.insert(path.clone(), initial.at(path).clone());
            false
        });
    }

    /// Takes out of `changed` as little as brings it within the limits. Only what is new since
    /// `last` is taken, the largest files or folders first.
    pub(super) fn take_excess(
        &mut self,
        changed: &mut PathMap<Seen>,
        last: &ChangeSet,
        is_new: impl Fn(&Path, &Seen) -> bool,
    ) {
        let mut total = Size::default();
        changed.values().for_each(|seen| total.add(seen));
        if total.fits() {
            return;
        }
        let initial = self.lower.initial().files;
        let too_many = total.files > MAX_CHANGED_FILES;
        let mut groups = BTreeMap::<PathBuf, (Size, Vec<PathBuf>)>::new();
        for (path, seen) in changed.iter().filter(|(path, seen)| is_new(path, seen)) {
            let is_made = |folder: &&Path| !initial.has_under(folder) && !last.0.has_under(folder);
            let made = paths::parents(path).take_while(is_made).last();
            let group = if too_many { made.or(path.parent()).unwrap_or(path) } else { path };
            let (size, members) = groups.entry(group.into()).or_default();
            size.add(seen);
            members.push(path.clone());
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        while !total.fits() {
            let too_many = total.files > MAX_CHANGED_FILES;
            groups.sort_by_key(|(_, (size, _))| {
                Reverse(if too_many { size.files as u64 } else { size.bytes })
            });
            let mut rest = groups.into_iter();
            while (total.files > MAX_CHANGED_FILES) == too_many && !total.fits() {
                let Some((group, (size, members))) = rest.next() else { return };
                self.notes.push(explain_excess(&group, &members, too_many));
                for path in members {
                    let before = last.over(initial, &path).clone();
                    changed.remove(&path);
                    self.back.insert(path, before);
                }
                (total.files, total.bytes) = (total.files - size.files, total.bytes - size.bytes);
            }
            groups = rest.collect();
        }
    }

    /// Completes `changes`, which holds the allowed changes, and plans the repair that makes the
    /// sandbox match. Also returns the notes for the model.
    pub(super) fn settle(mut self, changes: &mut ChangeSet) -> (Repair, Vec<String>) {
        let initial = self.lower.initial().files;
        let mut displaced = Vec::new();
        for (path, held) in self.back.iter() {
            if *held != Change::Deleted {
                displaced.extend(changes.clear_way(path));
            }
            if held != initial.at(path) {
                changes.0.insert(path.clone(), held.clone());
            }
        }
        for path in displaced {
            self.notes.push(format!("{} was removed to make way for that", shown(&path)));
            if initial.contains_key(&path) {
                changes.0.insert(path.clone(), Change::Deleted);
            }
            self.back.insert(path, Change::Deleted);
        }
        let mut removals = BTreeSet::<PathBuf>::new();
        for (path, held) in self.back.iter() {
            if !paths::parents(path).any(|parent| removals.contains(parent)) {
                removals.insert(self.in_the_way(path, held, changes).into());
            }
        }
        for (path, held) in self.outside.iter() {
            removals.insert(path.clone());
            self.back.insert(path.clone(), held.clone());
        }
        let has_history = self.lower.base.committed().is_some();
        let staged = self.back.keys().filter(|_| has_history).take(MAX_STAGED);
        let staged = Vec::from_iter(staged.map(|path| operand(&self.lower.in_sandbox(path))));
        self.back.retain(|_, held| *held != Change::Deleted);
        if self.notes.len() > MAX_EXPLAINED {
            let more = self.notes.split_off(MAX_EXPLAINED).len();
            self.notes.push(format!("{more} more changes were undone for such reasons"));
        }
        (Repair { removals, writes: self.back, staged }, self.notes)
    }

    /// What to remove so that `path` can hold `held`: the path, a link that a write would
    /// follow, or a folder that was made only for refused files.
    fn in_the_way<'p>(&self, path: &'p Path, held: &Change, changes: &ChangeSet) -> &'p Path {
        let Written { root, ignored, seen, .. } = self.scan;
        let is_no_folder = |parent: &&Path| {
            let stat = root.holder(parent).and_then(|(folder, name)| folder.stat(name));
            stat.is_ok_and(|stat| !folder::kind(&stat).is_dir())
        };
        let holds_nothing_else = |folder: &&Path| {
            !(changes.0.has_under(folder)
                || ignored.has_under(folder)
                || seen.git.has_under(folder))
                && self.lower.contents.stat(folder).is_none()
        };
        let parent = match held {
            Change::Deleted => paths::parents(path).take_while(holds_nothing_else).last(),
            _ => paths::parents(path).find(is_no_folder),
        };
        parent.unwrap_or(path)
    }
}

#[derive(Default)]
struct Size {
    files: usize,
    bytes: u64,
}

impl Size {
    fn add(&mut self, seen: &Seen) {
        self.files += 1;
        // Sparse files can claim any size, and the sum must not wrap.
        self.bytes += seen.size().min(MAX_CHANGED_BYTES * 1024);
    }

    fn fits(&self) -> bool {
        self.files <= MAX_CHANGED_FILES && self.bytes <= MAX_CHANGED_BYTES
    }
}

fn explain(refusal: &PathRefusal, before: &Change, seen: &Seen) -> String {
    let undone = match (before, seen) {
        (Change::Deleted, _) => "A new file was removed",
        (_, Seen::Nothing) => "A deleted file was put back",
        _ => "An edit was undone",
    };
    inert(&format!("{undone}: {refusal}"))
}

fn explain_excess(group: &Path, members: &[PathBuf], too_many: bool) -> String {
    let example = members.first().cloned().unwrap_or_default();
    if !too_many {
        let excess = OverLimit::Bytes { largest: example };
        return format!("The latest change to {} was undone, because {excess}", shown(group));
    }
    let (count, folder) = (members.len(), shown(&Path::new(".").join(group)));
    format!("{count} changes in {folder} were undone, because {}", OverLimit::Files { example })
}

/// The writes that make a sandbox match its snapshot. An overlay's layers may not change while it
/// is mounted, so they are made from inside the sandbox.
pub(super) struct Repair {
    removals: BTreeSet<PathBuf>,
    writes: Files,
    /// Git may have written these itself, and will not leave a commit or pop a stash while they
    /// differ from its index.
    staged: Vec<String>,
}

impl Repair {
    pub(super) fn of(mut writes: Files) -> Self {
        let removals = writes.keys().cloned().collect();
        writes.retain(|_, held| *held != Change::Deleted);
        Self { removals, writes, staged: Vec::new() }
    }

    /// Returns a warning for the model if something could not be reverted.
    pub(super) async fn perform(
        self,
        sandbox: &Sandbox,
        lower: &Arc<Lower>,
    ) -> Result<Option<String>, SnapshotError> {
        let removals = self.removals.iter().map(|path| (path, &Change::Deleted));
        let mut warning = None;
        for (path, held) in removals.chain(self.writes.iter()) {
            let wanted = (path.clone(), held.clone());
            let (path, lower) = (&lower.in_sandbox(path), lower.clone());
            let content = blocking(move || lower.contents.bytes(&wanted.0, &wanted.1)).await?;
            let mut outcome = put(sandbox, path, held, &content).await;
            for unlock in [unlock_above, unlock_below] {
                if matches!(outcome, Err(FileError::Denied)) {
                    sandbox.run(unlock(path)).await?;
                    outcome = put(sandbox, path, held, &content).await;
                }
            }
            match outcome {
                Ok(()) => {}
                Err(FileError::Sandbox(error)) => return Err(error.into()),
                Err(error) => {
                    warning.get_or_insert(format!(
                        "{} could not be put back ({error}). The change to it is left out of \
                         your work all the same, so do not rely on it",
                        shown(path)
                    ));
                }
            }
        }
        if !self.staged.is_empty() {
            let mut command = Command::shell(r#"git update-index --add --remove -- "$0" "$@""#);
            command.argv.extend(self.staged.iter().cloned());
            // The agent may have broken git, which harms only its own commands.
            sandbox.run(command.timeout(std::time::Duration::from_mins(1))).await?;
        }
        Ok(warning)
    }
}

async fn put(sandbox: &Sandbox, path: &Path, held: &Change, bytes: &[u8]) -> Result<(), FileError> {
    match held {
        Change::Deleted => sandbox.remove(path).await,
        Change::Link { target } => sandbox.symlink(path, target).await,
        Change::File { executable, .. } => {
            sandbox.write(path, bytes).await?;
            if *executable { sandbox.set_executable(path, true).await } else { Ok(()) }
        }
    }
}

/// The agent may have removed the write permission from the folders above a path.
fn unlock_above(path: &Path) -> Command {
    let mut folders: Vec<String> = path.ancestors().skip(1).map(operand).collect();
    folders.extend(["u+rwx", "/bin/chmod"].map(String::from));
    folders.reverse();
    Command::argv(folders)
}

fn unlock_below(path: &Path) -> Command {
    Command::argv(["/bin/chmod", "-R", "u+rwX", &operand(path)].map(String::from).into())
}

/// The `./` keeps a name from being read as an option.
fn operand(path: &Path) -> String {
    format!("./{}", path.display())
}
