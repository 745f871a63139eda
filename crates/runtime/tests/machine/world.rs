//! One seeded run, with a random outcome for each effect.

use std::time::{Duration, SystemTime};

use donegate_core::agent::{Access, ModelCall, Performed, ToolSpec};
use donegate_core::context::{Piece, Survey};
use donegate_core::conversation::{
    Ending, FaultKind, ModelFault, Reply, Request, Tokens, ToolCall,
};
use donegate_core::digest::Digest;
use donegate_core::run::{
    ActionStep, Commit, CommitEnding, Effect, Event, Input, Presence, Preview, Record, RequestKind,
    Resolution, Settled, State, Steering, TreeChange, Worker,
};
use donegate_core::snapshot::Snapshot;
use donegate_core::verdict::{Finding, FindingKind, Verdict, Verification};
use serde_json::json;

pub(crate) const GOAL: &str = "Round every total to whole cents.";
pub(crate) const RULES: &str = "Never use floats for money.";

pub(crate) struct World {
    pub(crate) seed: u64,
    pub(crate) state: State,
    pub(crate) records: Vec<Record>,
    pub(crate) sent: Vec<Sent>,
    dice: fastrand::Rng,
    now: SystemTime,
}

pub(crate) struct Sent {
    pub(crate) call: ModelCall,
    pub(crate) request: Request,
    /// The plan's steps and the last feedback at that moment.
    pub(crate) to_keep: Vec<String>,
}

impl World {
    pub(crate) fn run(seed: u64) -> Self {
        let (state, dice) = (State::new("run".into()), fastrand::Rng::with_seed(seed));
        let (records, sent, now) = (Vec::new(), Vec::new(), SystemTime::UNIX_EPOCH);
        let mut world = Self { seed, state, records, sent, dice, now };
        let settings = Box::new(serde_json::from_value(world.settings()).unwrap());
        world.feed(Input::Start { version: String::new(), worker: Worker::BuiltIn, settings });
        while world.state.stop_reason().is_none() {
            let input = world.next_input();
            world.feed(input);
            assert!(world.records.len() < 20_000, "seed {seed} never ends");
        }
        world
    }

    pub(crate) fn count(&self, wanted: impl Fn(&Event) -> bool) -> usize {
        self.records.iter().filter(|record| wanted(&record.event)).count()
    }

    fn settings(&mut self) -> serde_json::Value {
        let dice = &mut self.dice;
        let model =
            json!({"context_window": dice.u64(2000..9000), "price": {"input": 1.0, "output": 2.0}});
        json!({
            "goal": GOAL,
            "agent": {"model": "m", "fallback_model": dice.bool().then_some("spare"), "max_depth": 2},
            "models": {"m": model, "spare": model},
            "review": {"enabled": dice.bool()},
            "actions": {"publish": {"description": "", "preview": "", "commit": "", "verify": ""}},
            "budget": {"attempts": dice.u32(1..5), "steps": dice.u32(5..70), "tool_calls": dice.u32(10..150)},
        })
    }

    fn feed(&mut self, input: Input) {
        self.now += Duration::from_millis(self.dice.u64(..2000));
        self.records.extend(self.state.advance(input, self.now));
    }

    fn next_input(&mut self) -> Input {
        let pending = self.state.pending();
        assert_eq!(pending.is_empty(), !self.state.is_active(), "seed {} is stuck", self.seed);
        let text = format!("Message {}", self.records.len());
        match (self.dice.u32(..600), self.dice.choice(pending)) {
            (0..15, _) | (_, None) => Input::Resume { settings: None },
            (15..20, _) => Input::Steer(Steering::Message { text, by: None }),
            (20, _) => Input::Steer(Steering::Cancel { by: None }),
            (_, Some(effect)) => self.outcome(effect),
        }
    }

    fn outcome(&mut self, effect: Effect) -> Input {
        let (base, tree) = (Digest::of("base"), self.state.tree());
        match effect {
            Effect::Capture => Input::Captured { base, change: self.change() },
            Effect::Baseline => Input::Baselined { base, baseline: Box::default() },
            Effect::Survey => Input::Surveyed(survey()),
            Effect::CallModel { thread, .. } => {
                let (call, request) = self.state.request(thread).unwrap();
                let steps = self.state.result().plan.into_iter().map(|step| step.title);
                let feedback = self.state.feedback();
                let said = feedback.map(|it| {
                    if it.needs_review { it.findings[0].message.clone() } else { it.stdout }
                });
                let to_keep = steps.chain(said).collect();
                self.sent.push(Sent { call: call.clone(), request, to_keep });
                let tokens = Tokens { input: self.dice.u64(..5000), ..Tokens::default() };
                Input::ModelAnswered { thread, tokens, reply: self.reply() }
            }
            Effect::RunTool(call) => {
                let data =
                    Some("数".repeat(self.dice.usize(..self.state.output_limit(call.thread) / 3)));
                let output = Performed { data, is_error: self.dice.bool(), ..Performed::default() };
                let writes = self.state.call(call).unwrap().1 == Access::Write;
                let settled =
                    Settled { change: writes.then(|| self.change()), refusals: Vec::new() };
                Input::ToolEnded { call, output, settled, rules: Vec::new() }
            }
            Effect::Settle => Input::Settled(Settled::default()),
            Effect::Verify => Input::Verified { tree: tree.unwrap(), verification: self.verdict() },
            Effect::Diff => Input::Diffed { diff: "+line\n".repeat(self.dice.usize(..3000)) },
            Effect::Park => self.person(),
            Effect::Action { action, step } => self.action(action, step),
            other => panic!("{other:?} is not for the built-in agent"),
        }
    }

