//! Builds a source's copy: one full layer, and one delta layer with all that has changed since.
//!
//! A file that an earlier layer has is linked, not copied again.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::{self, copy_and_digest, digest_of};
use serde::{Deserialize, Serialize};

use super::hard_links::HardLinks;
use super::{Session, Stack};
use crate::disk::{
    self, Folder, Scratch, hand_over, make_folder, paths, present, set_modified, white_out,
};
use crate::error::{IoContext, Result};
use crate::listing::{Item, Kind, Listing};

/// The names inside a layer's folder.
pub(crate) const FILES: &str = "files";
pub(crate) const GIT_LIST: &str = "git";
pub(crate) const HOME: &str = "home";
/// The file that lists what the layer itself holds.
pub(crate) const LISTING: &str = "listing";

/// The latest capture of a source, which is also its stat cache.
#[derive(Serialize, Deserialize)]
struct Latest<L> {
    stack: Stack,
    listing: L,
}

/// An entry of a stored [`Listing`]. Entries are only read in order, so no map is built.
#[derive(Deserialize)]
pub(crate) struct StoredItem(#[serde(with = "paths::raw")] pub(crate) PathBuf, pub(crate) Item);

pub(crate) fn bottom_of(cache: &Path) -> Option<String> {
    disk::load::<Latest<()>>(&cache.join("latest")).ok()??.stack.pop()
}

/// Returns layers that hold `listing`, and fills in its digests. The caller holds the lock of
/// `cache`, the source's own folder in the store.
pub(crate) fn build(
    session: &Session,
    cache: &Path,
    source: &Folder,
    listing: &mut Listing,
) -> Result<Stack> {
    let latest_path = cache.join("latest");
    let latest = disk::load::<Latest<Vec<StoredItem>>>(&latest_path).ok().flatten();
    let last = latest.as_ref().map(|latest| latest.stack.clone()).unwrap_or_default();
    let (builder, mut stack) = (Builder { session, latest: &last, source }, None);
    if let Some(latest) = latest {
        let reread = recall_digests(source, listing, &latest.listing);
        let unchanged = is_same(listing, &latest.listing) && session.store.has(&last);
        if unchanged && !reread {
            return Ok(latest.stack);
        }
        stack = if unchanged { Some(latest.stack) } else { builder.delta(listing)? };
    }
    let stack = stack.map_or_else(|| builder.full(listing), Ok)?;
    disk::save_unsynced(&latest_path, &Latest { stack: stack.clone(), listing: &*listing })?;
    Ok(stack)
}

/// Reuses the digests of files that look unchanged. Returns whether any file had to be read.
fn recall_digests(source: &Folder, listing: &mut Listing, known: &[StoredItem]) -> bool {
    let mut known = known.iter().map(|StoredItem(path, item)| (path, item)).peekable();
    let mut reread = false;
    for (path, item) in listing.iter_mut().filter(|(_, item)| item.kind == Kind::File) {
        let is_path = |other: &Path| other.as_os_str() == path.as_os_str();
        while known.next_if(|(other, _)| !is_path(other) && *other < path).is_some() {}
        let Some((_, old)) = known.next_if(|(other, _)| is_path(other)) else { continue };
        if old.settled && old.stamp == item.stamp {
            item.digest = old.digest;
        } else if item.looks_like(old) {
            // A file that cannot be read stays without a digest, and copying it reports why.
            item.digest = item.open(source, path).and_then(digest_of).ok();
            reread = true;
        }
    }
    reread
}

fn is_same(listing: &Listing, other: &[StoredItem]) -> bool {
    let mut pairs = listing.iter().zip(other.iter());
    listing.len() == other.len()
        && pairs.all(|(a, b)| a.0.as_os_str() == b.0.as_os_str() && a.1.is_same(&b.1))
}

struct Builder<'a> {
    session: &'a Session<'a>,
    latest: &'a Stack,
    source: &'a Folder,
}

