//! A log as a person reads it: each step with its calls, and what the harness did in between.

use std::collections::BTreeMap;

use donegate_core::agent::{CallRef, Purpose, Role, ThreadId};
use donegate_core::conversation::Reply;
use donegate_core::run::{ActionOutcome, Charge, Event, Record, RequestKind, Resolution};
use donegate_core::run::{StopReason, Worker};
use donegate_core::text::without_data_tags;
use donegate_core::verdict::{Verdict, Verification, some_of};
use serde::Serialize;

#[derive(Default, Serialize)]
pub(super) struct Entry {
    pub(super) seq: u64,
    /// Seconds since the run began.
    at: f64,
    tone: Tone,
    title: String,
    text: String,
    /// The label of `folded`, which is the collapsed text.
    fold: &'static str,
    folded: String,
    step: Option<Step>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "snake_case")]
enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
}

#[derive(Default, Serialize)]
struct Step {
    number: u32,
    model: String,
    /// `None` for an ordinary step of the main agent.
    role: Option<&'static str>,
    /// False for a command agent, whose context donegate does not build.
    has_context: bool,
    /// `None` while the model is writing.
    charge: Option<Charge>,
    seconds: f64,
    /// The names and arguments of the calls, as the model wrote them.
    asked: Vec<(String, String)>,
    calls: Vec<ToolCallView>,
}

#[derive(Serialize)]
struct ToolCallView {
    number: u32,
    name: String,
    summary: String,
    /// `None` until it has ended.
    output: Option<String>,
    is_error: bool,
}

/// The maps hold positions in `entries`.
#[derive(Default)]
struct Timeline {
    entries: Vec<Entry>,
    latest_steps: BTreeMap<ThreadId, usize>,
    gateway_steps: BTreeMap<u32, usize>,
    roles: BTreeMap<ThreadId, &'static str>,
    actions: BTreeMap<u32, String>,
}

pub(super) fn of(records: &[Record]) -> Vec<Entry> {
    let mut timeline = Timeline::default();
    for Record { seq, at, event, .. } in records {
        let at = at.duration_since(records[0].at).unwrap_or_default().as_secs_f64();
        timeline.amend(event, at);
        let entry = timeline.begun_step(event).or_else(|| timeline.entry_for(event));
        timeline.entries.extend(entry.map(|entry| Entry { seq: *seq, at, ..entry }));
    }
    timeline.entries
}

impl Timeline {
    fn begun_step(&mut self, event: &Event) -> Option<Entry> {
        let step = match event {
            Event::ModelCall(call) => {
                self.latest_steps.insert(call.thread, self.entries.len());
                let role = match call.purpose {
                    Purpose::Work => self.roles.get(&call.thread).copied(),
                    Purpose::Summary { .. } => Some("summary"),
                };
                let (number, model) = (call.step, call.model.clone());
                Step { number, model, role, has_context: true, ..Step::default() }
            }
            Event::GatewayCall { step, model, .. } => {
                self.gateway_steps.insert(*step, self.entries.len());
                Step { number: *step, model: model.clone(), ..Step::default() }
            }
            _ => return None,
        };
        Some(Entry { title: format!("Step {}", step.number), step: Some(step), ..Entry::default() })
    }

    /// Adds to an entry that is there already, or keeps a name for a later one.
    fn amend(&mut self, event: &Event, at: f64) -> Option<()> {
        const CUT_OFF: &str = "The call was cut off, and is charged by estimate.";
        let of = |thread| self.latest_steps.get(thread).copied();
        let outside = |step| self.gateway_steps.get(step).copied();
        match event {
            Event::ModelReply { thread, charge, reply } => {
                self.end_step(of(thread)?, at, charge, Ok(Some(reply)))?;
            }
            Event::ModelFault { thread, charge, fault } => {
                self.end_step(of(thread)?, at, charge, Err(&fault.message))?;
            }
            Event::ModelAbandon { thread, charge } => {
                self.end_step(of(thread)?, at, charge, Err(CUT_OFF))?;
            }
            Event::GatewayReply { step, charge, fault } => {
                let outcome = fault.as_ref().map_or(Ok(None), |it| Err(it.message.as_str()));
                self.end_step(outside(step)?, at, charge, outcome)?;
            }
            Event::GatewayAbandon { step, charge } => {
                self.end_step(outside(step)?, at, charge, Err(CUT_OFF))?;
            }
            Event::ToolCall { call, name, summary, .. } => {
                let (number, name, summary) = (call.number, name.clone(), summary.clone());
                let new = ToolCallView { number, name, summary, output: None, is_error: false };
                self.calls_of_step(call)?.push(new);
            }
            Event::ToolResult { call, output } => {
                let made =
                    self.calls_of_step(call)?.iter_mut().find(|it| it.number == call.number)?;
                made.output = Some(without_data_tags(&output.text));
                made.is_error = output.is_error;
            }
            Event::ThreadStart { thread, role, .. } => {
                let role = match role {
                    Role::Main => return None,
                    Role::Researcher(_) | Role::Helper(_) => "sub-agent",
                    Role::Reviewer => "reviewer",
                };
                self.roles.insert(*thread, role);
            }
            Event::ActionStart { action, kind, .. } => {
                self.actions.insert(*action, kind.to_string());
            }
            _ => {}
        }
        Some(())
    }

