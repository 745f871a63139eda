//! Comparing what a run has spent with `[budget]`.

use super::State;
use crate::conversation::Tokens;
use crate::event::{Charge, StopReason};
use crate::settings::Budget;
use crate::usage::{Gauge, Meter};

impl State {
    pub(crate) fn gauge(&self, budget: StopReason) -> Gauge {
        let (spent, limits) = (self.spending.current, &self.settings.budget);
        let token_limit = limits.tokens.unwrap_or(Budget::UNPRICED_TOKENS);
        let (used, limit) = match budget {
            StopReason::Attempts => (spent.attempts.into(), limits.attempts.into()),
            StopReason::Steps => (spent.steps.into(), limits.steps.into()),
            StopReason::Time => (spent.time.as_secs_f64(), limits.time.as_secs_f64()),
            StopReason::Tokens => (spent.tokens_against(limits), token_limit as f64),
            StopReason::CostUsd => (spent.cost_usd, limits.cost_cap()),
            StopReason::ToolCalls => (spent.tool_calls.into(), limits.tool_calls.into()),
            StopReason::RiskyActions => (spent.risky_actions.into(), limits.risky_actions.into()),
            _ => (0.0, f64::INFINITY),
        };
        Gauge { budget, used, limit }
    }

    /// The budget's gauge, if less than `needed` is left.
    pub(crate) fn lacks(&self, budget: StopReason, needed: f64) -> Option<Gauge> {
        Some(self.gauge(budget)).filter(|gauge| gauge.used + needed > gauge.limit)
    }

    /// The first budget that cannot pay for a call that costs at least `least`. Calls in flight
    /// have not been charged yet, so their estimates are reserved.
    pub(crate) fn cannot_afford(&self, least: Charge) -> Option<Gauge> {
        let mut due = Meter::default();
        let under_way = self.agent.threads.values().filter_map(|thread| self.call_estimate(thread));
        let charges = under_way.chain(self.gateway.estimates()).chain([least]);
        charges.for_each(|charge| due.charge(charge));
        self.lacks(StopReason::Steps, 1.0)
            .or_else(|| self.lacks(StopReason::Tokens, due.tokens_against(&self.settings.budget)))
            .or_else(|| self.lacks(StopReason::CostUsd, due.cost_usd))
    }

    /// The price of a request of `size` tokens, without its reply.
    pub(crate) fn least_charge(&self, model: &str, size: u64, is_cached: bool) -> Charge {
        let cache_read = if is_cached { size } else { 0 };
        self.price(model, Tokens { input: size - cache_read, cache_read, ..Tokens::default() })
    }

    pub(crate) fn price(&self, model: &str, tokens: Tokens) -> Charge {
        let price = self.settings.models.get(model).and_then(|model| model.price);
        Charge { tokens, cost_usd: price.map(|price| price.of(tokens)) }
    }
}
