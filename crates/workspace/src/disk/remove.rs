//! Removes folders that a sandbox wrote: unreadable, nested to any depth, perhaps still changing.

use std::io;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use rustix::fs::{self as sys, AtFlags};

use super::{Folder, folder, present, random_name};
use crate::error::{IoContext, Result};

/// Deeper folders are first moved to the top, which bounds the stack and the open files.
const MAX_OPEN_FOLDERS: usize = 48;
/// How often to retry a folder that a dying process has written to again.
const MAX_PASSES: usize = 8;

/// Removes a file, a symlink or a whole folder. A concurrent removal is no error.
pub fn all(path: &Path) -> Result<()> {
    counting(path).map(drop)
}

pub(crate) fn counting(path: &Path) -> Result<u64> {
    let mut progress = Progress::default();
    let mut remove = || {
        let (parent, name) = Folder::beside(path)?;
        let mut passes = 0;
        loop {
            progress.lifted = false;
            match entry(&parent, name, None, 0, &mut progress) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                    passes += usize::from(!progress.lifted);
                    if passes == MAX_PASSES {
                        return Err(error);
                    }
                }
                done => return done,
            }
        }
    };
    present(remove()).doing("remove", path)?;
    Ok(progress.bytes)
}

#[derive(Default)]
struct Progress {
    lifted: bool,
    bytes: u64,
}

/// Whatever is left when the process exits is removed at the run's release, or by gc.
pub(crate) fn in_background(paths: Vec<PathBuf>) -> Option<JoinHandle<()>> {
    if paths.is_empty() {
        return None;
    }
    let remove = move || paths.iter().for_each(|path| drop(all(path)));
    std::thread::Builder::new().name("remove".into()).spawn(remove).ok()
}

fn entry(
    parent: &Folder,
    name: &Path,
    top: Option<&Folder>,
    depth: usize,
    progress: &mut Progress,
) -> io::Result<()> {
    let stat = parent.stat(name)?;
    if !folder::kind(&stat).is_dir() {
        sys::unlinkat(parent, name, AtFlags::empty())?;
        progress.bytes += if stat.st_nlink == 1 { stat.st_blocks as u64 * 512 } else { 0 };
        return Ok(());
    }
    parent.grant(name, &stat, 0o700)?;
    if let Some(top) = top.filter(|_| depth >= MAX_OPEN_FOLDERS) {
        progress.lifted = true;
        return Ok(sys::renameat(parent, name, top, random_name())?);
    }
    let folder = parent.folder(name)?;
    for (below, _) in folder.names()? {
        present(entry(&folder, below.as_ref(), top.or(Some(&folder)), depth + 1, progress))?;
    }
    sys::unlinkat(parent, name, AtFlags::REMOVEDIR)?;
    progress.bytes += stat.st_blocks as u64 * 512;
    Ok(())
}
