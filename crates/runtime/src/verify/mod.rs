//! The verifier: runs the tests in clean rooms, and gathers the evidence for a verdict.

pub mod manifest;
pub mod reports;
pub mod runners;
