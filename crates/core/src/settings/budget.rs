use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a run may spend. Reaching a limit ends the run under that limit's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Tries at a passing verdict.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true))]
    pub attempts: u32,
    /// Model calls.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true))]
    pub steps: u32,
    /// Working time. Time spent waiting for a person, or interrupted, is free.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "time"))]
    pub time: Duration,
    /// Tokens in and out, cached ones included.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true))]
    pub tokens: u64,
    /// Model spend in US dollars; 5 unless set. Setting it needs a price for every model in use.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unset" = Budget::default().cost_cap()))]
    pub cost_usd: Option<f64>,
    /// Tool calls of the built-in loop.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true))]
    pub tool_calls: u32,
    /// Calls that act outside the sandbox.
    #[schemars(extend("x-safe" = "lower"))]
    pub risky_actions: u32,
}

impl Budget {
    pub fn cost_cap(&self) -> f64 {
        self.cost_usd.unwrap_or(5.0)
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            attempts: 3,
            steps: 100,
            time: Duration::from_mins(30),
            tokens: 2_000_000,
            cost_usd: None,
            tool_calls: 300,
            risky_actions: 3,
        }
    }
}
