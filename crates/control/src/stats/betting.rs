//! An anytime-valid sequential test (testing by betting), which may be read after every run.
//!
//! Runs are dealt to the canary by chance, at a known share. Each outcome, weighted by its arm's
//! share, is then an unbiased estimate of the difference between the arms, whatever tasks come in.
//! We bet on that estimate. If the claim is false the bet cannot be expected to gain, so by Ville's
//! inequality the stake ever grows `1 / alpha` times with a chance of `alpha` at most.

/// The test averages these betting strategies, each of which stakes a fixed fraction per run. Large
/// fractions find a large difference quickly, and small ones can find a small one.
const BET_FRACTIONS: [f64; 6] = [0.9, 0.5, 0.25, 0.12, 0.06, 0.02];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Observation {
    pub(crate) on_canary: bool,
    /// From 0 to 1.
    pub(crate) value: f64,
}

/// A claim about the canary's mean less the serving release's.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Direction {
    Above(f64),
    Below(f64),
}

/// The factor by which betting on the claim has grown the stake, after each observation.
pub(crate) fn evidence(
    observations: impl IntoIterator<Item = Observation>,
    share: f64,
    claim: Direction,
) -> impl Iterator<Item = f64> {
    let (sign, bound) = match claim {
        Direction::Above(bound) => (1.0, bound),
        Direction::Below(bound) => (-1.0, bound),
    };
    let (mut logs, mut serving_sum, mut serving_runs) = ([0.0; BET_FRACTIONS.len()], 0.5, 1.0);
    observations.into_iter().map(move |Observation { on_canary, value }| {
        // Any centre that is known before the run leaves the estimate unbiased.
        let centre = serving_sum / serving_runs;
        let gain = |on_canary, value: f64| {
            let weight = if on_canary { 1.0 / share } else { -1.0 / (1.0 - share) };
            sign * (weight * (value - centre) - bound)
        };
        let extremes = [gain(true, 0.0), gain(true, 1.0), gain(false, 0.0), gain(false, 1.0)];
        let worst_loss = -extremes.into_iter().fold(-0.1, f64::min);
        for (log, fraction) in logs.iter_mut().zip(BET_FRACTIONS) {
            *log += (fraction * gain(on_canary, value) / worst_loss).ln_1p();
        }
        if !on_canary {
            (serving_sum, serving_runs) = (serving_sum + value, serving_runs + 1.0);
        }
        // Capped, since JSON has no infinity.
        logs.iter().map(|log| log.min(50.0).exp()).sum::<f64>() / BET_FRACTIONS.len() as f64
    })
}
