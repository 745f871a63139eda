//! Which model serves each role and purpose, how much fits in its window, and what a call costs.

use crate::agent::{ModelCall, Purpose, Role, ThreadId};
use crate::context::Window;
use crate::event::Charge;
use crate::run::State;
use crate::thread::Thread;

impl State {
    /// The models that have not failed, the first choice first.
    pub(super) fn models_for(&self, role: &Role, purpose: Purpose) -> impl Iterator<Item = &str> {
        let agent = &self.settings.agent;
        let is_due = self.harness.failed_attempts >= agent.strong_after;
        let strong = agent.strong_model.as_deref().filter(|_| is_due);
        let choices = match (role, purpose) {
            (Role::Reviewer, _) => [self.settings.reviewer(), None],
            (Role::Researcher(_), _) | (_, Purpose::Summary { .. }) => {
                [agent.small_model.as_deref(), agent.model.as_deref()]
            }
            (Role::Main | Role::Helper(_), Purpose::Work) => [strong, agent.model.as_deref()],
        };
        let all = choices.into_iter().chain([agent.fallback_model.as_deref()]).flatten();
        all.filter(|model| !self.agent.failed_models.contains(*model))
    }

    pub(crate) fn model_for(&self, role: &Role, purpose: Purpose) -> &str {
        // Another thread may have seen the last choice fail. One more try names the cause.
        let last = match role {
            Role::Reviewer => self.settings.reviewer(),
            _ => self.settings.agent.model.as_deref(),
        };
        self.models_for(role, purpose).next().or(last).unwrap_or_default()
    }

    pub(super) fn window(&self, model: &str) -> Window {
        self.agent.windows.get(model).copied().unwrap_or_default()
    }

    /// The size that a request to the model should not pass.
    pub(super) fn request_capacity(&self, model: &str) -> usize {
        self.window(model).capacity(self.settings.models.get(model))
    }

    /// The most that one tool result may add to a thread, in bytes.
    pub fn output_limit(&self, thread: ThreadId) -> usize {
        let model =
            self.agent.threads.get(&thread).map(|it| self.model_for(&it.role, Purpose::Work));
        (self.request_capacity(model.unwrap_or_default()) / 6).clamp(1000, 24_000)
    }

    /// The least that a call will cost: its request, read from the cache where that is cheaper.
    pub(crate) fn estimate(&self, thread: &Thread, call: &ModelCall) -> Charge {
        let bytes = thread.bytes().min(self.request_capacity(&call.model));
        let size = self.window(&call.model).tokens(bytes);
        self.least_charge(&call.model, size, thread.spent.tokens.cache_read > 0)
    }

    /// The estimate for the thread's call in flight.
    pub(crate) fn call_estimate(&self, thread: &Thread) -> Option<Charge> {
        thread.calling.as_ref().map(|call| self.estimate(thread, call))
    }
}
