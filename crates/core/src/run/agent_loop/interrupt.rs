//! What becomes of a thread's work at a crash, a suspension or a stop. Every call gets one result.

use crate::agent::{Access, RUN_COMMAND, ThreadId};
use crate::context::{Piece, PieceKind};
use crate::event::{Event, Stop};
use crate::run::State;
use crate::thread::{CallState, OpenCall, Thread};

const UNKNOWN: &str = "The harness stopped while this ran, and it could reach outside the sandbox, \
    so its outcome is unknown. Find out what happened before you repeat it.";
const JOBS_LOST: &str = "The run was paused. Background jobs have ended and /tmp is empty. \
    The workspace is as you left it.";
const ALL_LOST: &str = "The sandbox was restarted. Your changes to the repository are as they were \
    after your last finished call. Background jobs have ended, and what commands wrote to ignored \
    paths (such as build output), to HOME and to /tmp is gone.";

impl State {
    pub(crate) fn recover_threads(&self) -> Vec<Event> {
        let mut events: Vec<Event> =
            self.agent.threads.values().filter_map(|it| self.abandon(it)).collect();
        // Running calls that cannot reach outside simply run again, on the last saved tree.
        let calls = self.agent.threads.values().flat_map(|thread| &thread.calls);
        let in_doubt =
            calls.filter(|call| call.stage == CallState::Running && self.reaches_out(call));
        events.extend(in_doubt.map(|call| call.id.result(UNKNOWN, true)));
        let lost = if self.lifecycle.suspended && self.files.shelf.is_some() {
            JOBS_LOST
        } else {
            ALL_LOST
        };
        let piece = Piece { kind: PieceKind::Restart, ..Piece::notice("the restart", lost) };
        let untold = |thread: &&Thread| self.agent.ran_commands && !thread.notices.contains(&piece);
        let notice = |thread: &Thread| Event::Notice { thread: thread.id, piece: piece.clone() };
        events.extend(self.agent.threads.values().filter(untold).map(notice));
        events
    }

    pub(crate) fn reaches_out(&self, call: &OpenCall) -> bool {
        call.access == Some(Access::Risky) || (call.name() == RUN_COMMAND && self.has_network())
    }

    /// Ends every call and every thread but the main one, so that the run can be resumed.
    pub(crate) fn cut_off_threads(&self, stop: &Stop) -> Vec<Event> {
        let mut events = Vec::new();
        for thread in self.agent.threads.values().rev() {
            events.extend(self.abandon(thread));
            let open = thread.calls.iter().filter(|it| !it.is_done() && !self.acts_for(it.id));
            events.extend(open.map(|call| {
                let fate = match call.stage {
                    CallState::Running if self.reaches_out(call) => "Its outcome is unknown",
                    CallState::Running => "This was cut short",
                    _ => "This was not completed",
                };
                call.id.result(format!("{fate}, because the run stopped. {}", stop.message), true)
            }));
            if thread.id != ThreadId::MAIN {
                events.push(Event::ThreadFinish { thread: thread.id });
            }
        }
        events
    }

    fn abandon(&self, thread: &Thread) -> Option<Event> {
        Some(Event::ModelAbandon { thread: thread.id, charge: self.call_estimate(thread)? })
    }
}
