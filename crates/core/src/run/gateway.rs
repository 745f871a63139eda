//! The model calls of an outside agent. Each is logged before it is sent, and charged after.

use std::collections::BTreeMap;

use super::{Charge, Event, Phase, State, StopReason};
use crate::conversation::{FaultKind, ModelFault, Tokens};

/// An agent that is refused in a loop must not swell the log.
const MOST_REFUSALS: u32 = 50;

#[derive(Clone, Debug, Default)]
pub(crate) struct GatewayCalls {
    /// By step: the model, and what the call costs if it is cut off.
    under_way: BTreeMap<u32, (String, Charge)>,
    /// The rest is about the current attempt.
    answered: bool,
    fault: Option<ModelFault>,
    refusals: u32,
    last_refusal: Option<String>,
}

impl GatewayCalls {
    pub(super) fn abandon(&self) -> impl Iterator<Item = Event> {
        self.under_way.iter().map(|(&step, &(_, charge))| Event::GatewayAbandon { step, charge })
    }

    pub(super) fn estimates(&self) -> impl Iterator<Item = Charge> {
        self.under_way.values().map(|(_, estimate)| *estimate)
    }

    pub(super) fn refuse(&self, reason: String) -> Option<Event> {
        (self.refusals < MOST_REFUSALS).then_some(Event::GatewayRefusal { reason })
    }

    /// A stop, if the attempt got no answer for a reason that another attempt cannot mend.
    pub(super) fn dead_end(&self) -> Option<Event> {
        use FaultKind::{OutOfCredit, Unauthorized, Unreachable};
        let fault = self.fault.as_ref().filter(|_| !self.answered)?;
        matches!(fault.kind, Unauthorized | OutOfCredit | Unreachable)
            .then(|| StopReason::Error.event(format!("The agent's model failed: {fault}")))
    }

    /// Why the last attempt got no answer from its model, if it asked and got none.
    pub(super) fn advice(&self) -> Option<String> {
        let why = self.fault.as_ref().map(|fault| &fault.message).or(self.last_refusal.as_ref());
        why.filter(|_| !self.answered).map(|why| format!("The agent got no model reply: {why}"))
    }
}

impl State {
    /// `prompt` is an estimate of the request's tokens.
    pub(super) fn gateway_asked(&self, model: String, prompt: u64) -> Option<Event> {
        if self.phase != Phase::Working || self.stop.is_some() {
            return None;
        }
        // An agent that has had an answer may have all of its request in the provider's cache.
        let least = if self.gateway.answered { prompt } else { 0 };
        let least = Tokens { input: prompt - least, cache_read: least, ..Tokens::default() };
        if let Some(gauge) = self.cannot_afford(self.price(&model, least)) {
            return Some(gauge.stop());
        }
        let estimate = self.price(&model, Tokens { input: prompt, ..Tokens::default() });
        Some(Event::GatewayCall { step: self.total_meter.steps + 1, model, estimate })
    }

    pub(super) fn gateway_answered(
        &self,
        step: u32,
        tokens: Tokens,
        fault: Option<ModelFault>,
    ) -> Option<Event> {
        let (model, _) = self.gateway.under_way.get(&step)?;
        Some(Event::GatewayReply { step, charge: self.price(model, tokens), fault })
    }

    pub(super) fn apply_to_gateway(&mut self, event: &Event) {
        let calls = &mut self.gateway;
        match event {
            Event::GatewayCall { step, model, estimate } => {
                calls.under_way.insert(*step, (model.clone(), *estimate));
                self.meter(|meter| meter.steps += 1);
            }
            Event::GatewayReply { step, charge, fault } => {
                calls.under_way.remove(step);
                calls.answered |= fault.is_none();
                calls.fault.clone_from(fault);
                self.meter(|meter| meter.charge(*charge));
            }
            Event::GatewayAbandon { step, charge } => {
                calls.under_way.remove(step);
                self.meter(|meter| meter.charge(*charge));
            }
            Event::GatewayRefusal { reason } => {
                calls.refusals += 1;
                calls.last_refusal = Some(reason.clone());
            }
            Event::AttemptStart { .. } => *calls = GatewayCalls::default(),
            // Whoever resumes may have mended it.
            Event::Resume => calls.fault = None,
            _ => {}
        }
    }
}
