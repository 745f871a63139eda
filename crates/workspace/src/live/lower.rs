//! The lower layers of a workspace's overlay: a base, pinned for one run.

use std::path::{Path, PathBuf};

use donegate_sandbox::{Around, View};

use super::scan::{WithGit, Written};
use crate::base::{Base, Contents};
use crate::change_set::Files;
use crate::disk;
use crate::error::Result;
use crate::listing::AROUND;
use crate::store::{FILES, GIT_LIST, HOME, Session, Stack};

pub(super) struct Lower {
    pub(super) base: Base,
    pub(super) stack: Stack,
    pub(super) contents: Contents,
    git: Files,
}

impl Lower {
    pub(super) fn pinned(session: &Session, base: &Base) -> Result<Self> {
        let (store, stack) = (session.store, session.pin(base.id())?);
        let git = disk::load(&store.layer(&stack[0]).join(GIT_LIST))?.unwrap_or_default();
        Ok(Self { base: base.clone(), contents: Contents::new(store, &stack), stack, git })
    }

    /// What a sandbox holds before anything is changed.
    pub(super) fn initial(&self) -> WithGit<&Files> {
        WithGit { files: self.base.record().initial(), git: &self.git }
    }

    pub(super) fn scan(&self, view: &View) -> Result<Written> {
        Written::at(view, self.initial(), self.base.record())
    }

    /// The rest of the repository, if the base is of a package and has it.
    pub(super) fn around(&self) -> Option<Around> {
        let depth = self.base.record().rules.prefix.iter().count();
        let at = self.base.source().ancestors().nth(depth)?;
        let is_there = depth > 0 && self.contents.stat(Path::new(AROUND)).is_some();
        is_there.then(|| Around { from: AROUND.into(), at: at.into() })
    }

    /// Whether the sandbox has this host path, outside the package.
    pub(super) fn has_around(&self, path: &Path) -> bool {
        self.around().is_some_and(|Around { from, at }| {
            path.strip_prefix(at).is_ok_and(|it| self.contents.stat(&from.join(it)).is_some())
        })
    }

    /// How a command in the workspace names a path of the layers.
    pub(super) fn in_sandbox(&self, path: &Path) -> PathBuf {
        let Ok(from_top) = path.strip_prefix(AROUND) else { return path.into() };
        let up = self.base.record().rules.prefix.iter().map(|_| Path::new(".."));
        up.chain([from_top]).collect()
    }

    /// Topmost first.
    pub(super) fn layers(&self) -> Vec<PathBuf> {
        self.stack.iter().map(|name| self.base.store.layer(name).join(FILES)).collect()
    }

    /// What set-up commands have downloaded into the package caches, topmost first.
    pub(super) fn cache_layers(&self) -> Vec<PathBuf> {
        let layers = self.stack.iter().map(|name| self.base.store.layer(name));
        layers.map(|it| it.join(donegate_sandbox::CACHES)).filter(|it| it.is_dir()).collect()
    }

    pub(super) fn home(&self) -> Option<PathBuf> {
        Some(self.base.store.layer(&self.stack[0]).join(HOME)).filter(|home| home.is_dir())
    }
}
