//! Looking into many files of a base, at a cost that their sizes do not change.

use std::io::Read;
use std::path::Path;

use super::base::{Base, Contents};
use super::error::{Doing, Result};
use super::tree::ChangeSet;

pub struct BaseReader<'a> {
    base: &'a Base,
    contents: Contents,
}

impl Base {
    pub fn reader(&self) -> Result<BaseReader<'_>> {
        Ok(BaseReader { base: self, contents: self.contents()? })
    }
}

impl BaseReader<'_> {
    /// The first bytes of a file that counts. They are not checked against its digest, which
    /// would mean reading it all, so they can inform but are no evidence.
    pub fn start_of(&self, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        let Some((path, blob)) = self.base.resolve(&ChangeSet::default(), path) else {
            return Ok(None);
        };
        let file =
            self.contents.in_layers(&path).map_or_else(|| self.contents.open(&path, blob), Ok)?;
        let mut start = Vec::new();
        file.take(limit as u64).read_to_end(&mut start).doing("read", &path)?;
        Ok(Some(start))
    }
}
