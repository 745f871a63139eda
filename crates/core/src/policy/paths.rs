//! Writable, read-only and hidden paths.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::settings::PolicySettings;

/// Judges paths that are relative to the repository and free of `.`, `..` and links.
#[derive(Clone, Debug)]
pub struct PathPolicy {
    writable: Globs,
    read_only: Globs,
    /// Names the folders that `read_only` covers whole, such as `tests` for `tests/**`.
    read_only_whole: Globs,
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

impl PathRefusal {
    pub fn path(&self) -> &Path {
        let (Self::Hidden { path, .. }
        | Self::ReadOnly { path, .. }
        | Self::NotWritable { path, .. }) = self;
        path
    }
}

impl PathPolicy {
    pub fn new(settings: &PolicySettings) -> Result<Self, globset::Error> {
        let stem = |glob: &String| glob.strip_suffix("/**").unwrap_or(glob).to_owned();
        let stems: Vec<String> = settings.read_only.iter().map(stem).collect();
        Ok(Self {
            writable: Globs::new(&settings.writable)?,
            read_only: Globs::new(&settings.read_only)?,
            read_only_whole: Globs::new(&stems)?,
            hidden: Globs::new(&settings.hidden)?,
        })
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        self.hidden.matching(path).is_some()
    }

    pub fn hidden(&self) -> &Globs {
        &self.hidden
    }

    /// The fewest paths that cover the read-only ones among `files` and nothing writable,
    /// shallowest first.
    pub fn read_only_roots<'a>(&self, files: impl Iterator<Item = &'a Path>) -> Vec<&'a Path> {
        let is_whole = |path: &&Path| {
            !path.as_os_str().is_empty() && self.read_only_whole.matching(path).is_some()
        };
        let roots: BTreeSet<(usize, &Path)> = files
            .filter(|file| self.read_only.matching(file).is_some())
            .filter_map(|file| file.ancestors().take_while(is_whole).last())
            .map(|root| (root.components().count(), root))
            .collect();
        roots.into_iter().map(|(_, root)| root).collect()
    }

    pub fn may_change(&self, path: &Path) -> Result<(), PathRefusal> {
        if let Some(glob) = self.hidden.matching(path) {
            return Err(PathRefusal::Hidden { path: path.into(), glob: glob.into() });
        }
        let as_rules = || self.read_only.matching(&in_usual_case(path)?);
        if let Some(glob) = self.read_only.matching(path).or_else(as_rules) {
            return Err(PathRefusal::ReadOnly { path: path.into(), glob: glob.into() });
        }
        if self.writable.matching(path).is_none() {
            let writable = self.writable.written.clone();
            return Err(PathRefusal::NotWritable { path: path.into(), writable });
        }
        Ok(())
    }
}

/// An `agents.md` is read as rules like an `AGENTS.md`, so the same globs must protect it.
fn in_usual_case(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?;
    let usual =
        ["AGENTS.md", "CLAUDE.md"].into_iter().find(|usual| name.eq_ignore_ascii_case(usual));
    Some(path.with_file_name(usual?))
}

/// Globs as users write them: `*` stays within a folder, and one that names a folder covers
/// all that it holds.
#[derive(Clone, Debug, Default)]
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

    pub fn written(&self) -> &[String] {
        &self.written
    }

    /// The first glob that covers the path.
    pub fn matching(&self, path: &Path) -> Option<&str> {
        if self.written.is_empty() {
            return None;
        }
        self.set.matches(path).first().map(|index| self.written[index / 2].as_str())
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    fn policy(writable: &[&str], read_only: &[&str], hidden: &[&str]) -> PathPolicy {
        let owned = |globs: &[&str]| globs.iter().map(|&glob| glob.to_owned()).collect();
        let (writable, read_only, hidden) = (owned(writable), owned(read_only), owned(hidden));
        PathPolicy::new(&PolicySettings { writable, read_only, hidden, ..Default::default() })
            .unwrap()
    }

    fn covers(glob: &str, path: impl AsRef<Path>) -> bool {
        Globs::new(&[glob.to_owned()]).unwrap().matching(path.as_ref()).is_some()
    }

    #[test]
    fn a_folder_is_covered_however_it_is_typed() {
        for glob in ["tests", "tests/", "./tests", "/tests", "tests/**", "tests/*", ".", "**"] {
            assert!(covers(glob, "tests/unit/数据 1.py"), "{glob}");
        }
        assert!(!covers("tests", "tests2/a.py") && !covers("tests", "src/tests/a.py"));
    }

    #[test]
    fn a_star_stays_in_its_folder_and_matches_any_name() {
        assert!(covers("*.py", ".hidden.py") && !covers("*.py", "src/a.py"));
        assert!(covers("src/*.py", OsStr::from_bytes(b"src/caf\xe9.py")));
        assert!(covers("src/**", "src/line\nbreak/a"));
    }

    #[test]
    fn the_strictest_list_decides_and_names_its_glob() {
        let policy = policy(&["src/**"], &["src/gen", "src/keys"], &["src/keys"]);
        let judge = |path: &str| policy.may_change(Path::new(path));
        assert_eq!(judge("src/a.rs"), Ok(()));
        assert!(
            matches!(judge("src/gen/a.rs"), Err(PathRefusal::ReadOnly { glob, .. }) if glob == "src/gen")
        );
        assert!(matches!(judge("src/keys/a"), Err(PathRefusal::Hidden { .. })));
        let refusal = judge("README.md").unwrap_err().to_string();
        assert_eq!(refusal, "README.md is not writable. Change only what matches: src/**");
    }

    #[test]
    fn instructions_and_settings_are_read_only_by_default() {
        let policy = PathPolicy::new(&PolicySettings::default()).unwrap();
        for path in ["AGENTS.md", "sub/CLAUDE.md", "sub/agents.md", "donegate.toml"] {
            assert!(policy.may_change(Path::new(path)).is_err(), "{path}");
        }
        assert_eq!(policy.may_change(Path::new("tests/test_a.py")), Ok(()));
    }

    #[test]
    fn roots_cover_whole_folders_and_never_a_writable_neighbour() {
        let policy = policy(&["**"], &["tests/**", "src/*.lock", "**/golden"], &[]);
        let files = ["a/golden/b/c", "src/a.lock", "src/a.rs", "tests/a.py", "tests/unit/b.py"];
        let roots = policy.read_only_roots(files.iter().map(Path::new));
        assert_eq!(roots, ["tests", "a/golden", "src/a.lock"].map(Path::new));
    }
}
