//! Events, state machines, policy and the verdict's rule. Nothing here does I/O, reads a clock or
//! draws a random number, and this crate's `clippy.toml` bans the calls that would.
//!
//! A module uses only those before it: `digest`, `text`, `snapshot`, `conversation`, `settings`,
//! `policy`, `verdict`, `agent`, `context`, `event`, `usage`, `thread`, `run`.
//!
//! This crate serves donegate's other crates. Programs use `donegate-runtime`, which re-exports
//! the items that are promised to stay.

/// Displays an enum under its serialised name, so that people and scripts see the same word.
macro_rules! display_as_serialized {
    ($name:ty) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    };
}

pub mod agent;
pub mod context;
pub mod conversation;
pub mod digest;
mod event;
pub mod policy;
pub mod run;
pub mod settings;
pub mod snapshot;
pub mod text;
mod thread;
mod usage;
pub mod verdict;
