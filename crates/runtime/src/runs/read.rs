//! Reading what a run has left.

use donegate_core::context::Manifest;
use donegate_core::run::{Event, RunResult, State, Status};
use donegate_model::Client;
use donegate_store::{Filter, StoreError};
use donegate_workspace::{Base, ChangeSet};
use serde_json::Value;

use super::{Result, RunError, Runs};

impl Runs {
    /// Newest first. A run that cannot be read does not hide the others.
    pub async fn list(
        &self,
        status: Option<Status>,
        unreadable: impl Fn(StoreError),
    ) -> Result<Vec<RunResult>> {
        let (mut results, mut filter) =
            (Vec::new(), Filter { status, limit: 500, ..Filter::default() });
        loop {
            let page = self.store.page(&filter).await?;
            results.extend(page.results);
            page.unreadable.into_iter().for_each(&unreadable);
            filter.before = page.next;
            if filter.before.is_none() {
                return Ok(results);
            }
        }
    }

    /// The run's base, and its change set as last saved.
    pub fn files(&self, state: &State) -> Result<(Base, ChangeSet)> {
        let (Some(base), Some(tree)) = (state.files.base, state.tree()) else {
            let id = &state.id;
            let advice = format!("run {id} has no files: it never got a workspace");
            return Err(RunError::WrongCall(advice));
        };
        Ok((self.workspaces.open(base)?, ChangeSet::load(self.workspaces.blobs(), tree)?))
    }

    /// What the model saw at a step, and the body of that request.
    pub async fn context(&self, id: &str, step: u32) -> Result<(Manifest, Value)> {
        let mut state = State::new(id.into());
        for record in self.store.records(id).await? {
            state.apply(&record);
            if let Event::ModelCall(call) = record.event
                && call.step == step
                && let Some(manifest) = state.manifest(&call)
                && let Some((_, request)) = state.request(call.thread)
                && let Some(model) = state.settings.models.get(&call.model)
            {
                return Ok((manifest, Client::body(model, &request)));
            }
        }
        let steps = state.usage().steps;
        Err(RunError::WrongCall(match (1..=steps).contains(&step) {
            true => format!(
                "the agent made step {step} from a context of its own. See `donegate trace {id}`"
            ),
            false => format!("run {id} has no step {step}. It made {steps}, counted from 1"),
        }))
    }
}
