//! Versioned binary records, and the files that hold them.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{make_private, present, sync_folder};
use crate::error::{IoContext, Result, StorageError, shown};

/// The version of every format that this crate stores.
pub(crate) const FORMAT: u32 = 1;

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(&(FORMAT, value))
        .map_err(io::Error::other)
        .doing("encode", "a record".as_ref())
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (version, rest) = postcard::take_from_bytes::<u32>(bytes).ok()?;
    (version == FORMAT).then(|| postcard::from_bytes(rest).ok())?
}

/// Replaces the file atomically and durably.
pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, value, true).and_then(|()| sync_folder(path.parent().unwrap_or(path)))
}

/// As [`save`], with no fsync: after a power loss, [`load`] may find the file damaged.
pub(crate) fn save_unsynced(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, value, false)
}

/// The file ends in a checksum, so that [`load`] detects a torn write.
fn write(path: &Path, value: &impl Serialize, sync: bool) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_private(folder)?;
    let mut bytes = encode(value)?;
    bytes.extend(Digest::of(&bytes).short().as_bytes());
    let write = || {
        let mut draft = tempfile::NamedTempFile::with_prefix_in(".draft-", folder)?;
        draft.write_all(&bytes)?;
        if sync {
            draft.as_file().sync_data()?;
        }
        io::Result::Ok(draft.persist(path)?)
    };
    write().map(drop).doing("write", path)
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = present(fs::read(path)).doing("read", path)? else { return Ok(None) };
    let whole = bytes
        .split_last_chunk::<12>()
        .filter(|(body, seal)| Digest::of(body).short().as_bytes() == *seal);
    let value = whole.and_then(|(body, _)| decode(body));
    value.map(Some).ok_or_else(|| StorageError::Unreadable { what: shown(path) })
}

/// The names in one of the store's folders, without temporary files.
pub(crate) fn names(folder: &Path) -> Result<Vec<String>> {
    let entries = present(fs::read_dir(folder)).doing("list", folder)?.into_iter().flatten();
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<String>>>().doing("list", folder)?;
    names.retain(|name| !name.starts_with('.'));
    Ok(names)
}

pub(crate) fn paths_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(names(folder)?.iter().map(|name| folder.join(name)).collect())
}
