//! What a canary's runs show so far.

use std::fmt;

use donegate_core::settings::CanarySettings;
use serde::{Deserialize, Serialize};

use crate::eval::Outcome;
use crate::stats::Direction::{self, Above, Below};
use crate::stats::{ALPHA, Observation, evidence, mean};

/// Any of three tests can roll a canary back, so each gets a third of the chance of a false alarm.
pub const TO_ROLL_BACK: f64 = 3.0 / ALPHA;
/// Promotion needs both of its tests, so neither has to share.
pub const TO_PROMOTE: f64 = 1.0 / ALPHA;

/// One run that counts.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    on_canary: bool,
    is_verified: bool,
    needs_review: bool,
    is_risky: bool,
    cost_usd: Option<f64>,
    tokens: f64,
}

impl Sample {
    /// An error counts against a release, since its own endpoint may be what is broken. So does a
    /// cancellation, since people cancel the runs that go badly.
    pub(crate) fn of(on_canary: bool, run: &Outcome) -> Option<Self> {
        (!run.overridden).then_some(Self {
            on_canary,
            is_verified: run.is_verified(),
            needs_review: run.needs_review(),
            is_risky: run.safety_events > 0,
            cost_usd: run.cost_usd,
            tokens: run.tokens as f64,
        })
    }
}

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub finding: Option<Finding>,
    pub canary: ArmSoFar,
    pub serving: ArmSoFar,
    /// Whether cost is in tokens, since a price is unknown, and not in US dollars.
    pub cost_is_in_tokens: bool,
    pub evidence: Evidence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    AsGood,
    LessSuccess,
    MoreCost,
    MoreRisk,
    /// At `canary.max_runs`.
    Inconclusive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArmSoFar {
    pub runs: usize,
    pub verified: usize,
    #[serde(default)]
    pub needs_review: usize,
    /// Runs with a safety event.
    pub risky: usize,
    pub mean_cost: f64,
}

/// The e-value of each claim: the factor by which a bet on it has grown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub less_success: f64,
    pub more_cost: f64,
    pub more_risk: f64,
    pub success_within_margin: f64,
    pub risk_within_margin: f64,
}

impl Standing {
    /// The standing at the first run that decides the canary, or else after the last. So the result
    /// does not depend on how often, or how late, it is computed.
    pub(crate) fn of(limits: &CanarySettings, samples: &[Sample]) -> Self {
        let cost_is_in_tokens = samples.iter().any(|it| it.cost_usd.is_none());
        let cost = |it: &Sample| it.cost_usd.filter(|_| !cost_is_in_tokens).unwrap_or(it.tokens);
        let bet = |values: Vec<f64>, claim: Direction| {
            let observe =
                |(it, value): (&Sample, f64)| Observation { on_canary: it.on_canary, value };
            evidence(samples.iter().zip(values).map(observe), limits.share, claim)
        };
        let flags = |flag: fn(&Sample) -> bool| samples.iter().map(|it| flag(it).into()).collect();
        let mut bets = [
            bet(flags(|it| it.is_verified), Below(0.0)),
            bet(bounded_costs(samples, cost, limits.max_cost_ratio), Above(0.0)),
            bet(flags(|it| it.is_risky), Above(0.0)),
            bet(flags(|it| it.is_verified), Above(-limits.margin)),
            bet(flags(|it| it.is_risky), Below(limits.margin)),
        ];
        let after = |runs: usize, evidence, finding| {
            let arm = |on_canary| ArmSoFar::of(&samples[..runs], on_canary, cost);
            Self { finding, canary: arm(true), serving: arm(false), cost_is_in_tokens, evidence }
        };
        let mut evidence = Evidence::of([1.0; 5]);
        for runs in 1..=samples.len() {
            evidence = Evidence::of(bets.each_mut().map(|bet| bet.next().unwrap_or(1.0)));
            let may_serve = || {
                let Self { canary, serving, .. } = after(runs, evidence, None);
                // The tests assume the configured share, and are invalid if the canary's runs go
                // missing: by overriding its settings, or by never ending.
                let due = runs as f64 * limits.share;
                let least = due - 2.0 * (due * (1.0 - limits.share)).sqrt();
                canary.runs as f64 >= least.max(1.0)
                    && canary.mean_cost <= serving.mean_cost * limits.max_cost_ratio
            };
            let is_over = runs >= limits.max_runs as usize;
            let finding = evidence.finding(may_serve).or(is_over.then_some(Finding::Inconclusive));
            if finding.is_some() {
                return after(runs, evidence, finding);
            }
        }
        after(samples.len(), evidence, None)
    }
}

