//! The tools on offer, by what they may do.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::conversation::ToolDefinition;

/// The tool whose `command` the command rules judge.
pub const RUN_COMMAND: &str = "run_command";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    #[serde(flatten)]
    pub definition: ToolDefinition,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Looks at the workspace.
    Read,
    /// May change the workspace.
    Write,
    /// Reads from outside: an MCP tool that the user has called harmless.
    Lookup,
    /// Any other MCP tool.
    Risky,
    /// One of the user's `[actions]`.
    Action,
    /// Changes only the run's own state.
    Move,
}

impl ToolSpec {
    /// A tool whose arguments are these JSON Schema `properties`.
    pub fn new(
        name: &str,
        access: Access,
        description: &str,
        properties: Value,
        required: &[&str],
    ) -> Self {
        let parameters = json!({"type": "object", "properties": properties, "required": required});
        let (name, description) = (name.into(), description.into());
        Self { definition: ToolDefinition { name, description, parameters }, access }
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }
}
