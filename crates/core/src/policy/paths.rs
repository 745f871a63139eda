//! Writable, read-only and hidden paths.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::settings::PolicySettings;

/// Judges paths that are relative to the repository and free of `.`, `..` and links.
#[derive(Clone, Debug)]
pub struct PathPolicy {
    writable: Globs,
    read_only: Globs,
    hidden: Globs,
}

/// Why a path may not be changed. The message is written for the model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathRefusal {
    #[error("{} is hidden by policy (`{glob}`). Do the task without it", path.display())]
    Hidden { path: PathBuf, glob: String },
    #[error("{} is read-only (`{glob}`). Make the change elsewhere, or give up and say why", path.display())]
    ReadOnly { path: PathBuf, glob: String },
    #[error("{} is not writable. Change only what matches: {}", path.display(), writable.join(", "))]
    NotWritable { path: PathBuf, writable: Vec<String> },
}

impl PathPolicy {
    pub fn new(settings: &PolicySettings) -> Result<Self, globset::Error> {
        Ok(Self {
            writable: Globs::new(&settings.writable)?,
            read_only: Globs::new(&settings.read_only)?,
            hidden: Globs::new(&settings.hidden)?,
        })
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        self.hidden.matching(path).is_some()
    }

    pub fn may_change(&self, path: &Path) -> Result<(), PathRefusal> {
        if let Some(glob) = self.hidden.matching(path) {
            return Err(PathRefusal::Hidden { path: path.into(), glob: glob.into() });
        }
        if let Some(glob) = self.read_only.matching(path) {
            return Err(PathRefusal::ReadOnly { path: path.into(), glob: glob.into() });
        }
        if self.writable.matching(path).is_none() {
            let writable = self.writable.written.clone();
            return Err(PathRefusal::NotWritable { path: path.into(), writable });
        }
        Ok(())
    }
}

/// Globs as users write them: `*` stays within a folder, and one that names a folder covers
/// all that it holds.
#[derive(Clone, Debug)]
pub struct Globs {
    written: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn new(written: &[String]) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for glob in written {
            let bare = glob.trim_start_matches("./").trim_matches('/');
            let bare = if matches!(bare, "" | ".") { "**" } else { bare };
            for form in [bare, &format!("{bare}/**")] {
                set.add(GlobBuilder::new(form).literal_separator(true).build()?);
            }
        }
        Ok(Self { written: written.to_vec(), set: set.build()? })
    }

    /// The first glob that covers the path.
    pub fn matching(&self, path: &Path) -> Option<&str> {
        self.set.matches(path).first().map(|index| self.written[index / 2].as_str())
    }
}
