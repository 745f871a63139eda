//! Metering: what a run has spent.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::conversation::Tokens;
use crate::event::{Charge, Event, StopReason};
use crate::settings::Budget;

/// What a run has spent, its sub-agents and its reviewer included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// Model calls, failed ones too.
    pub steps: u32,
    pub tool_calls: u32,
    pub risky_actions: u32,
    /// Without cached ones.
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    /// `None` once a model without a known price has been used.
    pub cost_usd: Option<f64>,
    /// The cost rests on a price that is a cautious guess.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cost_is_estimate: bool,
    /// Working time, without waits for people, pauses and interruptions.
    #[serde(rename = "seconds", serialize_with = "as_seconds", deserialize_with = "from_seconds")]
    #[schemars(with = "f64")]
    pub time: Duration,
}

fn as_seconds<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(time.as_secs_f64())
}

fn from_seconds<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(from)?).map_err(serde::de::Error::custom)
}

/// A running total. Priced calls count toward the cost cap even beside unpriced ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Meter {
    pub(crate) attempts: u32,
    pub(crate) steps: u32,
    pub(crate) tool_calls: u32,
    pub(crate) risky_actions: u32,
    pub(crate) tokens: Tokens,
    pub(crate) cost_usd: f64,
    pub(crate) unpriced: bool,
    pub(crate) unpriced_tokens: u64,
    pub(crate) time: Duration,
}

impl Meter {
    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::AttemptStart { .. } => self.attempts += 1,
            Event::ModelCall(_) | Event::GatewayCall { .. } => self.steps += 1,
            Event::ModelReply { charge, .. }
            | Event::ModelFault { charge, .. }
            | Event::ModelAbandon { charge, .. }
            | Event::GatewayReply { charge, .. }
            | Event::GatewayAbandon { charge, .. } => self.charge(*charge),
            Event::ToolCall { risky, .. } => {
                self.tool_calls += 1;
                self.risky_actions += u32::from(*risky);
            }
            _ => {}
        }
    }

    /// An explicit limit counts every token. The default counts only those that have no price.
    pub(crate) fn tokens_against(&self, limits: &Budget) -> f64 {
        (if limits.tokens.is_some() { self.tokens.total() } else { self.unpriced_tokens }) as f64
    }

    pub(crate) fn charge(&mut self, Charge { tokens, cost_usd }: Charge) {
        let total = &mut self.tokens;
        total.input = total.input.saturating_add(tokens.input);
        total.cache_read = total.cache_read.saturating_add(tokens.cache_read);
        total.cache_write = total.cache_write.saturating_add(tokens.cache_write);
        total.output = total.output.saturating_add(tokens.output);
        self.cost_usd += cost_usd.unwrap_or(0.0);
        if cost_usd.is_none() {
            self.unpriced = true;
            self.unpriced_tokens = self.unpriced_tokens.saturating_add(tokens.total());
        }
    }

    pub(crate) fn usage(&self, cost_is_estimate: bool) -> Usage {
        Usage {
            steps: self.steps,
            tool_calls: self.tool_calls,
            risky_actions: self.risky_actions,
            input_tokens: self.tokens.input,
            cache_read_tokens: self.tokens.cache_read,
            cache_write_tokens: self.tokens.cache_write,
            output_tokens: self.tokens.output,
            cost_usd: (!self.unpriced).then_some(self.cost_usd),
            cost_is_estimate,
            time: self.time,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Spending {
    pub(crate) total: Meter,
    /// What counts against the budget: the spending since the start or the last follow-up.
    pub(crate) current: Meter,
    /// The budgets of which the model has been warned.
    pub(crate) warned: BTreeSet<StopReason>,
}

impl Spending {
    pub(crate) fn apply(&mut self, event: &Event) {
        self.total.apply(event);
        self.current.apply(event);
        match event {
            Event::SettingsChange { .. } => self.warned.clear(),
            Event::BudgetWarning { budget } => self.warned.extend([*budget]),
            _ => {}
        }
    }
}

/// One budget: how much of it is gone, and its limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gauge {
    pub(crate) budget: StopReason,
    pub(crate) used: f64,
    pub(crate) limit: f64,
}

impl Gauge {
    pub(crate) fn left(self) -> f64 {
        (self.limit - self.used).max(0.0)
    }

    pub(crate) fn describe(self) -> String {
        let Self { budget, used, limit } = self;
        match budget {
            StopReason::CostUsd => format!("${used:.2} of ${limit:.2}"),
            StopReason::Time => format!("{used:.0} of {limit:.0} seconds"),
            _ => format!("{used} of {limit} {}", budget.to_string().replace('_', " ")),
        }
    }

    pub(crate) fn ran_out(self) -> String {
        format!("The `{}` budget ran out: {} used.", self.budget, self.describe())
    }

    pub(crate) fn stop(self) -> Event {
        self.budget.event(self.ran_out())
    }
}
