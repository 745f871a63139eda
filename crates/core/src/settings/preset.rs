use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Api;

/// How to run an installed agent with no person. Under a built-in name, it changes only the keys
/// that it sets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PresetSettings {
    /// The program that must be on `PATH`.
    pub program: Option<String>,
    /// The command that installs it, which is shown if it is missing.
    pub install: Option<String>,
    /// The APIs that it speaks. With none it needs no model.
    pub apis: Vec<Api>,
    /// If `agent.model` is not set, the first of these whose vendor's key is set.
    pub models: Vec<String>,
    /// The shell script of one attempt. `DONEGATE_RESUME` is set if it has a conversation to go on
    /// with.
    pub script: Option<String>,
    /// More arguments for the program. The script gets them as `"$@"`.
    pub args: Vec<String>,
    /// Variables to set.
    pub env: BTreeMap<String, String>,
    /// Files to write in the sandbox's home folder, by path.
    pub files: BTreeMap<String, String>,
}

impl PresetSettings {
    /// These settings where they are set, and `usual` for the rest.
    #[must_use]
    pub fn over(self, usual: Self) -> Self {
        Self {
            program: self.program.or(usual.program),
            install: self.install.or(usual.install),
            apis: if self.apis.is_empty() { usual.apis } else { self.apis },
            models: if self.models.is_empty() { usual.models } else { self.models },
            script: self.script.or(usual.script),
            args: self.args,
            env: usual.env.into_iter().chain(self.env).collect(),
            files: usual.files.into_iter().chain(self.files).collect(),
        }
    }
}
