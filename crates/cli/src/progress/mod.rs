//! Shows a live run on standard error.

mod ask;
mod keyboard;
mod lines;
mod steer;
mod table;

use std::collections::BTreeSet;
use std::io::{IsTerminal, stderr, stdin};
use std::sync::Arc;
use std::time::Duration;

use donegate_core::run::{Event, State, Worker};
use donegate_core::text::{inert, one_line};
use donegate_core::verdict::Progress;
use donegate_runtime::driver::{Options, Update};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::{Failure, Result};
use crate::invocation::Invocation;
use crate::{print, render};
pub(crate) use table::Table;

/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// Prints a line for each event and, on a terminal, a spinner with the current activity.
struct LiveView {
    bar: ProgressBar,
    role: Role,
    /// The runs whose agents get what the person types.
    steerable: Mutex<BTreeSet<String>>,
    /// Locked while a prompt has the keyboard.
    prompt: tokio::sync::Mutex<()>,
    /// How many [`HiddenSpinner`]s there are.
    hiders: Mutex<u32>,
}

/// What a command does with the run that it shows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Drive,
    /// Every line that an outside agent prints is shown, and not only the last.
    Watch,
    /// The events are those of a run that is over, which must get no message.
    Replay,
}

/// Calls `drive` with options that show the run and stop it at Ctrl-C. On a terminal they prompt
/// for its requests, and other text that is typed goes to its agent.
pub(crate) async fn track<T, E: Into<Failure>, F: Future<Output = Result<T, E>>>(
    invocation: &Invocation,
    drive: impl FnOnce(Options) -> F,
) -> Result<T> {
    track_as(Role::Drive, invocation, drive).await
}

pub(crate) async fn track_as<T, E: Into<Failure>, F: Future<Output = Result<T, E>>>(
    role: Role,
    invocation: &Invocation,
    drive: impl FnOnce(Options) -> F,
) -> Result<T> {
    let bar = spinner("{spinner:.cyan} {elapsed} · {prefix:.dim} {wide_msg}")?;
    let (steerable, prompt, hiders) = Default::default();
    let view = Arc::new(LiveView { bar, role, steerable, prompt, hiders });
    let watcher = view.clone();
    let mut options =
        Options { watcher: Some(Arc::new(move |it| watcher.show(it))), ..Options::default() };
    options.by = Some(invocation.user());
    if stdin().is_terminal() && stderr().is_terminal() {
        options.asker = Some(ask::at_terminal(view.clone(), invocation.user()));
    }
    stop_at_ctrl_c(options.cancel.clone(), view.bar.clone())?;
    let outcome = steer::during(&view, invocation, Box::pin(drive(options))).await;
    view.bar.finish_and_clear();
    outcome.map_err(Into::into)
}

pub(crate) fn spinner(template: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(template).map_err(Failure::could_not_run)?;
    let bar = ProgressBar::new_spinner().with_style(style);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    Ok(bar)
}

pub(crate) fn stop_at_ctrl_c(cancel: CancellationToken, bar: ProgressBar) -> Result<()> {
    let mut presses = signal(SignalKind::interrupt()).map_err(Failure::could_not_run)?;
    tokio::spawn(async move {
        presses.recv().await;
        bar.suspend(|| print::note("Stopping. Press Ctrl-C again to leave at once."));
        cancel.cancel();
        presses.recv().await;
        std::process::exit(INTERRUPTED);
    });
    Ok(())
}

impl LiveView {
    fn show(&self, update: Update) {
        match update {
            Update::Logged(records, state) => {
                for line in lines::of(records, state) {
                    self.bar.suspend(|| print::styled_note(line));
                }
                if let Some(activity) =
                    records.iter().rev().find_map(|record| activity(&record.event))
                {
                    self.bar.set_message(activity);
                }
                self.show_usage(state);
                self.note_whether_steerable(state);
            }
            Update::Verifying(Progress::Began(stage)) if self.bar.is_hidden() => {
                print::note(format_args!("  {stage}"))
            }
            Update::Verifying(progress) => {
                self.bar.set_message(one_line(&progress.to_string(), 200))
            }
            // Each line starts with a bar, so that it cannot pass for donegate's own output.
            Update::Printed(text) if self.role == Role::Watch => {
                let lines = Vec::from_iter(text.split('\n').map(|it| format!("  │ {}", inert(it))));
                self.bar.suspend(|| print::styled_note(lines.join("\n")));
            }
            Update::Printed(line) => self.bar.set_message(one_line(line, 200)),
        }
    }

    /// Stray text must not reopen a run that has only its delivery left.
    fn note_whether_steerable(&self, state: &State) {
        let has_agent = self.role != Role::Replay && state.worker != Worker::Nobody;
        let is_working = state.is_active() && !state.is_stopping() && !state.is_deliverable();
        let mut steerable = self.steerable.lock();
        if has_agent && is_working {
            steerable.insert(state.id.clone());
        } else {
            steerable.remove(&state.id);
        }
    }

    fn show_usage(&self, state: &State) {
        if self.bar.is_hidden() {
            return;
        }
        let usage = state.usage();
        // The run's own clock stands still while it waits, and goes on across a resume.
        self.bar.set_elapsed(usage.time);
        let attempt = format!("attempt {} of {}", state.attempts(), state.attempt_limit());
        let figures =
            (state.attempts() > 0).then_some(attempt).into_iter().chain(render::spending(&usage));
        self.bar.set_prefix(figures.map(|figure| figure + " ·").collect::<Vec<_>>().join(" "));
    }
}

/// Keeps the spinner from drawing over what a person types.
struct HiddenSpinner(Arc<LiveView>);

impl HiddenSpinner {
    fn begin(view: Arc<LiveView>) -> Self {
        *view.hiders.lock() += 1;
        view.bar.set_draw_target(ProgressDrawTarget::hidden());
        let _ = console::Term::stderr().clear_line();
        Self(view)
    }
}

impl Drop for HiddenSpinner {
    fn drop(&mut self) {
        let mut hiders = self.0.hiders.lock();
        *hiders -= 1;
        if *hiders == 0 {
            self.0.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}

fn activity(event: &Event) -> Option<String> {
    Some(match event {
        Event::RunStart { .. } => "taking a copy of the repository".into(),
        Event::Baseline { .. } => "reading the repository".into(),
        Event::AttemptStart { .. } => "the agent is working".into(),
        Event::ModelCall(call) if call.delay.is_zero() => {
            format!("asking {}", one_line(&call.model, 60))
        }
        Event::ModelCall(call) => format!("trying again in {:.0?}", call.delay),
        Event::ToolCall { name, summary, .. } => one_line(&format!("{name} {summary}"), 200),
        Event::GatewayCall { step, model, .. } => {
            format!("step {step}: the agent asks {}", one_line(model, 60))
        }
        Event::GatewayReply { .. } => "the agent is working".into(),
        Event::Claim { .. } => "verifying".into(),
        Event::ActionStart { kind, .. } => one_line(&kind.to_string(), 60),
        Event::Stop(_) => "stopping".into(),
        _ => return None,
    })
}
