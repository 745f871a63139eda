//! The state folder holds the user's code and whatever their commands printed, so only its owner
//! may enter it.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

/// The state folder's subfolders.
const FOLDERS: [&str; 13] = [
    "actions",
    "baselines",
    "batches",
    "blobs",
    "clones",
    "evals",
    "improve",
    "locks",
    "output",
    "shared",
    "skills",
    "trusted",
    "workspaces",
];
const DATABASE_ENDINGS: [&str; 3] = [".db", ".db-wal", ".db-shm"];
const OF_OTHERS: u32 = 0o077;
const STICKY: u32 = 0o1000;

/// Creates the state folder, or restricts it to its owner. A shared folder, such as `/tmp` or a
/// container's volume, keeps its mode, and donegate's entries in it are restricted instead.
pub fn make_private(home: &Path) -> io::Result<()> {
    let private = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    private(home)?;
    let status = home.metadata()?;
    if status.mode() & OF_OTHERS == 0 {
        return Ok(());
    }
    if may_change(&status) && status.mode() & STICKY == 0 {
        return restrict(home, &status);
    }
    FOLDERS.iter().try_for_each(|name| private(&home.join(name)))?;
    let databases = ["runs", "control", "service"].into_iter();
    let databases = databases.flat_map(|name| DATABASE_ENDINGS.map(|end| format!("{name}{end}")));
    for path in FOLDERS.map(String::from).into_iter().chain(databases).map(|it| home.join(it)) {
        match path.symlink_metadata() {
            Ok(status) if may_change(&status) && !status.is_symlink() => restrict(&path, &status)?,
            _ => {}
        }
    }
    Ok(())
}

fn may_change(status: &Metadata) -> bool {
    let user = rustix::process::geteuid();
    user.is_root() || status.uid() == user.as_raw()
}

fn restrict(path: &Path, status: &Metadata) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(status.mode() & 0o7777 & !OF_OTHERS))
}
