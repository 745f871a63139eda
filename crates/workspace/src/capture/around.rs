//! Puts the rest of a repository into the base of one of its packages.
//!
//! The package keeps the `.git`, whose working tree starts at the top. So snapshots save the
//! agent's commits and stashes as they do for a whole repository.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use donegate_core::settings::{Level, Settings};
use donegate_host::environment::Environment;

use super::Result;
use crate::disk::paths;
use crate::error::IoContext;
use crate::git::Sandboxed;
use crate::listing::{AROUND, Item, Listing};

/// Lets a source see the repository around it.
pub(super) struct Outlook {
    /// Host paths to leave out.
    pub(super) hide: Vec<PathBuf>,
}

impl Outlook {
    /// A server lets a task name a package only where the operator has allowed that very folder.
    pub(super) fn of(settings: &Settings) -> Option<Self> {
        let has_mounts = settings.sandbox.isolation != Level::Landlock;
        let hide = Vec::from_iter(settings.verify.hidden.clone());
        (has_mounts && !settings.workspace.alone && settings.submitter.is_none())
            .then_some(Self { hide })
    }
}

/// The top of the repository in which `package` lies at `prefix`, unless that holds the home folder.
pub(super) fn top_of<'p>(package: &'p Path, prefix: &Path, user: &Environment) -> Option<&'p Path> {
    let top = package.ancestors().nth(prefix.iter().count())?;
    let home = user.get(OsStr::new("HOME")).and_then(|it| Path::new(it).canonicalize().ok());
    let is_too_wide = top.parent().is_none() || home.is_some_and(|home| home.starts_with(top));
    (top != package && !is_too_wide).then_some(top)
}

/// Adds `whole`, the listing of `top`, to that of the package at `prefix`, and rewrites `git` to be
/// seen from the package. The caller holds the lock of `cache`.
pub(super) fn surround(
    listing: &mut Listing,
    (top, prefix): (&Path, &Path),
    whole: &Listing,
    git: &mut Sandboxed,
    cache: &Path,
) -> Result<()> {
    let around = Path::new(AROUND);
    for (path, item) in whole.iter().filter(|(path, _)| !path.starts_with(prefix)) {
        listing.insert(around.join(path), Item { origin: Some(top.join(path)), ..item.clone() });
    }
    let mount_point = around.join(prefix);
    for folder in paths::parents(&mount_point).chain([mount_point.as_path()]) {
        listing.entry(folder.into()).or_insert_with(Item::folder);
    }

    let pointer = cache.join("git-pointer");
    keep(
        &pointer,
        &[b"gitdir: ".as_slice(), paths::bytes(prefix), b"/.git\n".as_slice()].concat(),
    )?;
    listing.insert(around.join(".git"), Item::at(&pointer).doing("read", &pointer)?);
    for (_, origin) in git.parts.iter_mut().filter(|(name, _)| name.as_os_str() == "config") {
        let mut text = fs::read(origin.as_path()).doing("read", origin.as_path())?;
        let up = "/..".repeat(prefix.iter().count());
        text.extend(format!("[core]\n\tworktree = ..{up}\n").into_bytes());
        *origin = cache.join("git-config");
        keep(origin.as_path(), &text)?;
    }

    for submodule in &mut git.submodules {
        let inside = submodule.place.strip_prefix(prefix).ok().map(Path::to_path_buf);
        submodule.place = inside.unwrap_or_else(|| around.join(&submodule.place));
    }
    if let Some(committed) = &mut git.committed {
        let staged = committed.staged.iter().filter_map(|(path, object)| {
            Some((path.strip_prefix(prefix).ok()?.to_path_buf(), object.clone()))
        });
        committed.staged = staged.collect();
    }
    Ok(())
}

/// Leaves an equal file alone, since a new mtime would cost a new layer.
fn keep(file: &Path, content: &[u8]) -> Result<()> {
    if !fs::read(file).is_ok_and(|held| held == content) {
        fs::write(file, content).doing("write", file)?;
    }
    Ok(())
}
