//! Go.

mod controls;
mod events;
mod grammar;
mod modules;
mod runner;
mod sides;
mod syntax;
#[cfg(test)]
mod tests;

use crate::ecosystem::{Absence, Detected, Ecosystem, Imports, Registry, Toolchain};
use crate::machine::Project;
use crate::runner::Role;

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["go"],
    generated: &[".pb.go"],
    grammars: &[grammar::GO],
    project_files: &["go.mod"],
    detectors: &[(20, detect)],
    runners: &[&runner::Go],
    examples: &[("cart/testdata/a.go", Role::Test), ("cart/cart.go", Role::Source)],
    runner_words: &["gotestsum"],
    test_subcommands: &["go"],
    linter_settings: &["golangci."],
    installers: &["go"],
    absences: &[
        Absence::of_package("module lookup disabled by GOPROXY=off|toolchain not available",
            "go: a/b@v1: module lookup disabled by GOPROXY=off"),
        Absence { pattern: r"replacement directory \.\./\S+ does not exist|replaced by \.\./\S+\): reading",
            example: "a.go:3:8: money@v0: replacement directory ../money does not exist",
            remedy: "A module beside the repository is absent from the sandbox. Add its folder to `sandbox.read_only`" }],
    comment: Some("//"),
    suppressions: &["//nolint", "//lint:ignore", "#nosec"],
    manifests: &["**/go.mod", "**/go.sum", "**/go.work", "**/go.work.sum"],
    leftovers: &["/coverage.out", "/cover.out"],
    build_caches: &[("go.mod", &["~/.cache/go-build"])],
    // As `go clean -testcache` does. A cached pass knows nothing of the programs that it started.
    expiring_results: &["(! cd ~/.cache/go-build || echo 9000000000000000000 >testexpire.txt)"],
    imports: Some(Imports {
        manifests: &["go.mod", "go.sum"],
        list: "go list -e -deps -test ./...",
        compile: include_str!("imports.sh"),
    }),
    dependency_folders: &["vendor/**"],
    admitted: &["go.sum", "go.work", "go.work.sum"],
    admitted_beside: &[("go.mod", &["vendor"])],
    registries: &[Registry {
        online: &[("GOPROXY", "https://proxy.golang.org")],
        mirror_variables: &["GOPROXY"],
        ..Registry::at("go", &["proxy.golang.org", "sum.golang.org"])
    }],
    toolchain: Toolchain {
        marks: &["pkg/tool"],
        often_linked: &["go"],
        version_variables: &["GOENV_VERSION"],
        prefix_variables: &["GOROOT"],
        // Not the build cache, which holds what was compiled from ignored and hidden files.
        caches: &[("go", "GOMODCACHE", ("GOPATH", "go"), "pkg/mod")],
        offline: &[("go", "GOPROXY", "off")],
        ..Toolchain::EMPTY
    },
    ..Ecosystem::EMPTY
};

fn detect(project: &Project) -> Option<Detected> {
    // This compiles what the tests import and runs nothing, so that later sandboxes start warm.
    let compile = "go list -e -export -deps -test ./... >/dev/null 2>&1 || true";
    let found = Detected::new("go test ./...", project.first_of(&["go.mod"])?);
    Some(match project.has("vendor/modules.txt") {
        true => found.with_setup(compile, &[]),
        false => found.with_setup(format!("go mod download && ({compile})"), &["@go"]),
    })
}
