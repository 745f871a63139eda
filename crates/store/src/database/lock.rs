//! File locks, which the kernel releases however their process dies.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use donegate_host::waiting::Wait;

use crate::{Result, StoreError};

fn open(path: &Path) -> Result<File> {
    let file = File::options().create(true).append(true).open(path);
    file.map_err(|source| StoreError::Folder { path: path.into(), source })
}

pub fn take(path: &Path) -> Result<Option<File>> {
    let file = open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(source)) => Err(StoreError::Folder { path: path.into(), source }),
    }
}

pub(super) async fn wait_for(path: &Path) -> Result<File> {
    let mut wait = Wait::begin();
    loop {
        if let Some(file) = take(path)? {
            return Ok(file);
        }
        wait.tell_of_file(path);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

pub fn is_held(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
