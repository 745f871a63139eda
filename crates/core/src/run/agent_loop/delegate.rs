//! Sub-agents, which get a fresh context, fewer tools and a share of the remaining budget.

use crate::agent::{CallRef, Performed, Role, Share, ThreadId, system_prompt};
use crate::context::{Piece, PieceKind};
use crate::event::{Event, StopReason};
use crate::run::State;
use crate::settings::Budget;
use crate::text::clip;
use crate::thread::{Thread, Turn, fixed_bytes};

const PART: f64 = 0.25;
const MAX_CONCLUSION_BYTES: usize = 4000;
const MAX_REFERENCES: usize = 20;
const LAST_STEP: &str = "Your share of the budget is nearly spent. Call report now.";

impl State {
    pub(super) fn delegate(
        &self,
        from: &Thread,
        call: CallRef,
        task: &str,
        write: bool,
    ) -> Vec<Event> {
        let works_for_it = |it: &&Thread| it.role.parent().is_some_and(|by| by.thread == from.id);
        let siblings: Vec<&Thread> = self.agent.threads.values().filter(works_for_it).collect();
        let limits = &self.settings.budget;
        let left = |budget: StopReason| {
            let promised: f64 = siblings.iter().map(|it| it.left(budget, limits).max(0.0)).sum();
            (self.gauge(budget).left().min(from.left(budget, limits)) - promised).max(0.0) * PART
        };
        let share = Share {
            parent: call,
            depth: from.role.depth() + 1,
            steps: left(StopReason::Steps) as u32,
            tool_calls: left(StopReason::ToolCalls) as u32,
            tokens: left(StopReason::Tokens) as u64,
            cost_usd: left(StopReason::CostUsd),
        };
        if share.steps < 2 || share.tool_calls < 2 {
            return call.refuse("Too little budget is left to share. Do it yourself.".into());
        } else if write && matches!(from.role, Role::Researcher(_)) {
            return call.refuse("You only read, so your sub-agents only read.".into());
        }
        let role = if write { Role::Helper(share) } else { Role::Researcher(share) };
        let task = Piece::new(PieceKind::Goal, "the delegating agent", format!("# Task\n{task}"));
        vec![self.thread_start(role, vec![task])]
    }

    pub(crate) fn thread_start(&self, role: Role, given: Vec<Piece>) -> Event {
        let thread =
            if role == Role::Main { ThreadId::MAIN } else { ThreadId(self.agent.threads_made + 1) };
        let (system, tools) = (system_prompt(&role).to_owned(), self.tools_for(&role));
        let opening = self.first_opening(&role, fixed_bytes(&system, &tools), given);
        Event::ThreadStart { thread, role, system, tools, opening }
    }

    pub(super) fn enforce_share(&self, thread: &Thread) -> Option<Vec<Event>> {
        use StopReason::{CostUsd, Steps, Tokens, ToolCalls};
        thread.role.share()?;
        let left = |budget| thread.left(budget, &self.settings.budget);
        let spent = [Steps, Tokens, CostUsd, ToolCalls].into_iter().find(|it| left(*it) <= 0.0);
        if let Some(budget) = spent {
            return Some(thread.abort(&format!("It spent its share of `{budget}`.")));
        }
        let told = thread.notices.iter().any(|notice| notice.text.ends_with(LAST_STEP));
        (left(Steps) == 1.0 && !told).then(|| vec![thread.tell("the budget", LAST_STEP)])
    }
}

impl Thread {
    fn left(&self, budget: StopReason, limits: &Budget) -> f64 {
        let (Some(share), spent) = (self.role.share(), &self.spent) else { return f64::INFINITY };
        match budget {
            StopReason::Steps => f64::from(share.steps) - f64::from(spent.steps),
            StopReason::ToolCalls => f64::from(share.tool_calls) - f64::from(spent.tool_calls),
            StopReason::Tokens => share.tokens as f64 - spent.tokens_against(limits),
            _ => share.cost_usd - spent.cost_usd,
        }
    }

    /// Hands the conclusion to the parent, and marks each reference to a file that was never read.
    pub(super) fn conclude(&self, conclusion: &str, references: &[String]) -> Vec<Event> {
        let mut data = clip(conclusion, MAX_CONCLUSION_BYTES);
        for reference in references.iter().take(MAX_REFERENCES) {
            let read = self.known_files.iter().any(|file| {
                let rest = reference.strip_prefix(file.as_str());
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
            });
            let mark = if read { "" } else { " (not opened by the sub-agent)" };
            data += &format!("\n- {}{mark}", clip(reference, 200));
        }
        self.return_to_parent("The sub-agent reports:".into(), data, false)
    }

    pub(super) fn abort(&self, why: &str) -> Vec<Event> {
        let last_words = self.turns.iter().rev().find_map(|turn| match turn {
            Turn::Reply { reply, .. } if !reply.text.is_empty() => Some(reply.text.as_str()),
            _ => None,
        });
        let data = clip(last_words.unwrap_or_default(), MAX_CONCLUSION_BYTES);
        self.return_to_parent(format!("The sub-agent stopped without a report. {why}"), data, true)
    }

    fn return_to_parent(&self, text: String, data: String, is_error: bool) -> Vec<Event> {
        let output = Performed { text, data: Some(data), is_error, ..Performed::default() }.into();
        let result = self.role.parent().map(|call| Event::ToolResult { call, output });
        [Event::ThreadFinish { thread: self.id }].into_iter().chain(result).collect()
    }
}
