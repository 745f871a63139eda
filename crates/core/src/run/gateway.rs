//! The model calls of an outside agent. Each is logged before it is sent, and charged after.

use std::collections::BTreeMap;

use super::{Phase, State};
use crate::conversation::{FaultKind, ModelFault, Tokens};
use crate::event::{Charge, Event, StopReason};

/// An agent that is refused in a loop must not swell the log.
const MAX_REFUSALS: u32 = 50;

#[derive(Clone, Debug, Default)]
pub(crate) struct GatewayCalls {
    /// By step: the model, and what the call costs if it is cut off.
    under_way: BTreeMap<u32, (String, Charge)>,
    /// This field and those below are about the current attempt.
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
        (self.refusals < MAX_REFUSALS).then_some(Event::GatewayRefusal { reason })
    }

    /// Stops the run if the attempt got no reply, for a reason that another attempt cannot fix.
    pub(super) fn fatal_fault(&self) -> Option<Event> {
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

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::GatewayCall { step, model, estimate } => {
                self.under_way.insert(*step, (model.clone(), *estimate));
            }
            Event::GatewayReply { step, fault, .. } => {
                self.under_way.remove(step);
                self.answered |= fault.is_none();
                self.fault.clone_from(fault);
            }
            Event::GatewayAbandon { step, .. } => drop(self.under_way.remove(step)),
            Event::GatewayRefusal { reason } => {
                self.refusals += 1;
                self.last_refusal = Some(reason.clone());
            }
            Event::AttemptStart { .. } => *self = Self::default(),
            // The person who resumes the run may have fixed the cause.
            Event::Resume => self.fault = None,
            _ => {}
        }
    }
}

impl State {
    /// `prompt` is an estimate of the request's tokens.
    pub(super) fn gateway_asked(&self, model: String, prompt: u64) -> Option<Event> {
        if self.harness.phase != Phase::Working || self.lifecycle.stop.is_some() {
            return None;
        }
        // An agent that has had an answer may have all of its request in the provider's cache.
        let least = self.least_charge(&model, prompt, self.gateway.answered);
        if let Some(gauge) = self.cannot_afford(least) {
            return Some(gauge.stop());
        }
        let estimate = self.least_charge(&model, prompt, false);
        Some(Event::GatewayCall { step: self.spending.total.steps + 1, model, estimate })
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
}
