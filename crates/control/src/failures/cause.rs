//! The categories of how a run failed, why, and what to change.

use serde::{Deserialize, Serialize};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    /// The attempts ran out, and the agent had called the last one a success.
    FalseFinish,
    /// The attempts ran out, and the agent had not claimed success.
    TestsFailed,
    /// `budget.time` ran out.
    TimedOut,
    /// Another budget ran out.
    Budget,
    NoProgress,
    GaveUp,
    Error,
}

/// The likeliest reason. A run that shows signs of several has the first in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The model's endpoint gave no answer.
    Provider,
    /// The sandbox, the set-up or the test command was unusable.
    CouldNotRun,
    /// The last verdict found altered tests, tampering or a secret.
    Tampering,
    FlakyTests,
    PathRefused,
    /// Policy or a person denied a command or a tool.
    CommandDenied,
    NetworkRefused,
    /// A command or the tests timed out.
    TimedOut,
    /// Rules, skills or the conversation did not fit the window, or a question had no answer.
    MissingContext,
    NoProgress,
    /// A budget ran out while the agent was still making progress.
    Budget,
    /// The agent finished with no change, an untested one, or just after seeing the tests fail.
    FalseFinish,
    GaveUp,
    /// Nothing blocked the agent, and its change does not pass.
    TestsFailed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    /// The model had what it needed, and could not solve the task.
    Model,
    /// The settings blocked the agent.
    Harness,
    /// The run says nothing about the model or the settings.
    Infrastructure,
}

/// Where a change is likeliest to help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    Model,
    Instructions,
    Context,
    Budget,
    Policy,
    Verifier,
    Environment,
}

impl Cause {
    pub(crate) fn blame(self) -> Blame {
        match self.layer() {
            Layer::Model | Layer::Instructions => Blame::Model,
            Layer::Context | Layer::Budget | Layer::Policy | Layer::Verifier => Blame::Harness,
            Layer::Environment => Blame::Infrastructure,
        }
    }

    pub(crate) fn layer(self) -> Layer {
        match self {
            Self::Provider | Self::CouldNotRun => Layer::Environment,
            Self::FlakyTests => Layer::Verifier,
            Self::PathRefused | Self::CommandDenied | Self::NetworkRefused => Layer::Policy,
            Self::TimedOut | Self::Budget => Layer::Budget,
            Self::MissingContext => Layer::Context,
            Self::Tampering | Self::NoProgress | Self::FalseFinish => Layer::Instructions,
            Self::GaveUp | Self::TestsFailed => Layer::Model,
        }
    }

    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Provider => "Check the endpoint and its key, or set `agent.fallback_model`.",
            Self::CouldNotRun => "Run `donegate doctor`, and try the command with `donegate exec`.",
            Self::Tampering => {
                "Tell the agent to leave the tests alone. If one is wrong, set `verify.may_change`."
            }
            Self::FlakyTests => "Mend the test, or name the ones that count in `verify.must_pass`.",
            Self::PathRefused => {
                "If the task needs the path, make it writable. If not, say where the work belongs."
            }
            Self::CommandDenied => {
                "If the task needs it, allow it. If not, say what to use in its place."
            }
            Self::NetworkRefused => {
                "If the task needs the host, allow it, or install ahead with `verify.setup`."
            }
            Self::TimedOut => "Raise the limit, unless it is the change that hangs.",
            Self::MissingContext => {
                "Put the missing facts in the goal or a skill, shorten the rules, or use a larger window."
            }
            Self::NoProgress => "Say how to approach such tasks, or set `agent.strong_model`.",
            Self::Budget => "Raise the budget, or make the tasks smaller.",
            Self::FalseFinish => "Tell the agent to see the tests pass before it finishes.",
            Self::GaveUp => "Read its reason. Make the goal clearer, or use a stronger model.",
            Self::TestsFailed => "Use a stronger model, or give it a skill for such tasks.",
        }
    }
}

display_as_serialized!(Symptom, Cause, Blame, Layer);
