//! How much fits in a request. Sizes are kept in bytes, and the provider's own counts say how many
//! tokens a byte is worth.

use crate::agent::{ModelCall, Purpose, Thread, ThreadId};
use crate::conversation::Tokens;
use crate::run::{Charge, State};
use crate::settings::ModelSettings;

/// The part of the space for a request that may fill before a compaction.
const FULL: f64 = 0.9;

/// What a run has learnt of one model's window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    tokens_per_byte: f64,
    /// The size that the provider named at an overflow.
    named: Option<u64>,
    most_bytes: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self { tokens_per_byte: 1.0 / 3.0, named: None, most_bytes: usize::MAX }
    }
}

impl Window {
    pub(crate) fn learn_density(&mut self, bytes: usize, tokens: u64) {
        if tokens > 0 {
            self.tokens_per_byte = (tokens as f64 / bytes as f64).clamp(0.25, 1.0);
        }
    }

    pub(crate) fn learn_overflow(&mut self, bytes: usize, named: Option<u64>) {
        self.named = named.or(self.named);
        self.most_bytes = self.most_bytes.min(bytes / 4 * 3);
    }

    pub(super) fn tokens(&self, bytes: usize) -> u64 {
        (bytes as f64 * self.tokens_per_byte).ceil() as u64
    }
}

impl State {
    pub(super) fn window(&self, model: &str) -> Window {
        self.windows.get(model).copied().unwrap_or_default()
    }

    /// The size that a request to the model should not pass.
    pub(super) fn request_room(&self, model: &str) -> usize {
        let (learnt, settings) = (self.window(model), self.settings.models.get(model));
        let set = settings.map_or(ModelSettings::DEFAULT_WINDOW, ModelSettings::window);
        let window = learnt.named.map_or(set, |named| named.min(set));
        let reply =
            settings.and_then(|it| it.max_output_tokens).unwrap_or((window / 4).min(32_000));
        let tokens = window - reply.min(window / 2);
        ((tokens as f64 * FULL / learnt.tokens_per_byte) as usize).min(learnt.most_bytes)
    }

    /// The most that one tool result may add to a thread, in bytes.
    pub fn output_limit(&self, thread: ThreadId) -> usize {
        let model = self.threads.get(&thread).map(|it| self.model_for(&it.role, Purpose::Work));
        (self.request_room(model.unwrap_or_default()) / 6).clamp(1000, 24_000)
    }

    /// The least that a call will cost: its request, read from the cache where that is cheaper.
    pub(crate) fn estimate(&self, thread: &Thread, call: &ModelCall) -> Charge {
        let size =
            self.window(&call.model).tokens(thread.bytes().min(self.request_room(&call.model)));
        let cache_read = if thread.spent_from_cache() { size } else { 0 };
        self.price(
            &call.model,
            Tokens { input: size - cache_read, cache_read, ..Tokens::default() },
        )
    }

    /// For the call that the thread has under way.
    pub(crate) fn call_estimate(&self, thread: &Thread) -> Option<Charge> {
        thread.calling.as_ref().map(|call| self.estimate(thread, call))
    }
}
