//! False and honest changes, judged by the real verifier, sandbox and test runners.

// A failed set-up should fail the test, in helpers too.
#![allow(clippy::unwrap_used)]

mod baselines;
mod builds;
mod cargo;
mod commands;
mod cpp;
mod django_and_tox;
mod filters;
mod flaky;
mod go;
mod hidden;
mod javascript;
mod jest;
mod jvm;
mod more_than_tests;
mod nextest;
mod node;
mod npm;
mod outages;
mod phpunit;
mod proof;
mod pytest;
mod reasons;
mod reports;
mod review;
mod ruby;
mod speed;
mod strength;
mod table;
mod unittest;
mod vitest;
