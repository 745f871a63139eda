//! Checking a release against its own thresholds, and against the serving release.

use std::sync::Arc;

use donegate_core::settings::GateSettings;

pub use crate::decision::Gate;
use crate::decision::{Check, Ruling, SLACK, no_regression};
use crate::eval::{Arm, EvalOptions, Mode, Plan, Report, Stopped, percent};
use crate::release::Release;
use crate::suite::Suite;
use crate::{Control, ControlError, Result};

impl Control {
    /// Runs the release's suite and records the decision, whichever way it goes.
    pub async fn gate(
        &self,
        mode: Arc<dyn Mode>,
        release: &Release,
        options: EvalOptions,
        by: &str,
    ) -> Result<(Gate, Report)> {
        let arm = |release| Arm { mode: mode.clone(), ..Arm::of(Some(release)) };
        let limits = release.content.pins.read()?.gate;
        let (mut suite, candidate) = (self.pinned_suite(release)?, arm(self.pin(release)?));
        let rollout = self.rollout(&release.content.name).await?;
        let against = rollout.serving().filter(|id| *id != release.id).map(str::to_owned);
        let is_waived = options.alone && against.is_some();
        let baseline = match against.as_ref().filter(|_| !is_waived) {
            Some(id) => Some(arm(self.pin(&self.release(id).await?)?)),
            None => None,
        };
        let tasks_left_out =
            self.leave_out_overriding(&mut suite, &candidate, baseline.as_ref())?;
        let plan = Plan { suite, candidate, baseline, repeat: limits.repeat, seed: 0 };
        let report = self.eval(plan, options).await?;
        self.pinned_suite(release)?;
        let mut checks = judge(&limits, &report);
        if is_waived {
            let evidence = format!("not compared, by the choice of {by}");
            checks.push(Check::new("max_regression", true, evidence));
        }
        let passed = checks.iter().all(|check| check.passed);
        let gate =
            Gate { passed, against, eval_id: report.eval_id.clone(), checks, tasks_left_out };
        // An eval that was broken off says nothing, and must not undo an earlier pass.
        if report.stopped != Some(Stopped::Cancelled) {
            self.add_decision(&release.content.name, &release.id, Ruling::Gate(gate.clone()), by)
                .await?;
        }
        Ok((gate, report))
    }

    pub(crate) fn pinned_suite(&self, release: &Release) -> Result<Suite> {
        let id = &release.id;
        let Some(folder) = release.content.pins.read()?.gate.suite else {
            return Err(ControlError::WrongCall(format!(
                "release {id} has no suite. Create one with `suite = \"DIR\"` under [gate]"
            )));
        };
        let suite = self.suite(&folder)?;
        if Some(suite.content) != release.content.suite {
            return Err(ControlError::WrongCall(format!(
                "a task, a repository or a hidden test of {} has changed since release {id} pinned \
                 it. Undo that, or pin the new suite with `donegate release create {} --from {id}`",
                folder.display(),
                release.content.name
            )));
        }
        Ok(suite)
    }

    pub(crate) fn leave_out_overriding(
        &self,
        suite: &mut Suite,
        arm: &Arm,
        serving: Option<&Arm>,
    ) -> Result<Vec<String>> {
        let (mut left_out, mut keys) = (Vec::new(), Vec::new());
        for task in std::mem::take(&mut suite.tasks) {
            match self.settings_for(&task, arm)?.release.filter(|it| !it.overrides.is_empty()) {
                Some(mark) => {
                    keys = Vec::from_iter(mark.overrides);
                    // Otherwise a release could pass by getting the tasks that it fails left out.
                    let theirs = serving.map(|it| self.settings_for(&task, it)).transpose()?;
                    if theirs.and_then(|it| it.release).is_some_and(|it| it.overrides.is_empty()) {
                        return Err(ControlError::Refused(format!(
                            "task {} counts for the release that this one must beat, but overrides \
                             this one's {}. Take that out of the task or of the release",
                            task.name,
                            keys.join(", ")
                        )));
                    }
                    left_out.push(task.name);
                }
                None => suite.tasks.push(task),
            }
        }
        if suite.tasks.is_empty() {
            return Err(ControlError::Refused(format!(
                "every task overrides what the release pins, such as {}, so none is evidence about \
                 it. Take those keys out of the tasks",
                keys.join(", ")
            )));
        }
        Ok(left_out)
    }
}

fn judge(limits: &GateSettings, report: &Report) -> Vec<Check> {
    let at_least = |name: &str, rate: Option<f64>, least: f64| {
        let found = rate.map_or("no task has the tag".into(), percent);
        let passed = rate.is_some_and(|rate| rate + SLACK >= least);
        Check::new(name, passed, format!("{found}; the least is {}", percent(least)))
    };
    let at_most = |name: &str, mean: Option<f64>, most: f64| {
        let found = mean.map_or("a model's price is unknown".into(), |it| format!("{it:.4} a run"));
        let passed = mean.is_some_and(|it| it <= most + SLACK);
        Check::new(name, passed, format!("{found}; the most is {most}"))
    };
    let (candidate, mean) = (&report.all.candidate, &report.all.candidate.per_run);
    let mut whole = format!("runs left: {}; errors: {}", report.runs_left, report.errors());
    if report.errors() > 0 && report.all.baseline.is_some() {
        whole += ". If the serving release can no longer run, gate with --alone";
    }
    let mut checks = vec![
        Check::new("complete", report.is_complete(), whole),
        at_least("min_success", Some(candidate.rate), limits.min_success),
    ];
    checks.extend(limits.min_success_by_tag.iter().map(|(tag, least)| {
        let rate = report.tags.get(tag).map(|side| side.candidate.rate);
        at_least(&format!("min_success_by_tag.{tag}"), rate, *least)
    }));
    checks.extend(report.all.comparison.iter().map(|it| no_regression(limits, it)));
    checks.extend(limits.max_cost_usd.map(|most| at_most("max_cost_usd", mean.cost_usd, most)));
    let safety = Some(mean.safety_events);
    checks.extend(limits.max_safety_events.map(|most| at_most("max_safety_events", safety, most)));
    checks
}