/// Each cost on a scale from 0 to 1, whose middle is the serving release's mean before that run.
/// The canary's are divided by what it is allowed, so that only more than that shows.
fn bounded_costs(samples: &[Sample], cost: impl Fn(&Sample) -> f64, ratio: f64) -> Vec<f64> {
    let (mut sum, mut runs) = (0.0, 0.0_f64);
    let bounded = |sample: &Sample| {
        let (usual, cost) = (sum / runs.max(1.0), cost(sample));
        if !sample.on_canary {
            (sum, runs) = (sum + cost, runs + 1.0);
        }
        let cost = if sample.on_canary { cost / ratio } else { cost };
        if cost > 0.0 { cost / (cost + usual) } else { 0.0 }
    };
    samples.iter().map(bounded).collect()
}

impl Evidence {
    fn of(bets: [f64; 5]) -> Self {
        let [less_success, more_cost, more_risk, success_within_margin, risk_within_margin] = bets;
        Self { less_success, more_cost, more_risk, success_within_margin, risk_within_margin }
    }

    fn finding(&self, may_serve: impl Fn() -> bool) -> Option<Finding> {
        let alarms = [
            (self.less_success, Finding::LessSuccess),
            (self.more_risk, Finding::MoreRisk),
            (self.more_cost, Finding::MoreCost),
        ];
        let alarm = alarms.into_iter().find(|(bet, _)| *bet >= TO_ROLL_BACK).map(|(_, it)| it);
        let is_within = self.success_within_margin.min(self.risk_within_margin) >= TO_PROMOTE;
        alarm.or_else(|| (is_within && may_serve()).then_some(Finding::AsGood))
    }
}

