//! Builds the shadow repository, by copying the parts of a `.git` that are plain data.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;

use super::{Repository, Result};
use crate::disk::{self, Folder, paths, present};
use crate::error::IoContext;
use crate::limits::MAX_DEPTH;

pub(super) type Part = (PathBuf, PathBuf);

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

    /// Sets up enough of the shadow repository to read the index and the objects.
    pub(super) fn create_shadow(&self) -> Result<()> {
        let root = self.shadow.path();
        let (own, shared) = (root.join(self.own_name()), root.join("shared"));
        let make = || {
            for folder in [&own, &shared.join("refs"), &root.join("tree")] {
                fs::create_dir_all(folder)?;
            }
            fs::write(shared.join("config"), self.settings.text(|_| true))?;
            fs::write(own.join("HEAD"), "ref: refs/heads/main\n")?;
            if self.is_linked() { fs::write(own.join("commondir"), "../shared\n") } else { Ok(()) }
        };
        make().doing("write", root)?;
        copy(&self.index_parts()?, &own).map(drop)
    }

    /// Copies the refs, which reading history needs, and returns their digest.
    pub(super) fn copy_refs(&self) -> Result<Digest> {
        if let Some(known) = self.refs.get() {
            return Ok(*known);
        }
        let shared = parts(&self.shared, &["refs/", "packed-refs", "reftable/", "shallow"])?;
        let own = parts(&self.own, &["HEAD", "reftable/"])?;
        let copies = [
            copy(&shared, &self.shadow.path().join("shared"))?,
            copy(&own, &self.shadow.path().join(self.own_name()))?,
        ];
        let mut contents = Vec::new();
        for file in copies.concat() {
            let name = file.strip_prefix(self.shadow.path()).unwrap_or(&file);
            contents.push((paths::bytes(name).to_vec(), fs::read(&file).doing("read", &file)?));
        }
        let digest = Digest::of(disk::encode(&contents)?);
        Ok(*self.refs.get_or_init(|| digest))
    }
}

/// Returns the copies. They keep their mtimes, by which git decides whether to trust an index.
fn copy(parts: &[Part], into: &Path) -> Result<Vec<PathBuf>> {
    let mut copies = Vec::new();
    for (path, origin) in parts {
        let to = into.join(path);
        let copy = || {
            let mut from = Folder::beside(origin).and_then(|(folder, name)| folder.file(name))?;
            fs::create_dir_all(to.parent().unwrap_or(into))?;
            let mut file = File::create(&to)?;
            io::copy(&mut from, &mut file)?;
            file.set_modified(from.metadata()?.modified()?)
        };
        copies.extend(present(copy()).doing("copy", origin)?.map(|()| to));
    }
    Ok(copies)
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
