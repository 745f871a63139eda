//! What the settings files around a package hide. A run in the package does not load them.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::{Hidden, MAX_RULES_BYTES};
use crate::disk::Folder;

pub(crate) const SETTINGS_FILE: &str = "donegate.toml";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    policy: Policy,
    verify: Verify,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    hidden: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Verify {
    hidden: Option<PathBuf>,
}

impl Hidden {
    /// Adds what the settings file in `folder` hides, or all of that folder if the file cannot be
    /// understood. `path` leads from `top` to the folder. Returns whether it was understood.
    pub(crate) fn learn(&mut self, top: &Path, folder: &Folder, path: &Path) -> bool {
        let content = folder.read(Path::new(SETTINGS_FILE), MAX_RULES_BYTES).ok();
        let text = content.and_then(|bytes| String::from_utf8(bytes).ok());
        let written = text.and_then(|text| toml::from_str::<Written>(&text).ok());
        let is_understood = written.is_some_and(|Written { policy, verify }| {
            let tests = verify.hidden.map(|it| resolved(&top.join(path).join(it)));
            if let Some(inside) = tests.as_ref().and_then(|it| it.strip_prefix(top).ok()) {
                self.add(inside.into());
            }
            self.add_globs(path, &policy.hidden).is_ok()
        });
        if !is_understood {
            self.add(path.into());
        }
        is_understood
    }
}

/// Without `..`, even if the path is gone and only history has it.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let mut plain = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir {
                plain.pop();
            } else {
                plain.push(part);
            }
        }
        plain
    })
}
