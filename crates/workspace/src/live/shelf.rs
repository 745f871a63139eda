//! All that a sandbox wrote to its workspace and home folder, kept while its run waits.
//!
//! Build output runs to gigabytes, so a shelf is a folder that ends with its run, not blobs that
//! last for good. Only comfort depends on it: the snapshot has the work.

use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_sandbox::View;
use donegate_store::blobs::{BlobError, Remote};
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

use super::floor::Floor;
use super::look::{self, raced};
use crate::error::{Doing, Result, WorkspaceError};
use crate::folder::{self, Folder, Stamp, hand_over, make_opaque, white_out};
use crate::layers::{HOME, make_folder, set_modified, write_readable};
use crate::parcel::Parcel;
use crate::paths::{self, PathMap};
use crate::remove;
use crate::store::{self, Durability, Tenancy};

pub(super) const UPPER: &str = "upper";
const LABEL: &str = "label";

#[derive(Serialize, Deserialize)]
struct Label {
    /// The base that the shelf lies over.
    base: Digest,
    /// The base's ignored paths that a plain copy no longer had. An overlay has whiteouts instead.
    gone: PathMap<()>,
}

/// `limit` bounds the bytes that are kept; a sparse file takes no room until it is copied.
pub(super) fn shelve(
    tenancy: &Tenancy,
    floor: &Floor,
    view: &View,
    scratch: &Path,
    limit: u64,
) -> Result<Digest> {
    let draft = tenancy.scratch()?;
    let copied = matches!(view, View::Copy { .. }).then_some(floor);
    let mut mirror = Mirror { copied, ..Mirror::within(limit) };
    mirror.copy(look::top(view), &draft.path().join(UPPER))?;
    Mirror::within(mirror.space).copy(&scratch.join(HOME), &draft.path().join(HOME))?;
    let label = Label { base: floor.base.id(), gone: mirror.gone };
    store::save(&draft.path().join(LABEL), &label, Durability::Crash)?;
    let name = Digest::of(store::random_name());
    if let Some(remote) = tenancy.store.blobs.remote() {
        send(remote, &tenancy.owner(), &name.to_string(), draft.path())?;
    }
    publish(tenancy, &name.to_string(), draft.path())?;
    Ok(name)
}

fn publish(tenancy: &Tenancy, name: &str, draft: &Path) -> Result<()> {
    let shelves = tenancy.shelves();
    store::sync_disk(draft)?;
    store::make_private(&shelves)?;
    fs::rename(draft, shelves.join(name)).doing("publish", draft)?;
    store::sync_folder(&shelves)
}

/// The folder of a run's shelves in the object store. They share their packs.
pub(crate) fn area(owner: &str) -> String {
    format!("shelves/{owner}")
}

pub(crate) fn send(remote: &Remote, owner: &str, name: &str, shelf: &Path) -> Result<()> {
    let parcel = Parcel::pack(remote, &area(owner), shelf, &[HOME, LABEL, UPPER])?;
    Ok(remote.write(&format!("{}/{name}", area(owner)), &store::encode(&parcel)?)?)
}

/// Brings a shelf that another machine made, unless it is lost.
fn fetch(tenancy: &Tenancy, remote: &Remote, name: &str) -> Result<()> {
    let area = area(&tenancy.owner());
    let listed = remote.read(&format!("{area}/{name}"))?;
    let Some(parcel) = listed.and_then(|bytes| store::decode::<Parcel>(&bytes)) else {
        return Ok(());
    };
    let draft = tenancy.scratch()?;
    match parcel.unpack(remote, &area, draft.path()) {
        Err(WorkspaceError::Blob(BlobError::Missing { .. })) => Ok(()),
        unpacked => unpacked.and_then(|()| publish(tenancy, name, draft.path())),
    }
}

