//! Finds files that the store already has, so that a new layer can hard-link them.
//!
//! Hard links share their mode and mtime, so both must match. The path must match too, so that no
//! two files in one workspace are ever the same inode.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use donegate_core::digest::Digest;
use donegate_store::blobs::digest_of;

use super::layers::StoredItem;
use super::{FILES, HISTORIES, LISTING, LocalStore, Stack};
use crate::disk::{self, Folder, hand_over};
use crate::listing::{Item, Kind};

/// A sandbox sees a file's link count, and `gzip` refuses a file with several links. So a source
/// file below this size, which is cheap to copy, is never linked.
pub(crate) const MIN_LINKED_BYTES: u64 = 256 << 10;
/// What a file costs besides its content.
const BLOCK: u64 = 4096;

/// A path of a new layer, and its item in the listing.
pub(super) type Entry<'a> = (&'a PathBuf, &'a mut Item);

/// Maps a path in the new layer to an identical file in the store.
pub(crate) struct HardLinks(HashMap<PathBuf, PathBuf>);

impl HardLinks {
    /// Fills in the digests of the files that it finds. The layers of `latest` are searched first.
    pub(super) fn find(
        store: &LocalStore,
        latest: &Stack,
        source: &Folder,
        entries: &mut [Entry],
    ) -> Self {
        let (mut links, mut budget) = (HashMap::new(), 0_u64);
        let mut sought = HashMap::<&Path, &mut Item>::new();
        let histories = store.root.join(HISTORIES);
        for entry in entries.iter_mut().filter(|entry| may_share(entry.1)) {
            let (path, item) = (entry.0.as_path(), &mut *entry.1);
            budget += item.stamp.size + BLOCK;
            let cached = item.origin.clone().filter(|origin| origin.starts_with(&store.root));
            // A cached git object can be linked too, unless a layer has an identical one.
            if let Some(origin) = cached.filter(|_| is_object(path))
                && digest(item, source, path).is_some()
            {
                let is_history = origin.starts_with(&histories);
                links.insert(path.to_owned(), origin);
                if is_history {
                    continue;
                }
            }
            sought.insert(path, item);
        }
        for layer in if sought.is_empty() { Vec::new() } else { likeliest_first(store, latest) } {
            // Searching must not cost more than the copying that it could save.
            let Ok(size) = layer.join(LISTING).metadata().map(|it| it.len()) else { continue };
            let Some(left) = budget.checked_sub(size) else { continue };
            budget = left;
            let held = disk::load::<Vec<StoredItem>>(&layer.join(LISTING)).ok().flatten();
            for StoredItem(path, old) in held.unwrap_or_default() {
                if let Some(item) = sought.get_mut(path.as_path())
                    && looks_like(&path, item, &old)
                    && digest(item, source, &path).is_some_and(|it| Some(it) == old.digest)
                {
                    budget = budget.saturating_sub(item.stamp.size + BLOCK);
                    sought.remove(path.as_path());
                    links.insert(path.clone(), layer.join(FILES).join(path));
                }
            }
        }
        Self(links)
    }

    /// False if `path` must be copied: no identical file exists, or linking to it failed.
    pub(crate) fn link(&self, path: &Path, item: &Item, to: &Path) -> io::Result<bool> {
        let is_whole = |existing: &&PathBuf| {
            existing.symlink_metadata().is_ok_and(|it| {
                it.is_file() && it.len() == item.stamp.size && it.mode() & 0o777 == item.mode
            })
        };
        match self.0.get(path).filter(is_whole) {
            Some(existing) if fs::hard_link(existing, to).is_ok() => hand_over(to).map(|()| true),
            _ => Ok(false),
        }
    }
}

fn may_share(item: &Item) -> bool {
    item.kind == Kind::File && (!item.counts || item.stamp.size >= MIN_LINKED_BYTES)
}

/// Git never changes such a file, and ignores its mtime.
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
        item.digest = file.and_then(digest_of).ok();
    }
    item.digest
}

fn likeliest_first(store: &LocalStore, latest: &Stack) -> Vec<PathBuf> {
    let mut names = disk::names(&store.root.join("layers")).unwrap_or_default();
    names.sort_by_cached_key(|name| (!latest.contains(name), Reverse(store.last_use(name))));
    names.iter().map(|name| store.layer(name)).collect()
}
