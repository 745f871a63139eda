//! Workspace paths: which are allowed, and how they are stored whatever their bytes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::ops::{Bound, Deref, DerefMut};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::OverLimit;
use crate::limits::MAX_DEPTH;

pub(crate) fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Whether some file system would take the name for `.git`.
pub(crate) fn is_git_name(name: &OsStr) -> bool {
    name.as_bytes().split(|&byte| byte == b'\\').any(|part| {
        let stem = part.get(..4).filter(|stem| stem.eq_ignore_ascii_case(b".git"));
        let stem = stem.or(part.get(..5).filter(|stem| stem.eq_ignore_ascii_case(b"git~1")));
        stem.is_some_and(|stem| {
            let mut rest = part[stem.len()..].iter().take_while(|&&byte| byte != b':');
            rest.all(|byte| matches!(byte, b'.' | b' '))
        })
    })
}

/// Whether the path is relative, and has no empty, `.` or `..` component.
pub(crate) fn stays_inside(path: &Path) -> bool {
    let mut names = bytes(path).split(|&byte| byte == b'/');
    names.all(|name| !matches!(name, b"" | b"." | b"..") && !name.contains(&0))
}

/// Also true of a path that, joined to a layer's own path, might exceed `PATH_MAX`.
pub(crate) fn is_too_deep(path: &Path) -> bool {
    bytes(path).len() > 3072 || path.iter().nth(MAX_DEPTH).is_some()
}

pub(crate) fn is_in_git(path: &Path) -> bool {
    path.iter().any(is_git_name)
}

pub(crate) fn may_be_changed(path: &Path) -> bool {
    stays_inside(path) && !is_in_git(path)
}

/// The folders that lead to `path`, nearest first, without the root.
pub(crate) fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty())
}

/// Values by relative path, in an order that keeps a folder's content together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PathMap<T>(BTreeMap<PathBuf, T>);

impl<T> PathMap<T> {
    pub(crate) fn under(&self, path: &Path) -> impl Iterator<Item = (&PathBuf, &T)> {
        let from_path = self.0.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        from_path.take_while(move |(found, _)| found.starts_with(path))
    }

    pub(crate) fn has_under(&self, path: &Path) -> bool {
        self.under(path).next().is_some()
    }
}

impl<T> Default for PathMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Deref for PathMap<T> {
    type Target = BTreeMap<PathBuf, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for PathMap<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T> FromIterator<(PathBuf, T)> for PathMap<T> {
    fn from_iter<I: IntoIterator<Item = (PathBuf, T)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl<T: Serialize> Serialize for PathMap<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Entry<'a, T>(#[serde(with = "raw")] &'a Path, &'a T);
        to.collect_seq(self.0.iter().map(|(path, value)| Entry(path, value)))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for PathMap<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Entry<T>(#[serde(with = "raw")] PathBuf, T);
        let entries = Vec::<Entry<T>>::deserialize(from)?;
        Ok(entries.into_iter().map(|Entry(path, value)| (path, value)).collect())
    }
}

/// Serialises a path as text if it is UTF-8, and else as bytes, which serde alone refuses.
pub(crate) mod raw {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => to.serialize_str(text),
            None => to.serialize_bytes(bytes(path)),
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        from.deserialize_bytes(Bytes)
    }

    struct Bytes;

    impl<'de> Visitor<'de> for Bytes {
        type Value = PathBuf;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a path")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<PathBuf, E> {
            Ok(from_bytes(bytes).into())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<PathBuf, A::Error> {
            let bytes = Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(items))?;
            Ok(from_bytes(&bytes).into())
        }
    }
}

pub(crate) fn check_depth(path: &Path) -> Result<(), OverLimit> {
    if is_too_deep(path) { Err(OverLimit::depth(path)) } else { Ok(()) }
}
