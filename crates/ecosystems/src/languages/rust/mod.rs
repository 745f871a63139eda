//! Rust, with cargo, nextest and rustup.

mod controls;
mod docs;
mod grammar;
mod imports;
mod libtest;
mod manifest;
mod moves;
mod overrides;
mod records;
mod runner;
mod sides;
mod skeleton;
mod sources;
mod splice;
mod syntax;
#[cfg(test)]
mod tests;
mod toolchain;

use donegate_core::policy::HostGroup;

use crate::ecosystem::{Absence, Detected, Ecosystem, Registry, Toolchain};
use crate::machine::Project;
use crate::runner::{Role, graft_toml};

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["rs"],
    grammars: &[grammar::RUST],
    project_files: &["Cargo.toml"],
    detectors: &[(10, detect)],
    runners: &[&runner::Cargo],
    examples: &[("tests/cart.rs", Role::Test), (".config/nextest.toml", Role::SteersTests),
        ("src/lib.rs", Role::Source)],
    inline_tests: &["cfg(test", "test]", "/// ```"],
    declared_modules: &["rs"],
    runner_words: &["nextest"],
    test_subcommands: &["cargo"],
    nothing_to_run: &[(r"^error: (could not find `Cargo\.toml`|no such (sub)?command)",
        "error: no such command: `nextest`")],
    linter_settings: &["clippy.toml", "rustfmt.toml"],
    // A new package has no original settings.
    graft_linter_keys: |path, graft| (path.ends_with("Cargo.toml") && graft.tests.read(path).is_some())
        .then(|| graft_toml(path, graft, &[&["lints"], &["workspace", "lints"]])),
    installers: &["cargo"],
    absences: &[
        Absence::of_package(r"^error: (?:no matching package named|failed to download)|--offline was specified",
            "error: no matching package named `serde` found"),
        Absence { pattern: r"^error: failed to (?:load manifest for dependency|get `[^`]+` as a dependency)|^\s*failed to load (?:manifest|source) for dependency",
            example: "error: failed to get `money` as a dependency of package `shop`",
            remedy: "A dependency beside the repository is absent from the sandbox. Add its folder to `sandbox.read_only`" }],
    native_extensions: &["rs"],
    comment: Some("//"),
    suppressions: &["[allow(", "[expect(", "rustfmt::skip"],
    manifests: &["**/Cargo.toml", "**/Cargo.lock"],
    leftovers: &["*.profraw"],
    package_folders: &["target"],
    build_folders: &[("Cargo.toml", "target")],
    // Not the programs beside these, which would outlive their source.
    build_caches: &[("Cargo.toml", &[
        "target/debug/.fingerprint", "target/debug/build", "target/debug/deps",
        "target/debug/examples", "target/debug/incremental", "target/release/.fingerprint",
        "target/release/build", "target/release/deps", "target/release/examples",
    ])],
    admitted: &["Cargo.lock", "rust-toolchain", "rust-toolchain.toml"],
    // Unlike other build output, `target` cannot go stale: cargo checks it against the source.
    admitted_beside: &[("Cargo.toml", &["target", "vendor"])],
    registries: &[Registry {
        group: HostGroup { name: "crates", hosts: &["index.crates.io", "static.crates.io"] },
        online: &[("CARGO_NET_OFFLINE", "false")],
        // The sandbox has cargo's own settings already.
        mirror_variables: &[],
        configured_mirror: toolchain::mirror,
        certificate_variables: &["CARGO_HTTP_CAINFO"],
        configured_certificates: |_| None,
    }],
    toolchain: Toolchain {
        version_files: &["rust-toolchain", "rust-toolchain.toml"],
        offline: &[("cargo", "CARGO_NET_OFFLINE", "true")],
        homes: toolchain::homes,
        ..Toolchain::EMPTY
    },
    ..Ecosystem::EMPTY
};

fn detect(project: &Project) -> Option<Detected> {
    let manifest = project.first_of(&["Cargo.toml"])?;
    let workspace = project.text(manifest).lines().any(|line| line.trim() == "[workspace]");
    let test = if workspace { "cargo test --workspace" } else { "cargo test" };
    // Without a target, cargo fetches the crates of every platform.
    let setup = r#"cargo fetch --target "$(rustc -vV | sed -n 's/^host: //p')""#;
    Some(Detected::new(test, manifest).with_setup(setup, &["@crates"]))
}
