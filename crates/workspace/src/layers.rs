//! A source's copy: one full layer, and one more with all that has changed since.
//!
//! A file that an earlier layer has is linked, not copied again.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use donegate_store::blobs::{self, copy_and_digest};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

use super::error::{Doing, Result};
use super::folder::{Folder, SECOND, hand_over, present, white_out};
use super::listing::{Item, Kind, Listing};
use super::paths;
use super::store::{self, Durability, Scratch, Stack, Tenancy};
use super::twins::Twins;

/// The names inside a layer's folder.
pub(super) const FILES: &str = "files";
pub(super) const GIT_LIST: &str = "git";
pub(super) const HOME: &str = "home";
/// What the layer itself holds.
pub(super) const LISTING: &str = "listing";

/// The latest capture of a source, which is also its stat cache.
#[derive(Serialize, Deserialize)]
struct Latest<L> {
    stack: Stack,
    listing: L,
}

/// An entry of a stored [`Listing`]. They are only read in order, which needs no map.
#[derive(Deserialize)]
pub(super) struct Known(#[serde(with = "paths::raw")] pub(super) PathBuf, pub(super) Item);

/// The full layer of a source's latest capture.
pub(super) fn bottom_of(cache: &Path) -> Option<String> {
    store::load::<Latest<()>>(&cache.join("latest")).ok()??.stack.pop()
}

/// Gives layers that hold `listing`, whose digests it fills in. The caller holds the lock of
/// `cache`, the source's own folder in the store.
pub(super) fn build(
    tenancy: &Tenancy,
    cache: &Path,
    source: &Folder,
    listing: &mut Listing,
) -> Result<Stack> {
    let latest_path = cache.join("latest");
    let latest = store::load::<Latest<Vec<Known>>>(&latest_path).ok().flatten();
    let last = latest.as_ref().map(|latest| latest.stack.clone()).unwrap_or_default();
    let stack = match latest {
        Some(latest) => {
            let reread = recall_digests(source, listing, &latest.listing);
            let unchanged = is_same(listing, &latest.listing) && tenancy.store.has(&latest.stack);
            if unchanged && !reread {
                return Ok(latest.stack);
            }
            if unchanged {
                Some(latest.stack)
            } else {
                delta(tenancy, &latest.stack, source, listing)?
            }
        }
        None => None,
    };
    let stack = stack.map_or_else(|| full(tenancy, &last, source, listing), Ok)?;
    store::save(
        &latest_path,
        &Latest { stack: stack.clone(), listing: &*listing },
        Durability::Crash,
    )?;
    Ok(stack)
}

/// Finds the digests of the files that look unchanged, and tells whether any had to be read.
fn recall_digests(source: &Folder, listing: &mut Listing, known: &[Known]) -> bool {
    let mut known = known.iter().map(|Known(path, item)| (path, item)).peekable();
    let mut reread = false;
    for (path, item) in listing.iter_mut().filter(|(_, item)| item.kind == Kind::File) {
        let is_path = |other: &Path| other.as_os_str() == path.as_os_str();
        while known.next_if(|(other, _)| !is_path(other) && *other < path).is_some() {}
        let Some((_, old)) = known.next_if(|(other, _)| is_path(other)) else { continue };
        if old.settled && old.stamp == item.stamp {
            item.digest = old.digest;
        } else if item.looks_like(old) {
            // A file that cannot be read stays without a digest, and copying it reports why.
            item.digest =
                item.open(source, path).and_then(|file| copy_and_digest(file, io::sink())).ok();
            reread = true;
        }
    }
    reread
}

fn is_same(listing: &Listing, other: &[Known]) -> bool {
    let mut pairs = listing.iter().zip(other.iter());
    listing.len() == other.len()
        && pairs.all(|(a, b)| a.0.as_os_str() == b.0.as_os_str() && a.1.is_same(&b.1))
}

fn full(
    tenancy: &Tenancy,
    latest: &Stack,
    source: &Folder,
    listing: &mut Listing,
) -> Result<Stack> {
    let wanted = listing.keys().cloned().collect();
    let draft = Draft::copy(tenancy, latest, source, listing, &wanted)?;
    Ok(vec![draft.publish(tenancy, listing)?])
}

/// `None` where a new full layer is the better or the only way.
fn delta(
    tenancy: &Tenancy,
    latest: &Stack,
    source: &Folder,
    listing: &mut Listing,
) -> Result<Option<Stack>> {
    let Some(bottom) = latest.last() else { return Ok(None) };
    let Ok(Some(below)) = store::load::<Listing>(&tenancy.store.layer(bottom).join(LISTING)) else {
        return Ok(None);
    };
    let differs =
        |(path, item): &(&PathBuf, &Item)| !below.get(*path).is_some_and(|old| item.is_same(old));
    let cost = |item: &Item| item.stamp.size + (32 << 10);
    let changed: Vec<(&PathBuf, &Item)> = listing.iter().filter(differs).collect();
    if changed.iter().map(|(_, item)| cost(item)).sum::<u64>()
        > listing.values().map(cost).sum::<u64>() / 2
    {
        return Ok(None);
    }
    let touched = changed.iter().map(|(path, _)| *path).chain(gone(&below, listing));
    let wanted = touched
        .flat_map(|path| paths::parents(path).chain([path.as_path()]))
        .map(Into::into)
        .collect();
    let draft = Draft::copy(tenancy, latest, source, listing, &wanted)?;
    for path in gone(&below, listing).map(|path| draft.files.join(path)) {
        // Some file systems, an overlay among them, cannot hold a whiteout.
        if white_out(&path).and_then(|()| hand_over(&path)).is_err() {
            return Ok(None);
        }
    }
    Ok(Some(vec![draft.publish(tenancy, listing)?, bottom.clone()]))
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
    /// Each with whether it is a link to a file of another layer.
    written: Vec<(PathBuf, bool)>,
}

impl Draft {
    /// Copies the `wanted` part of `listing`, and takes out of it what has vanished meanwhile.
    fn copy(
        tenancy: &Tenancy,
        latest: &Stack,
        source: &Folder,
        listing: &mut Listing,
        wanted: &BTreeSet<PathBuf>,
    ) -> Result<Self> {
        let scratch = tenancy.scratch()?;
        let files = scratch.path().join(FILES);
        make_folder(&files, 0o755).doing("create", &files)?;
        let twins = Twins::find(tenancy.store, latest, source, listing, wanted);
        let mut written = Vec::new();
        for path in wanted {
            let Some(item) = listing.get_mut(path) else { continue };
            let to = files.join(path);
            let is_shared = twins.link(path, item, &to).doing("create", &to)?;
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
        Ok(Self { scratch, files, written })
    }

    fn publish(self, tenancy: &Tenancy, listing: &Listing) -> Result<String> {
        let mut unsynced = vec![self.files.clone()];
        let mut held = Vec::new();
        // Times come last, since writing into a folder changes its own.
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
        store::save(&self.scratch.path().join(LISTING), &held, Durability::PowerLoss)?;
        store::save(
            &self.scratch.path().join(GIT_LIST),
            &listing.git_files(),
            Durability::PowerLoss,
        )?;
        tenancy.publish_layer(self.scratch.path())
    }
}

pub(super) fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    hand_over(path)
}

pub(super) fn write_file(
    path: &Path,
    content: File,
    mode: u32,
) -> io::Result<donegate_core::digest::Digest> {
    let file = File::create_new(path)?;
    let digest = copy_and_digest(content, &file)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    hand_over(path)?;
    Ok(digest)
}

/// A new file that its owner can read, whatever `mode` says.
pub(super) fn write_readable(path: &Path, mut content: impl io::Read, mode: u32) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    io::copy(&mut content, &mut file)?;
    file.set_permissions(Permissions::from_mode(mode | 0o400))
}

pub(super) fn set_modified(path: &Path, nanoseconds: i64) -> io::Result<()> {
    let time = Timespec {
        tv_sec: nanoseconds.div_euclid(SECOND),
        tv_nsec: nanoseconds.rem_euclid(SECOND),
    };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
