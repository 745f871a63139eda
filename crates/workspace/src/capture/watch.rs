//! Follows a source that an agent changes in place, outside any sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_core::settings::Settings;
use donegate_host::parallel::parallel_map;
use serde::{Deserialize, Serialize};

use super::Result;
use super::around::{self, Outlook};
use super::scan::Scanner;
use super::source::{Source, SourceRepo};
use crate::disk::{self, Folder, PathMap, Stamp};
use crate::listing::{IgnoreRules, Item, Kind, Listing, Scan};
use crate::{Base, WorkspaceStore};

/// The files of the base as the source had them, so that only those with a new stamp are read.
const ORIGINALS: &str = "originals";
const LAST_LOOK: &str = "last-look";

/// Tells how a source differs from its base, and keeps its notes in a folder of the caller's.
pub struct Watch(pub PathBuf);

/// What file stamps alone say of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glance {
    Unchanged,
    /// It still has this change set.
    Tree(Digest),
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Look {
    /// `None` for a path that was written too recently for its stamp to prove anything.
    stamps: PathMap<Option<Stamp>>,
    tree: Option<Digest>,
}

impl Watch {
    /// Captures the source as it is now. The base is pinned for `owner`.
    pub fn begin(&self, store: &WorkspaceStore, owner: &str, settings: &Settings) -> Result<Base> {
        let began = SystemTime::now();
        let mut source = Source::open(store, owner, &settings.repo)?;
        source.outlook = Outlook::of(settings);
        let masked = settings.verify.hidden.as_slice();
        let hidden = source.hidden(&PathPolicy::new(&settings.policy)?, masked)?;
        let (base, mut originals, stamps) =
            source.when_stable(&hidden, &settings.workspace.include, |repo, scan| {
                let (files, stamps) = (counted(&scan), stamps_of(&source, repo, &scan, began));
                Ok((source.publish(repo, scan, None)?, files, stamps))
            })?;
        originals.retain(|_, item| item.settled);
        disk::save(&self.0.join(ORIGINALS), &originals)?;
        disk::save_unsynced(&self.0.join(LAST_LOOK), &Look { stamps, tree: None })?;
        Ok(base)
    }

    /// Starts no program, reads no file of the source, and enters no ignored folder.
    pub fn glance(&self, source: &Path) -> Glance {
        let last = disk::load::<Look>(&self.0.join(LAST_LOOK));
        let (Ok(Some(last)), Ok(root)) = (last, Folder::open(source)) else {
            return Glance::Unknown;
        };
        let is_same = parallel_map(&Vec::from_iter(last.stamps.iter()), |(path, stamp)| {
            root.stat(path).is_ok_and(|stat| Some(Stamp::of(&stat)) == **stamp)
        });
        match last.tree {
            _ if is_same.contains(&false) => Glance::Unknown,
            Some(tree) => Glance::Tree(tree),
            None => Glance::Unchanged,
        }
    }

    /// Stores the source's differences from `base`, if it has any, as a change set.
    pub fn look(&self, store: &WorkspaceStore, owner: &str, base: &Base) -> Result<Option<Digest>> {
        let began = SystemTime::now();
        let source = Source::open(store, owner, base.source())?;
        let repo = SourceRepo::find(&source)?;
        let scan = scan_against(&source, &repo, base)?;
        let originals: Listing = disk::load(&self.0.join(ORIGINALS))?.unwrap_or_default();
        let changes = source.changes(base, &originals, &counted(&scan))?;
        let tree = if changes.is_empty() { None } else { Some(changes.save(base.blobs())?) };
        let look = Look { stamps: stamps_of(&source, &repo, &scan, began), tree };
        disk::save_unsynced(&self.0.join(LAST_LOOK), &look)?;
        Ok(tree)
    }
}

/// Today's ignore rules decide on new files. The base's files count whatever those rules say, or
/// an ignore rule could hide an edit.
fn scan_against(source: &Source, repo: &SourceRepo, base: &Base) -> Result<Scan> {
    let mut tracked = repo.tracked_paths();
    tracked.extend(base.files().map(OsString::from));
    let rules = match &repo.repository {
        Some(repository) => repository.outer_rules(&repo.prefix)?,
        None => IgnoreRules::new(&repo.prefix),
    };
    let scanner = source.scanner(rules, base.record().hidden.clone(), &[], tracked)?;
    let mut scan = Scanner { learns_rules: true, ..scanner }.scan(&source.root)?;
    if repo.repository.is_some() {
        around::hide_from_above(&mut scan, &source.path, &repo.prefix)?;
    }
    Ok(scan)
}

fn counted(scan: &Scan) -> Listing {
    let files = scan.listing.iter().filter(|(_, item)| item.counts);
    files.map(|(path, item)| (path.clone(), item.clone())).collect()
}

/// A new file changes its folder's stamp, and a newly tracked one that of git's index.
fn stamps_of(
    source: &Source,
    repo: &SourceRepo,
    scan: &Scan,
    began: SystemTime,
) -> PathMap<Option<Stamp>> {
    let stamp = |item: &Item| item.settled.then_some(item.stamp);
    let is_ignored = |path: &Path| path.ancestors().any(|it| scan.notes.ignored.contains_key(it));
    let mut stamps = PathMap::default();
    for (path, item) in scan.listing.iter() {
        if item.counts || (item.kind == Kind::Folder && !is_ignored(path)) {
            stamps.insert(path.clone(), stamp(item));
        }
    }
    let find = |path: &Path| Item::find(&source.root, path, began).ok().flatten();
    stamps.insert(PathBuf::from("."), find(Path::new(".")).as_ref().and_then(stamp));
    if let Some(index) = repo.repository.as_ref().map(|it| it.index_file())
        && let Some(item) = find(&index)
    {
        stamps.insert(index, stamp(&item));
    }
    stamps
}
