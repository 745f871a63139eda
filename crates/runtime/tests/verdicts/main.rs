//! False and honest changes, judged by the real verifier, sandbox and test runners.

// A failed set-up should fail the test, in helpers too.
#![allow(clippy::unwrap_used)]

mod cargo;
mod go;
mod jest;
mod nextest;
mod node;
mod npm;
mod baselines;
mod commands;
mod flaky;
mod hidden;
mod more_than_tests;
mod proof;
mod pytest;
mod reports;
mod table;
mod unittest;
mod vitest;
