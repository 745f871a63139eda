//! The tools on offer, by what they may do.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Role, moves};
use crate::conversation::ToolDefinition;
use crate::policy::ToolPolicy;
use crate::run::State;
use crate::settings::Decision;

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

impl State {
    /// A thread's tools never change, since they lead every request and so the provider's cache.
    pub(crate) fn tools_for(&self, role: &Role) -> Vec<ToolSpec> {
        let granted = |tool: &&ToolSpec| match role {
            Role::Main => true,
            Role::Researcher(_) => matches!(tool.access, Access::Read | Access::Lookup),
            Role::Helper(_) => matches!(tool.access, Access::Read | Access::Write),
            Role::Reviewer => false,
        };
        let mut tools: Vec<ToolSpec> = self.survey.tools.iter().filter(granted).cloned().collect();
        if *role == Role::Main {
            tools.extend(self.settings.actions.iter().map(|(name, action)| {
                let (name, description) = (name.clone(), action.description.clone());
                let definition = ToolDefinition { name, description, parameters: action.schema() };
                ToolSpec { definition, access: Access::Action }
            }));
        }
        tools.extend(moves::offered(role, self.settings.agent.max_depth));
        tools.retain(|tool| self.decision_for(tool.name()) != Some(Decision::Deny));
        tools
    }

    /// What `policy.tools` says. No setting can take away a thread's ways to end.
    pub(crate) fn decision_for(&self, tool: &str) -> Option<Decision> {
        if moves::ends_thread(tool) || self.settings.policy.tools.is_empty() {
            return None;
        }
        ToolPolicy::new(&self.settings.policy).map_or(Some(Decision::Deny), |it| it.decision(tool))
    }

    pub(crate) fn is_set_to_ask(&self, tool: &str) -> bool {
        self.decision_for(tool) == Some(Decision::Ask)
    }
}
