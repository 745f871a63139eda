//! A folder in the object store, with its modes, times and overlay marks.
//!
//! One object a file would cost a base 50,000 requests. So the content of neighbouring files is
//! joined into packs, each stored once under its digest. Where a pack ends depends on names, and
//! times are not in it, so that an edit or another checkout leaves the other packs as they were.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, Remote, copy_and_digest, in_lanes};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::error::{Doing, Result, WorkspaceError};
use super::folder::{self, Folder, Stamp, hand_over, make_opaque, white_out};
use super::layers::{FILES, make_folder, set_modified, write_readable};
use super::paths::{self, PathMap, raw};
use super::sweep::hides;

/// A pack ends once it has this much, and a larger file is alone in one.
const PACK_BYTES: u64 = 4 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Parcel {
    entries: PathMap<Entry>,
    packs: Vec<Digest>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    kind: Kind,
    mode: u32,
    modified: i64,
}

#[derive(Clone, Serialize, Deserialize)]
enum Kind {
    Folder { opaque: bool },
    File { pack: usize, offset: u64, size: u64 },
    Link(#[serde(with = "raw")] PathBuf),
    Whiteout,
}

/// The pack that is being filled.
#[derive(Default)]
struct Filling {
    pack: usize,
    bytes: u64,
}

impl Filling {
    fn place(&mut self, path: &Path, size: u64) -> Kind {
        let is_landmark = Digest::of(paths::bytes(path)).short().starts_with("00");
        if self.bytes > 0 && (is_landmark || self.bytes.max(size) >= PACK_BYTES) {
            *self = Self { pack: self.pack + 1, bytes: 0 };
        }
        self.bytes += size;
        Kind::File { pack: self.pack, offset: self.bytes - size, size }
    }
}

impl Parcel {
    /// Stores the packs of these `names` in `top` under `area`. The names are in order, and
    /// nothing there may change meanwhile.
    pub(super) fn pack(remote: &Remote, area: &str, top: &Path, names: &[&str]) -> Result<Self> {
        let (mut parcel, mut filling) = (Self::default(), Filling::default());
        let root = Folder::open(top).doing("read", top)?;
        for name in names.iter().filter(|name| top.join(name).exists()) {
            parcel.list(&root, name.as_ref(), name.into(), &mut filling).doing("read", top)?;
        }
        let send = |files: &Vec<(&Path, &Entry, u64)>| {
            let pack = tempfile::tempfile_in(top).doing("write in", top)?;
            let contents = files.iter().map(|(path, _, size)| Ok(root.file(path)?.take(*size)));
            let digest = copy_and_digest(Joined { rest: contents, now: None }, &pack);
            let digest = digest.doing("pack", top)?;
            remote.send(area, digest, &pack)?;
            Result::<Digest>::Ok(digest)
        };
        parcel.packs = in_lanes(&parcel.by_pack(), send)?;
        Ok(parcel)
    }

    fn list(
        &mut self,
        above: &Folder,
        name: &Path,
        path: PathBuf,
        filling: &mut Filling,
    ) -> io::Result<()> {
        let stat = above.stat(name)?;
        let Stamp { size, modified, .. } = Stamp::of(&stat);
        let kind = match folder::kind(&stat) {
            _ if paths::is_too_deep(&path.iter().skip(1).collect::<PathBuf>()) => return Ok(()),
            FileType::Directory => {
                above.unlock(name, &stat)?;
                let folder = above.folder(name)?;
                for (name, _) in folder.names()? {
                    self.list(&folder, name.as_ref(), path.join(&name), filling)?;
                }
                Kind::Folder { opaque: folder.is_opaque()? }
            }
            FileType::RegularFile => {
                above.unlock(name, &stat)?;
                filling.place(&path, size)
            }
            FileType::Symlink => Kind::Link(above.link(name)?),
            FileType::CharacterDevice => Kind::Whiteout,
            _ => return Ok(()),
        };
        self.entries.insert(path, Entry { kind, mode: stat.st_mode & 0o777, modified });
        Ok(())
    }

    /// The files of each pack in their order there, with their sizes.
    fn by_pack(&self) -> Vec<Vec<(&Path, &Entry, u64)>> {
        let mut packs: Vec<Vec<_>> = Vec::new();
        for (path, entry) in self.entries.iter() {
            if let Kind::File { pack, size, .. } = entry.kind {
                packs.resize_with(packs.len().max(pack + 1), Vec::new);
                packs[pack].push((path.as_path(), entry, size));
            }
        }
        packs
    }