impl Builder<'_> {
    fn full(&self, listing: &mut Listing) -> Result<Stack> {
        let wanted = listing.keys().cloned().collect();
        let draft = self.copy(listing, &wanted)?;
        Ok(vec![draft.publish(self.session, listing)?])
    }

    /// `None` if a new full layer is cheaper, or is the only option.
    fn delta(&self, listing: &mut Listing) -> Result<Option<Stack>> {
        let Some(bottom) = self.latest.last() else { return Ok(None) };
        let stored = disk::load::<Listing>(&self.session.store.layer(bottom).join(LISTING));
        let Ok(Some(below)) = stored else { return Ok(None) };
        let differs = |(path, item): &(&PathBuf, &Item)| {
            !below.get(*path).is_some_and(|old| item.is_same(old))
        };
        let cost = |item: &Item| item.stamp.size + (32 << 10);
        let changed: Vec<(&PathBuf, &Item)> = listing.iter().filter(differs).collect();
        let changed_cost: u64 = changed.iter().map(|(_, item)| cost(item)).sum();
        if changed_cost > listing.values().map(cost).sum::<u64>() / 2 {
            return Ok(None);
        }
        let touched = changed.iter().map(|(path, _)| *path).chain(gone(&below, listing));
        let wanted = touched.flat_map(|path| paths::parents(path).chain([path.as_path()]));
        let wanted = wanted.map(Into::into).collect();
        let draft = self.copy(listing, &wanted)?;
        for path in gone(&below, listing).map(|path| draft.files.join(path)) {
            // Some file systems, an overlay among them, cannot hold a whiteout.
            if white_out(&path).and_then(|()| hand_over(&path)).is_err() {
                return Ok(None);
            }
        }
        Ok(Some(vec![draft.publish(self.session, listing)?, bottom.clone()]))
    }

    /// Copies the `wanted` part of `listing`, and takes out of it what has vanished meanwhile.
    fn copy(&self, listing: &mut Listing, wanted: &BTreeSet<PathBuf>) -> Result<Draft> {
        let Self { session, latest, source } = *self;
        let scratch = session.scratch()?;
        let files = scratch.path().join(FILES);
        make_folder(&files, 0o755).doing("create", &files)?;
        let links = HardLinks::find(session.store, latest, source, listing, wanted);
        let mut written = Vec::new();
        for path in wanted {
            let Some(item) = listing.get_mut(path) else { continue };
            let to = files.join(path);
            let is_shared = links.link(path, item, &to).doing("create", &to)?;
            match &item.kind {
                _ if is_shared => {}
                Kind::Folder => make_folder(&to, item.mode).doing("create", &to)?,
                Kind::Link(target) => {
                    symlink(target, &to).and_then(|()| hand_over(&to)).doing("create", &to)?
                }
                Kind::File => match present(item.open(source, path)).doing("read", path)? {
                    Some(file) => {
                        item.digest = Some(write_file(&to, file, item.mode).doing("write", &to)?)
                    }
                    None => {
                        listing.remove(path);
                        continue;
                    }
                },
            }
            written.push((path.clone(), is_shared));
        }
        Ok(Draft { scratch, files, written })
    }
}

/// The topmost paths of `below` that would show through `listing`.
fn gone<'a>(below: &'a Listing, listing: &'a Listing) -> impl Iterator<Item = &'a PathBuf> {
    let is_folder = |path: &Path| listing.get(path).is_some_and(|item| item.kind == Kind::Folder);
    below.keys().filter(move |path| {
        !listing.contains_key(*path) && paths::parents(path).next().is_none_or(is_folder)
    })
}

struct Draft {
    scratch: Scratch,
    files: PathBuf,
    /// Each path, and whether it is a hard link to another layer's file.
    written: Vec<(PathBuf, bool)>,
}

impl Draft {
    fn publish(self, session: &Session, listing: &Listing) -> Result<String> {
        let mut unsynced = vec![self.files.clone()];
        let mut held = Vec::new();
        // Mtimes are set last, since writing into a folder changes the folder's.
        for (path, is_shared) in &self.written {
            let Some(item) = listing.get(path) else { continue };
            let to = self.files.join(path);
            held.push((paths::bytes(path), item));
            if !is_shared {
                set_modified(&to, item.stamp.modified).doing("set the time of", &to)?;
            }
            if !matches!(item.kind, Kind::Link(_)) {
                unsynced.push(to);
            }
        }
        blobs::sync(&self.files, unsynced.iter()).doing("flush", &self.files)?;
        disk::save(&self.scratch.path().join(LISTING), &held)?;
        disk::save(&self.scratch.path().join(GIT_LIST), &listing.git_files())?;
        session.publish_layer(self.scratch.path())
    }
}

fn write_file(path: &Path, content: File, mode: u32) -> io::Result<Digest> {
    let file = File::create_new(path)?;
    let digest = copy_and_digest(content, &file)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    hand_over(path)?;
    Ok(digest)
}
