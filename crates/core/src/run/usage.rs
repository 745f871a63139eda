//! What a run has spent, against what it may.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Event, State, StopReason};
use crate::conversation::Tokens;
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

/// The price of one model call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub tokens: Tokens,
    pub cost_usd: Option<f64>,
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
    /// A limit that someone set counts every token. The default leaves priced ones to the cost cap.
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

    pub(super) fn usage(&self, cost_is_estimate: bool) -> Usage {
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

    pub(crate) fn stop(self) -> Event {
        let message = format!("The `{}` budget ran out: {} used.", self.budget, self.describe());
        self.budget.event(message)
    }
}

impl State {
    /// What counts against the budget: all since the start or the last follow-up.
    pub(crate) fn spent(&self) -> Meter {
        self.allowance_meter
    }

    pub(crate) fn gauge(&self, budget: StopReason) -> Gauge {
        let (spent, limits) = (self.spent(), &self.settings.budget);
        let (used, limit) = match budget {
            StopReason::Attempts => (spent.attempts.into(), limits.attempts.into()),
            StopReason::Steps => (spent.steps.into(), limits.steps.into()),
            StopReason::Time => (spent.time.as_secs_f64(), limits.time.as_secs_f64()),
            StopReason::Tokens => (
                spent.tokens_against(limits),
                limits.tokens.unwrap_or(Budget::UNPRICED_TOKENS) as f64,
            ),
            StopReason::CostUsd => (spent.cost_usd, limits.cost_cap()),
            StopReason::ToolCalls => (spent.tool_calls.into(), limits.tool_calls.into()),
            StopReason::RiskyActions => (spent.risky_actions.into(), limits.risky_actions.into()),
            _ => (0.0, f64::INFINITY),
        };
        Gauge { budget, used, limit }
    }

    /// The budget, if it has less than `needed` left.
    pub(crate) fn lacks(&self, budget: StopReason, needed: f64) -> Option<Gauge> {
        Some(self.gauge(budget)).filter(|gauge| gauge.used + needed > gauge.limit)
    }

    /// The budget that cannot pay for a call that will cost at least `least`. Calls that are
    /// under way have not been charged yet, so their estimates are set aside.
    pub(crate) fn cannot_afford(&self, least: Charge) -> Option<Gauge> {
        let mut due = Meter::default();
        let under_way = self.threads.values().filter_map(|thread| self.call_estimate(thread));
        under_way
            .chain(self.gateway.estimates())
            .chain([least])
            .for_each(|charge| due.charge(charge));
        self.lacks(StopReason::Steps, 1.0)
            .or_else(|| self.lacks(StopReason::Tokens, due.tokens_against(&self.settings.budget)))
            .or_else(|| self.lacks(StopReason::CostUsd, due.cost_usd))
    }

    pub(crate) fn price(&self, model: &str, tokens: Tokens) -> Charge {
        let price = self.settings.models.get(model).and_then(|model| model.price);
        Charge { tokens, cost_usd: price.map(|price| price.of(tokens)) }
    }

    pub(crate) fn meter(&mut self, add: impl Fn(&mut Meter)) {
        add(&mut self.total_meter);
        add(&mut self.allowance_meter);
    }
}
