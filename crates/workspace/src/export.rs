//! What it takes to turn a base and a tree into a commit.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{Doing, Result};
use super::lay::{Target, Writer};
use super::{Base, Change, ChangeSet};

/// What was checked out when a base was captured.
#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub commit: String,
    pub branch: Option<String>,
}

impl Base {
    pub fn head(&self) -> Option<&Head> {
        self.record().head.as_ref()
    }

    /// Whether the base would lack this path even if the source had it.
    pub fn left_out(&self, path: &Path) -> bool {
        let record = self.record();
        record.hidden.covers(path)
            || path.ancestors().any(|above| record.unreadable.contains_key(above))
    }

    /// The files whose mode and bytes are not those of `committed`, which has git's mode and
    /// object for each path.
    pub fn files_unlike(
        &self,
        committed: &BTreeMap<PathBuf, (String, String)>,
    ) -> Result<Vec<PathBuf>> {
        let (record, contents, mut unlike) = (self.record(), self.contents()?, Vec::new());
        for (path, held) in record.files.iter() {
            let mode = match held {
                Change::File { executable: true, .. } => "100755",
                Change::Link { .. } => "120000",
                _ => "100644",
            };
            match committed.get(path).filter(|(known, _)| known == mode) {
                Some((_, object))
                    if record.object_format.name(&contents.bytes(path, held)?) == *object => {}
                _ => unlike.push(path.clone()),
            }
        }
        Ok(unlike)
    }

    /// As [`Base::checkout`], for some of the files.
    pub fn write_only(&self, tree: &ChangeSet, paths: &[PathBuf], to: &Path) -> Result<()> {
        self.admit(tree)?;
        fs::create_dir_all(to).doing("create", to)?;
        let contents = self.contents()?;
        let mut writer = Writer::new(to, Target::Checkout, &contents);
        let held = |path| tree.get(path).unwrap_or_else(|| self.record().files.at(path));
        paths.iter().try_for_each(|path| writer.put(path, held(path)))
    }
}
