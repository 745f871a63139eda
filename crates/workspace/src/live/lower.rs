//! The lower layers of a workspace's overlay: a base, pinned for one run.

use std::path::PathBuf;

use donegate_sandbox::View;

use super::scan::{WithGit, Written};
use crate::base::{Base, Contents};
use crate::change_set::Files;
use crate::disk;
use crate::error::Result;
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

    /// Topmost first.
    pub(super) fn layers(&self) -> Vec<PathBuf> {
        self.stack.iter().map(|name| self.base.store.layer(name).join(FILES)).collect()
    }

    pub(super) fn home(&self) -> Option<PathBuf> {
        Some(self.base.store.layer(&self.stack[0]).join(HOME)).filter(|home| home.is_dir())
    }
}
