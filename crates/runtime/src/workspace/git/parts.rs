//! The parts of a `.git` that are data. Hooks, settings, reflogs and `FETCH_HEAD` are not among
//! them: they run programs, or hold URLs with credentials.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Repository, read};
use crate::workspace::error::{Doing, Result};
use crate::workspace::folder::{Folder, present};
use crate::workspace::{MAX_DEPTH, paths};

/// A file's path in a `.git`, and where it really lies.
pub(super) type Part = (PathBuf, PathBuf);

/// Git follows a chain of borrowed object folders no further than a few steps either.
const MAX_OBJECT_FOLDERS: usize = 16;

impl Repository<'_> {
    pub(super) fn is_linked(&self) -> bool {
        self.own != self.shared
    }

    pub(super) fn own_name(&self) -> &'static str {
        if self.is_linked() { "own" } else { "shared" }
    }

    pub(super) fn index_parts(&self) -> Result<Vec<Part>> {
        parts(&self.own, &["index", "sharedindex.", "info/sparse-checkout"])
    }

    pub(super) fn shared_parts(&self) -> Result<Vec<Part>> {
        parts(
            &self.shared,
            &["refs/", "packed-refs", "reftable/", "logs/refs/stash", "info/exclude", "shallow"],
        )
    }

    pub(super) fn head_parts(&self) -> Result<Vec<Part>> {
        parts(&self.own, &["HEAD", "reftable/"])
    }

    /// The loose objects and packs, with those that are borrowed from other repositories.
    pub(super) fn object_parts(&self) -> Result<Vec<Part>> {
        let mut folders = vec![self.shared.join("objects")];
        let mut objects = Vec::new();
        for next in 0..MAX_OBJECT_FOLDERS {
            let Some(folder) = folders.get(next).cloned() else { break };
            let borrowed = read(&folder, "info/alternates").unwrap_or_default();
            folders.extend(borrowed.lines().map(|line| folder.join(paths::from_bytes(line))));
            let found = parts(&folder, &["/"])?.into_iter().filter(|(path, _)| is_object(path));
            objects.extend(found.map(|(path, origin)| (Path::new("objects").join(path), origin)));
        }
        Ok(objects)
    }

    pub(super) fn settings_text(&self) -> String {
        let line = |(key, value): &(&str, String)| {
            format!("[{} = {value}\n", key.replacen('.', "]\n\t", 1))
        };
        self.settings.iter().map(line).collect()
    }

    /// Makes the stand-in good for reading the index and the objects.
    pub(super) fn furnish(&self) -> Result<()> {
        let root = self.stand_in.path();
        let (own, shared) = (root.join(self.own_name()), root.join("shared"));
        let make = || {
            for folder in [&own, &shared.join("refs"), &root.join("tree")] {
                fs::create_dir_all(folder)?;
            }
            fs::write(shared.join("config"), self.settings_text())?;
            fs::write(own.join("HEAD"), "ref: refs/heads/main\n")?;
            if self.is_linked() { fs::write(own.join("commondir"), "../shared\n") } else { Ok(()) }
        };
        make().doing("write", root)?;
        copy(&self.index_parts()?, &own)
    }

    /// Makes the stand-in good for reading history too.
    pub(super) fn furnish_refs(&self) -> Result<()> {
        copy(&self.shared_parts()?, &self.stand_in.path().join("shared"))?;
        copy(&self.head_parts()?, &self.stand_in.path().join(self.own_name()))
    }
}

fn is_object(path: &Path) -> bool {
    match paths::bytes(path).split_once_str("/") {
        Some((b"pack", name)) => {
            !name.starts_with(b".") && (name.ends_with(b".pack") || name.ends_with(b".idx"))
        }
        Some((fan, rest)) => fan.len() == 2 && fan.iter().chain(rest).all(u8::is_ascii_hexdigit),
        None => false,
    }
}

fn copy(parts: &[Part], into: &Path) -> Result<()> {
    for (path, origin) in parts {
        let to = into.join(path);
        let copy = || {
            let mut from = Folder::open(origin.parent().unwrap_or(origin))?
                .file(path.file_name().unwrap_or_default().as_ref())?;
            fs::create_dir_all(to.parent().unwrap_or(into))?;
            io::copy(&mut from, &mut File::create(&to)?)
        };
        present(copy()).doing("copy", origin)?;
    }
    Ok(())
}

/// The regular files in `root` that `wanted` names. A name that ends in `/` or `.` is a prefix,
/// and `/` alone stands for all.
pub(super) fn parts(root: &Path, wanted: &[&str]) -> Result<Vec<Part>> {
    let is_wanted = |path: &[u8]| {
        wanted.iter().any(|name| match name.as_bytes() {
            b"/" => true,
            prefix @ [.., b'/' | b'.'] => path.starts_with(prefix),
            whole => path == whole,
        })
    };
    let leads_on = |path: &[u8]| {
        let path = [path, b"/"].concat();
        is_wanted(&path) || wanted.iter().any(|name| name.as_bytes().starts_with(&path))
    };
    let Some(top) = present(Folder::open(root)).doing("read", root)? else { return Ok(Vec::new()) };
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        let names = present(top.folder(&folder).and_then(|open| open.names()));
        for (name, kind) in names.doing("read", &root.join(&folder))?.unwrap_or_default() {
            let path = folder.join(name);
            let bytes = paths::bytes(&path);
            if kind.is_dir() && leads_on(bytes) && path.iter().count() < MAX_DEPTH {
                folders.push(path);
            } else if kind.is_file() && is_wanted(bytes) && !bytes.ends_with(b".lock") {
                found.push((path.clone(), root.join(path)));
            }
        }
    }
    Ok(found)
}