/// Fills a new room's `scratch`, and gives the paths that are still to be deleted, or `None` if
/// the shelf is lost. It stays, in case of a crash; the run's older ones go.
pub(super) fn unpack(
    tenancy: &Tenancy,
    floor: &Floor,
    name: Digest,
    scratch: &Path,
) -> Result<Option<PathMap<()>>> {
    let (shelves, name) = (tenancy.shelves(), name.to_string());
    let shelf = shelves.join(&name);
    if let Some(remote) = tenancy.store.blobs.remote().filter(|_| !shelf.exists()) {
        fetch(tenancy, remote, &name)?;
    }
    let label = store::load::<Label>(&shelf.join(LABEL)).ok().flatten();
    let Some(label) = label.filter(|label| label.base == floor.base.id()) else { return Ok(None) };
    for part in [UPPER, HOME] {
        copy(&shelf.join(part), &scratch.join(part))?;
    }
    let older = store::names(&shelves)?.into_iter().filter(|other| *other != name);
    remove::in_background(older.map(|other| shelves.join(other)).collect());
    Ok(Some(label.gone))
}

/// Copies a folder that a sandbox wrote, with its times, modes and overlay marks.
pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    Mirror::within(u64::MAX).copy(from, to)
}

struct Mirror<'a> {
    /// The bytes that may still be copied.
    space: u64,
    /// What a plain copy was made of. The files that it still has as they were are left out.
    copied: Option<&'a Floor>,
    gone: PathMap<()>,
}

impl Mirror<'_> {
    fn within(space: u64) -> Self {
        Self { space, copied: None, gone: PathMap::default() }
    }

    fn copy(&mut self, from: &Path, to: &Path) -> Result<()> {
        make_folder(to, 0o755).doing("create", to)?;
        match raced(Folder::open_unlocked(from), from)? {
            Some(top) => self.folder(&top, Path::new(""), to),
            None => Ok(()),
        }
    }

    fn folder(&mut self, folder: &Folder, path: &Path, top: &Path) -> Result<()> {
        if let Some(floor) = self.copied {
            let (laid, names) = (floor.laid(), floor.contents.names(path));
            let gone = names.filter(|name| folder.stat(name.as_ref()).is_err());
            let ignored = |path: &PathBuf| !laid.files.has_under(path) && !laid.git.has_under(path);
            self.gone
                .extend(gone.map(|name| path.join(name)).filter(ignored).map(|path| (path, ())));
        }
        for (name, _) in raced(folder.names(), path)?.unwrap_or_default() {
            let (name, path) = (PathBuf::from(&name), path.join(name));
            let Some(stat) = raced(folder.stat(&name), &path)? else { continue };
            if !paths::is_too_deep(&path) && !self.is_below(&path, &stat) {
                raced(folder.unlock(&name, &stat), &path)?;
                self.entry(folder, &name, &stat, &path, top)?;
            }
        }
        Ok(())
    }

    fn is_below(&self, path: &Path, stat: &Stat) -> bool {
        let outline = |stat: &Stat| (stat.st_mode, stat.st_size, Stamp::of(stat).modified);
        let below = self.copied.filter(|_| folder::kind(stat).is_file());
        below
            .and_then(|floor| floor.contents.stat(path))
            .is_some_and(|old| outline(&old) == outline(stat))
    }

    fn entry(
        &mut self,
        folder: &Folder,
        name: &Path,
        stat: &Stat,
        path: &Path,
        top: &Path,
    ) -> Result<()> {
        let (to, stamp, mode) = (top.join(path), Stamp::of(stat), stat.st_mode & 0o777);
        let made = match folder::kind(stat) {
            FileType::Directory => {
                let Some(below) = raced(folder.folder(name), path)? else { return Ok(()) };
                make_folder(&to, mode | 0o700).doing("create", &to)?;
                self.folder(&below, path, top)?;
                if raced(below.is_opaque(), path)? == Some(true) {
                    make_opaque(&to)
                } else {
                    Ok(())
                }
            }
            FileType::RegularFile if stamp.size <= self.space => {
                let Some(file) = raced(folder.file(name), path)? else { return Ok(()) };
                self.space -= stamp.size;
                write_readable(&to, file.take(stamp.size), mode)
            }
            FileType::Symlink => {
                let Some(target) = raced(folder.link(name), path)? else { return Ok(()) };
                symlink(target, &to)
            }
            FileType::CharacterDevice => white_out(&to),
            _ => return Ok(()),
        };
        let finish = |()| hand_over(&to).and_then(|()| set_modified(&to, stamp.modified));
        made.and_then(finish).doing("write", &to)
    }
}
