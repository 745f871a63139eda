//! All that a proposal can be. The verifier, policy, the gate and eval data have no variant here,
//! so no proposer can touch them, whatever it says.

use std::fmt;

use donegate_core::text::one_line;
use serde::{Deserialize, Serialize};

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Edit {
    /// One more paragraph of `agent.instructions`.
    AddInstruction {
        text: String,
    },
    RemoveInstruction {
        text: String,
    },
    /// A `SKILL.md` alone: a proposer writes no program.
    AddSkill {
        name: String,
        description: String,
        text: String,
    },
    RemoveSkill {
        name: String,
    },
    Set {
        key: Parameter,
        value: f64,
    },
}

/// The budgets and context settings that an edit can set. `budget.risky_actions` is policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Parameter {
    #[serde(rename = "budget.attempts")]
    Attempts,
    #[serde(rename = "budget.steps")]
    Steps,
    #[serde(rename = "budget.tool_calls")]
    ToolCalls,
    #[serde(rename = "budget.tokens")]
    Tokens,
    #[serde(rename = "budget.cost_usd")]
    CostUsd,
    /// In seconds.
    #[serde(rename = "budget.time")]
    Time,
    #[serde(rename = "agent.max_depth")]
    MaxDepth,
    /// This and the next are settings of the agent's model.
    #[serde(rename = "context_window")]
    ContextWindow,
    #[serde(rename = "max_output_tokens")]
    MaxOutputTokens,
}

impl Edit {
    pub(crate) fn is_removal(&self) -> bool {
        matches!(self, Self::RemoveInstruction { .. } | Self::RemoveSkill { .. })
    }
}

impl Parameter {
    pub(crate) fn named(key: &str) -> serde_json::Result<Self> {
        serde_json::from_value(key.into())
    }

    pub(crate) fn admits(self, value: f64) -> bool {
        let is_positive = value > 0.0 || (self == Self::MaxDepth && value == 0.0);
        let is_whole = value.fract() == 0.0 || self == Self::CostUsd;
        is_positive && is_whole && value <= f64::from(u32::MAX)
    }
}

display_as_serialized!(Parameter);

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |text| one_line(text, 200);
        match self {
            Self::AddInstruction { text } => write!(f, "add the instruction \"{}\"", short(text)),
            Self::RemoveInstruction { text } => {
                write!(f, "remove the instruction \"{}\"", short(text))
            }
            Self::AddSkill { name, .. } => write!(f, "add the skill `{}`", short(name)),
            Self::RemoveSkill { name } => write!(f, "remove the skill `{}`", short(name)),
            Self::Set { key: Parameter::Time, value } => write!(f, "set budget.time to {value}s"),
            Self::Set { key, value } => write!(f, "set {key} to {value}"),
        }
    }
}
