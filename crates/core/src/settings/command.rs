use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A list runs as it is; a string runs under the shell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a command: a string, or a list of strings")]
pub enum CommandLine {
    Shell(String),
    Argv(Vec<String>),
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(script) => f.write_str(script),
            Self::Argv(words) => {
                let quoted = shlex::try_join(words.iter().map(String::as_str));
                f.write_str(&quoted.unwrap_or_else(|_| format!("{words:?}")))
            }
        }
    }
}
