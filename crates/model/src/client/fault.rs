//! Words a failed call for the user: what happened, without secrets, and what to do next.

use donegate_core::conversation::{FaultKind, ModelFault};
use donegate_core::text::one_line;
use donegate_host::http;

use super::Client;
use crate::catalog;
use crate::wire::Problem;

const CAUSE_WIDTH: usize = 600;

impl Client {
    pub(crate) fn fault(&self, problem: Problem) -> ModelFault {
        let Self { settings, endpoint, .. } = self;
        let kind = problem.kind();
        let cause = one_line(&http::redact(&problem.to_string(), &endpoint.secrets), CAUSE_WIDTH);
        let (cause, advice) = (cause.trim_end_matches('.'), self.advice(&problem));
        let message = format!("{} at {} {cause}. {advice}", settings.name, endpoint.shown());
        let (retry_after, window) = match problem {
            Problem::Refused(refusal) if kind == FaultKind::Overflow => (None, refusal.window()),
            Problem::Refused(refusal) if kind.is_transient() => (refusal.retry_after, None),
            Problem::Truncated { window } => (None, Some(window)),
            _ => (None, None),
        };
        ModelFault { kind, message, retry_after, window }
    }

    fn advice(&self, problem: &Problem) -> String {
        let advice = match (problem, problem.kind()) {
            (Problem::Silent, _) => {
                let waited = humantime::format_duration(self.endpoint.idle_timeout);
                return format!("If it needs more than {waited} to go on, raise idle_timeout");
            }
            (_, FaultKind::Unauthorized) => {
                return match catalog::key_variable(&self.settings) {
                    Some(name) => format!("Check the key in {name}, and its rights"),
                    None => "Set api_key_env to the variable that holds its key".to_owned(),
                };
            }
            (Problem::Declined(_), _) => {
                "The provider's policy stopped it, so the same request will fail again. Review \
                 the goal and the run's last steps"
            }
            (Problem::Excess(_), FaultKind::Cut) => "Try again, and if it recurs use another model",
            (Problem::Excess(_), _) => "Set max_output_tokens",
            (Problem::Truncated { .. }, _) => {
                "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, and set context_window to match"
            }
            (Problem::Refused(refusal), _) if matches!(refusal.status, Some(300..400)) => {
                "Redirects are not followed, so set base_url to the final address"
            }
            (_, FaultKind::Unreachable) => {
                "Check that the server is up, and the model's base_url, proxy and ca_file"
            }
            (_, FaultKind::Busy) => "Try again later",
            (_, FaultKind::Cut) => "Try again, and if it recurs check the model's api setting",
            (_, FaultKind::Overflow) => "Set context_window to the model's real window",
            (_, FaultKind::OutOfCredit) => "Add credit, or raise the account's spending limit",
            (_, FaultKind::Rejected) => "Check the model's name, api and base_url",
        };
        advice.to_owned()
    }
}
