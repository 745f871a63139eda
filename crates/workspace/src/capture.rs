//! Making a base: from a folder as it is, or again from its record.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use donegate_core::policy::PathPolicy;
use donegate_core::settings::Settings;

use super::base::{Base, Record};
use super::error::{Doing, Result, WorkspaceError};
use super::listing::{Item, Listing};
use super::source::{Checkout, Source};
use super::tree::ChangeSet;
use super::{GitAddress, WorkspaceStore, clone};

impl WorkspaceStore {
    /// A base of `source` as it is now, pinned for `owner`. `hide` names more host paths to
    /// leave out.
    pub fn capture(
        &self,
        owner: &str,
        source: &Path,
        policy: &PathPolicy,
        hide: &[PathBuf],
    ) -> Result<Base> {
        Self::capture_from(&Source::open(self, owner, source)?, policy, hide, &[])
    }

    /// As [`WorkspaceStore::capture`], of the folder or the address in the settings.
    pub fn capture_for(&self, owner: &str, settings: &Settings) -> Result<Base> {
        let mut source = Source::open(self, owner, &self.folder_of(settings)?)?;
        source.shown_at = mount_point(settings);
        let (policy, hide) =
            (PathPolicy::new(&settings.policy)?, settings.verify.hidden.as_slice());
        Self::capture_from(&source, &policy, hide, &settings.workspace.include)
    }

    /// The folder with the source. For an address it is a clone, which is fetched if need be.
    pub fn folder_of(&self, settings: &Settings) -> Result<PathBuf> {
        let Some(address) = address_in(settings) else { return Ok(settings.repo.clone()) };
        let revision = settings.revision.as_deref();
        Ok(clone::checkout(&self.store.home, &self.user, &address, revision)?.folder)
    }

    fn capture_from(
        source: &Source,
        policy: &PathPolicy,
        hide: &[PathBuf],
        include: &[String],
    ) -> Result<Base> {
        let hidden = source.hidden(policy, hide)?;
        source.at_rest(&hidden, include, |checkout, scan| source.publish(checkout, scan, None))
    }

    /// A base that rooms can be opened on, with the files of `base`, pinned for `owner`. That is
    /// `base` itself unless gc has freed its copy. Then it has another id, and the ignored files
    /// and the history that the source has now; what a set-up command had added is gone.
    pub fn revive(&self, owner: &str, base: &Base) -> Result<Base> {
        self.revive_from(owner, base, || Ok(base.source().into()))
    }

    /// As [`WorkspaceStore::revive`], for a base that [`WorkspaceStore::capture_for`] made.
    pub fn revive_for(&self, owner: &str, base: &Base, settings: &Settings) -> Result<Base> {
        self.revive_from(owner, base, || self.folder_of(settings))
    }

    fn revive_from(
        &self,
        owner: &str,
        base: &Base,
        folder: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Base> {
        match self.store.enter(owner)?.pin(base.id()) {
            Err(WorkspaceError::Collected(_)) => {}
            pinned => return pinned.map(|_| base.clone()),
        }
        let mut source = Source::open(self, owner, &folder()?)?;
        source.shown_at = Some(base.source().into());
        let checkout = Checkout::find(&source)?;
        let written = source.tenancy.scratch()?;
        base.checkout(&ChangeSet::default(), written.path())?;
        let item = |path: &Path| {
            Ok((path.into(), Item::at(&written.path().join(path)).doing("read", path)?))
        };
        let files = base.files().map(item).collect::<Result<Listing>>()?;
        let mut tracked = checkout.tracked_paths();
        tracked.extend(base.files().map(OsString::from));
        let Record { rules, hidden, origin, .. } = base.record();
        let included = origin.as_ref().map_or(&[][..], |origin| &origin.included);
        let scanner = source.scanner(rules.clone(), hidden.clone(), included, tracked)?;
        source.publish(&checkout, scanner.scan(&source.root)?, Some(&files))
    }
}

fn address_in(settings: &Settings) -> Option<GitAddress> {
    GitAddress::parse(settings.repo.to_str()?).ok()
}

/// Where a sandbox has a source that is named by its address.
pub(super) fn mount_point(settings: &Settings) -> Option<PathBuf> {
    address_in(settings).map(|address| address.mount_point())
}
