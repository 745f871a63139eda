//! How the candidates for one task compare.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Status;
use crate::verdict::{TestCounts, count};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The best first.
    pub candidates: Vec<Candidate>,
    pub disagreements: Vec<Disagreement>,
}

/// One of several runs of a task, as it stood when they were compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    pub run_id: String,
    /// From 1.
    pub number: u32,
    /// Its preset and its model, or `command`.
    pub agent: String,
    pub status: Status,
    pub success: bool,
    /// How its source did on the tests that the others brought. Absent if none was tried.
    pub others_tests: Option<TestCounts>,
    /// Added and removed.
    pub changed_lines: usize,
    pub cost_usd: Option<f64>,
}

/// A test that passes on the candidate that brought it, and not on another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disagreement {
    /// The test's id or, if no runner reported, the files that hold it.
    pub test: String,
    /// The ids of the two runs.
    pub passes_on: String,
    pub fails_on: String,
    pub message: String,
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run_id, number, agent, status, .. } = self;
        write!(f, "{run_id} · candidate {number} · {agent} · {status}")?;
        if let Some(tests) = self.others_tests {
            write!(f, " · the others' tests: {tests}")?;
        }
        write!(f, " · {}", count(self.changed_lines, "changed line"))?;
        match self.cost_usd.filter(|cost| *cost > 0.0) {
            Some(cost) => write!(f, " · ${cost:.2}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passes on {} and not on {}", self.test, self.passes_on, self.fails_on)?;
        // The bar keeps a test's output from passing for donegate's own.
        self.message.lines().take(5).try_for_each(|line| write!(f, "\n  │ {line}"))
    }
}
