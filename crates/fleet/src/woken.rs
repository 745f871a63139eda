//! What to tell Temporal of a run that is woken again and again.
//!
//! The service wakes the oldest queued runs each second. A signal to one whose drive is still in
//! Temporal's queue makes its workflow drive it once more afterwards, to no purpose. So an unchanged
//! run first only gets its workflow back, should that be lost, and is signalled the time after.

use std::collections::HashMap;
use std::time::{Duration, Instant};

pub(crate) const PROMPT_AGAIN_AFTER: Duration = Duration::from_mins(1);
/// A run that stays in the queue for longer costs one drive more.
const FORGET_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Prompt {
    /// Signal the workflow, which is started if there is none.
    Signal,
    /// Start the workflow if there is none.
    Start,
}

pub(crate) struct Woken {
    runs: HashMap<String, Sent>,
    pruned: Instant,
}

struct Sent {
    prompt: Prompt,
    /// The length that the run's log had.
    length: u64,
    at: Instant,
}

impl Woken {
    pub(crate) fn new(now: Instant) -> Self {
        Self { runs: HashMap::new(), pruned: now }
    }

    pub(crate) fn prompt_for(&self, run: &str, length: u64, now: Instant) -> Option<Prompt> {
        match self.runs.get(run).filter(|sent| sent.length == length) {
            Some(sent) if now.duration_since(sent.at) < PROMPT_AGAIN_AFTER => None,
            Some(Sent { prompt: Prompt::Signal, .. }) => Some(Prompt::Start),
            _ => Some(Prompt::Signal),
        }
    }

    /// Call it once Temporal has taken the prompt.
    pub(crate) fn note(&mut self, run: String, length: u64, prompt: Prompt, now: Instant) {
        if now.duration_since(self.pruned) > PROMPT_AGAIN_AFTER {
            self.runs.retain(|_, sent| now.duration_since(sent.at) < FORGET_AFTER);
            self.pruned = now;
        }
        self.runs.insert(run, Sent { prompt, length, at: now });
    }
}

#[cfg(test)]
mod tests {
    use super::Prompt::{Signal, Start};
    use super::*;

    #[test]
    fn a_run_that_reaches_the_head_of_a_long_queue_is_not_signalled_again() {
        let began = Instant::now();
        let mut woken = Woken::new(began);
        for (seconds, run, length, expected) in [
            (0, "queued", 1, Some(Signal)),
            (1, "queued", 1, None),
            (300, "other", 1, Some(Signal)),
            (600, "queued", 1, Some(Start)),
            (601, "queued", 1, None),
            // It has not moved for a minute, so its workflow may be asleep.
            (661, "queued", 1, Some(Signal)),
            (662, "queued", 2, Some(Signal)),
            (5000, "queued", 3, Some(Signal)),
            (5001, "other", 1, Some(Signal)),
        ] {
            let now = began + Duration::from_secs(seconds);
            assert_eq!(woken.prompt_for(run, length, now), expected, "after {seconds} s");
            if let Some(prompt) = expected {
                woken.note(run.into(), length, prompt, now);
            }
        }
    }
}
