//! Shows a batch on standard error: a row for each task that ends and, on a terminal, a live table
//! of those under way.

use std::sync::Arc;

use console::{Term, truncate_str};
use donegate_core::text::one_line;
use donegate_runtime::driver::{Update, Watcher};
use donegate_runtime::runs::batch::{BatchProgress, Outcome};
use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::{activity, spinner};
use crate::exit::Result;
use crate::{print, render, summary};

pub(crate) struct Table {
    pub(crate) bar: ProgressBar,
    max_cost_usd: Option<f64>,
    rows: Mutex<Vec<Row>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    Working,
    Ended,
}

struct Row {
    stage: Stage,
    name: String,
    run: String,
    status: String,
    activity: String,
    spent_usd: f64,
    settled_usd: f64,
}

impl Row {
    fn of(task: &Outcome, stage: Stage) -> Self {
        Self {
            stage,
            name: task.name.clone(),
            run: task.run.as_ref().map(|run| one_line(&run.run_id, 12)).unwrap_or_default(),
            status: summary::status_of(task),
            activity: String::new(),
            spent_usd: task.spent_usd(),
            settled_usd: task.settled_usd,
        }
    }

    fn line(&self) -> String {
        let Self { run, status, name, activity, .. } = self;
        let cost = if self.spent_usd > 0.0 { format!("${:.2}", self.spent_usd) } else { "".into() };
        let name = console::pad_str(name, 32, console::Alignment::Left, Some("…"));
        format!("  {run:<12}  {status:<14}  {cost:>6}  {name}  {activity}").trim_end().into()
    }
}

impl Table {
    pub(crate) fn new(max_cost_usd: Option<f64>) -> Result<Arc<Self>> {
        let bar = spinner("{spinner:.cyan} {elapsed} · {msg}")?;
        Ok(Arc::new(Self { bar, max_cost_usd, rows: Mutex::default() }))
    }

    pub(crate) fn show(&self, progress: BatchProgress) {
        let mut rows = self.rows.lock();
        let note = |line: String| self.bar.suspend(|| print::note(line));
        match progress {
            BatchProgress::Began { tasks, left } => {
                let stage = |task: &Outcome| match &task.run {
                    Some(run) if run.stop_reason.is_some() => Stage::Ended,
                    _ => Stage::Queued,
                };
                *rows = tasks.iter().map(|task| Row::of(task, stage(task))).collect();
                let all = render::counted(tasks.len() as u32, "task");
                note(match tasks.iter().any(|task| task.run.is_some()) {
                    false => format!("A batch of {all}"),
                    true => format!(
                        "Resuming a batch of {all}, with {left} left. To start over, pass --fresh."
                    ),
                });
            }
            BatchProgress::Working(number, task) => {
                let Some(row) = rows.get_mut(number) else { return };
                if row.stage != Stage::Working && self.bar.is_hidden() {
                    note(format!("Starting {}", task.name));
                }
                *row = Row::of(task, Stage::Working);
                if task.run.is_none() {
                    row.status = "starting".into();
                }
            }
            BatchProgress::Ended(number, task) => {
                let Some(row) = rows.get_mut(number) else { return };
                *row = Row::of(task, Stage::Ended);
                note(row.line());
            }
        }
        self.draw(&rows);
    }

    /// Follows the run of one task, if this process drives it.
    pub(crate) fn watcher(self: &Arc<Self>, task: usize) -> Watcher {
        let table = self.clone();
        Arc::new(move |update: Update| table.update(task, update))
    }

    fn update(&self, task: usize, update: Update) {
        let mut rows = self.rows.lock();
        let Some(row) = rows.get_mut(task) else { return };
        match update {
            Update::Logged(records, state) => {
                row.run.clone_from(&state.id);
                row.status = match state.attempts() {
                    0 => "baseline".into(),
                    attempt => format!("attempt {attempt} of {}", state.attempt_limit()),
                };
                row.spent_usd = (state.usage().cost_usd.unwrap_or(0.0) - row.settled_usd).max(0.0);
                if let Some(now) = records.iter().rev().find_map(|record| activity(&record.event)) {
                    row.activity = now;
                }
            }
            Update::Verifying(progress) => row.activity = one_line(&progress.to_string(), 200),
            Update::Printed(line) => row.activity = one_line(line, 200),
        }
        self.draw(&rows);
    }

    fn draw(&self, rows: &[Row]) {
        if self.bar.is_hidden() {
            return;
        }
        let count = |stage: Stage| rows.iter().filter(|row| row.stage == stage).count();
        let mut text = format!(
            "{} of {} ended · {} under way",
            count(Stage::Ended),
            rows.len(),
            count(Stage::Working)
        );
        let spent: f64 = rows.iter().map(|row| row.spent_usd).sum();
        match self.max_cost_usd {
            Some(cap) => text += &format!(" · ${spent:.2} of ${cap:.2}"),
            None if spent > 0.0 => text += &format!(" · ${spent:.2}"),
            None => {}
        }
        // A table that does not fit the screen could not be erased.
        let (height, width) = Term::stderr().size();
        let working = rows.iter().filter(|row| row.stage == Stage::Working);
        for row in working.take(usize::from(height).saturating_sub(3)) {
            text += "\n";
            text += &truncate_str(&row.line(), usize::from(width).max(20) - 1, "…");
        }
        self.bar.set_message(text);
    }
}
