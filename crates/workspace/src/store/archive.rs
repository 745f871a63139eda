//! A folder archived in the object store, with its modes, mtimes and overlay marks.
//!
//! One object per file would cost a large base 50,000 requests. So neighbouring files are joined
//! into packs, each stored once under its digest. Pack boundaries depend on file names, and packs
//! hold no times, so an edit or another checkout leaves the other packs unchanged.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, Remote, digest_of, parallel_io};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::FILES;
use crate::disk::{
    Folder, PathMap, Stamp, folder, hand_over, make_folder, make_opaque, paths, raw, set_modified,
    white_out, write_readable,
};
use crate::error::{IoContext, Result, StorageError};

/// A pack ends once it has this much, and a larger file is alone in one.
const PACK_BYTES: u64 = 4 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Archive {
    entries: PathMap<Entry>,
    packs: Vec<Digest>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    kind: Member,
    mode: u32,
    modified: i64,
}

#[derive(Clone, Serialize, Deserialize)]
enum Member {
    Folder { opaque: bool },
    File { pack: usize, offset: u64, size: u64 },
    Link(#[serde(with = "raw")] PathBuf),
    Whiteout,
}

#[derive(Default)]
struct OpenPack {
    pack: usize,
    bytes: u64,
}

impl OpenPack {
    fn place(&mut self, path: &Path, size: u64) -> Member {
        let is_boundary = Digest::of(paths::bytes(path)).short().starts_with("00");
        if self.bytes > 0 && (is_boundary || self.bytes.max(size) >= PACK_BYTES) {
            *self = Self { pack: self.pack + 1, bytes: 0 };
        }
        self.bytes += size;
        Member::File { pack: self.pack, offset: self.bytes - size, size }
    }
}

impl Archive {
    /// Uploads the sorted `names` in `top` as packs under `area`. They must not change meanwhile.
    pub(crate) fn pack(remote: &Remote, area: &str, top: &Path, names: &[&str]) -> Result<Self> {
        let (mut archive, mut open) = (Self::default(), OpenPack::default());
        let root = Folder::open(top).doing("read", top)?;
        for name in names.iter().filter(|name| top.join(name).exists()) {
            archive.list(&root, name.as_ref(), name.into(), &mut open).doing("read", top)?;
        }
        let send = |files: &Vec<(&Path, &Entry, u64)>| {
            let pack = tempfile::tempfile_in(top).doing("write in", top)?;
            let append = |(path, _, size): &(&Path, &Entry, u64)| {
                let copied = io::copy(&mut root.file(path)?.take(*size), &mut &pack)?;
                if copied == *size {
                    Ok(())
                } else {
                    Err(io::Error::from(io::ErrorKind::UnexpectedEof))
                }
            };
            let digest = files.iter().try_for_each(append).and_then(|()| digest_from_start(&pack));
            let digest = digest.doing("pack", top)?;
            remote.send(area, digest, &pack)?;
            Result::<Digest>::Ok(digest)
        };
        archive.packs = parallel_io(&archive.by_pack(), send)?;
        Ok(archive)
    }

    fn list(
        &mut self,
        above: &Folder,
        name: &Path,
        path: PathBuf,
        open: &mut OpenPack,
    ) -> io::Result<()> {
        let stat = above.stat(name)?;
        let Stamp { size, modified, .. } = Stamp::of(&stat);
        let kind = match folder::kind(&stat) {
            _ if paths::is_too_deep(&path.iter().skip(1).collect::<PathBuf>()) => return Ok(()),
            FileType::Directory => {
                above.unlock(name, &stat)?;
                let folder = above.folder(name)?;
                for (name, _) in folder.names()? {
                    self.list(&folder, name.as_ref(), path.join(&name), open)?;
                }
                Member::Folder { opaque: folder.is_opaque()? }
            }
            FileType::RegularFile => above.unlock(name, &stat).map(|()| open.place(&path, size))?,
            FileType::Symlink => Member::Link(above.link(name)?),
            FileType::CharacterDevice => Member::Whiteout,
            _ => return Ok(()),
        };
        self.entries.insert(path, Entry { kind, mode: stat.st_mode & 0o777, modified });
        Ok(())
    }

    fn by_pack(&self) -> Vec<Vec<(&Path, &Entry, u64)>> {
        let mut packs: Vec<Vec<_>> = Vec::new();
        for (path, entry) in self.entries.iter() {
            if let Member::File { pack, size, .. } = entry.kind {
                packs.resize_with(packs.len().max(pack + 1), Vec::new);
                packs[pack].push((path.as_path(), entry, size));
            }
        }
        packs
    }

