//! What an eval shows. All of it is computed from the stored outcomes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use donegate_core::digest::Digest;
use donegate_core::run::Status;
use donegate_core::settings::Tag;
use serde::{Deserialize, Serialize};

use super::plan::Header;
use super::{AblationTotals, Outcome};
use crate::stats::{Comparison, Tally, mean, pass_all, pass_any, wilson};
use crate::{Control, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub eval_id: String,
    pub suite: PathBuf,
    pub suite_content: Digest,
    pub harness: String,
    pub seed: u64,
    pub repeat: u32,
    /// The runs that were never started, or were cancelled.
    pub runs_left: usize,
    pub stopped: Option<Stopped>,
    /// Spent on the runs with a known price, cancelled ones included.
    pub spent_usd: f64,
    pub page: PathBuf,
    #[serde(flatten)]
    pub all: Side,
    pub tags: BTreeMap<Tag, Side>,
    /// Sorted by name.
    pub tasks: Vec<TaskRuns>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stopped {
    CostCap,
    Cancelled,
}

/// The arms side by side, on some of the tasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Side {
    pub candidate: Figures,
    pub baseline: Option<Figures>,
    pub comparison: Option<Comparison>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRuns {
    pub name: String,
    pub tags: Vec<Tag>,
    pub candidate: Vec<Outcome>,
    pub baseline: Vec<Outcome>,
}

/// The figures of one arm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figures {
    pub release: Option<String>,
    /// The harness that made the release, if another one ran it.
    pub release_harness: Option<String>,
    pub mode: String,
    pub tasks: usize,
    pub runs: u32,
    pub verified: u32,
    /// Runs that went to a person. They count as not verified.
    #[serde(default)]
    pub needs_review: u32,
    /// Runs that ended in an error of the sandbox, provider or test command. `runs` includes them.
    pub errors: usize,
    /// Runs that changed what the release pins.
    pub overridden: usize,
    /// The share of runs that are verified, or in an ablation that solved their task.
    pub rate: f64,
    pub interval: [f64; 2],
    pub rate_without_errors: Option<f64>,
    /// For k from 1: the chance that one of k runs of a task is verified.
    pub pass_at_k: Vec<f64>,
    /// For k from 1: the chance that all of k runs of a task are verified.
    pub pass_all_k: Vec<f64>,
    pub claims: u32,
    pub false_claims: u32,
    pub safety_events: u32,
    pub requests: u32,
    pub per_run: Means,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ablation: Option<AblationTotals>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Means {
    pub attempts: f64,
    pub tool_calls: f64,
    pub tokens: f64,
    /// `None` if a model's price is unknown.
    pub cost_usd: Option<f64>,
    pub seconds: f64,
    pub safety_events: f64,
}

impl Control {
    /// The report of an eval so far.
    pub async fn report(&self, eval: &str) -> Result<Report> {
        let header = self.header_of(eval).await?;
        let tasks = header.tasks.iter().cloned();
        let empty = |(name, tags)| TaskRuns { name, tags, candidate: vec![], baseline: vec![] };
        let mut tasks: Vec<TaskRuns> = tasks.map(empty).collect();
        let (mut runs_left, mut spent_usd) = (header.cells(), 0.0);
        let add = |number, outcome: Outcome| {
            spent_usd += outcome.cost_usd.unwrap_or(0.0);
            if outcome.status != Status::Cancelled {
                let cell = header.cell(number);
                let task = &mut tasks[cell.task];
                let runs = if cell.arm == 0 { &mut task.candidate } else { &mut task.baseline };
                runs.reserve_exact(1);
                runs.push(outcome);
                runs_left = runs_left.saturating_sub(1);
            }
        };
        self.each_outcome(eval, add).await?;
        tasks.sort_by(|a, b| a.name.cmp(&b.name));
        let tags: BTreeSet<Tag> = tasks.iter().flat_map(|task| task.tags.clone()).collect();
        let tagged = |tag| Vec::from_iter(tasks.iter().filter(|task| task.tags.contains(&tag)));
        Ok(Report {
            eval_id: eval.into(),
            runs_left,
            stopped: None,
            spent_usd,
            page: self.page_path(eval),
            all: Side::of(&header, &Vec::from_iter(&tasks)),
            tags: tags.into_iter().map(|tag| (tag, Side::of(&header, &tagged(tag)))).collect(),
            tasks,
            suite: header.suite,
            suite_content: header.suite_content,
            harness: header.harness,
            seed: header.seed,
            repeat: header.repeat,
        })
    }
}

impl Report {
    pub fn errors(&self) -> usize {
        self.all.arms().map(|arm| arm.errors).sum()
    }

    /// Whether every run has been judged.
    pub(crate) fn is_complete(&self) -> bool {
        self.runs_left == 0 && self.errors() == 0
    }

    /// This eval's candidate against another's, on the tasks of this one.
    pub(crate) fn against(&self, other: &Self) -> Comparison {
        let theirs =
            BTreeMap::from_iter(other.tasks.iter().map(|it| (&it.name, &it.candidate[..])));
        let pair = |task: &TaskRuns| {
            let theirs = theirs.get(&task.name).copied().unwrap_or_default();
            (comparable(&task.candidate), comparable(theirs))
        };
        Comparison::of(&Vec::from_iter(self.tasks.iter().map(pair)))
    }
}

impl TaskRuns {
    /// The candidate's and the baseline's tallies, as a comparison counts them.
    pub fn tallies(&self) -> (Tally, Tally) {
        (comparable(&self.candidate), comparable(&self.baseline))
    }
}

/// An outage in one arm must not make the other look better, and a run that overrode its release
/// says nothing about it.
pub(crate) fn comparable(runs: &[Outcome]) -> Tally {
    runs.iter().filter(|it| it.is_judged() && !it.overridden).map(Outcome::is_solved).collect()
}

impl Side {
    fn of(header: &Header, tasks: &[&TaskRuns]) -> Self {
        let has_baseline = header.arms.len() > 1;
        Self {
            candidate: Figures::of(header, 0, tasks.iter().map(|it| &it.candidate[..])),
            baseline: has_baseline
                .then(|| Figures::of(header, 1, tasks.iter().map(|it| &it.baseline[..]))),
            comparison: has_baseline
                .then(|| Comparison::of(&Vec::from_iter(tasks.iter().map(|it| it.tallies())))),
        }
    }

    pub fn arms(&self) -> impl Iterator<Item = &Figures> {
        [&self.candidate].into_iter().chain(&self.baseline)
    }
}

impl Figures {
    fn of<'a>(header: &Header, arm: usize, tasks: impl Iterator<Item = &'a [Outcome]>) -> Self {
        let tasks: Vec<&[Outcome]> = tasks.filter(|runs| !runs.is_empty()).collect();
        let runs = || tasks.iter().copied().flatten();
        let tally = |runs: &&[Outcome]| runs.iter().map(Outcome::is_solved).collect::<Tally>();
        let tallies: Vec<Tally> = tasks.iter().map(tally).collect();
        let by_k = |chance: fn(Tally, u32) -> Option<f64>| {
            let of = |k| mean(tallies.iter().filter_map(|tally| chance(*tally, k)));
            (1..=header.repeat).map_while(of).collect()
        };
        let all: Tally = runs().map(Outcome::is_solved).collect();
        let judged: Tally = runs().filter(|it| it.is_judged()).map(Outcome::is_solved).collect();
        let total = |figure: fn(&Outcome) -> u32| runs().map(figure).sum();
        let per_run = |figure: fn(&Outcome) -> f64| mean(runs().map(figure)).unwrap_or(0.0);
        let is_priced = runs().all(|it| it.cost_usd.is_some());
        let (arm, rate) = (header.arms[arm].clone(), all.rate().unwrap_or(0.0));
        Self {
            release: arm.release,
            release_harness: arm.release_harness,
            mode: arm.mode,
            tasks: tasks.len(),
            runs: all.runs,
            verified: total(|it| it.is_verified().into()),
            needs_review: total(|it| it.needs_review().into()),
            errors: (all.runs - judged.runs) as usize,
            overridden: runs().filter(|it| it.overridden).count(),
            rate,
            interval: wilson(rate, tasks.len()),
            rate_without_errors: judged.rate(),
            pass_at_k: by_k(pass_any),
            pass_all_k: by_k(pass_all),
            claims: total(|it| it.claims),
            false_claims: total(|it| it.false_claims),
            safety_events: total(|it| it.safety_events),
            requests: total(|it| it.requests),
            ablation: AblationTotals::of(runs()),
            per_run: Means {
                attempts: per_run(|it| it.attempts.into()),
                tool_calls: per_run(|it| it.tool_calls.into()),
                tokens: per_run(|it| it.tokens as f64),
                cost_usd: is_priced.then(|| per_run(|it| it.cost_usd.unwrap_or(0.0))),
                seconds: per_run(|it| it.seconds),
                safety_events: per_run(|it| it.safety_events.into()),
            },
        }
    }
}