    /// Fills the empty folder `top`, without waiting for the disk.
    pub(super) fn unpack(&self, remote: &Remote, area: &str, top: &Path) -> Result<()> {
        self.check()?;
        for (path, entry) in self.entries.iter() {
            let to = top.join(path);
            let made = match &entry.kind {
                Kind::Folder { opaque } => make_folder(&to, entry.mode | 0o700)
                    .and_then(|()| if *opaque { make_opaque(&to) } else { Ok(()) }),
                Kind::Link(target) => symlink(target, &to).and_then(|()| hand_over(&to)),
                Kind::Whiteout => white_out(&to).and_then(|()| hand_over(&to)),
                Kind::File { .. } => Ok(()),
            };
            made.doing("create", &to)?;
        }
        let packs = Vec::from_iter(self.packs.iter().zip(self.by_pack()));
        in_lanes(&packs, |(digest, files)| {
            let draft = tempfile::tempfile_in(top).doing("write in", top)?;
            let pack = remote.fetch(area, **digest, draft)?;
            files.iter().try_for_each(|(path, entry, size)| {
                let to = top.join(path);
                let written = write_readable(&to, (&pack).take(*size), entry.mode);
                written.and_then(|()| hand_over(&to)).doing("write", &to)
            })
        })?;
        // Times come last, since writing into a folder changes its own.
        self.entries.iter().try_for_each(|(path, entry)| {
            set_modified(&top.join(path), entry.modified).doing("set the time of", path)
        })
    }

    /// It comes from another machine, so no path may lead out, or through a link.
    fn check(&self) -> Result<()> {
        let is_folder = |path: &Path| {
            matches!(self.entries.get(path), Some(Entry { kind: Kind::Folder { .. }, .. }))
        };
        let is_sound = |(path, entry): (&PathBuf, &Entry)| {
            paths::stays_inside(path)
                && paths::parents(path).next().is_none_or(is_folder)
                && entry.mode <= 0o777
                && !matches!(entry.kind, Kind::File { pack, .. } if pack >= self.packs.len())
        };
        let unsound = || WorkspaceError::Unreadable { what: "a folder in the object store".into() };
        self.entries.iter().all(is_sound).then_some(()).ok_or_else(unsound)
    }

    pub(super) fn packs(&self) -> &[Digest] {
        &self.packs
    }

    /// Whether, as a layer, it keeps that file of the layers below from being seen.
    pub(super) fn hides(&self, path: &Path) -> bool {
        let holds = |at: &Path| {
            let entry = self.entries.get(&Path::new(FILES).join(at))?;
            Some(matches!(entry.kind, Kind::Folder { opaque: false }))
        };
        path.strip_prefix(FILES).is_ok_and(|inside| hides(inside, holds))
    }

    /// The parcel without some files, whose packs are stored again. `None` if it has none of them.
    pub(super) fn without(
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
                    let kind = Kind::File { pack, offset, size };
                    rest.entries.insert(path.into(), Entry { kind, ..entry.clone() });
                    offset += size;
                }
            }
            let digest = new.rewind().and_then(|()| copy_and_digest(&new, io::sink()));
            rest.packs[pack] = digest.doing("pack", scratch)?;
            remote.send(BLOBS, rest.packs[pack], &new)?;
        }
        Ok(rest)
    }

    /// The pack that has the file, and its place there.
    pub(super) fn find(&self, path: &Path) -> Option<(Digest, Range<u64>)> {
        let Kind::File { pack, offset, size } = self.entries.get(path)?.kind else { return None };
        Some((*self.packs.get(pack)?, offset..offset.checked_add(size)?))
    }
}

/// Files one after another, with only one open at a time.
struct Joined<I> {
    rest: I,
    now: Option<io::Take<File>>,
}

impl<I: Iterator<Item = io::Result<io::Take<File>>>> Read for Joined<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(file) = self.now.as_mut().filter(|file| file.limit() > 0) {
                return match file.read(buffer)? {
                    0 if !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
                    read => Ok(read),
                };
            }
            match self.rest.next() {
                Some(file) => self.now = Some(file?),
                None => return Ok(0),
            }
        }
    }
}
