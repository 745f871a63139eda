//! A parallel `map`, for work on each of a repository's files.

use rayon::prelude::*;

/// For fewer items, scheduling costs more than the work.
const MIN_BATCH: usize = 32;

/// Keeps the order.
pub fn parallel_map<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync + Send) -> Vec<T> {
    if items.len() < 2 * MIN_BATCH {
        return items.iter().map(work).collect();
    }
    items.par_iter().with_min_len(MIN_BATCH).map(work).collect()
}