    fn change(&mut self) -> TreeChange {
        let snapshot = Snapshot { tree: Digest::of([self.dice.u8(..)]), git: None };
        TreeChange {
            snapshot,
            changed: vec!["total.py".into()],
            restored: Vec::new(),
            ignored: Vec::new(),
        }
    }

    fn verdict(&mut self) -> Box<Verification> {
        let stdout = format!("Feedback {}.", self.records.len());
        let mut verification =
            Verification { verdict: Verdict::Pass, stdout, ..Verification::default() };
        match self.dice.u8(..8) {
            0..3 => verification.add(Finding::new(FindingKind::TestsFailed, "No.")),
            3 => verification.add(Finding::item(FindingKind::NothingProved, "Only words.")),
            4 => verification
                .add(Finding::item(FindingKind::TestChanged, "Other.").with_advice("Undo.")),
            _ => {}
        }
        Box::new(verification)
    }

    fn reply(&mut self) -> Result<Reply, ModelFault> {
        let fault = |kind| Err(ModelFault::new(kind, "It failed."));
        let (calls, ending) = match self.dice.u32(..200) {
            0 => return fault(FaultKind::Rejected),
            1..6 => return fault(FaultKind::Overflow),
            6..12 => return fault(FaultKind::Cut),
            12..18 => return fault(FaultKind::Busy),
            18..26 => (self.dice.usize(..2), Ending::Length),
            26..40 => (0, Ending::Complete),
            _ => (self.dice.usize(1..4), Ending::Complete),
        };
        let text = "Thinking aloud. ".repeat(self.dice.usize(..20));
        Ok(Reply {
            text,
            calls: (0..calls).map(|index| self.call(index)).collect(),
            ending,
            ..Reply::default()
        })
    }

    fn call(&mut self, index: usize) -> ToolCall {
        let number = self.records.len();
        let reviews = self
            .sent
            .last()
            .is_some_and(|it| it.request.tools.iter().any(|tool| tool.name == "review"));
        let (name, arguments) = match self.dice.u32(..100) {
            0..80 if reviews => (
                "review",
                json!({"summary": "", "findings": [{"message": "Hm.", "blocking": self.dice.bool()}]}),
            ),
            0..5 => ("finish", json!({})),
            5..10 => ("update_plan", json!({"steps": [{"title": format!("Step {number}.")}]})),
            10..15 => ("delegate", json!({"task": "Look.", "write": self.dice.bool()})),
            15..22 => ("report", json!({"conclusion": "Found."})),
            22..24 => ("ask_user", json!({"question": "Which?"})),
            24..26 => ("publish", json!({})),
            26..28 => ("server", json!({})),
            28..30 => ("note", json!({"text": "Noted."})),
            30..33 => ("no such tool", json!("no object")),
            33..65 => ("read", json!({"path": number})),
            _ => ("write", json!({"path": number})),
        };
        ToolCall {
            id: format!("c{number}-{index}"),
            name: name.into(),
            arguments: arguments.to_string(),
        }
    }

    fn person(&mut self) -> Input {
        let (open, by) = (self.state.requests.open.values().next().unwrap(), "someone".into());
        let resolution = match self.dice.u32(..4) {
            0 => return Input::Parked { settled: Settled::default(), shelf: None },
            1 => Resolution::Denied { by, reason: None },
            _ if open.kind == RequestKind::Question => {
                Resolution::Answered { by, text: "That one.".into() }
            }
            _ => Resolution::Approved { by },
        };
        Input::Steer(Steering::Resolve { request: open.request, resolution })
    }

    fn action(&mut self, action: u32, step: ActionStep) -> Input {
        use CommitEnding::{CutOff, Failed, Succeeded};
        match step {
            ActionStep::Preview => {
                let preview = Preview { text: "Version 2".into(), git_commit: None, merge: None };
                Input::ActionPreviewed { action, preview: Ok(preview) }
            }
            ActionStep::Commit => {
                let ending = self.dice.choice([Succeeded, Failed, CutOff]).unwrap();
                Input::ActionCommitted { action, commit: Commit { ending, output: String::new() } }
            }
            _ => {
                let presence =
                    self.dice.choice([Presence::Present, Presence::Absent, Presence::Unknown]);
                Input::ActionChecked { action, presence: presence.unwrap(), detail: String::new() }
            }
        }
    }
}

fn survey() -> Survey {
    let tools = [("read", Access::Read), ("write", Access::Write), ("server", Access::Risky)];
    Survey {
        tools: tools
            .map(|(name, access)| ToolSpec::new(name, access, "A tool.", json!({}), &[]))
            .into(),
        rules: vec![Piece::rules("AGENTS.md", RULES)],
        map: (0..300).map(|number| format!("src/file{number}.py: total")).collect(),
        ..Survey::default()
    }
}
