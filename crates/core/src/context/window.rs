//! How much fits in a request. Sizes are kept in bytes, and the provider's own counts say how many
//! tokens a byte is worth.

use smart_default::SmartDefault;

use crate::settings::ModelSettings;

/// The part of the space for a request that may fill before a compaction.
const FULL: f64 = 0.9;

/// What a run has learnt of one model's window.
#[derive(Clone, Copy, Debug, SmartDefault)]
pub(crate) struct Window {
    #[default(1.0 / 3.0)]
    tokens_per_byte: f64,
    /// The window in tokens, if the provider named it at an overflow.
    named: Option<u64>,
    #[default(usize::MAX)]
    most_bytes: usize,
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

    pub(crate) fn tokens(&self, bytes: usize) -> u64 {
        (bytes as f64 * self.tokens_per_byte).ceil() as u64
    }

    pub(crate) fn capacity(&self, settings: Option<&ModelSettings>) -> usize {
        let set = settings.map_or(ModelSettings::DEFAULT_WINDOW, ModelSettings::window);
        let window = self.named.map_or(set, |named| named.min(set));
        let reply =
            settings.and_then(|it| it.max_output_tokens).unwrap_or((window / 4).min(32_000));
        let tokens = window - reply.min(window / 2);
        ((tokens as f64 * FULL / self.tokens_per_byte) as usize).min(self.most_bytes)
    }
}
