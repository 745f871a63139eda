//! A base as one run's sandboxes see it.

use std::path::PathBuf;

use donegate_sandbox::View;

use super::look::{Look, Sides};
use crate::base::{Base, Contents};
use crate::error::Result;
use crate::layers::{FILES, GIT_LIST, HOME};
use crate::store::{self, Stack, Tenancy};
use crate::tree::Files;

pub(super) struct Floor {
    pub(super) base: Base,
    pub(super) stack: Stack,
    pub(super) contents: Contents,
    git: Files,
}

impl Floor {
    pub(super) fn pinned(tenancy: &Tenancy, base: &Base) -> Result<Self> {
        let (store, stack) = (tenancy.store, tenancy.pin(base.id())?);
        let git = store::load(&store.layer(&stack[0]).join(GIT_LIST))?.unwrap_or_default();
        Ok(Self { base: base.clone(), contents: Contents::new(store, &stack), stack, git })
    }

    /// What a sandbox holds before anything is changed.
    pub(super) fn laid(&self) -> Sides<&Files> {
        Sides { files: self.base.record().laid(), git: &self.git }
    }

    pub(super) fn look(&self, view: &View) -> Result<Look> {
        Look::at(view, self.laid(), &self.base.record().rules)
    }

    /// Topmost first.
    pub(super) fn lower(&self) -> Vec<PathBuf> {
        self.stack.iter().map(|name| self.base.store.layer(name).join(FILES)).collect()
    }

    /// The home folder that a set-up command left.
    pub(super) fn home(&self) -> Option<PathBuf> {
        Some(self.base.store.layer(&self.stack[0]).join(HOME)).filter(|home| home.is_dir())
    }
}
