//! Which model does which work.

use super::{Purpose, Role};
use crate::run::State;

impl State {
    /// The models that have not failed, the first choice first.
    pub(super) fn models_for(&self, role: &Role, purpose: Purpose) -> impl Iterator<Item = &str> {
        let agent = &self.settings.agent;
        let strong =
            agent.strong_model.as_deref().filter(|_| self.failed_attempts >= agent.strong_after);
        let choices = match (role, purpose) {
            (Role::Reviewer, _) => [self.reviewer(), None],
            (Role::Researcher(_), _) | (_, Purpose::Summary { .. }) => {
                [agent.small_model.as_deref(), agent.model.as_deref()]
            }
            (Role::Main | Role::Helper(_), Purpose::Work) => [strong, agent.model.as_deref()],
        };
        let all = choices.into_iter().chain([agent.fallback_model.as_deref()]).flatten();
        all.filter(|model| !self.failed_models.contains(*model))
    }

    pub(crate) fn model_for(&self, role: &Role, purpose: Purpose) -> &str {
        // Another thread may have seen the last choice fail. One more try names the cause.
        let last = match role {
            Role::Reviewer => self.reviewer(),
            _ => self.settings.agent.model.as_deref(),
        };
        self.models_for(role, purpose).next().or(last).unwrap_or_default()
    }
}
