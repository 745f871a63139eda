//! The sandbox, tested with real namespaces, mounts and toolchains.

#![allow(clippy::unwrap_used)]

mod commands;
mod discovery;
mod files;
mod isolation;
mod levels;
mod lifetime;
mod limits;
mod support;
mod toolchains;
mod workspace;

/// Root and an ordinary user build a sandbox in different ways, so root runs the tests as both.
#[test]
fn all_holds_for_an_ordinary_user() {
    // The real toolchains may lie in root's home, and an engine needs ids delegated to its user.
    let skipped = ["ordinary_user", "toolchains::", "levels::"];
    let report = support::as_ordinary_user(&skipped.map(|name| ["--skip", name]).concat());
    assert!(report.contains("test isolation::"), "{report}");
}
