//! Branching a run: a new log that begins with a copy of another's.

use donegate_core::run::{Event, Input, Record, RunResult, State, Steering};

use super::{Result, RunError, Runs};
use crate::driver::Options;
use crate::settings::Flag;

impl Runs {
    /// The new run has the tree, the conversation and the spending as they were after `step`.
    pub async fn fork(
        &self,
        id: &str,
        step: u32,
        message: Option<String>,
        flags: &[Flag],
        options: Options,
    ) -> Result<RunResult> {
        let (records, state) = self.up_to(id, step).await?;
        let steps = state.usage().steps;
        if steps < step {
            let advice = format!("run {id} has no step {step}. It made {steps}");
            return Err(RunError::WrongCall(advice));
        } else if !state.may_fork() {
            return Err(RunError::WrongCall(format!(
                "run {id} cannot be forked there: it has no agent, or a call is still open. Try an earlier step"
            )));
        }
        let amended = self.amend(&state, flags, &options)?;
        let settings = amended.clone().unwrap_or_else(|| (*state.settings).clone());
        let steering = message.map(|text| Steering::Message { text, by: options.by.clone() });
        let fork =
            Input::Forked { from: id.into(), step, settings: amended.map(Box::new), steering };
        let mut log = self.store.begin()?;
        self.workspaces.carry_over(id, &log.state().id)?;
        log.adopt(records);
        self.driver(log, &settings, options)?.drive(vec![fork]).await
    }

    /// What a fork at `step` would begin with.
    pub async fn state_after(&self, id: &str, step: u32) -> Result<State> {
        Ok(self.up_to(id, step).await?.1)
    }

    async fn up_to(&self, id: &str, step: u32) -> Result<(Vec<Record>, State)> {
        let mut records = self.store.records(id).await?;
        records.truncate(place_after(&records, step));
        let mut state = State::new(id.into());
        records.iter().for_each(|record| state.apply(record));
        Ok((records, state))
    }
}

/// The cut falls before the next step or, after the last, before the run's stop or delivery.
fn place_after(records: &[Record], step: u32) -> usize {
    let mut state = State::new(String::new());
    let mut ending = None;
    for (place, record) in records.iter().enumerate() {
        let reached = state.usage().steps >= step;
        state.apply(record);
        match record.event {
            _ if state.usage().steps > step => return ending.unwrap_or(place),
            Event::AttemptStart { .. } if step == 0 => return place,
            Event::Stop(_) | Event::ActionStart { call: None, .. } if reached => {
                ending.get_or_insert(place);
            }
            _ => {}
        }
    }
    ending.unwrap_or(records.len())
}
