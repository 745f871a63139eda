//! Shelves: all that a sandbox wrote to its workspace and home folder, kept while its run waits.
//!
//! Build output runs to gigabytes, so a shelf is a folder that ends with its run, not permanent
//! blobs. Losing one only costs a rebuild, since the snapshot has the agent's work.

use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_sandbox::View;
use donegate_store::blobs::{BlobError, Remote};
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

use super::lower::Lower;
use super::scan::{raced, top_of};
use crate::disk::{
    self, Folder, PathMap, Stamp, folder, hand_over, make_folder, make_opaque, paths, remove,
    set_modified, white_out, write_readable,
};
use crate::error::{IoContext, Result, StorageError};
use crate::store::{Archive, HOME, Session, shelf_area};

pub(super) const UPPER: &str = "upper";
const LABEL: &str = "label";

#[derive(Serialize, Deserialize)]
struct Label {
    base: Digest,
    /// The base's ignored paths that a plain copy no longer had. An overlay has whiteouts instead.
    gone: PathMap<()>,
}

/// `limit` bounds the bytes that are kept, since copying a sparse file could fill the disk.
pub(super) fn shelve(
    session: &Session,
    lower: &Lower,
    view: &View,
    scratch: &Path,
    limit: u64,
) -> Result<Digest> {
    let draft = session.scratch()?;
    let copied = matches!(view, View::Copy { .. }).then_some(lower);
    let mut copier = Copier { copied, ..Copier::within(limit) };
    copier.copy(top_of(view), &draft.path().join(UPPER))?;
    Copier::within(copier.space).copy(&scratch.join(HOME), &draft.path().join(HOME))?;
    let label = Label { base: lower.base.id(), gone: copier.gone };
    disk::save_unsynced(&draft.path().join(LABEL), &label)?;
    let name = Digest::of(disk::random_name());
    if let Some(remote) = session.store.blobs.remote() {
        send_shelf(remote, &session.owner(), &name.to_string(), draft.path())?;
    }
    publish(session, &name.to_string(), draft.path())?;
    Ok(name)
}

fn publish(session: &Session, name: &str, draft: &Path) -> Result<()> {
    disk::sync_disk(draft).and_then(|()| disk::publish(draft, &session.shelves().join(name)))
}

pub(crate) fn send_shelf(remote: &Remote, owner: &str, name: &str, shelf: &Path) -> Result<()> {
    let archive = Archive::pack(remote, &shelf_area(owner), shelf, &[HOME, LABEL, UPPER])?;
    Ok(remote.write(&format!("{}/{name}", shelf_area(owner)), &disk::encode(&archive)?)?)
}

/// Downloads a shelf that another machine made. A missing one is no error.
fn fetch(session: &Session, remote: &Remote, name: &str) -> Result<()> {
    let area = shelf_area(&session.owner());
    let listed = remote.read(&format!("{area}/{name}"))?;
    let Some(archive) = listed.and_then(|bytes| disk::decode::<Archive>(&bytes)) else {
        return Ok(());
    };
    let draft = session.scratch()?;
    match archive.unpack(remote, &area, draft.path()) {
        Err(StorageError::Blob(BlobError::Missing { .. })) => Ok(()),
        unpacked => unpacked.and_then(|()| publish(session, name, draft.path())),
    }
}

/// Fills a new workspace's `scratch`, and returns the paths still to be deleted, or `None` if the
/// shelf is missing. The shelf is kept in case of a crash; the run's older ones are removed.
pub(super) fn unpack(
    session: &Session,
    lower: &Lower,
    name: Digest,
    scratch: &Path,
) -> Result<Option<PathMap<()>>> {
    let (shelves, name) = (session.shelves(), name.to_string());
    let shelf = shelves.join(&name);
    if let Some(remote) = session.store.blobs.remote().filter(|_| !shelf.exists()) {
        fetch(session, remote, &name)?;
    }
    let label = disk::load::<Label>(&shelf.join(LABEL)).ok().flatten();
    let Some(label) = label.filter(|label| label.base == lower.base.id()) else { return Ok(None) };
    for part in [UPPER, HOME] {
        copy(&shelf.join(part), &scratch.join(part))?;
    }
    let older = disk::names(&shelves)?.into_iter().filter(|other| *other != name);
    remove::in_background(older.map(|other| shelves.join(other)).collect());
    Ok(Some(label.gone))
}

pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    Copier::within(u64::MAX).copy(from, to)
}

struct Copier<'a> {
    space: u64,
    /// Set if the workspace is a plain copy, whose unchanged files are then skipped.
    copied: Option<&'a Lower>,
    gone: PathMap<()>,
}

impl Copier<'_> {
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
        if let Some(lower) = self.copied {
            let (initial, names) = (lower.initial(), lower.contents.names(path));
            let gone = names.filter(|name| folder.stat(name.as_ref()).is_err());
            let ignored =
                |path: &PathBuf| !initial.files.has_under(path) && !initial.git.has_under(path);
            self.gone.extend(gone.map(|it| path.join(it)).filter(ignored).map(|it| (it, ())));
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
        let old = below.and_then(|lower| lower.contents.stat(path));
        old.is_some_and(|old| outline(&old) == outline(stat))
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
