//! What follows from a model's answer or a tool's.

use crate::agent::{CallRef, Performed, Purpose, Role, ThreadId, ToolOutput};
use crate::context::Piece;
use crate::conversation::{Ending, FaultKind, ModelFault, Reply, Tokens};
use crate::event::{Event, StopReason};
use crate::run::briefing::ignored_notice;
use crate::run::{Settled, State};
use crate::text::clip;
use crate::thread::Thread;

const CUT: &str =
    "Your last reply was cut off before its end, so nothing of it ran. Send it again.";
const TOO_LONG: &str = "Your last reply reached the output limit, so none of its calls ran. \
    Do the work in smaller pieces.";
const WITHHELD: &str = "The provider withheld your last reply, so nothing of it ran. \
    Send it again without the cause, or give up and say why. The cause:";
const EMPTY: &str = "Your last reply was empty. Call a tool.";
const CALL_AS_TEXT: &str = "Your last reply held a tool call as text, so nothing ran. \
    Make a real tool call.";
const NO_CALL: &str = "Nobody reads replies while you work. Go on with a tool, or call finish, \
    give_up or ask_user.";
const NO_REVIEW: &str = "Give your opinion by calling the tool `review`.";

impl State {
    pub(crate) fn model_answered(
        &self,
        id: ThreadId,
        tokens: Tokens,
        reply: Result<Reply, ModelFault>,
    ) -> Vec<Event> {
        let Some(thread) = self.agent.threads.get(&id) else { return Vec::new() };
        let Some(call) = &thread.calling else { return Vec::new() };
        let charge = self.price(&call.model, tokens);
        let then = match (call.purpose, &reply) {
            (Purpose::Summary { keep_from }, reply) => {
                let summary = reply.as_ref().ok().map(|reply| reply.text.as_str());
                vec![self.compaction(thread, keep_from, summary)]
            }
            (Purpose::Work, Ok(reply)) => self.after_reply(thread, reply),
            (Purpose::Work, Err(fault)) if fault.kind == FaultKind::Cut => {
                vec![thread.tell("a cut reply", CUT)]
            }
            (Purpose::Work, Err(_)) => Vec::new(),
        };
        let answer = match reply {
            Ok(reply) => Event::ModelReply { thread: id, charge, reply },
            Err(fault) => Event::ModelFault { thread: id, charge, fault },
        };
        [answer].into_iter().chain(then).collect()
    }

    fn after_reply(&self, thread: &Thread, reply: &Reply) -> Vec<Event> {
        let tell = |text: &str| vec![thread.tell("the last reply", text)];
        let spoken = thread.errors.replies_without_calls;
        match (reply.ending, &thread.role) {
            (Ending::Length, _) => tell(TOO_LONG),
            (Ending::Withheld, _) => {
                tell(&format!("{WITHHELD} {}.", reply.withheld_for.as_deref().unwrap_or("unknown")))
            }
            (Ending::Paused, _) => Vec::new(),
            _ if !reply.calls.is_empty() => Vec::new(),
            _ if !reply.is_text_only() => tell(EMPTY),
            _ if thread.has_call_as_text(reply) => tell(CALL_AS_TEXT),
            // Many models end a task with plain text, so a second such reply counts as `finish`.
            (_, Role::Main) if spoken % 2 == 1 => {
                vec![Event::Claim { summary: reply.text.clone(), exit_code: None }]
            }
            (_, Role::Main) => tell(NO_CALL),
            (_, Role::Reviewer) if spoken < 2 => tell(NO_REVIEW),
            (_, Role::Reviewer) => {
                self.fail(thread, StopReason::Error, "The model never called `review`.".into())
            }
            (_, Role::Researcher(_) | Role::Helper(_)) => thread.conclude(&reply.text, &[]),
        }
    }

    pub(crate) fn tool_ended(
        &self,
        call: CallRef,
        performed: Performed,
        settled: Settled,
        rules: Vec<Piece>,
    ) -> Vec<Event> {
        let Some(caller) = self.agent.threads.get(&call.thread) else { return Vec::new() };
        let mut notices = Vec::new();
        for thread in self.agent.threads.values() {
            let own = performed.file.as_ref().filter(|_| thread.id == call.thread);
            notices.extend(settled.change.as_ref().and_then(|it| thread.stale_notice(it, own)));
        }
        let ignored = settled.change.iter().flat_map(|change| &change.ignored);
        let ignored =
            Vec::from_iter(ignored.filter(|it| !self.files.ignored.contains(it)).cloned());
        let ignored = ignored_notice(&ignored);
        notices.extend(ignored.map(|text| caller.tell("the workspace", text)));
        let unknown = |rules: &Piece| !caller.known_rules.contains(&rules.source);
        // Rules outlast every compaction, so a file that would crowd out all work is cut here.
        let most = 2 * self.output_limit(caller.id);
        let fitted = |rules: Piece| Piece { text: clip(&rules.text, most), ..rules };
        let rules = rules.into_iter().filter(unknown).map(fitted);
        notices.extend(rules.map(|piece| Event::Notice { thread: caller.id, piece }));
        let result =
            Event::ToolResult { call, output: ToolOutput::of(performed, &settled.refusals) };
        settled.events(Some(call)).chain([result]).chain(notices).collect()
    }
}
