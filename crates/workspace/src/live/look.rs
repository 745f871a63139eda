//! One walk over what a sandbox has written, by `stat` alone.
//!
//! The agent's processes may be running meanwhile, so every step goes through [`Folder`].

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_sandbox::View;
use rustix::fs::FileType;

use crate::error::{Doing, Result};
use crate::folder::{self, Folder, Stamp, present};
use crate::ignore::IgnoreRules;
use crate::paths::{self, PathMap};
use crate::tree::Files;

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

/// One of each for the files that count and for the files in a `.git`.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Sides<T> {
    pub(super) files: T,
    pub(super) git: T,
}

/// The paths that may differ from the base. All others are as the base has them.
pub(super) struct Look {
    pub(super) root: Folder,
    pub(super) started: SystemTime,
    pub(super) seen: Sides<PathMap<Seen>>,
    /// The topmost ignored paths, which were not entered.
    pub(super) ignored: PathMap<()>,
    /// Folders past the limit on nesting, which were not entered either.
    pub(super) too_deep: Vec<PathBuf>,
}

impl Look {
    pub(super) fn at(view: &View, laid: Sides<&Files>, rules: &IgnoreRules) -> Result<Self> {
        let (top, is_layer) = (top(view), matches!(view, View::Overlay { .. }));
        let root = Folder::open_unlocked(top).doing("read", top)?;
        let (seen, ignored, too_deep) = Default::default();
        let look = Self { root, started: SystemTime::now(), seen, ignored, too_deep };
        let mut walk = Walk { laid, rules, look };
        let (root, path) = (Folder::open(top).doing("read", top)?, Path::new(""));
        walk.folder(&root, path, Inside { covered: !is_layer, ..Inside::default() })?;
        if !is_layer {
            walk.nothing_else_under(path);
        }
        Ok(walk.look)
    }
}

pub(super) fn top(view: &View) -> &Path {
    let (View::Overlay { upper: top } | View::Copy { folder: top }) = view;
    top
}

/// What holds for all that is in a folder.
#[derive(Clone, Copy, Default)]
struct Inside {
    git: bool,
    ignored: bool,
    /// The base does not show through.
    covered: bool,
}

struct Walk<'a> {
    laid: Sides<&'a Files>,
    rules: &'a IgnoreRules,
    look: Look,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Folder, path: &Path, inside: Inside) -> Result<()> {
        let names = if inside.ignored {
            self.tracked_names(path)
        } else {
            let names = present(folder.names()).doing("list", path)?.unwrap_or_default();
            names.into_iter().map(|(name, _)| name).collect()
        };
        for name in names {
            let inside = Inside { git: inside.git || paths::is_git_name(&name), ..inside };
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
        let mut names: Vec<_> =
            self.laid.files.under(folder).filter_map(|(path, _)| path.iter().nth(depth)).collect();
        names.dedup();
        names.into_iter().map(OsString::from).collect()
    }

    /// Tells whether the entry hides all that the base has at and below its path.
    fn entry(&mut self, folder: &Folder, name: &Path, path: &Path, inside: Inside) -> Result<bool> {
        let Some(stat) = raced(folder.stat(name), path)? else { return Ok(false) };
        let kind = folder::kind(&stat);
        if !(kind.is_dir() || kind.is_file() || kind.is_symlink()) {
            return Ok(true);
        }
        let laid = if inside.git { self.laid.git } else { self.laid.files };
        let is_laid = if kind.is_dir() { laid.has_under(path) } else { laid.contains_key(path) };
        let ignored = !inside.git && (inside.ignored || self.rules.ignores(path, kind.is_dir()));
        if ignored && !is_laid {
            self.look.ignored.insert(path.into(), ());
            return Ok(true);
        }
        if !is_laid && paths::is_too_deep(path) {
            self.look.too_deep.push(path.into());
            return Ok(true);
        }
        raced(folder.unlock(name, &stat), path)?;
        let seen = match kind {
            FileType::Directory => {
                let Some(below) = raced(folder.folder(name), path)? else { return Ok(false) };
                let covers =
                    laid.contains_key(path) || raced(below.is_opaque(), path)? == Some(true);
                let covered = inside.covered || covers;
                self.folder(&below, path, Inside { ignored, covered, ..inside })?;
                return Ok(covers);
            }
            FileType::Symlink => raced(folder.link(name), path)?.map(Seen::Link),
            _ => {
                let executable = folder::is_executable(stat.st_mode);
                Some(Seen::File { stamp: Stamp::of(&stat), executable })
            }
        };
        let side = if inside.git { &mut self.look.seen.git } else { &mut self.look.seen.files };
        side.extend(seen.map(|seen| (path.into(), seen)));
        Ok(true)
    }

    fn nothing_else_under(&mut self, path: &Path) {
        let Sides { files, git } = &mut self.look.seen;
        for (laid, seen) in [(self.laid.files, files), (self.laid.git, git)] {
            for (below, _) in laid.under(path) {
                if !seen.contains_key(below) {
                    seen.insert(below.clone(), Seen::Nothing);
                }
            }
        }
    }
}

/// `None` if a live process took the path away or locked it between two steps.
pub(super) fn raced<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match present(result) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        other => other.doing("read", path),
    }
}
