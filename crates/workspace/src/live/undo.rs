//! Which changes a snapshot refuses, and how they are taken back inside the live sandbox.
//!
//! The saved tree never holds a refused change, whether or not taking it back works.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::policy::{PathPolicy, PathRefusal};
use donegate_core::text::inert;
use donegate_sandbox::{Command, FileError, Sandbox};

use super::blocking;
use super::floor::Floor;
use super::look::{Look, Seen};
use crate::error::{Excess, Result, shown};
use crate::folder;
use crate::paths::{self, PathMap};
use crate::tree::{Change, ChangeSet, Files};
use crate::{MAX_CHANGED_BYTES, MAX_CHANGED_FILES};

/// More explanations than this would only fill the model's context.
const MAX_EXPLAINED: usize = 10;

pub(super) struct Undo<'a> {
    floor: &'a Floor,
    look: &'a Look,
    /// What each refused path is to hold again.
    back: Files,
    words: Vec<String>,
}

impl<'a> Undo<'a> {
    pub(super) fn new(floor: &'a Floor, look: &'a Look) -> Self {
        let back = look.too_deep.iter().map(|path| (path.clone(), Change::Deleted)).collect();
        let words = look
            .too_deep
            .first()
            .map(|path| format!("What lay too deep was removed, because {}", Excess::depth(path)));
        Self { floor, look, back, words: words.into_iter().collect() }
    }

    /// Takes the paths that policy forbids out of `changed`.
    pub(super) fn take_refused(&mut self, changed: &mut PathMap<Seen>, policy: &PathPolicy) {
        let (laid, hidden) = (self.floor.laid().files, &self.floor.base.record().hidden);
        changed.retain(|path, seen| {
            let refusal = hidden.refusal(path).or_else(|| policy.may_change(path).err());
            let Some(refusal) = refusal else { return true };
            self.words.push(explain(&refusal, laid.at(path), seen));
            self.back.insert(path.clone(), laid.at(path).clone());
            false
        });
    }

    /// Takes out of `changed` as little as brings it within the limits: of what is new since
    /// `last`, the heaviest files or folders first.
    pub(super) fn take_excess(
        &mut self,
        changed: &mut PathMap<Seen>,
        last: &ChangeSet,
        is_new: impl Fn(&Path, &Seen) -> bool,
    ) {
        let mut load = Load::default();
        changed.values().for_each(|seen| load.add(seen));
        if load.fits() {
            return;
        }
        let laid = self.floor.laid().files;
        let too_many = load.files > MAX_CHANGED_FILES;
        let mut groups = BTreeMap::<PathBuf, (Load, Vec<PathBuf>)>::new();
        for (path, seen) in changed.iter().filter(|(path, seen)| is_new(path, seen)) {
            let is_made = |folder: &&Path| !laid.has_under(folder) && !last.0.has_under(folder);
            let made = paths::parents(path).take_while(is_made).last();
            let group = if too_many { made.or(path.parent()).unwrap_or(path) } else { path };
            let (weight, members) = groups.entry(group.into()).or_default();
            weight.add(seen);
            members.push(path.clone());
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        while !load.fits() {
            let too_many = load.files > MAX_CHANGED_FILES;
            groups.sort_by_key(|(_, (weight, _))| {
                Reverse(if too_many { weight.files as u64 } else { weight.bytes })
            });
            let mut rest = groups.into_iter();
            while (load.files > MAX_CHANGED_FILES) == too_many && !load.fits() {
                let Some((group, (weight, members))) = rest.next() else { return };
                self.words.push(explain_excess(&group, &members, too_many));
                for path in members {
                    let before = last.get(&path).unwrap_or_else(|| laid.at(&path)).clone();
                    changed.remove(&path);
                    self.back.insert(path, before);
                }
                (load.files, load.bytes) = (load.files - weight.files, load.bytes - weight.bytes);
            }
            groups = rest.collect();
        }
    }

    /// Completes `tree`, which holds the allowed changes, and plans how the sandbox comes to hold
    /// the same. Also gives the explanations.
    pub(super) fn settle(mut self, tree: &mut ChangeSet) -> (Mending, Vec<String>) {
        let laid = self.floor.laid().files;
        let mut displaced = Vec::new();
        for (path, held) in self.back.iter() {
            if *held != Change::Deleted {
                displaced.extend(tree.clear_way(path));
            }
            if held != laid.at(path) {
                tree.0.insert(path.clone(), held.clone());
            }
        }
        for path in displaced {
            self.words.push(format!("{} was removed to make way for that", shown(&path)));
            if laid.contains_key(&path) {
                tree.0.insert(path.clone(), Change::Deleted);
            }
            self.back.insert(path, Change::Deleted);
        }
        let mut removals = BTreeSet::<PathBuf>::new();
        for (path, held) in self.back.iter() {
            if !paths::parents(path).any(|parent| removals.contains(parent)) {
                removals.insert(self.in_the_way(path, held, tree).into());
            }
        }
        self.back.retain(|_, held| *held != Change::Deleted);
        if self.words.len() > MAX_EXPLAINED {
            let more = self.words.split_off(MAX_EXPLAINED).len();
            self.words.push(format!("{more} more changes were undone for such reasons"));
        }
        (Mending { removals, writes: self.back }, self.words)
    }

    /// What to remove so that `path` can hold `held`: the path, a link that a write would
    /// follow, or a folder that was made only for refused files.
    fn in_the_way<'p>(&self, path: &'p Path, held: &Change, tree: &ChangeSet) -> &'p Path {
        let Look { root, ignored, seen, .. } = self.look;
        let is_no_folder = |parent: &&Path| {
            let stat = root.holder(parent).and_then(|(folder, name)| folder.stat(name));
            stat.is_ok_and(|stat| !folder::kind(&stat).is_dir())
        };
        let holds_nothing_else = |folder: &&Path| {
            !(tree.0.has_under(folder) || ignored.has_under(folder) || seen.git.has_under(folder))
                && self.floor.contents.stat(folder).is_none()
        };
        let parent = match held {
            Change::Deleted => paths::parents(path).take_while(holds_nothing_else).last(),
            _ => paths::parents(path).find(is_no_folder),
        };
        parent.unwrap_or(path)
    }
}

