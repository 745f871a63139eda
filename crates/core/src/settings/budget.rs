use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::Settings;

/// What a run may spend. Reaching a limit ends the run under that limit's name.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Tries at a passing verdict.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true))]
    #[default(3)]
    pub attempts: u32,
    /// Model calls.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true))]
    #[default(500)]
    pub steps: u32,
    /// Working time. Time spent waiting for a person, asleep, stopped or interrupted is free.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "time"))]
    #[default(Duration::from_hours(2))]
    pub time: Duration,
    /// Tokens in and out, cached ones included. Unless set, 2,000,000 of those whose price is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unset" = Budget::UNPRICED_TOKENS))]
    pub tokens: Option<u64>,
    /// Model spend in US dollars; 5 unless set. Setting it needs a price for every model in use.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unset" = Budget::default().cost_cap()))]
    pub cost_usd: Option<f64>,
    /// Tool calls of the built-in loop.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true))]
    #[default(1500)]
    pub tool_calls: u32,
    /// Calls that act outside the sandbox.
    #[schemars(extend("x-safe" = "lower"))]
    #[default(3)]
    pub risky_actions: u32,
}

impl Budget {
    /// The default limit on tokens whose price is unknown, which the cost cap cannot limit.
    pub(crate) const UNPRICED_TOKENS: u64 = 2_000_000;

    /// The limit on tokens for the models of `run`, or `None` if their cost governs.
    pub fn token_cap(&self, run: &Settings) -> Option<u64> {
        let is_unpriced = |name| run.models.get(name).is_none_or(|model| model.price.is_none());
        let has_unpriced = run.models_in_use().into_iter().any(is_unpriced);
        self.tokens.or(has_unpriced.then_some(Self::UNPRICED_TOKENS))
    }

    pub fn cost_cap(&self) -> f64 {
        self.cost_usd.unwrap_or(5.0)
    }
}
