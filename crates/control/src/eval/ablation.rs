//! The harness against itself with one part taken away.

use std::sync::Arc;

use donegate_core::settings::Weakening;
use donegate_runtime::settings::Pinned;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::{AblationOutcome, Arm, Mode, Outcome, Trial, kill};
use crate::Result;

/// The part that the baseline goes without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ablation {
    Harness,
    Feedback,
    Verifier,
    State,
}

impl Ablation {
    /// The candidate, which has the part, and the baseline.
    pub fn arms(self, release: Option<Pinned>) -> [Arm; 2] {
        [false, true].map(|is_weakened| Arm {
            release: release.clone(),
            mode: Arc::new(Variant { ablation: self, is_weakened }),
        })
    }
}

struct Variant {
    ablation: Ablation,
    is_weakened: bool,
}

impl Mode for Variant {
    fn name(&self) -> &str {
        let names = match self.ablation {
            Ablation::Harness => ["harness", "no_harness"],
            Ablation::Feedback => ["structured_feedback", "bare_feedback"],
            Ablation::Verifier => ["verifier", "self_report"],
            Ablation::State => ["resume", "no_state"],
        };
        names[usize::from(self.is_weakened)]
    }

    fn run(&self, mut trial: Trial) -> LocalBoxFuture<'_, Result<Outcome>> {
        if self.is_weakened {
            self.weaken(&mut trial);
        }
        async move {
            match (self.ablation, self.is_weakened) {
                (Ablation::State, false) => kill::then_resume(trial).await,
                (Ablation::State, true) => kill::then_start_again(trial).await,
                _ => AblationOutcome::of_trial(trial).await,
            }
        }
        .boxed_local()
    }
}

impl Variant {
    fn weaken(&self, Trial { settings, .. }: &mut Trial) {
        settings.weakened = Some(match self.ablation {
            Ablation::Feedback => Weakening::BareFeedback,
            Ablation::Verifier => Weakening::SelfReport,
            Ablation::State => Weakening::NoState,
            // Only what guards the throwaway copy goes. The sandbox, the hidden paths, the network
            // and the command rules guard the host and the world, and stay.
            Ablation::Harness => {
                let policy = Box::new(settings.policy.clone());
                settings.policy.writable = vec!["**".into()];
                settings.policy.read_only.clear();
                // Its verdict is on part of its tree, so no action may rest on it.
                settings.actions.clear();
                Weakening::NoHarness { policy }
            }
        });
    }
}