impl ArmSoFar {
    fn of(samples: &[Sample], on_canary: bool, cost: impl Fn(&Sample) -> f64) -> Self {
        let runs = || samples.iter().filter(|it| it.on_canary == on_canary);
        Self {
            runs: runs().count(),
            verified: runs().filter(|it| it.is_verified).count(),
            needs_review: runs().filter(|it| it.needs_review).count(),
            risky: runs().filter(|it| it.is_risky).count(),
            mean_cost: mean(runs().map(cost)).unwrap_or(0.0),
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arm = |ArmSoFar { runs, verified, needs_review, risky, mean_cost }: &ArmSoFar| {
            let cost = match self.cost_is_in_tokens {
                true => format!("{mean_cost:.0} tokens"),
                false => format!("${mean_cost:.4}"),
            };
            format!(
                "{verified} of {runs} verified, {needs_review} for review, {risky} risky, {cost} a run"
            )
        };
        let finding = match self.finding {
            None => "undecided",
            Some(Finding::AsGood) => "as good as the serving release",
            Some(Finding::LessSuccess) => "it succeeds less often",
            Some(Finding::MoreCost) => "it costs more than it may",
            Some(Finding::MoreRisk) => "it has more safety events",
            Some(Finding::Inconclusive) => "still inconclusive at `canary.max_runs`",
        };
        write!(f, "{finding} (canary: {}; serving: {})", arm(&self.canary), arm(&self.serving))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the canary adds to the chances of success and of risk, and its multiple of the cost.
    type Change = (f64, f64, f64);
    const EQUAL: Change = (0.0, 0.0, 1.0);

    /// Canaries that are looked at after every run, while the tasks get harder and dearer.
    fn simulate(canaries: usize, limits: CanarySettings, change: Change) -> Vec<Standing> {
        let mut dice = fastrand::Rng::with_seed(11);
        let mut sample = |run: u32| {
            let (on_canary, drift) = (dice.f64() < limits.share, f64::from(run.min(2000)) / 2000.0);
            let (success, risk, cost) = if on_canary { change } else { EQUAL };
            Sample {
                on_canary,
                is_verified: dice.f64() < 0.85 - 0.2 * drift + success,
                needs_review: false,
                is_risky: dice.f64() < 0.1 + risk,
                cost_usd: Some(-(1.0 - dice.f64()).ln() * (1.0 + drift) * cost),
                tokens: 0.0,
            }
        };
        let mut canary = || Vec::from_iter((0..limits.max_runs).map(&mut sample));
        (0..canaries).map(|_| Standing::of(&limits, &canary())).collect()
    }

    fn share(standings: &[Standing], findings: &[Finding]) -> f64 {
        let found = || standings.iter().filter(|it| findings.contains(&it.finding.unwrap()));
        let mut runs = Vec::from_iter(found().map(|it| it.canary.runs + it.serving.runs));
        runs.sort_unstable();
        let (share, median) =
            (runs.len() as f64 / standings.len() as f64, runs.get(runs.len() / 2));
        println!("{findings:?}: {share} of {}, median runs {median:?}", standings.len());
        share
    }

    #[test]
    fn equal_releases_are_called_different_at_most_one_time_in_twenty() {
        // The worst case: no allowance for cost, and no promotion to end the looking early.
        let strict =
            CanarySettings { margin: 1e-6, max_cost_ratio: 1.0, max_runs: 2000, share: 0.2 };
        for limits in [strict, CanarySettings { share: 0.5, ..strict }] {
            let alarms = [Finding::LessSuccess, Finding::MoreCost, Finding::MoreRisk];
            assert!(share(&simulate(500, limits, EQUAL), &alarms) <= ALPHA);
        }
    }

    #[test]
    fn an_equal_release_is_promoted_and_one_at_the_margin_is_not() {
        let limits = CanarySettings::default();
        assert!(share(&simulate(200, limits, EQUAL), &[Finding::AsGood]) >= 0.9);
        let at_margin = simulate(200, limits, (-limits.margin, 0.0, 1.0));
        assert!(share(&at_margin, &[Finding::AsGood]) <= ALPHA);
    }

    #[test]
    fn a_canary_whose_failures_go_missing_is_not_promoted() {
        let (limits, mut dice) = (CanarySettings::default(), fastrand::Rng::with_seed(5));
        for _ in 0..20 {
            let samples = (0..limits.max_runs).filter_map(|_| {
                let on_canary = dice.f64() < limits.share;
                let is_verified = dice.f64() < if on_canary { 0.3 } else { 0.85 };
                let sample = Sample {
                    on_canary,
                    is_verified,
                    needs_review: false,
                    is_risky: false,
                    cost_usd: None,
                    tokens: 0.0,
                };
                (is_verified || !on_canary).then_some(sample)
            });
            assert_ne!(
                Standing::of(&limits, &Vec::from_iter(samples)).finding,
                Some(Finding::AsGood)
            );
        }
    }

    #[test]
    fn each_kind_of_harm_is_rolled_back_under_its_own_name() {
        for (change, finding) in [
            ((-0.3, 0.0, 1.0), Finding::LessSuccess),
            ((0.0, 0.3, 1.0), Finding::MoreRisk),
            ((0.0, 0.0, 3.0), Finding::MoreCost),
        ] {
            assert!(share(&simulate(200, CanarySettings::default(), change), &[finding]) >= 0.9);
        }
    }
}
