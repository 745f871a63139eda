//! A folder of tasks, and the digest of all that decides their outcomes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use donegate_core::digest::Digest;
use donegate_core::settings::Tag;
use donegate_runtime::settings::{TaskFile, task_files};
use donegate_store::blobs::copy_and_digest;
use serde_json::json;

use crate::{Control, ControlError, Result};

const LARGEST_IGNORE_FILE: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Suite {
    pub folder: PathBuf,
    /// Sorted by name. A caller may drop some before an eval.
    pub tasks: Vec<Task>,
    /// The digest of every task file, its hidden tests, and its repository's unignored files.
    pub content: Digest,
}

#[derive(Clone, Debug)]
pub struct Task {
    /// The file's name, without `.toml`.
    pub name: String,
    pub file: TaskFile,
    /// The digest of its repository and hidden tests, wherever they lie.
    pub files: Digest,
}

impl Suite {
    /// Keeps the tasks that have one of `tags`, or all if there are no tags.
    pub fn keep_tagged(&mut self, tags: &[Tag]) {
        if !tags.is_empty() {
            self.tasks.retain(|task| task.file.tags.iter().any(|tag| tags.contains(tag)));
        }
    }
}

impl Task {
    /// The others are the replay set: the tasks that may be learnt from.
    pub fn is_held_out(&self) -> bool {
        self.file.tags.contains(&Tag::HeldOut)
    }
}

impl Control {
    /// Fails on the first task file that is broken, and names it.
    pub fn suite(&self, folder: &Path) -> Result<Suite> {
        let (files, sources) = (task_files(folder)?, self.sources());
        let Some(folder) = files.first().and_then(|file| file.parent()) else {
            return Err(ControlError::WrongCall(format!(
                "{} holds no task. Add `*.toml` files that set `goal` and `repo`",
                folder.display()
            )));
        };
        let mut folders = Folders { state: &self.runs.home, known: BTreeMap::new() };
        let (mut tasks, mut parts) = (Vec::new(), Vec::new());
        for path in &files {
            let file = TaskFile::read(&sources, path)?;
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let hidden = file.hidden.as_ref().map(|it| folders.digest(it, Kind::Hidden, path));
            let repo = folders.digest(&file.repo, Kind::Repository, path)?;
            let files = Digest::of_json(json!([repo, hidden.transpose()?]));
            parts.push(json!([name, file.content, files]).to_string());
            tasks.push(Task { name, file, files });
        }
        Ok(Suite { folder: folder.into(), tasks, content: Digest::of(parts.concat()) })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Repository,
    Hidden,
}

/// Many tasks share a repository, which is then read once.
struct Folders<'a> {
    state: &'a Path,
    known: BTreeMap<(PathBuf, Kind), Digest>,
}

impl Folders<'_> {
    fn digest(&mut self, folder: &Path, kind: Kind, task: &Path) -> Result<Digest> {
        if let Some(digest) = self.known.get(&(folder.into(), kind)) {
            return Ok(*digest);
        }
        let digest = self.read(folder, kind).map_err(|error| {
            let (task, folder) = (task.display(), folder.display());
            ControlError::WrongCall(format!(
                "{task}: cannot read {folder}: {error}. Check the path"
            ))
        })?;
        self.known.insert((folder.into(), kind), digest);
        Ok(digest)
    }

    fn read(&self, folder: &Path, kind: Kind) -> io::Result<Digest> {
        std::fs::read_dir(folder)?;
        let state = self.state.canonicalize()?;
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(false).require_git(false).sort_by_file_name(Ord::cmp);
        walk.git_ignore(kind == Kind::Repository).follow_links(kind == Kind::Hidden);
        if kind == Kind::Repository {
            folder.canonicalize()?.ancestors().try_for_each(check_ignore_file)?;
        }
        let refusal = Arc::new(OnceLock::new());
        let refused = refusal.clone();
        walk.filter_entry(move |entry| {
            let name = entry.file_name();
            let is_wanted = name != ".git"
                && donegate_ecosystems::facts(|it| it.bytecode).all(|it| name != it.0)
                && entry.path() != state;
            let has_rules =
                kind == Kind::Repository && entry.file_type().is_some_and(|it| it.is_dir());
            if is_wanted
                && has_rules
                && let Err(error) = check_ignore_file(entry.path())
            {
                refused.get_or_init(|| error.to_string());
                return false;
            }
            is_wanted
        });
        let mut listing = Vec::new();
        for entry in walk.build() {
            let entry = entry.map_err(io::Error::other)?;
            let (path, about) = (entry.path(), entry.metadata().map_err(io::Error::other)?);
            let content = match about.file_type() {
                kind if kind.is_file() => {
                    let executable = about.permissions().mode() & 0o100 != 0;
                    format!("{} {executable}", copy_and_digest(File::open(path)?, io::sink())?)
                }
                kind if kind.is_symlink() => format!("{:?}", path.read_link()?),
                _ => continue,
            };
            listing
                .extend(path.strip_prefix(folder).unwrap_or(path).as_os_str().as_encoded_bytes());
            listing.extend(format!("\0{content}\0").bytes());
        }
        refusal.get().map_or(Ok(Digest::of(listing)), |why| Err(io::Error::other(why.clone())))
    }
}

/// The walk reads a `.gitignore` whole, even one that links to an endless file.
fn check_ignore_file(folder: &Path) -> io::Result<()> {
    let path = folder.join(".gitignore");
    match path.metadata() {
        Ok(it) if !it.is_dir() && (!it.is_file() || it.len() > LARGEST_IGNORE_FILE) => {
            let (path, most) = (path.display(), LARGEST_IGNORE_FILE >> 20);
            Err(io::Error::other(format!("{path} must be a regular file of {most} MiB at most")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_ignore_file_that_is_too_large_or_has_no_end_is_refused_unless_it_is_ignored() {
        let (state, repo) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let folders = Folders { state: state.path(), known: BTreeMap::new() };
        let read = || folders.read(repo.path(), Kind::Repository).map_err(|it| it.to_string());
        let [outer, inner] = [".gitignore", "vendor/.gitignore"].map(|it| repo.path().join(it));
        fs::create_dir(repo.path().join("vendor")).unwrap();
        std::os::unix::fs::symlink("/dev/null", inner).unwrap();
        assert!(read().unwrap_err().contains("vendor/.gitignore must be a regular file"));
        fs::write(&outer, "vendor/\n").unwrap();
        read().unwrap();
        File::create(&outer).unwrap().set_len(LARGEST_IGNORE_FILE + 1).unwrap();
        assert!(read().unwrap_err().ends_with("of 1 MiB at most"));
    }
}
