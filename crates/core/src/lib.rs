//! The pure heart of donegate. Nothing here does I/O, reads a clock or draws a random number.
//!
//! This crate serves donegate's other crates. Programs use `donegate-runtime`, which re-exports
//! the items that are promised to stay.

pub mod agent;
pub mod context;
pub mod conversation;
pub mod digest;
pub mod policy;
pub mod run;
pub mod settings;
pub mod snapshot;
pub mod text;
pub mod verdict;