    fn calls_of_step(&mut self, call: &CallRef) -> Option<&mut Vec<ToolCallView>> {
        Some(&mut self.entries[*self.latest_steps.get(&call.thread)?].step.as_mut()?.calls)
    }

    fn end_step(
        &mut self,
        position: usize,
        at: f64,
        charge: &Charge,
        outcome: Result<Option<&Reply>, &str>,
    ) -> Option<()> {
        let entry = &mut self.entries[position];
        let step = entry.step.as_mut()?;
        (step.charge, step.seconds) = (Some(*charge), at - entry.at);
        match outcome {
            Ok(Some(Reply { text, calls, .. })) => {
                entry.text = text.clone();
                step.asked =
                    calls.iter().map(|it| (it.name.clone(), it.arguments.clone())).collect();
            }
            Ok(None) => {}
            Err(cause) => (entry.tone, entry.text) = (Tone::Warning, cause.into()),
        }
        Some(())
    }

    fn entry_for(&self, event: &Event) -> Option<Entry> {
        use Tone::{Bad, Good, Plain, Warning};
        let action = |number| self.actions.get(number).map_or("", String::as_str);
        Some(match event {
            Event::RunStart { worker: Worker::Nobody, .. } => new_entry(Plain, "Check started", ""),
            Event::RunStart { .. } => new_entry(Plain, "Run started", ""),
            Event::Fork { from, step } => {
                new_entry(Plain, format!("Forked from {from} at step {step}"), "")
            }
            Event::Message { text, by: None } => new_entry(Plain, "Message to the agent", text),
            Event::Message { text, by: Some(by) } => {
                new_entry(Plain, format!("Message from {by}"), text)
            }
            Event::Stop(stop) if stop.reason == StopReason::Cancelled => {
                new_entry(Warning, stop.message.trim_end_matches('.'), "")
            }
            Event::Deliver => new_entry(Plain, "Delivery requested", ""),
            Event::SettingsChange { .. } => new_entry(Plain, "Settings changed", ""),
            Event::Baseline { baseline, .. } => {
                let title = format!("Before any change: {}", baseline.summary());
                new_entry(Plain, title, "").with_details("Warnings", &baseline.warnings.join("\n"))
            }
            Event::AttemptStart { attempt } => new_entry(Plain, format!("Attempt {attempt}"), ""),
            Event::Operation { description } => new_entry(Plain, "Agent", description),
            Event::Claim { summary, exit_code: Some(code) } => {
                new_entry(Plain, format!("The agent exited with {code}"), "")
                    .with_details("Output", summary)
            }
            Event::TreeChange(change) if !change.changed.is_empty() => {
                new_entry(Plain, "Files changed", some_of(&change.changed))
            }
            Event::Verification { verification, .. } => verdict_entry("Verdict", verification),
            Event::MergeVerification(it) => {
                verdict_entry("Verdict on the merged tree", &it.verification)
            }
            Event::Rebase { conflicts } if conflicts.is_empty() => {
                new_entry(Plain, "Rebased with no conflict", "")
            }
            Event::Rebase { conflicts } => {
                new_entry(Warning, "Rebased with conflicts", some_of(conflicts))
            }
            Event::Apply(it) => new_entry(Good, format!("Applied by {}", it.by), &it.to),
            Event::Comparison(it) => {
                let ranking = Vec::from_iter(it.candidates.iter().map(ToString::to_string));
                let tests = Vec::from_iter(it.disagreements.iter().map(ToString::to_string));
                new_entry(Plain, "Candidates, the best first", ranking.join("\n"))
                    .with_details("Where they disagree", &tests.join("\n"))
            }
            Event::Review(review) => new_entry(Plain, "Review", review.to_string()),
            Event::Accept(it) => new_entry(Good, format!("Accepted by {}", it.by), ""),
            Event::Recheck(it) => new_entry(Plain, "Recheck", it.account().join("\n")),
            Event::Refusal { reason, .. } => new_entry(Warning, "Refused by policy", reason),
            Event::GatewayRefusal { reason } => {
                new_entry(Warning, "Refused by the gateway", reason)
            }
            Event::Connection(it) if !it.admitted => {
                new_entry(Warning, "Connection refused", it.advice().unwrap_or(it.target.clone()))
            }
            Event::ModelFallback { from, to, .. } => {
                new_entry(Warning, format!("{to} takes over from {from}"), "")
            }
            Event::Compaction { .. } => new_entry(Plain, "Context compacted to fit the window", ""),
            Event::Stall { symptom, .. } => new_entry(Warning, "No progress", symptom),
            Event::BudgetWarning { budget } => {
                new_entry(Warning, format!("The {budget} budget is nearly spent"), "")
            }
            Event::RequestOpen(open) if open.kind == RequestKind::Question => {
                new_entry(Warning, "Asked a question", "").with_details("Request", &open.preview)
            }
            Event::RequestOpen(open) if open.kind == RequestKind::ActionTrouble => {
                new_entry(Bad, "An action went wrong", "").with_details("Request", &open.preview)
            }
            Event::RequestOpen(open) => {
                new_entry(Warning, "Asked for approval", "").with_details("Request", &open.preview)
            }
            Event::RequestNotify { error: Some(error), .. } => {
                new_entry(Warning, "Nobody was notified", error)
            }
            Event::RequestClose { resolution, .. } => match resolution {
                Resolution::Approved { by } => new_entry(Good, format!("Approved by {by}"), ""),
                Resolution::Answered { by, text } => {
                    new_entry(Good, format!("Answered by {by}"), text)
                }
                Resolution::Denied { by, reason } => {
                    new_entry(Bad, format!("Denied by {by}"), reason.clone().unwrap_or_default())
                }
                Resolution::Expired => new_entry(Bad, "The request expired", ""),
                Resolution::Withdrawn => new_entry(Plain, "The request was withdrawn", ""),
            },
            Event::ActionFinish { action: number, outcome, detail } => {
                let tone = if *outcome == ActionOutcome::Done { Good } else { Bad };
                new_entry(tone, format!("Action {}: {outcome}", action(number)), detail)
            }
            Event::RunFinish { stop_reason, remaining } => {
                let tone = match stop_reason {
                    StopReason::Verified => Good,
                    StopReason::NeedsReview | StopReason::Ablated => Warning,
                    _ => Bad,
                };
                let reason = stop_reason.to_string().replace('_', " ");
                let budget = if stop_reason.is_budget() { " budget spent" } else { "" };
                new_entry(tone, format!("Run ended: {reason}{budget}"), remaining.join("\n"))
            }
            _ => return None,
        })
    }
}

