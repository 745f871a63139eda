//! The runs of a change that can start beside its baseline, before the suite is known.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::verdict::{Baseline, Stage};
use donegate_ecosystems::{Direction, Suite, runners};
use donegate_workspace::{Base, ChangeSet};

use super::Trees;
use crate::error::Result;
use crate::run::{Controls, Guess, Plan};
use crate::sides::Sides;
use crate::tree::Tree;
use crate::{Listener, Verifier};

/// Any file may turn out to be a test, so all are watched, which takes too long past this many.
const MOST_FILES: usize = 10_000;

impl Verifier {
    /// As [`baseline`](Self::baseline). If the `change` that this verifier judges next is known, its
    /// tests may run meanwhile.
    pub async fn baseline_for(
        &self,
        base: &Base,
        change: Option<&ChangeSet>,
        listener: Listener<'_>,
    ) -> Result<(Base, Baseline)> {
        let guesses =
            |base: &Base| change.map_or(Ok(Vec::new()), |it| self.early_guesses(base, it));
        self.baseline_beside(base, &guesses, listener).await
    }

    fn early_guesses(&self, base: &Base, patch: &ChangeSet) -> Result<Vec<Guess>> {
        if self.room() == 0 || base.files().count() > MOST_FILES {
            return Ok(Vec::new());
        }
        let Some(mut sides) = self.likely_sides(base)? else { return Ok(Vec::new()) };
        let guess = |sides: &Sides, patch: &ChangeSet, stage: Stage| {
            let tree = Tree::new(base, patch);
            let watched = tree.present().into_iter().map(Path::to_owned).collect();
            let controls = Controls::new(&tree, &sides.suite, &sides.adapters);
            tree.close().map(|()| Guess::of(Plan { controls, watched, ..Plan::new(patch, stage) }))
        };
        let mut guesses = vec![guess(&sides, patch, Stage::Delivered)?];
        sides.expect_new_tests(patch);
        let originals = sides.graft(patch, Direction::OriginalTests, None)?;
        if originals != *patch {
            guesses.push(guess(&sides, &originals, Stage::OriginalTests)?);
        } else {
            guesses
                .extend(Trees::new(patch, sides, originals.clone(), originals).marked_guess(&[]));
        }
        Ok(self.fitting(base, guesses))
    }

    /// What the baseline is likely to show of where controls belong. `None` if it must be waited
    /// for: the command names no runner that needs them, or there is much to compile first.
    fn likely_sides<'a>(&'a self, base: &'a Base) -> Result<Option<Sides<'a>>> {
        let (unchanged, mut sides) = (ChangeSet::default(), Sides::new(self, base, &[]));
        let (tree, command) = (Tree::new(base, &unchanged), self.command.to_string());
        let guarded = |adapters: &_| Controls::new(&tree, &Suite::default(), adapters).files;
        let all = BTreeSet::from_iter(runners().map(|runner| runner.name().to_owned()));
        let is_named = |name: &&String| command.split_whitespace().any(|word| word == *name);
        let named = BTreeSet::from_iter(all.iter().filter(is_named).cloned());
        sides.suite.files = guarded(&named).into_keys().collect();
        let is_clear = match sides.suite.files.is_empty() {
            true => guarded(&all).is_empty(),
            false => {
                sides.adapters = named;
                !self.starts_cold(base)
            }
        };
        tree.close().map(|()| is_clear.then_some(sides))
    }
}