    /// Fills the empty folder `top`, with no fsync.
    pub(crate) fn unpack(&self, remote: &Remote, area: &str, top: &Path) -> Result<()> {
        self.check()?;
        for (path, entry) in self.entries.iter() {
            let to = top.join(path);
            let made = match &entry.kind {
                Member::Folder { opaque } => make_folder(&to, entry.mode | 0o700)
                    .and_then(|()| if *opaque { make_opaque(&to) } else { Ok(()) }),
                Member::Link(target) => symlink(target, &to).and_then(|()| hand_over(&to)),
                Member::Whiteout => white_out(&to).and_then(|()| hand_over(&to)),
                Member::File { .. } => Ok(()),
            };
            made.doing("create", &to)?;
        }
        let packs = Vec::from_iter(self.packs.iter().zip(self.by_pack()));
        parallel_io(&packs, |(digest, files)| {
            let draft = tempfile::tempfile_in(top).doing("write in", top)?;
            let pack = remote.fetch(area, **digest, draft)?;
            files.iter().try_for_each(|(path, entry, size)| {
                let to = top.join(path);
                let written = write_readable(&to, (&pack).take(*size), entry.mode);
                written.and_then(|()| hand_over(&to)).doing("write", &to)
            })
        })?;
        // Mtimes are set last, since writing into a folder changes the folder's.
        self.entries.iter().try_for_each(|(path, entry)| {
            set_modified(&top.join(path), entry.modified).doing("set the time of", path)
        })
    }

    /// The archive comes from another machine, so no path may lead out or through a symlink.
    fn check(&self) -> Result<()> {
        let is_folder = |path: &Path| {
            matches!(self.entries.get(path), Some(Entry { kind: Member::Folder { .. }, .. }))
        };
        let is_sound = |(path, entry): (&PathBuf, &Entry)| {
            paths::stays_inside(path)
                && paths::parents(path).next().is_none_or(is_folder)
                && entry.mode <= 0o777
                && !matches!(entry.kind, Member::File { pack, .. } if pack >= self.packs.len())
        };
        let unsound = || StorageError::Unreadable { what: "a folder in the object store".into() };
        self.entries.iter().all(is_sound).then_some(()).ok_or_else(unsound)
    }

    pub(crate) fn packs(&self) -> &[Digest] {
        &self.packs
    }

    /// Whether this archive, as a layer, hides `path` in the layers below.
    pub(crate) fn hides(&self, path: &Path) -> bool {
        let holds = |at: &Path| {
            let entry = self.entries.get(&Path::new(FILES).join(at))?;
            Some(matches!(entry.kind, Member::Folder { opaque: false }))
        };
        path.strip_prefix(FILES).is_ok_and(|inside| hides(inside, holds))
    }

    /// Rewrites the packs that hold unwanted files. `None` if there are no such files.
    pub(crate) fn without(
        &self,
        remote: &Remote,
        scratch: &Path,
        is_unwanted: impl Fn(&Path) -> bool,
    ) -> Result<Option<Self>> {
        self.check()?;
        let mut rest = None;
        for (pack, files) in self.by_pack().into_iter().enumerate() {
            let (unwanted, kept): (Vec<_>, Vec<_>) =
                files.into_iter().partition(|(path, ..)| is_unwanted(path));
            if unwanted.is_empty() {
                continue;
            }
            let rest = rest.get_or_insert_with(|| self.clone());
            for (path, ..) in unwanted {
                rest.entries.remove(path);
            }
            let draft = || tempfile::tempfile_in(scratch).doing("write in", scratch);
            let (mut new, mut offset) = (draft()?, 0);
            if !kept.is_empty() {
                let mut old = remote.fetch(BLOBS, self.packs[pack], draft()?)?;
                for (path, entry, size) in kept {
                    let start = self.find(path).map_or(0, |(_, range)| range.start);
                    old.seek(SeekFrom::Start(start))
                        .and_then(|_| io::copy(&mut (&old).take(size), &mut new))
                        .doing("pack", path)?;
                    let kind = Member::File { pack, offset, size };
                    rest.entries.insert(path.into(), Entry { kind, ..entry.clone() });
                    offset += size;
                }
            }
            rest.packs[pack] = digest_from_start(&new).doing("pack", scratch)?;
            remote.send(BLOBS, rest.packs[pack], &new)?;
        }
        Ok(rest)
    }

    pub(crate) fn find(&self, path: &Path) -> Option<(Digest, Range<u64>)> {
        let Member::File { pack, offset, size } = self.entries.get(path)?.kind else { return None };
        Some((*self.packs.get(pack)?, offset..offset.checked_add(size)?))
    }
}

/// Whether a layer hides `path` in the layers below. `holds` returns `None` where the layer has
/// nothing, and else whether it has a folder that merges with the lower ones.
pub(crate) fn hides(path: &Path, holds: impl Fn(&Path) -> Option<bool>) -> bool {
    let mut leading = path.ancestors().filter(|above| !above.as_os_str().is_empty());
    leading.any(|above| holds(above).is_some_and(|merges| above == path || !merges))
}

fn digest_from_start(mut file: &File) -> io::Result<Digest> {
    file.rewind().and_then(|()| digest_of(file))
}
