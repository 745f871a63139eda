//! The statistics behind every decision. The unit is the task, as its repeats are not independent.

mod betting;
mod paired;
mod success;

pub(crate) use betting::{Direction, Observation, evidence};
pub(crate) use paired::{Comparison, Verdict};
pub(crate) use success::{Tally, pass_all, pass_any, wilson};

/// The significance level of every test.
pub(crate) const ALPHA: f64 = 0.05;
/// The normal distribution's quantile for `1 - ALPHA / 2`.
const Z: f64 = 1.959_963_984_540_054;

pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(n, sum), it| (n + 1.0, sum + it));
    (count > 0.0).then(|| sum / count)
}

#[cfg(test)]
#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-9 * expected.abs() + 1e-14, "{found} is not {expected}");
}