fn verdict_entry(title: &str, it: &Verification) -> Entry {
    let (tone, verdict) = match it.verdict {
        Verdict::Pass => (Tone::Good, "pass"),
        Verdict::Review => (Tone::Warning, "review"),
        Verdict::Fail => (Tone::Bad, "fail"),
        Verdict::CouldNotRun => (Tone::Bad, "could not run"),
    };
    let text = Vec::from_iter(it.proof.iter().map(ToString::to_string).chain(it.remaining()));
    new_entry(tone, format!("{title}: {verdict}"), text.join("\n"))
        .with_details("Output", &format!("{}\n{}", it.stdout, it.stderr))
}

fn new_entry(tone: Tone, title: impl Into<String>, text: impl Into<String>) -> Entry {
    Entry { tone, title: title.into(), text: text.into(), ..Entry::default() }
}

impl Entry {
    fn with_details(self, fold: &'static str, text: &str) -> Self {
        Self { fold, folded: text.trim().into(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use donegate_core::digest::Digest;
    use donegate_core::run::{Application, MergeVerdict};

    use super::*;

    #[test]
    fn a_landing_has_its_entries() {
        let tree = Digest::of("");
        let verification = Verification { verdict: Verdict::Fail, ..Default::default() }.into();
        let events = [
            Event::MergeVerification(MergeVerdict { onto: tree, tree, verification }),
            Event::Rebase { conflicts: vec!["NEWS".into()] },
            Event::Apply(Application { to: "/shop".into(), tree, by: "ci".into() }),
        ];
        let (at, paused) = (SystemTime::UNIX_EPOCH, Duration::ZERO);
        let entries = of(&events.map(|event| Record { seq: 1, at, paused, event }));
        assert_eq!(
            Vec::from_iter(entries.iter().map(|it| (it.title.as_str(), it.text.as_str()))),
            [
                ("Verdict on the merged tree: fail", ""),
                ("Rebased with conflicts", "NEWS"),
                ("Applied by ci", "/shop"),
            ]
        );
    }
}
