//! Builds a source's copy: one full layer, and one delta layer with all that has changed since.
//!
//! A file that an earlier layer has is linked, not copied again.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_store::blobs::digest_of;
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::{Session, Stack};
use crate::disk::{self, Folder, Stamp, hand_over, paths, white_out};
use crate::error::Result;
use crate::listing::{Item, Kind, Listing};

/// The names inside a layer's folder.
pub(crate) const FILES: &str = "files";
pub(crate) const GIT_LIST: &str = "git";
pub(crate) const HOME: &str = "home";
/// The file that lists what the layer itself holds.
pub(crate) const LISTING: &str = "listing";
/// In a source's own folder.
const LATEST: &str = "latest";

/// The latest capture of a source, which is also its stat cache.
#[derive(Serialize, Deserialize)]
pub(crate) struct Latest<L> {
    stack: Stack,
    listing: L,
}

/// An entry of a stored [`Listing`]. Entries are only read in order, so no map is built.
#[derive(Deserialize)]
pub(crate) struct StoredItem(#[serde(with = "paths::raw")] pub(crate) PathBuf, pub(crate) Item);

pub(crate) fn bottom_of(cache: &Path) -> Option<String> {
    disk::load::<Latest<()>>(&cache.join(LATEST)).ok()??.stack.pop()
}

/// The caller holds the lock of `cache`, the source's own folder in the store.
pub(crate) fn latest_in(cache: &Path) -> Option<Latest<Vec<StoredItem>>> {
    disk::load(&cache.join(LATEST)).ok().flatten()
}

/// Whether the latest capture had copied all its files by `time`.
pub(crate) fn was_copied_by(cache: &Path, time: SystemTime) -> bool {
    let stat = Folder::open(cache).and_then(|it| it.stat(Path::new(LATEST)));
    stat.is_ok_and(|it| Stamp::of(&it).is_settled(time))
}

pub(crate) struct Built {
    pub(crate) stack: Stack,
    /// Whether the stamps alone showed that all is as at the latest capture, so no file was read.
    pub(crate) is_recalled: bool,
}

/// Returns layers that hold `listing`, and fills in its digests. The caller has held the lock of
/// `cache` since it read `latest`.
pub(crate) fn build(
    session: &Session,
    cache: &Path,
    latest: Option<Latest<Vec<StoredItem>>>,
    source: &Folder,
    listing: &mut Listing,
) -> Result<Built> {
    let last = latest.as_ref().map(|latest| latest.stack.clone()).unwrap_or_default();
    let (builder, mut stack) = (Builder { session, latest: &last, source }, None);
    if let Some(latest) = latest {
        let reread = recall_digests(source, listing, &latest.listing);
        let unchanged = is_same(listing, &latest.listing) && session.store.has(&last);
        if unchanged && !reread {
            return Ok(Built { stack: latest.stack, is_recalled: true });
        }
        stack = if unchanged { Some(latest.stack) } else { builder.delta(listing)? };
    }
    let stack = stack.map_or_else(|| builder.full(listing), Ok)?;
    disk::save_unsynced(&cache.join(LATEST), &Latest { stack: stack.clone(), listing: &*listing })?;
    Ok(Built { stack, is_recalled: false })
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
        let draft = Draft::write(self.session, self.latest, self.source, listing, None)?;
        Ok(vec![draft.publish(self.session, listing)?])
    }

    /// `None` if a new full layer is cheaper, or is the only option.
    fn delta(&self, listing: &mut Listing) -> Result<Option<Stack>> {
        let Some(bottom) = self.latest.last() else { return Ok(None) };
        let stored = disk::load::<Vec<StoredItem>>(&self.session.store.layer(bottom).join(LISTING));
        let Ok(Some(below)) = stored else { return Ok(None) };
        let by_path: ByPath = below.iter().map(|it| (it.0.as_os_str(), &it.1)).collect();
        let differs = |(path, item): &(&PathBuf, &Item)| {
            !by_path.get(path.as_os_str()).is_some_and(|old| item.is_same(old))
        };
        let cost = |item: &Item| item.stamp.size + (32 << 10);
        let changed: Vec<(&PathBuf, &Item)> = listing.iter().filter(differs).collect();
        let changed_cost: u64 = changed.iter().map(|(_, item)| cost(item)).sum();
        if changed_cost > listing.values().map(cost).sum::<u64>() / 2 {
            return Ok(None);
        }
        let touched = changed.iter().map(|(path, _)| path.as_path()).chain(gone(&below, listing));
        let wanted = touched.flat_map(|path| paths::parents(path).chain([path]));
        let part = Some(wanted.map(Path::to_path_buf).collect());
        let draft = Draft::write(self.session, self.latest, self.source, listing, part)?;
        for path in gone(&below, listing).into_iter().map(|path| draft.files.join(path)) {
            // Some file systems, an overlay among them, cannot hold a whiteout.
            if white_out(&path).and_then(|()| hand_over(&path)).is_err() {
                return Ok(None);
            }
        }
        Ok(Some(vec![draft.publish(self.session, listing)?, bottom.clone()]))
    }
}

/// For looking up every path of a listing, which its own order makes slow.
type ByPath<'a> = HashMap<&'a OsStr, &'a Item>;

/// The topmost paths of `below` that would show through `listing`.
fn gone<'a>(below: &'a [StoredItem], listing: &Listing) -> Vec<&'a Path> {
    let now: ByPath = listing.iter().map(|(path, item)| (path.as_os_str(), item)).collect();
    let is_folder = |path: &Path| listing.get(path).is_some_and(|item| item.kind == Kind::Folder);
    let absent =
        below.iter().map(|it| it.0.as_path()).filter(|it| !now.contains_key(it.as_os_str()));
    absent.filter(|path| paths::parents(path).next().is_none_or(is_folder)).collect()
}
