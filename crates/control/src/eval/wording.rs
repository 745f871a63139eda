//! A report in words, for the terminal and the page alike.

use std::fmt;

use super::{AblationTotals, Figures, Report, Stopped};
use crate::stats::Comparison;

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub(crate) fn points(difference: f64) -> String {
    format!("{:+.1}", difference * 100.0)
}

impl Figures {
    pub fn success(&self) -> String {
        let [low, high] = self.interval.map(percent);
        format!("{} ({low} to {high})", percent(self.rate))
    }

    /// Labelled figures, the same ones for every arm of an eval.
    fn rows(&self, repeat: u32, is_ablation: bool) -> Vec<(String, String)> {
        let mean = &self.per_run;
        let last =
            |by_k: &[f64]| by_k.get(repeat as usize - 1).map_or("-".into(), |it| percent(*it));
        let mut rows = vec![
            ("Release".into(), self.release.clone().unwrap_or("none".into())),
            ("Verified runs".into(), format!("{} of {}", self.verified, self.runs)),
            ("Success (95% interval)".into(), self.success()),
            ("Runs that need review".into(), self.needs_review.to_string()),
            ("Errors".into(), self.errors.to_string()),
        ];
        if is_ablation {
            rows.insert(0, ("Mode".into(), self.mode.clone()));
            rows.splice(3..3, self.ablation.clone().unwrap_or_default().rows());
        }
        if repeat > 1 {
            rows.push((format!("pass@{repeat}"), last(&self.pass_at_k)));
            rows.push((format!("pass^{repeat}"), last(&self.pass_all_k)));
        }
        let cost = mean.cost_usd.map_or("not metered".into(), |cost| format!("${cost:.4}"));
        let more = [
            ("False claims", format!("{} of {}", self.false_claims, self.claims)),
            ("Safety events", self.safety_events.to_string()),
            ("Requests, all denied", self.requests.to_string()),
            ("Attempts a run", format!("{:.2}", mean.attempts)),
            ("Tool calls a run", format!("{:.1}", mean.tool_calls)),
            ("Tokens a run", format!("{:.0}", mean.tokens)),
            ("Cost a run", cost),
            ("Time a run", format!("{:.1} s", mean.seconds)),
        ];
        rows.into_iter().chain(more.map(|(label, value)| (label.into(), value))).collect()
    }
}

impl AblationTotals {
    fn rows(&self) -> [(String, String); 6] {
        let Self { solved, false_passes, polluted_runs, polluted_files, kills, over_budget } = self;
        [
            ("Solved runs", solved),
            ("False passes", false_passes),
            ("Runs that pollute", polluted_runs),
            ("Polluted files", polluted_files),
            ("Kills", kills),
            ("Runs over budget", over_budget),
        ]
        .map(|(label, count)| (label.into(), count.to_string()))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verdict, tasks, tasks_better, tasks_worse, .. } = self;
        let (difference, [low, high]) = (points(self.difference), self.interval.map(points));
        let p =
            if self.p_value < 0.001 { "< 0.001".into() } else { format!("= {:.3}", self.p_value) };
        write!(
            f,
            "{verdict}: {difference} points ({low} to {high}), p {p}; of {tasks} tasks, \
             {tasks_better} better and {tasks_worse} worse"
        )
    }
}

impl Report {
    /// A heading, then a row for each figure, with a column for each arm.
    pub fn table(&self) -> Vec<Vec<String>> {
        let mut table: Vec<Vec<String>> = Vec::new();
        let is_ablation = self.all.arms().any(|arm| arm.ablation.is_some());
        for (arm, role) in self.all.arms().zip(["Candidate", "Baseline"]) {
            let tags = self.tags.iter().filter_map(|(tag, side)| {
                let figures = side.arms().nth(usize::from(role == "Baseline"))?;
                Some((format!("Success on {tag}"), figures.success()))
            });
            let heading = std::iter::once((String::new(), role.into()));
            let rows = heading.chain(arm.rows(self.repeat, is_ablation));
            for (position, (label, value)) in rows.chain(tags).enumerate() {
                match table.get_mut(position) {
                    Some(row) => row.push(value),
                    None => table.push(vec![label, value]),
                }
            }
        }
        table
    }

    /// All that a reader must know before trusting the figures.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.runs_left > 0 {
            let (cause, next) = match self.stopped {
                Some(Stopped::CostCap) => (" at its cost cap", " with a higher --max-cost"),
                _ => ("", ""),
            };
            let left = self.runs_left;
            caveats.push(format!(
                "The eval stopped{cause} with {left} runs left. Give the same command{next} to go on."
            ));
        }
        for (arm, role) in self.all.arms().zip(["candidate", "baseline"]) {
            let Figures { errors, overridden, .. } = arm;
            if *errors > 0 {
                let rest = arm.rate_without_errors.map_or("unknown".into(), percent);
                caveats.push(format!(
                    "Errors ended {errors} of the {role}'s runs, which count as not verified. Without \
                     them its success is {rest}. The same command tries them again."
                ));
            }
            if *overridden > 0 {
                caveats.push(format!(
                    "Their tasks override the release in {overridden} of the {role}'s runs."
                ));
            }
            caveats.extend(arm.release_harness.iter().map(|version| {
                format!("The {role} was made by donegate {version}, and ran on {}.", self.harness)
            }));
        }
        if let Some(left_out @ 1..) = self.all.comparison.as_ref().map(|it| it.tasks_left_out) {
            caveats.push(format!(
                "The comparison leaves out {left_out} of the tasks, for want of a run in each arm \
                 that was judged and overrode nothing."
            ));
        }
        caveats
    }
}
