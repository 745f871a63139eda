//! Puts the rest of a repository into the base of one of its packages.
//!
//! The package keeps the `.git`, whose working tree starts at the top. So snapshots save the
//! agent's commits and stashes as they do for a whole repository.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use donegate_core::settings::{Level, Settings};
use donegate_host::environment::Environment;

use super::Result;
use crate::disk::{Folder, paths};
use crate::error::IoContext;
use crate::git::Sandboxed;
use crate::listing::{AROUND, Hidden, Item, Listing, SETTINGS_FILE, Scan};

/// Lets a source see the repository around it.
pub(super) struct Outlook {
    /// Host paths to leave out.
    pub(super) hide: Vec<PathBuf>,
    /// The commit whose files to show, if not the working tree's.
    pub(super) commit: Option<String>,
}

impl Outlook {
    /// A server lets a task name a package only where the operator has allowed that very folder.
    pub(super) fn of(settings: &Settings) -> Option<Self> {
        let has_mounts = settings.sandbox.isolation != Level::Landlock;
        let hide = Vec::from_iter(settings.verify.hidden.clone());
        (has_mounts && !settings.workspace.alone && settings.submitter.is_none())
            .then_some(Self { hide, commit: None })
    }
}

/// The top of the repository in which `package` lies at `prefix`, unless that holds the home folder.
pub(super) fn top_of<'p>(package: &'p Path, prefix: &Path, user: &Environment) -> Option<&'p Path> {
    let top = package.ancestors().nth(prefix.iter().count())?;
    let home = user.get(OsStr::new("HOME")).and_then(|it| Path::new(it).canonicalize().ok());
    let is_too_wide = top.parent().is_none() || home.is_some_and(|home| home.starts_with(top));
    (top != package && !is_too_wide).then_some(top)
}

/// Takes out of a package's scan what the settings files above it hide.
pub(super) fn hide_from_above(scan: &mut Scan, package: &Path, prefix: &Path) -> Result<()> {
    let Some(top) = package.ancestors().nth(prefix.iter().count()) else { return Ok(()) };
    let mut outer = Hidden::default();
    for above in prefix.ancestors().skip(1) {
        let (folder, file) = (top.join(above), top.join(above).join(SETTINGS_FILE));
        if file.exists() && !outer.learn(top, &Folder::open(&folder).doing("read", &folder)?, above)
        {
            let cause = "it is no valid settings file, and may hide files of this package";
            return Ok(Err(io::Error::other(cause)).doing("read", &file)?);
        }
    }
    // The user has named this folder itself, as a suite does with a task's.
    if prefix.as_os_str().is_empty() || outer.covers(prefix) {
        return Ok(());
    }
    let Scan { listing, hidden, .. } = scan;
    listing.retain(|path, _| {
        let is_hidden = outer.covers(&prefix.join(path));
        if is_hidden && !hidden.covers(path) {
            hidden.add(path.clone());
        }
        !is_hidden
    });
    Ok(())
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
        let origin = item.origin.clone().or_else(|| Some(top.join(path)));
        listing.insert(around.join(path), Item { origin, ..item.clone() });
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