#[derive(Default)]
struct Load {
    files: usize,
    bytes: u64,
}

impl Load {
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
        let excess = Excess::Bytes { largest: example };
        return format!("The latest change to {} was undone, because {excess}", shown(group));
    }
    let (count, folder) = (members.len(), shown(&Path::new(".").join(group)));
    format!("{count} changes in {folder} were undone, because {}", Excess::Files { example })
}

/// What makes a sandbox agree with its snapshot. An overlay's layers may not change under it, so
/// this is done from inside.
pub(super) struct Mending {
    removals: BTreeSet<PathBuf>,
    writes: Files,
}

impl Mending {
    /// Makes each of these paths hold what is given for it.
    pub(super) fn of(mut writes: Files) -> Self {
        let removals = writes.keys().cloned().collect();
        writes.retain(|_, held| *held != Change::Deleted);
        Self { removals, writes }
    }

    /// Gives a warning for the model if something could not be taken back.
    pub(super) async fn perform(
        self,
        sandbox: &Sandbox,
        floor: &Arc<Floor>,
    ) -> Result<Option<String>> {
        let removals = self.removals.iter().map(|path| (path, &Change::Deleted));
        let mut warning = None;
        for (path, held) in removals.chain(self.writes.iter()) {
            let (floor, wanted) = (floor.clone(), (path.clone(), held.clone()));
            let content = blocking(move || floor.contents.bytes(&wanted.0, &wanted.1)).await?;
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
        Ok(warning)
    }
}

async fn put(
    sandbox: &Sandbox,
    path: &Path,
    held: &Change,
    content: &[u8],
) -> Result<(), FileError> {
    match held {
        Change::Deleted => sandbox.remove(path).await,
        Change::Link { target } => sandbox.symlink(path, target).await,
        Change::File { executable, .. } => {
            sandbox.write(path, content).await?;
            if *executable { sandbox.set_executable(path, true).await } else { Ok(()) }
        }
    }
}

/// The agent may have taken the right to write away from the folders above a path.
fn unlock_above(path: &Path) -> Command {
    let mut folders: Vec<String> = path.ancestors().skip(1).map(operand).collect();
    folders.extend(["u+rwx", "/bin/chmod"].map(String::from));
    folders.reverse();
    Command::argv(folders)
}

fn unlock_below(path: &Path) -> Command {
    Command::argv(["/bin/chmod", "-R", "u+rwX", &operand(path)].map(String::from).into())
}

/// No name can be taken for an option.
fn operand(path: &Path) -> String {
    format!("./{}", path.display())
}
