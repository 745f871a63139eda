//! Ordering candidates: by the verdict, then by the others' tests, then by the size of the change.

use bstr::ByteSlice;
use donegate_core::run::{Candidate, Comparison, State, Status};

use crate::driver::Options;
use crate::error::Result;
use crate::execution::patch_of;
use crate::runs::Runs;

const MAX_DISAGREEMENTS: usize = 20;

pub(super) struct Entry {
    pub state: State,
    pub candidate: Candidate,
    /// The size of its patch, which tells apart binary changes too.
    bytes: usize,
}

impl Entry {
    /// The least is the best.
    fn rank(&self) -> (u8, u64, bool, u64, usize, usize, u32) {
        let Candidate { status, others_tests, changed_lines, number, .. } = self.candidate;
        let tier = match status {
            Status::Verified => 0,
            Status::NeedsReview => 1,
            Status::Waiting => 2,
            Status::Failed => 3,
            _ => 4,
        };
        let missed = others_tests.map_or(0, |tests| tests.failed);
        // Of those that did not pass, the one that did least is not the one to go on from.
        let failing = self.state.verification().map_or(u64::MAX, |it| it.tests.failed);
        let failing = if tier > 1 { failing } else { 0 };
        (tier, missed, self.bytes == 0, failing, changed_lines, self.bytes, number)
    }
}

impl Runs {
    pub(super) async fn compare(&self, ids: &[String], options: &Options) -> Result<Comparison> {
        let mut entries = Vec::new();
        for id in ids {
            entries.push(self.entry(self.store.state(id).await?)?);
        }
        entries.sort_by_key(Entry::rank);
        let best = entries.first().map(|it| it.candidate.status);
        let is_finalist = |it: &&Entry| {
            Some(it.candidate.status) == best
                && matches!(best, Some(Status::Verified | Status::NeedsReview))
        };
        let count = entries.iter().take_while(is_finalist).count();
        let mut disagreements = Vec::new();
        if count > 1 {
            let crossed = Box::pin(self.cross(&mut entries[..count], options));
            let crossed = options.cancel.run_until_cancelled(crossed).await;
            // The runs have their verdicts, which a failure here must not hide.
            match crossed {
                Some(Ok(found)) => disagreements = found,
                Some(Err(error)) => {
                    tracing::warn!("the candidates were not tried on each other's tests: {error}");
                }
                None => {}
            }
            self.release_if_finished(&entries[0].state).await;
        }
        entries.sort_by_key(Entry::rank);
        disagreements.truncate(MAX_DISAGREEMENTS);
        let candidates = entries.into_iter().map(|it| it.candidate).collect();
        Ok(Comparison { candidates, disagreements })
    }

    fn entry(&self, state: State) -> Result<Entry> {
        let (base, changes) = self.files(&state)?;
        let (patch, result, agent) =
            (patch_of(&base, &changes)?, state.result(), &state.settings.agent);
        let command = agent.command.as_ref().map(|_| "command");
        let names = [agent.preset.as_deref().or(command), agent.model.as_deref()];
        let candidate = Candidate {
            run_id: result.run_id,
            number: state.settings.candidate.unwrap_or_default(),
            agent: Vec::from_iter(names.into_iter().flatten()).join(" with "),
            status: result.status,
            success: result.success,
            others_tests: None,
            changed_lines: changed_lines(&patch),
            cost_usd: result.usage.cost_usd,
        };
        Ok(Entry { state, candidate, bytes: patch.len() })
    }
}

fn changed_lines(patch: &[u8]) -> usize {
    let (mut is_in_hunk, mut count) = (false, 0);
    for line in patch.lines() {
        is_in_hunk = line.starts_with(b"@@") || (is_in_hunk && !line.starts_with(b"diff "));
        count += usize::from(is_in_hunk && matches!(line.first(), Some(b'+' | b'-')));
    }
    count
}
