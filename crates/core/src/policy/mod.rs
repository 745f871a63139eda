//! What an agent may touch and run, decided outside the model.

mod commands;
mod limits;
mod network;
mod paths;
mod programs;
mod rule;
mod script;
mod shell;
mod syntax;
#[cfg(test)]
mod tests;
mod tools;
mod word;
mod wrappers;

pub use commands::{CommandPolicy, Ruling};
pub use network::{BadEntry, Connection, HostGroup, NetworkPolicy, Target};
pub use paths::{Globs, PathPolicy, PathRefusal};
pub use rule::{RuleError, RuleFault};
pub use shell::{ShellScript, SimpleCommand};
pub use tools::ToolPolicy;
