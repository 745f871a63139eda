//! Advisory file locks.

use std::fs::File;
use std::path::Path;

use donegate_host::waiting::{Access, FileLock};

use super::make_private;
use crate::error::{IoContext, Result};

/// An `flock`, which the kernel releases when the process dies.
pub(crate) struct Lock {
    _held: FileLock,
}

impl Lock {
    fn file(path: &Path) -> Result<File> {
        path.parent().map_or(Ok(()), make_private)?;
        File::options().read(true).append(true).create(true).open(path).doing("open", path)
    }

    fn wait_for(path: &Path, access: Access) -> Result<Self> {
        Ok(Self { _held: FileLock::wait_for(Self::file(path)?, path, access).doing("lock", path)? })
    }

    pub(crate) fn shared(path: &Path) -> Result<Self> {
        Self::wait_for(path, Access::Shared)
    }

    pub(crate) fn exclusive(path: &Path) -> Result<Self> {
        Self::wait_for(path, Access::Exclusive)
    }

    pub(crate) fn if_free(path: &Path) -> Result<Option<Self>> {
        Ok(FileLock::if_free(Self::file(path)?).doing("lock", path)?.map(|_held| Self { _held }))
    }
}
