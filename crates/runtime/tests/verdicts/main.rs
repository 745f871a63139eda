//! False and honest changes, judged by the real verifier, sandbox and test runners.

// A failed set-up should fail the test, in helpers too.
#![allow(clippy::unwrap_used)]

mod jest;
mod node;
mod npm;
mod pytest;
mod table;
mod unittest;
mod vitest;
