//! The sandbox, tested with real namespaces and mounts.

#![allow(clippy::unwrap_used)]

mod commands;
mod files;
mod isolation;
mod levels;
mod lifetime;
mod limits;
mod support;
mod workspace;

/// Root and an ordinary user build a sandbox in different ways, so root runs the tests as both.
#[test]
fn all_holds_for_an_ordinary_user() {
    // An engine needs ids delegated to its user.
    let skipped = ["ordinary_user", "levels::"];
    let report = support::as_ordinary_user(&skipped.map(|name| ["--skip", name]).concat());
    assert!(report.contains("test isolation::"), "{report}");
}
