//! Performing the moves: the tools that the loop handles itself, without the driver.

use std::path::Path;

use serde_json::Value;

use crate::agent::moves::Move;
use crate::agent::plan;
use crate::event::{Event, RequestKind, Stop, Subject};
use crate::policy::{Globs, PathPolicy};
use crate::run::State;
use crate::thread::{OpenCall, Thread};

const NO_LEAVE_NEEDED: &str = "These tests passed before your change, so you need no leave. Edit \
    them as the goal requires and finish. A person will review what you changed.";

impl State {
    pub(super) fn make_move(
        &self,
        thread: &Thread,
        call: &OpenCall,
        arguments: Value,
    ) -> Vec<Event> {
        let done = |text: &str, event| vec![call.id.result(text, false), event];
        let wrong = |mistake: String| vec![call.id.result(mistake, true)];
        let ask = |kind, preview| vec![self.ask(Subject::Call(call.id), kind, preview)];
        match Move::parse(call.name(), arguments.clone()) {
            Err(error) => wrong(match thread.tool(call.name()) {
                Some(tool) => tool.wrong_arguments(&arguments, error),
                None => error.to_string(),
            }),
            Ok(Move::Finish { summary }) => done(
                "The verifier is judging the change.",
                Event::Claim { summary, exit_code: None },
            ),
            Ok(Move::GiveUp { reason }) => done("The run ends.", Stop::gave_up(&reason)),
            Ok(Move::UpdatePlan { steps }) => match plan::check(&steps) {
                Ok(()) => vec![Event::Plan { steps }, call.id.result("The plan is kept.", false)],
                Err(mistake) => wrong(mistake),
            },
            Ok(Move::Note(note)) => {
                note.check().map_or_else(wrong, |()| done("Noted.", Event::Note(note)))
            }
            Ok(Move::AskUser { question }) => ask(RequestKind::Question, question),
            Ok(Move::RequestTestChange { paths, reason }) => match self.needs_leave(&paths) {
                Ok(false) => vec![call.id.result(NO_LEAVE_NEEDED, false)],
                Ok(true) => {
                    ask(RequestKind::TestChange, format!("Tests: {paths:?}\nReason: {reason}"))
                }
                Err(refusal) => call.id.refuse(refusal),
            },
            Ok(Move::Delegate { task, write }) => self.delegate(thread, call.id, &task, write),
            Ok(Move::Report { conclusion, references }) => {
                let taken = call.id.result("Reported.", false);
                [taken].into_iter().chain(thread.conclude(&conclusion, &references)).collect()
            }
            Ok(Move::Review { summary, findings }) => {
                let taken = call.id.result("Recorded.", false);
                [taken].into_iter().chain(self.end_review(thread, &summary, findings)).collect()
            }
        }
    }

    fn needs_leave(&self, paths: &[String]) -> Result<bool, String> {
        let policy = PathPolicy::new(&self.settings.policy).map_err(|error| error.to_string())?;
        let files = Globs::new(paths).ok().filter(|_| !paths.is_empty());
        let files = files.ok_or("Name the test files, relative to the repository.")?;
        let allowed = paths.iter().try_for_each(|path| policy.may_change(Path::new(path)));
        allowed.map_err(|refusal| refusal.to_string())?;
        Ok(self.harness.baseline.as_ref().is_none_or(|it| it.may_have_target_in(&files)))
    }
}
