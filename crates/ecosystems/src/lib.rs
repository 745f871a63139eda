//! All that donegate knows of programming languages. The crate does no I/O: callers lend it a tree
//! as [`Files`], or the user's computer as a [`Machine`].
//!
//! Each folder of `languages` holds one [`Ecosystem`] and its [`Runner`] adapters. To add a
//! language, add a folder and list it in `languages/mod.rs`. The [`Classifier`] decides whether a
//! file is a test, steers the tests or is source.

mod alteration;
mod arguments;
mod classify;
mod ecosystem;
mod files;
mod generated;
mod installed;
mod languages;
mod locate;
mod machine;
mod names;
mod reach;
pub mod reports;
mod runner;
mod services;
pub mod symbols;
pub mod syntax;
#[cfg(test)]
mod tests;

pub use classify::{
    Class, Classifier, Reason, is_code, is_documentation, role_by_path, side_for_check,
};
pub use ecosystem::{Detected, Ecosystem, Registry, Toolchain};
pub use files::{Files, Overlay, normal, pattern, text};
pub use generated::is_generated;
pub use installed::{
    absence_in, is_built_extension, is_native_source, stale_dependencies, stale_locks,
};
pub use languages::{
    ECOSYSTEMS, detect_commands, facts, found_nothing_to_run, has_fact, host_groups, runners,
};
pub use locate::{TestLines, comment_mark, without_comment};
pub use machine::{Machine, Need};
pub use names::Hint;
pub use reach::Reach;
pub use runner::{Direction, Graft, Probe, Reports, Role, Runner, Side, Suite};
pub use services::{NamedService, Service, detect_services};
