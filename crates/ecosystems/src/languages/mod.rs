//! One folder a language, and the queries that span them all.

mod commands;
pub(crate) mod cpp;
mod dotnet;
mod go;
mod javascript;
mod jvm;
pub(crate) mod make;
mod other;
mod php;
mod python;
mod ruby;
mod rust;

use std::path::Path;
use std::sync::LazyLock;

use donegate_core::policy::HostGroup;
use regex::Regex;

use crate::ecosystem::Ecosystem;
use crate::files::pattern;
use crate::runner::Runner;
pub use commands::detect_commands;

pub static ECOSYSTEMS: &[Ecosystem] = &[
    python::ECOSYSTEM,
    rust::ECOSYSTEM,
    go::ECOSYSTEM,
    javascript::ECOSYSTEM,
    jvm::ECOSYSTEM,
    ruby::ECOSYSTEM,
    php::ECOSYSTEM,
    cpp::ECOSYSTEM,
    dotnet::ECOSYSTEM,
    make::ECOSYSTEM,
    other::ECOSYSTEM,
];

/// One list of every ecosystem, joined: `facts(|it| it.manifests)`.
pub fn facts<T: Copy + 'static>(list: fn(&Ecosystem) -> &'static [T]) -> impl Iterator<Item = T> {
    ECOSYSTEMS.iter().flat_map(list).copied()
}

pub fn has_fact(list: fn(&Ecosystem) -> &'static [&'static str], name: impl AsRef<Path>) -> bool {
    facts(list).any(|listed| name.as_ref().as_os_str() == listed)
}

pub fn runners() -> impl Iterator<Item = &'static dyn Runner> {
    facts(|it| it.runners)
}

/// The registries' hosts, for a network policy.
pub fn host_groups() -> Vec<HostGroup> {
    facts(|it| it.registries).map(|registry| registry.group).collect()
}

/// Whether a tool says that it has nothing to run. These tools have no exit status for that.
pub fn found_nothing_to_run(output: &str) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        let signs = Vec::from_iter(facts(|it| it.nothing_to_run).map(|(sign, _)| sign));
        pattern(&format!("(?m){}", signs.join("|")))
    });
    SIGNS.is_match(output)
}
