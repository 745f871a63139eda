//! The checks that every tool call passes before it runs.

use serde_json::Value;

use super::call::{Call, Stage};
use super::{Access, RUN_COMMAND, Role, Thread, moves};
use crate::policy::CommandPolicy;
use crate::run::{ActionKind, Event, Phase, RequestKind, Resolution, State, StopReason, Subject};
use crate::settings::{CommandLine, Decision};

/// Calls of one reply that may be under way at once.
const MOST_AT_ONCE: usize = 8;

impl State {
    /// Calls run in order. Neighbours that only read run together.
    pub(super) fn next_among_calls(&self, thread: &Thread) -> Option<Vec<Event>> {
        for call in &thread.calls {
            if let Stage::Resolved(kind, resolution) = &call.stage {
                return Some(self.after_person(thread, call, *kind, resolution));
            }
        }
        let call = thread.calls.iter().find(|call| call.stage == Stage::Queued)?;
        if thread.role == Role::Main && self.phase != Phase::Working {
            return Some(vec![call.id.result("Not run, because it came after finish.", true)]);
        }
        let busy = |it: &&Call| matches!(it.stage, Stage::Running | Stage::Held);
        let busy: Vec<&Call> = thread.calls.iter().filter(busy).collect();
        let together =
            busy.len() < MOST_AT_ONCE && busy.iter().chain([&call]).all(|it| it.only_reads());
        (busy.is_empty() || together).then(|| self.admit(thread, call))
    }

    fn admit(&self, thread: &Thread, call: &Call) -> Vec<Event> {
        let spent = self.lacks(StopReason::ToolCalls, 1.0);
        if let Some(gauge) = spent.filter(|_| !moves::ends_thread(call.name())) {
            return vec![gauge.stop()];
        }
        let started =
            |risky, then: Vec<Event>| [call.start(risky)].into_iter().chain(then).collect();
        let arguments = match self.understand(thread, call) {
            Ok(arguments) => arguments,
            Err(mistake) => return started(false, vec![call.id.result(mistake, true)]),
        };
        let question = match self.permit(call, &arguments) {
            Ok(question) => question,
            Err(reason) => return started(false, call.id.refuse(reason)),
        };
        let risky = matches!(call.access, Some(Access::Risky | Access::Action));
        if let Some(gauge) = self.lacks(StopReason::RiskyActions, 1.0).filter(|_| risky) {
            return vec![gauge.stop()];
        }
        let then = match question {
            Some((kind, preview)) => vec![self.ask(Subject::Call(call.id), kind, preview)],
            None => self.carry_out(thread, call, arguments),
        };
        started(risky, then)
    }

    /// Nothing, for a tool that the driver runs.
    fn carry_out(&self, thread: &Thread, call: &Call, arguments: Value) -> Vec<Event> {
        match call.access {
            Some(Access::Move) => self.make_move(thread, call, arguments),
            Some(Access::Action) => {
                let kind = ActionKind::Custom(call.name().into());
                vec![self.start_action(kind, arguments, Some(call.id))]
            }
            _ => Vec::new(),
        }
    }

    fn understand(&self, thread: &Thread, call: &Call) -> Result<Value, String> {
        let Some(tool) = thread.tool(call.name()) else {
            let tools: Vec<&str> = thread.tools.iter().map(|tool| tool.name()).collect();
            return Err(format!("There is no such tool. You have: {}.", tools.join(", ")));
        };
        let arguments = call.arguments().map_err(|error| {
            format!("The arguments are not a JSON object: {error}. Send the call again.")
        })?;
        if let Some(action) = self.settings.actions.get(tool.name()) {
            action.check(&arguments).map_err(|fault| format!("Wrong arguments: {fault}"))?;
        }
        Ok(arguments)
    }

    /// A refusal, or else what to ask a person first.
    fn permit(
        &self,
        call: &Call,
        arguments: &Value,
    ) -> Result<Option<(RequestKind, String)>, String> {
        let name = call.name();
        self.permit_in_phase(call)?;
        let by_default =
            if call.access == Some(Access::Risky) { Decision::Ask } else { Decision::Allow };
        let decision = match self.decision_for(name).unwrap_or(by_default) {
            Decision::Deny => return Err(format!("Policy denies `{name}`. Go on without it.")),
            // An action has an approval of its own, after its preview.
            _ if call.access == Some(Access::Action) => Decision::Allow,
            // Outside text may have chosen this call.
            _ if call.access == Some(Access::Risky) && self.read_outside_text => Decision::Ask,
            // An eval only measures, and changes nothing outside by itself.
            _ if call.access == Some(Access::Risky) && self.settings.eval.is_some() => {
                Decision::Ask
            }
            decision => decision,
        };
        let command = serde_json::from_value::<CommandLine>(arguments["command"].clone());
        if let (RUN_COMMAND, Ok(command)) = (name, command) {
            let policy =
                CommandPolicy::new(&self.settings.policy).map_err(|error| error.to_string())?;
            let ruling = policy.judge_line(&command);
            return match ruling.decision.max(decision) {
                Decision::Deny => Err(ruling.reason),
                Decision::Ask => Ok(Some((RequestKind::Command, command.to_string()))),
                Decision::Allow => Ok(None),
            };
        }
        Ok((decision == Decision::Ask)
            .then(|| (RequestKind::Tool, format!("{name} {arguments:#}"))))
    }

    fn permit_in_phase(&self, call: &Call) -> Result<(), String> {
        let phases = &self.settings.agent.phases;
        let retrying = self.failed_attempts > 0;
        let (allowed, when) = match (self.plan.is_empty(), retrying, &phases.retrying) {
            (_, true, Some(_)) => (&phases.retrying, "after a failed attempt"),
            (true, ..) => (&phases.unplanned, "until you have called update_plan"),
            (false, ..) => (&phases.planned, "once there is a plan"),
        };
        let Some(allowed) = allowed.as_ref().filter(|_| call.access != Some(Access::Move)) else {
            return Ok(());
        };
        if allowed.iter().any(|it| it == call.name() || (it == "@read" && call.only_reads())) {
            return Ok(());
        }
        let allowed = allowed.join(", ").replace("@read", "the tools that only read");
        Err(format!("`{}` is not available {when}. You may use: {allowed}.", call.name()))
    }

    fn after_person(
        &self,
        thread: &Thread,
        call: &Call,
        asked: RequestKind,
        resolution: &Resolution,
    ) -> Vec<Event> {
        match (resolution.denial(), resolution) {
            (Some(denial), _) => call.id.refuse(denial),
            (_, Resolution::Answered { text, .. }) => {
                vec![call.id.result(format!("The user answers:\n{text}"), false)]
            }
            _ if asked == RequestKind::TestChange => {
                vec![call.id.result("The user agrees. You may change those tests.", false)]
            }
            _ => {
                let then = self.carry_out(thread, call, call.arguments().unwrap_or_default());
                [Event::ToolStart { call: call.id }].into_iter().chain(then).collect()
            }
        }
    }
}

impl Call {
    fn only_reads(&self) -> bool {
        matches!(self.access, Some(Access::Read | Access::Lookup)) || moves::is_research(self)
    }
}
