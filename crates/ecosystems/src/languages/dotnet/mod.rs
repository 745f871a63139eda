//! .NET.

mod grammar;
mod runner;

use crate::ecosystem::{Ecosystem, HOME, Registry, Toolchain};
use crate::runner::Role;

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["cs"],
    runners: &[&runner::DOTNET],
    examples: &[("Shop.Tests/CartTests.cs", Role::Test), ("Shop/Cart.cs", Role::Source)],
    test_subcommands: &["dotnet"],
    comment: Some("//"),
    manifests: &["**/*.{cs,fs}proj", "**/Directory.Packages.props", "**/packages.lock.json"],
    registries: &[Registry::at("nuget", &["api.nuget.org"])],
    toolchain: Toolchain {
        caches: &[("dotnet", "NUGET_PACKAGES", HOME, ".nuget/packages")],
        ..Toolchain::EMPTY
    },
    grammars: &[grammar::C_SHARP],
    ..Ecosystem::EMPTY
};
