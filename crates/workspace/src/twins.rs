//! Finding the files that the store has already, so that a new layer links to them.
//!
//! Hard links share their mode and time, so a twin has the same of both. It also has the same
//! path, so that no two files of one view are ever one file.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::copy_and_digest;

use super::folder::{Folder, hand_over};
use super::layers::{FILES, Known, LISTING};
use super::listing::{Item, Kind, Listing};
use super::store::{self, HISTORIES, Stack, Store};

/// A sandbox sees how many links a file has, and `gzip` refuses one that has several. So a source
/// file below this size, which costs little, is never shared.
pub(super) const SMALL: u64 = 256 << 10;
/// What a file costs besides its content.
const BLOCK: u64 = 4096;

/// Where the store has a file, by its path in the layer that is being made.
pub(super) struct Twins(HashMap<PathBuf, PathBuf>);

impl Twins {
    /// Fills in the digests of the files that it finds. The layers of `latest` are asked first.
    pub(super) fn find(
        store: &Store,
        latest: &Stack,
        source: &Folder,
        listing: &mut Listing,
        wanted: &BTreeSet<PathBuf>,
    ) -> Self {
        let (mut twins, mut sought, mut budget) = (HashMap::new(), HashSet::new(), 0);
        for path in wanted {
            let Some(item) = listing.get_mut(path).filter(|item| may_share(item)) else { continue };
            let cached = item.origin.clone().filter(|origin| origin.starts_with(&store.root));
            // The pack that a cache has will do, unless a layer has its equal.
            if let Some(origin) = cached.filter(|_| is_object(path))
                && digest(item, source, path).is_some()
            {
                twins.insert(path.clone(), origin);
            }
            sought.insert(path);
            budget += item.stamp.size + BLOCK;
        }
        let histories = store.root.join(HISTORIES);
        sought.retain(|path| {
            !twins.get(*path).is_some_and(|it: &PathBuf| it.starts_with(&histories))
        });
        for layer in if sought.is_empty() { Vec::new() } else { likeliest_first(store, latest) } {
            // Looking may cost no more than the copying that it could save.
            let Ok(size) = layer.join(LISTING).metadata().map(|it| it.len()) else { continue };
            let Some(left) = budget.checked_sub(size) else { continue };
            budget = left;
            let held = store::load::<Vec<Known>>(&layer.join(LISTING)).ok().flatten();
            for Known(path, old) in held.unwrap_or_default() {
                if sought.contains(&path)
                    && let Some(item) = listing.get_mut(&path)
                    && looks_like(&path, item, &old)
                    && digest(item, source, &path).is_some_and(|it| Some(it) == old.digest)
                {
                    sought.remove(&path);
                    budget = budget.saturating_sub(item.stamp.size + BLOCK);
                    twins.insert(path.clone(), layer.join(FILES).join(path));
                }
            }
        }
        Self(twins)
    }

    /// False if `path` has to be copied: it has no twin, or the twin can take no more links.
    pub(super) fn link(&self, path: &Path, item: &Item, to: &Path) -> io::Result<bool> {
        let is_whole = |twin: &&PathBuf| {
            twin.symlink_metadata().is_ok_and(|it| {
                it.is_file() && it.len() == item.stamp.size && it.mode() & 0o777 == item.mode
            })
        };
        match self.0.get(path).filter(is_whole) {
            Some(twin) if fs::hard_link(twin, to).is_ok() => hand_over(to).map(|()| true),
            _ => Ok(false),
        }
    }
}

fn may_share(item: &Item) -> bool {
    item.kind == Kind::File && (!item.counts || item.stamp.size >= SMALL)
}

/// Git never changes such a file, and reads nothing into its time.
fn is_object(path: &Path) -> bool {
    path.starts_with(".git/objects") && !path.starts_with(".git/objects/info")
}

fn looks_like(path: &Path, item: &Item, old: &Item) -> bool {
    item.looks_like(old)
        || (is_object(path) && (item.mode, item.stamp.size) == (old.mode, old.stamp.size))
}

fn digest(item: &mut Item, source: &Folder, path: &Path) -> Option<Digest> {
    if item.digest.is_none() {
        let file = item.open(source, path);
        item.digest = file.and_then(|file| copy_and_digest(file, io::sink())).ok();
    }
    item.digest
}

fn likeliest_first(store: &Store, latest: &Stack) -> Vec<PathBuf> {
    let mut names = store::names(&store.root.join("layers")).unwrap_or_default();
    names.sort_by_cached_key(|name| (!latest.contains(name), Reverse(store.last_use(name))));
    names.iter().map(|name| store.layer(name)).collect()
}
