//! What the user has git ignore in every repository.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Git;
use crate::environment::Environment;
use crate::workspace::error::{Doing, Result};
use crate::workspace::ignore::MAX_RULES_BYTES;
use crate::workspace::paths;

/// Those that lead git to the user's settings.
const VARIABLES: [&str; 3] = ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"];

impl Git {
    /// The rules in the user's `core.excludesFile`, or in git's default for it.
    pub(in crate::workspace) fn user_excludes(&self, user: &Environment) -> Result<Vec<u8>> {
        let variable = |name: &str| user.get(OsStr::new(name)).filter(|value| !value.is_empty());
        // With no repository there, only the user's own files are read.
        let mut command = self.command(&self.scratch.path().join("none"))?;
        command.env_remove("GIT_CONFIG_GLOBAL");
        command.envs(VARIABLES.into_iter().filter_map(|name| Some((name, variable(name)?))));
        let ask = ["config", "--path", "--default", "", "core.excludesFile"];
        let named = self.run(command, &ask, b"")?;
        let file = match named.trim_ascii_end() {
            [] => variable("XDG_CONFIG_HOME")
                .map(PathBuf::from)
                .or_else(|| Some(Path::new(variable("HOME")?).join(".config")))
                .map(|config| config.join("git/ignore")),
            named => Some(paths::from_bytes(named).into()),
        };
        let mut rules = Vec::new();
        // A relative path would name a file of the repository, which an agent may have written.
        if let Some(file) = file.filter(|file| file.is_absolute() && file.is_file()) {
            let read = |open: File| open.take(MAX_RULES_BYTES).read_to_end(&mut rules);
            File::open(&file).and_then(read).doing("read", &file)?;
        }
        Ok(rules)
    }
}
