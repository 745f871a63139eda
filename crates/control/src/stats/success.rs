//! How often one release succeeds.

use super::Z;

/// The runs of one task under one release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub runs: u32,
    pub verified: u32,
}

impl Tally {
    pub fn rate(self) -> Option<f64> {
        (self.runs > 0).then(|| f64::from(self.verified) / f64::from(self.runs))
    }
}

impl FromIterator<bool> for Tally {
    fn from_iter<I: IntoIterator<Item = bool>>(runs: I) -> Self {
        runs.into_iter().fold(Self::default(), |tally, is_verified| Self {
            runs: tally.runs + 1,
            verified: tally.verified + u32::from(is_verified),
        })
    }
}

/// Wilson's 95% interval. A task's share of verified runs varies no more than one run does, so
/// with the number of tasks it holds however alike the repeats are.
pub(crate) fn wilson(rate: f64, tasks: usize) -> [f64; 2] {
    let (n, z2) = (tasks as f64, Z * Z);
    let centre = (rate * n + z2 / 2.0) / (n + z2);
    let reach = Z * (rate * (1.0 - rate) * n + z2 / 4.0).sqrt() / (n + z2);
    [(centre - reach).clamp(0.0, rate), (centre + reach).clamp(rate, 1.0)]
}

/// pass^k: the chance that `k` of the task's runs, drawn without replacement, are all verified.
pub(crate) fn pass_all(Tally { runs, verified }: Tally, k: u32) -> Option<f64> {
    let draw = |taken| f64::from(verified.saturating_sub(taken)) / f64::from(runs - taken);
    (k <= runs).then(|| (0..k).map(draw).product())
}

/// pass@k: the chance that any of `k` runs is verified.
pub(crate) fn pass_any(Tally { runs, verified }: Tally, k: u32) -> Option<f64> {
    pass_all(Tally { runs, verified: runs - verified }, k).map(|all_fail| 1.0 - all_fail)
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;

    /// From SciPy 1.17: `binomtest(k, n).proportion_ci(method="wilson")`.
    #[test]
    fn the_interval_is_scipys() {
        for (k, n, low, high) in [
            (0.0, 12, 0.0, 0.24249400665524085),
            (2.0, 12, 0.04696514218385381, 0.4480308622529734),
            (12.0, 12, 0.7575059933447592, 1.0),
            (81.0, 263, 0.2552885198782742, 0.36620957698280004),
            (1.0, 1, 0.20654931437723745, 1.0),
        ] {
            let found = wilson(k / n as f64, n);
            assert_close(found[0], low);
            assert_close(found[1], high);
        }
    }

    /// From SciPy 1.17: `sf(0)` and `pmf(k)` of `hypergeom(runs, verified, k)`.
    #[test]
    fn the_chances_of_passing_are_scipys() {
        for (runs, verified, k, any, all) in [
            (5, 2, 1, 0.4, 0.4),
            (5, 2, 3, 0.9, 0.0),
            (5, 3, 3, 1.0, 0.1),
            (10, 7, 4, 1.0, 0.16666666666666666),
            (200, 120, 20, 0.9999999978090339, 1.825883135140137e-05),
        ] {
            assert_close(pass_any(Tally { runs, verified }, k).unwrap(), any);
            assert_close(pass_all(Tally { runs, verified }, k).unwrap(), all);
        }
        assert_eq!(pass_any(Tally { runs: 2, verified: 2 }, 3), None);
    }
}
