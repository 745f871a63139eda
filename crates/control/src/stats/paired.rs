//! Whether one release solves more of the same tasks than another.

use serde::{Deserialize, Serialize};

use super::{ALPHA, Tally, Z, mean};

/// The test rounds differences to steps no finer than one in this, which bounds its work. Rounding
/// treats gains and losses alike, so the test stays exact.
const MAX_STEPS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Better,
    Worse,
    Inconclusive,
}

display_as_serialized!(Verdict);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub verdict: Verdict,
    /// The candidate's share of verified runs less the baseline's, averaged over the tasks.
    pub difference: f64,
    /// Approximate. The verdict rests on the exact test.
    pub interval: [f64; 2],
    /// Two-sided.
    pub p_value: f64,
    /// The tasks with runs in both arms.
    pub tasks: usize,
    pub tasks_better: usize,
    pub tasks_worse: usize,
    pub tasks_left_out: usize,
}

impl Comparison {
    /// Each pair is one task: the candidate's runs, then the baseline's.
    pub fn of(pairs: &[(Tally, Tally)]) -> Self {
        let differences = pairs.iter().filter_map(|(new, old)| Some(new.rate()? - old.rate()?));
        let differences: Vec<f64> = differences.collect();
        let repeats = pairs.iter().map(|(new, old)| new.runs.max(old.runs)).max().unwrap_or(1);
        let scale = f64::from(repeats.min(MAX_STEPS));
        let steps: Vec<i64> = differences.iter().map(|it| (it * scale).round() as i64).collect();
        let (p_value, sum) = (sign_flip_test(&steps), steps.iter().sum::<i64>());
        Self {
            verdict: match p_value <= ALPHA {
                true if sum > 0 => Verdict::Better,
                true => Verdict::Worse,
                false => Verdict::Inconclusive,
            },
            difference: mean(differences.iter().copied()).unwrap_or(0.0),
            interval: interval(&differences),
            p_value,
            tasks: differences.len(),
            tasks_better: differences.iter().filter(|it| **it > 0.0).count(),
            tasks_worse: differences.iter().filter(|it| **it < 0.0).count(),
            tasks_left_out: pairs.len() - differences.len(),
        }
    }
}

/// The exact paired permutation test. Between equal releases, each task's difference is equally
/// likely to have either sign. Returns the chance of a sum at least as far from zero.
fn sign_flip_test(steps: &[i64]) -> f64 {
    let total = |sign| steps.iter().filter(|it| it.signum() == sign).sum::<i64>().unsigned_abs();
    // `chances[n]` is the chance that the losing side sums to n, up to the observed sum.
    let mut chances = vec![0.0; total(1).min(total(-1)) as usize + 1];
    chances[0] = 1.0;
    for size in steps.iter().map(|it| it.unsigned_abs() as usize).filter(|size| *size > 0) {
        for side in (0..chances.len()).rev() {
            let with_it = side.checked_sub(size).map_or(0.0, |rest| chances[rest]);
            chances[side] = f64::midpoint(chances[side], with_it);
        }
    }
    (2.0 * chances.iter().sum::<f64>()).min(1.0)
}

/// The normal interval after adding half a won task, half a lost one and a tie, as Agresti and
/// Min do for paired proportions. Without them, a few tasks that agree would give no width.
fn interval(differences: &[f64]) -> [f64; 2] {
    let n = differences.len() as f64 + 2.0;
    let centre = differences.iter().sum::<f64>() / n;
    let squares = (differences.iter().map(|it| it * it).sum::<f64>() + 1.0) / n;
    let reach = Z * ((squares - centre * centre) / n).sqrt();
    [(centre - reach).max(-1.0), (centre + reach).min(1.0)]
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;

    fn of_five_runs(differences: &[i32]) -> Comparison {
        let tally = |gain: i32| Tally { runs: 5, verified: gain.max(0).unsigned_abs() };
        Comparison::of(&Vec::from_iter(differences.iter().map(|it| (tally(*it), tally(-it)))))
    }

    /// From SciPy 1.17: `permutation_test(permutation_type="samples", n_resamples=inf)`,
    /// `norm.interval` on the padded differences, and `binomtest`.
    #[test]
    fn the_test_and_the_interval_are_scipys() {
        use Verdict::{Better, Inconclusive, Worse};
        #[rustfmt::skip]
        let cases: [(&[i32], _, _, _, _); 5] = [
            (&[5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 0, 0], Better, 0.001953125, 0.43933622494259006, 0.9892352036288385),
            (&[5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], Inconclusive, 1.0, -0.12299007696973005, 0.26584721982687287),
            (&[3, -1, 2, 0, 4, 1, -2, 5, 1, 1], Inconclusive, 0.1015625, -0.04126894977388987, 0.5079356164405565),
            (&[-5, -4, -1, 2, -3, -3, 0, -2, 1, -4, -5, -1], Worse, 0.017578125, -0.6247645449945115, -0.0895211692912028),
            (&[1, -1], Inconclusive, 1.0, -0.5092135803342773, 0.5092135803342773),
        ];
        for (differences, verdict, p_value, low, high) in cases {
            let found = of_five_runs(differences);
            assert_eq!(found.verdict, verdict);
            assert_close(found.p_value, p_value);
            assert_close(found.interval[0], low);
            assert_close(found.interval[1], high);
        }
        let many = [vec![5; 540], vec![-5; 460]].concat();
        assert_close(of_five_runs(&many).p_value, 0.012444146277171799);
    }

    #[test]
    fn a_task_without_runs_on_one_side_is_counted_apart() {
        let solved = Tally { runs: 1, verified: 1 };
        let found = Comparison::of(&[(solved, Tally::default()); 20]);
        assert_eq!(found.verdict, Verdict::Inconclusive);
        assert_eq!(found.tasks, 0);
        assert_eq!(found.tasks_left_out, 20);
    }

    /// The share of 2,000 evals with a verdict. Each release has luck of its own with each task,
    /// which all its repeats share: the case that fools a test on runs.
    fn share_decided(tasks: usize, runs: u32, gain: f64) -> f64 {
        let mut dice = fastrand::Rng::with_seed(7);
        let mut eval = || {
            let mut task = || {
                let ease = dice.f64();
                let mut tally = |gain: f64| {
                    let chance = ease + gain + (dice.f64() - 0.5) * 0.8;
                    (0..runs).map(|_| dice.f64() < chance).collect::<Tally>()
                };
                (tally(gain), tally(0.0))
            };
            Comparison::of(&Vec::from_iter((0..tasks).map(|_| task()))).verdict
        };
        (0..2000).filter(|_| eval() != Verdict::Inconclusive).count() as f64 / 2000.0
    }

    #[test]
    fn equal_releases_are_called_different_at_most_one_time_in_twenty() {
        for (tasks, runs) in [(12, 1), (12, 5), (50, 1), (50, 5)] {
            let share = share_decided(tasks, runs, 0.0);
            println!("equal, {tasks} tasks, {runs} repeats: {share}");
            assert!(share <= ALPHA, "{tasks} tasks, {runs} repeats: {share}");
        }
    }

    #[test]
    fn a_real_gain_is_mostly_found() {
        let share = share_decided(50, 5, 0.25);
        println!("a gain, 50 tasks, 5 repeats: {share}");
        assert!(share > 0.8, "{share}");
    }
}
