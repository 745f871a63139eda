//! Walks what a sandbox has written, using only `stat`.
//!
//! The agent's processes may be running meanwhile, so every step goes through [`Folder`].

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_sandbox::View;
use rustix::fs::FileType;

use crate::base::Record;
use crate::change_set::Files;
use crate::disk::{Folder, PathMap, Stamp, folder, paths, present};
use crate::error::{IoContext, Result};
use crate::listing::{AROUND, is_scratch};

#[derive(Clone, Debug)]
pub(super) enum Seen {
    File { stamp: Stamp, executable: bool },
    Link(PathBuf),
    Nothing,
}

impl Seen {
    pub(super) fn size(&self) -> u64 {
        if let Self::File { stamp, .. } = self { stamp.size } else { 0 }
    }
}

/// A pair: one value for the files that count, and one for the files inside `.git`.
#[derive(Clone, Default, PartialEq)]
pub(super) struct WithGit<T> {
    pub(super) files: T,
    pub(super) git: T,
}

/// The paths that may differ from the base. All others are unchanged.
pub(super) struct Written {
    pub(super) root: Folder,
    pub(super) started: SystemTime,
    pub(super) seen: WithGit<PathMap<Seen>>,
    /// The topmost ignored paths, which were not entered.
    pub(super) ignored: PathMap<()>,
    /// Folders past the limit on nesting, which were not entered either.
    pub(super) too_deep: Vec<PathBuf>,
}

impl Written {
    pub(super) fn at(view: &View, initial: WithGit<&Files>, record: &Record) -> Result<Self> {
        let (top, is_layer) = (top_of(view), matches!(view, View::Overlay { .. }));
        let root = Folder::open_unlocked(top).doing("read", top)?;
        let (seen, ignored, too_deep) = Default::default();
        let scan = Self { root, started: SystemTime::now(), seen, ignored, too_deep };
        let mut walk = Walk { initial, record, scan };
        let (root, path) = (Folder::open(top).doing("read", top)?, Path::new(""));
        walk.folder(&root, path, Scope { covered: !is_layer, ..Scope::default() })?;
        if !is_layer {
            walk.nothing_else_under(path);
        }
        Ok(walk.scan)
    }
}

pub(super) fn top_of(view: &View) -> &Path {
    let (View::Overlay { upper: top } | View::Copy { folder: top }) = view;
    top
}

/// The properties that a folder passes on to its entries.
#[derive(Clone, Copy, Default)]
struct Scope {
    git: bool,
    ignored: bool,
    /// The lower layers are hidden here.
    covered: bool,
}

struct Walk<'a> {
    initial: WithGit<&'a Files>,
    record: &'a Record,
    scan: Written,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Folder, path: &Path, inside: Scope) -> Result<()> {
        let names = if inside.ignored {
            self.tracked_names(path)
        } else {
            let names = present(folder.names()).doing("list", path)?.unwrap_or_default();
            names.into_iter().map(|(name, _)| name).collect()
        };
        for name in names {
            let inside = Scope { git: inside.git || paths::is_git_name(&name), ..inside };
            let path = path.join(&name);
            let covers = self.entry(folder, name.as_ref(), &path, inside)?;
            if covers && !inside.covered {
                self.nothing_else_under(&path);
            }
        }
        Ok(())
    }

    /// An ignored folder is never listed: only what the base tracks in it is looked up.
    fn tracked_names(&self, folder: &Path) -> Vec<OsString> {
        let depth = folder.iter().count();
        let initial =
            if folder.starts_with(AROUND) { self.initial.git } else { self.initial.files };
        let mut names: Vec<_> =
            initial.under(folder).filter_map(|(path, _)| path.iter().nth(depth)).collect();
        names.dedup();
        names.into_iter().map(OsString::from).collect()
    }

    /// Returns whether the entry hides all that the base has at and below its path.
    fn entry(&mut self, folder: &Folder, name: &Path, path: &Path, inside: Scope) -> Result<bool> {
        let Some(stat) = raced(folder.stat(name), path)? else { return Ok(false) };
        let kind = folder::kind(&stat);
        if !(kind.is_dir() || kind.is_file() || kind.is_symlink()) {
            return Ok(true);
        }
        let initial = if inside.git { self.initial.git } else { self.initial.files };
        let in_base =
            if kind.is_dir() { initial.has_under(path) } else { initial.contains_key(path) };
        // Around a package, only the files that counted are watched. The rest is build output.
        let is_around = path.starts_with(AROUND);
        if is_around && !in_base {
            return Ok(true);
        }
        // An environment of the base has its marks in a lower layer.
        let is_made_by_tool = || {
            kind.is_dir()
                && !in_base
                && (self.record.ignored.contains_key(path) || is_scratch(folder, name))
        };
        let ignored = !inside.git
            && (inside.ignored
                || self.record.rules.ignores(path, kind.is_dir())
                || is_made_by_tool());
        if ignored && !in_base {
            self.scan.ignored.insert(path.into(), ());
            return Ok(true);
        }
        if !in_base && paths::is_too_deep(path) {
            self.scan.too_deep.push(path.into());
            return Ok(true);
        }
        raced(folder.unlock(name, &stat), path)?;
        let seen = match kind {
            FileType::Directory => {
                let Some(below) = raced(folder.folder(name), path)? else { return Ok(false) };
                let covers =
                    initial.contains_key(path) || raced(below.is_opaque(), path)? == Some(true);
                let covered = inside.covered || covers;
                self.folder(
                    &below,
                    path,
                    Scope { ignored: ignored || is_around, covered, ..inside },
                )?;
                return Ok(covers);
            }
            FileType::Symlink => raced(folder.link(name), path)?.map(Seen::Link),
            _ => {
                let executable = folder::is_executable(stat.st_mode);
                Some(Seen::File { stamp: Stamp::of(&stat), executable })
            }
        };
        let side = if inside.git { &mut self.scan.seen.git } else { &mut self.scan.seen.files };
        side.extend(seen.map(|seen| (path.into(), seen)));
        Ok(true)
    }

    fn nothing_else_under(&mut self, path: &Path) {
        let WithGit { files, git } = &mut self.scan.seen;
        for (initial, seen) in [(self.initial.files, files), (self.initial.git, git)] {
            for (below, _) in initial.under(path) {
                if !seen.contains_key(below) {
                    seen.insert(below.clone(), Seen::Nothing);
                }
            }
        }
    }
}

/// `None` if a live process removed the path or made it unreadable between two calls.
pub(super) fn raced<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match present(result) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        other => other.doing("read", path),
    }
}
