//! A folder of tasks, and the digest of all that decides their outcomes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::settings::Tag;
use donegate_runtime::blobs::copy_and_digest;
use donegate_runtime::settings::{TaskFile, task_files};
use serde_json::json;

use crate::{Control, ControlError, Result};

#[derive(Clone, Debug)]
pub struct Suite {
    pub folder: PathBuf,
    /// By name. A caller may drop some before an eval.
    pub tasks: Vec<Task>,
    /// Of every task file, its hidden tests, and the files of its repository that git would see.
    pub content: Digest,
}

#[derive(Clone, Debug)]
pub struct Task {
    /// The file's, without `.toml`.
    pub name: String,
    pub file: TaskFile,
    /// Of its repository and hidden tests, wherever they lie.
    pub files: Digest,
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
        walk.filter_entry(move |entry| {
            let name = entry.file_name();
            name != ".git" && name != "__pycache__" && entry.path() != state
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
        Ok(Digest::of(listing))
    }
}
