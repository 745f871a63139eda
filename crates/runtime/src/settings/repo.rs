//! Finding the repository and its settings file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::detect::has_manifest;
use super::error::{ErrorKind, Place, Result};
use super::layer;

pub const REPO_FILE: &str = "donegate.toml";

/// The canonical form of a folder that was named at `place`.
pub(super) fn named(folder: &Path, place: &Place) -> Result<PathBuf> {
    let cause = match folder.canonicalize() {
        Ok(real) if real.to_str().is_none() => "its name is not UTF-8".to_owned(),
        Ok(real) if real.is_dir() => return Ok(real),
        Ok(_) => "it is not a folder".to_owned(),
        Err(error) => error.to_string(),
    };
    let message = format!(
        "cannot work on {}: {cause}. Name the project's folder with -C or `repo`",
        folder.display()
    );
    Err(place.error(ErrorKind::Unreadable, message))
}

/// The project that `cwd` is in: the nearest folder with a settings file or a git repository,
/// else the nearest with a manifest, else `cwd`.
pub(super) fn around(cwd: &Path, user_home: Option<&Path>) -> Result<PathBuf> {
    let cwd = named(cwd, &Place::Nowhere)?;
    let user_home = user_home.and_then(|home| home.canonicalize().ok());
    // A home with its dotfiles in git is no project, and anyone can leave a file in /tmp.
    let is_shared =
        |folder: &Path| folder.metadata().is_ok_and(|meta| meta.mode() & 0o1002 == 0o1002);
    let may_be_root = |folder: &&Path| {
        *folder == cwd
            || !(Some(*folder) == user_home.as_deref()
                || is_shared(folder)
                || folder.parent().is_none())
    };
    let folders = || cwd.ancestors().take_while(may_be_root);
    let marked = folders().find(|folder| is_project_top(folder));
    Ok(marked.or_else(|| folders().find(|folder| has_manifest(folder))).unwrap_or(&cwd).into())
}

/// Whether git or a settings file marks it as the top of a project.
pub fn is_project_top(folder: &Path) -> bool {
    folder.join(REPO_FILE).exists() || folder.join(".git").exists()
}

pub(super) fn read_file(repo: &Path) -> Result<Option<Vec<u8>>> {
    let path = repo.join(REPO_FILE);
    if path.is_file() {
        return layer::read(&path).map(Some);
    }
    // Ignoring a misnamed file silently would drop the denials that it holds.
    let mut entries = std::fs::read_dir(repo).into_iter().flatten().flatten();
    match entries.find(|entry| entry.file_name().eq_ignore_ascii_case(REPO_FILE)) {
        Some(entry) => {
            let message = format!(
                "is not a regular file named {REPO_FILE}, in lower case. Rename or remove it"
            );
            Err(Place::file(entry.path()).error(ErrorKind::Unreadable, message))
        }
        None => Ok(None),
    }
}
