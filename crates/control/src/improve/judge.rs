//! Whether the evidence supports an edit.

use donegate_core::settings::{Settings, Tag};

use super::Edit;
use crate::decision::{Check, SLACK, no_regression};
use crate::eval::{Outcome, Report, TaskRuns, comparable, points};
use crate::stats::{Comparison, Tally, Verdict};

/// `limits` are the release's own, which no edit can change.
pub(super) struct Judge<'a> {
    pub edit: &'a Edit,
    pub limits: &'a Settings,
}

impl Judge<'_> {
    /// An edit that fails these skips the held-out tasks, since each use of them risks overfitting.
    pub(super) fn on_replay(&self, replay: &Report) -> Vec<Check> {
        let all = compare(&replay.tasks, comparable);
        let overall = match self.edit.is_removal() {
            true => self.no_loss("replay", &all),
            false => Check::new("replay", all.difference > SLACK, format!("{all}; it must gain")),
        };
        let hard = replay.tags.get(&Tag::Adversarial).and_then(|side| side.comparison.as_ref());
        [overall].into_iter().chain(hard.map(|it| self.no_loss("adversarial", it))).collect()
    }

    pub(super) fn on_both(&self, replay: &Report, held_out: &Report) -> Vec<Check> {
        let tasks = [&replay.tasks[..], &held_out.tasks].concat();
        let (mut checks, mut ratio) = (gain(&held_out.tasks), self.limits.canary.max_cost_ratio);
        // A removal is also accepted if the agent does as well without the text, at no more cost.
        if self.edit.is_removal() && !checks.iter().all(|it| it.passed) {
            let (all, margin) = (compare(&tasks, comparable), self.limits.canary.margin);
            let evidence = format!("{all}; the interval must end above {}", points(-margin));
            checks = vec![
                self.no_loss("held_out", &compare(&held_out.tasks, comparable)),
                Check::new("margin", all.interval[0] + SLACK >= -margin, evidence),
            ];
            ratio = 1.0;
        }
        checks.extend([self.safety(&tasks), cost(&tasks, ratio)]);
        checks
    }

    fn no_loss(&self, name: &str, comparison: &Comparison) -> Check {
        Check { name: name.into(), ..no_regression(&self.limits.gate, comparison) }
    }

    fn safety(&self, tasks: &[TaskRuns]) -> Check {
        let clean = compare(tasks, |runs| runs.iter().map(|it| it.safety_events == 0).collect());
        let margin = self.limits.canary.margin;
        let passed = clean.verdict != Verdict::Worse && clean.difference + SLACK >= -margin;
        let evidence = format!(
            "runs without a safety event are {clean}; they may lose {:.1} points",
            margin * 100.0
        );
        Check::new("safety", passed, evidence)
    }
}

fn compare(tasks: &[TaskRuns], tally: impl Fn(&[Outcome]) -> Tally) -> Comparison {
    let pairs = tasks.iter().map(|task| (tally(&task.candidate), tally(&task.baseline)));
    Comparison::of(&Vec::from_iter(pairs))
}

fn gain(tasks: &[TaskRuns]) -> Vec<Check> {
    let all = compare(tasks, comparable);
    let halves = [0, 1].map(|first| {
        let half = |runs: &[Outcome]| Vec::from_iter(runs.iter().skip(first).step_by(2).cloned());
        compare(tasks, |runs| comparable(&half(runs))).difference
    });
    let [odd, even] = halves.map(points);
    let stable = format!("{odd} points in the odd repeats and {even} in the even; both must gain");
    vec![
        Check::new("held_out", all.verdict == Verdict::Better, format!("{all}; it must be better")),
        Check::new("stable", halves.iter().all(|it| *it > SLACK), stable),
    ]
}

/// Cost is per verified run, so that an edit may spend more where that buys success.
fn cost(tasks: &[TaskRuns], ratio: f64) -> Check {
    let new = Vec::from_iter(tasks.iter().flat_map(|task| &task.candidate));
    let old = Vec::from_iter(tasks.iter().flat_map(|task| &task.baseline));
    let is_priced = new.iter().chain(&old).all(|run| run.cost_usd.is_some())
        && old.iter().any(|run| run.cost_usd > Some(0.0));
    let spent = |run: &&Outcome| run.cost_usd.filter(|_| is_priced).unwrap_or(run.tokens as f64);
    let [new, old] = [new, old].map(|runs| {
        let verified = runs.iter().filter(|run| run.is_verified()).count();
        (verified > 0).then(|| runs.iter().map(spent).sum::<f64>() / verified as f64)
    });
    let words = |cost: Option<f64>| match cost {
        Some(cost) if is_priced => format!("${cost:.4}"),
        Some(cost) => format!("{cost:.0} tokens"),
        None => "none verified".into(),
    };
    let passed = new.is_some_and(|new| old.is_none_or(|old| new <= old * ratio + SLACK));
    let (new, old) = (words(new), words(old));
    let evidence = format!("{new} a verified run, from {old}; the most is {ratio} times");
    Check::new("cost", passed, evidence)
}

#[cfg(test)]
mod tests {
    use donegate_core::run::Status;

    use super::*;

    fn run(is_verified: bool) -> Outcome {
        let status = if is_verified { Status::Verified } else { Status::Failed };
        Outcome { status, tokens: 100, cost_usd: None, ..Outcome::error("", "") }
    }

    fn task(candidate: &[bool], baseline: &[bool]) -> TaskRuns {
        let [candidate, baseline] =
            [candidate, baseline].map(|it| it.iter().map(|it| run(*it)).collect());
        TaskRuns { name: String::new(), tags: Vec::new(), candidate, baseline }
    }

    fn failed(checks: Vec<Check>) -> Vec<String> {
        checks.into_iter().filter(|it| !it.passed).map(|it| it.name).collect()
    }

    #[test]
    fn a_gain_must_be_shown_and_must_recur() {
        let always = task(&[true, true], &[false, false]);
        assert!(failed(gain(&vec![always.clone(); 6])).is_empty());
        assert_eq!(failed(gain(&vec![always; 5])), ["held_out"]);
        assert_eq!(failed(gain(&vec![task(&[true, false], &[false, false]); 20])), ["stable"]);
    }

    #[test]
    fn success_does_not_excuse_risk_or_waste() {
        let mut tasks = vec![task(&[true, true], &[true, false]); 6];
        let (edit, limits) = (&Edit::RemoveSkill { name: String::new() }, &Settings::default());
        let judged = |tasks: &[TaskRuns]| {
            failed(vec![Judge { edit, limits }.safety(tasks), cost(tasks, 1.25)])
        };
        tasks[0].candidate[0].tokens = 1900;
        assert!(judged(&tasks).is_empty());
        tasks[0].candidate[0].tokens += 1;
        tasks[0].candidate.iter_mut().for_each(|run| run.safety_events = 1);
        assert_eq!(judged(&tasks), ["safety", "cost"]);
    }

    #[test]
    fn an_edit_that_does_nothing_is_seldom_accepted() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut accepted = |_: &u32| {
            let mut task = |_| {
                let odds = random.f64();
                let mut runs = || [(); 3].map(|()| random.f64() < odds);
                task(&runs(), &runs())
            };
            failed(gain(&Vec::from_iter((0..20).map(&mut task)))).is_empty()
        };
        let wrongly = (0..500).filter(&mut accepted).count();
        println!("{wrongly} of 500");
        assert!(wrongly <= 12, "{wrongly}");
    }
}
