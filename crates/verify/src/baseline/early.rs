//! The runs of a change that can start beside its baseline, before the suite is known.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::verdict::Stage;
use donegate_ecosystems::{Direction, Suite, runners};
use donegate_workspace::{Base, ChangeSet};

use crate::Verifier;
use crate::error::Result;
use crate::run::{Controls, Guess, Plan};
use crate::sides::Sides;
use crate::tree::Tree;

/// Any file may turn out to be a test, so all are watched, which takes too long past this many.
const MOST_FILES: usize = 10_000;

impl Verifier {
    pub(super) fn early_guesses(&self, base: &Base, patch: &ChangeSet) -> Result<Vec<Guess>> {
        // Two cores finish three runs soonest by sharing them: in 1.5 times one run, and not 2.
        let room = self.room(true);
        if room == 0 || base.files().count() > MOST_FILES {
            return Ok(Vec::new());
        }
        // Only the baseline shows where controls belong.
        let tree = Tree::new(base, patch);
        let adapters = BTreeSet::from_iter(runners().map(|runner| runner.name().to_owned()));
        let needs_controls = !Controls::new(&tree, &Suite::default(), &adapters).files.is_empty();
        tree.close()?;
        if needs_controls {
            return Ok(Vec::new());
        }
        let guess = |patch: &ChangeSet, stage: Stage| {
            let files = Tree::new(base, patch).present();
            let watched = files.into_iter().map(Path::to_owned).collect();
            Guess::of(Plan { watched, ..Plan::new(patch, stage) })
        };
        let originals = Sides::new(self, base, &[]).graft(patch, Direction::OriginalTests, None)?;
        let mut guesses = vec![guess(patch, Stage::Delivered)];
        if originals != *patch {
            guesses.push(guess(&originals, Stage::OriginalTests));
        }
        Ok(self.fitting(base, guesses, room))
    }
}
