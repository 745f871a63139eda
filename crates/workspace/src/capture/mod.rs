//! Makes a base: from a folder as it is now, or again from the base's record.

mod around;
mod compare;
mod lister;
mod scan;
pub(crate) mod source;
mod watch;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use donegate_core::policy::PathPolicy;
use donegate_core::settings::Settings;

use crate::base::{Base, Record};
use crate::error::{CaptureError, IoContext, StorageError};
use crate::git::{address_in, clone, mount_point};
use crate::listing::{Item, Listing};
use crate::{ChangeSet, WorkspaceStore};
use around::Outlook;
use source::{Source, SourceRepo};

pub use compare::Span;
pub use watch::{Glance, Watch};

type Result<T, E = CaptureError> = std::result::Result<T, E>;

impl WorkspaceStore {
    /// Copies `source` into a base pinned for `owner`, without the host paths in `hide`.
    pub fn capture(
        &self,
        owner: &str,
        source: &Path,
        policy: &PathPolicy,
        hide: &[PathBuf],
    ) -> Result<Base> {
        Source::open(self, owner, source)?.capture(policy, hide, &[])
    }

    pub fn capture_for(&self, owner: &str, settings: &Settings) -> Result<Base> {
        let mut source = Source::open(self, owner, &self.folder_of(settings)?)?;
        source.shown_at = mount_point(settings);
        source.outlook = Outlook::of(settings);
        let policy = PathPolicy::new(&settings.policy)?;
        source.capture(&policy, settings.verify.hidden.as_slice(), &settings.workspace.include)
    }

    /// The source's folder. For a git address that is a clone, which is fetched if needed.
    pub fn folder_of(&self, settings: &Settings) -> Result<PathBuf> {
        let Some(address) = address_in(settings) else { return Ok(settings.repo.clone()) };
        let revision = settings.revision.as_deref();
        Ok(clone::checkout(&self.store.home, &self.user, &address, revision)?.folder)
    }

    /// Returns a runnable base with the files of `base`, pinned for `owner`. That is `base` itself
    /// unless gc has freed its copy. Otherwise it has a new id, the ignored files and the history
    /// that the source has now, and nothing that a set-up command had added.
    pub fn revive(&self, owner: &str, base: &Base) -> Result<Base> {
        self.revive_from(owner, base, None, || Ok(base.source().into()))
    }

    pub fn revive_for(&self, owner: &str, base: &Base, settings: &Settings) -> Result<Base> {
        self.revive_from(owner, base, Outlook::of(settings), || self.folder_of(settings))
    }

    fn revive_from(
        &self,
        owner: &str,
        base: &Base,
        outlook: Option<Outlook>,
        folder: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Base> {
        match self.store.session(owner)?.pin(base.id()) {
            Err(StorageError::Collected(_)) => {}
            pinned => return Ok(pinned.map(|_| base.clone())?),
        }
        self.rebuild(owner, base, &ChangeSet::default(), outlook, &folder()?)
    }

    /// A base whose files that count are those of `base` with `changes` made. The rest is as the
    /// source has it now.
    pub fn advance(
        &self,
        owner: &str,
        base: &Base,
        changes: &ChangeSet,
        settings: &Settings,
    ) -> Result<Base> {
        self.rebuild(owner, base, changes, Outlook::of(settings), &self.folder_of(settings)?)
    }

    fn rebuild(
        &self,
        owner: &str,
        base: &Base,
        changes: &ChangeSet,
        outlook: Option<Outlook>,
        folder: &Path,
    ) -> Result<Base> {
        let mut source = Source::open(self, owner, folder)?;
        source.shown_at = Some(base.source().into());
        source.outlook = outlook;
        let repo = SourceRepo::find(&source)?;
        let written = source.session.scratch()?;
        base.checkout(changes, written.path())?;
        let counted = base.record().files.overlaid(&changes.0);
        let item = |path: &Path| {
            Ok((path.into(), Item::at(&written.path().join(path)).doing("read", path)?))
        };
        let files = counted.keys().map(PathBuf::as_path).map(item).collect::<Result<Listing>>()?;
        let mut tracked = repo.tracked_paths();
        tracked.extend(counted.keys().map(OsString::from));
        let Record { rules, hidden, origin, .. } = base.record();
        let included = origin.as_ref().map_or(&[][..], |origin| &origin.included);
        let scanner = source.scanner(rules.clone(), hidden.clone(), included, tracked)?;
        source.publish(&repo, scanner.scan(&source.root)?, Some(&files))
    }
}
