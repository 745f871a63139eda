//! The checks that every tool call passes before it runs.

use serde_json::Value;

use crate::agent::{Access, CallRef, RUN_COMMAND, Role, ToolSpec, moves};
use crate::conversation::{ToolCall, ToolDefinition};
use crate::event::{ActionKind, Event, RequestKind, Resolution, StopReason, Subject};
use crate::policy::{CommandPolicy, ToolPolicy};
use crate::run::{Phase, State};
use crate::settings::{CommandLine, Decision};
use crate::thread::{CallState, OpenCall, Thread};

/// Calls of one reply that may be under way at once.
const MAX_AT_ONCE: usize = 8;

impl State {
    /// Calls run in order. Neighbours that only read run together.
    pub(super) fn next_among_calls(&self, thread: &Thread) -> Option<Vec<Event>> {
        for call in &thread.calls {
            if let CallState::Resolved(kind, resolution) = &call.stage {
                return Some(self.after_resolution(thread, call, *kind, resolution));
            }
        }
        let call = thread.calls.iter().find(|call| call.stage == CallState::Queued)?;
        if thread.role == Role::Main && self.harness.phase != Phase::Working {
            return Some(vec![call.id.result("Not run, because it came after finish.", true)]);
        }
        let busy = |it: &&OpenCall| matches!(it.stage, CallState::Running | CallState::Held);
        let busy: Vec<&OpenCall> = thread.calls.iter().filter(busy).collect();
        let together =
            busy.len() < MAX_AT_ONCE && busy.iter().chain([&call]).all(|it| it.only_reads());
        (busy.is_empty() || together).then(|| self.admit(thread, call))
    }

    fn admit(&self, thread: &Thread, call: &OpenCall) -> Vec<Event> {
        let spent = self.lacks(StopReason::ToolCalls, 1.0);
        if let Some(gauge) = spent.filter(|_| !moves::ends_thread(call.name())) {
            return vec![gauge.stop()];
        }
        let started =
            |risky, then: Vec<Event>| [call.start(risky)].into_iter().chain(then).collect();
        let arguments = match self.parse_arguments(thread, call) {
            Ok(arguments) => arguments,
            Err(mistake) => return started(false, vec![call.id.result(mistake, true)]),
        };
        let question = match self.authorize(call, &arguments) {
            Ok(question) => question,
            Err(reason) => return started(false, call.id.refuse(reason)),
        };
        let risky = matches!(call.access, Some(Access::Risky | Access::Action));
        if let Some(gauge) = self.lacks(StopReason::RiskyActions, 1.0).filter(|_| risky) {
            return vec![gauge.stop()];
        }
        let then = match question {
            Some((kind, preview)) => vec![self.ask(Subject::Call(call.id), kind, preview)],
            None => self.dispatch(thread, call, arguments),
        };
        started(risky, then)
    }

    /// Returns no events for a tool that the driver runs.
    fn dispatch(&self, thread: &Thread, call: &OpenCall, arguments: Value) -> Vec<Event> {
        match call.access {
            Some(Access::Move) => self.make_move(thread, call, arguments),
            Some(Access::Action) => {
                let kind = ActionKind::Custom(call.name().into());
                vec![self.start_action(kind, arguments, Some(call.id))]
            }
            _ => Vec::new(),
        }
    }

    fn parse_arguments(&self, thread: &Thread, call: &OpenCall) -> Result<Value, String> {
        let Some(tool) = thread.tool(call.name()) else {
            let tools: Vec<&str> = thread.tools.iter().map(|tool| tool.name()).collect();
            return Err(format!("There is no such tool. You have: {}.", tools.join(", ")));
        };
        let arguments = call.arguments().map_err(|error| {
            format!("The arguments are not a JSON object: {error}. Send the call again.")
        })?;
        if let Some(action) = self.settings.actions.get(tool.name()) {
            action.check(&arguments).map_err(|fault| tool.wrong_arguments(&arguments, fault))?;
        }
        Ok(arguments)
    }

    /// `Err` is a refusal. `Some` is the request that a person must grant first.
    fn authorize(
        &self,
        call: &OpenCall,
        arguments: &Value,
    ) -> Result<Option<(RequestKind, String)>, String> {
        let name = call.name();
        self.authorize_in_phase(call)?;
        let risky = call.access == Some(Access::Risky);
        let by_default = if risky { Decision::Ask } else { Decision::Allow };
        let decision = match self.decision_for(name).unwrap_or(by_default) {
            Decision::Deny => return Err(format!("Policy denies `{name}`. Go on without it.")),
            // An action has an approval of its own, after its preview.
            _ if call.access == Some(Access::Action) => Decision::Allow,
            // Outside text may have chosen this call.
            _ if risky && self.read_outside_text => Decision::Ask,
            // An eval only measures, and changes nothing outside by itself.
            _ if risky && self.settings.eval.is_some() => Decision::Ask,
            decision => decision,
        };
        let command = serde_json::from_value::<CommandLine>(arguments["command"].clone());
        if let (RUN_COMMAND, Ok(command)) = (name, command) {
            let policy = CommandPolicy::new(&self.settings.policy).map_err(|it| it.to_string())?;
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

    fn authorize_in_phase(&self, call: &OpenCall) -> Result<(), String> {
        let phases = &self.settings.agent.phases;
        let retrying = self.harness.failed_attempts > 0;
        let (allowed, when) = match (self.agent.plan.is_empty(), retrying, &phases.retrying) {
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

    fn after_resolution(
        &self,
        thread: &Thread,
        call: &OpenCall,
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
                let then = self.dispatch(thread, call, call.arguments().unwrap_or_default());
                [Event::ToolStart { call: call.id }].into_iter().chain(then).collect()
            }
        }
    }

    /// A thread's tools never change: they lead every request, so a change would void the cache.
    pub(crate) fn tools_for(&self, role: &Role) -> Vec<ToolSpec> {
        let granted = |tool: &&ToolSpec| match role {
            Role::Main => true,
            Role::Researcher(_) => matches!(tool.access, Access::Read | Access::Lookup),
            Role::Helper(_) => matches!(tool.access, Access::Read | Access::Write),
            Role::Reviewer => false,
        };
        let mut tools = Vec::from_iter(self.agent.survey.tools.iter().filter(granted).cloned());
        if *role == Role::Main {
            tools.extend(self.settings.actions.iter().map(|(name, action)| {
                let (name, description) = (name.clone(), action.description.clone());
                let definition = ToolDefinition { name, description, parameters: action.schema() };
                ToolSpec { definition, access: Access::Action }
            }));
        }
        tools.extend(moves::offered(role, self.settings.agent.max_depth));
        tools.retain(|tool| self.decision_for(tool.name()) != Some(Decision::Deny));
        tools
    }

    /// The decision of `policy.tools`. No setting can take away the tools that end a thread.
    pub(crate) fn decision_for(&self, tool: &str) -> Option<Decision> {
        if moves::ends_thread(tool) || self.settings.policy.tools.is_empty() {
            return None;
        }
        ToolPolicy::new(&self.settings.policy).map_or(Some(Decision::Deny), |it| it.decision(tool))
    }

    /// A call that has no result yet, as the model wrote it.
    pub fn asked(&self, id: CallRef) -> Option<&ToolCall> {
        Some(&self.agent.open_call(id)?.written)
    }

    /// The tool and the arguments of a call that has no result yet.
    pub fn call(&self, id: CallRef) -> Option<(&str, Access, Value)> {
        let call = self.agent.open_call(id)?;
        Some((call.name(), call.access?, call.arguments().ok()?))
    }
}
