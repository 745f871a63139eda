//! What is compiled once, and that nothing else comes with it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::{Proof, Stage, Verdict};

use crate::speed::{dated, listened_to, stages, were_ahead};
use crate::table::{Project, append};

#[test]
fn cargo_keeps_what_the_baseline_compiled_and_nothing_else() {
    let manifest = "[package]\nname = 'prices'\nversion = '1.0.0'\nedition = '2021'\n\
        [dependencies]\nhelper = { path = 'helper' }\n";
    let command = "ls target/left ~/left; cargo test --lib; status=$?; \
        touch target/left ~/left; exit $status";
    let project = crate::cargo::project(command)
        .with("Cargo.toml", manifest)
        .with("helper/Cargo.toml", "[package]\nname = 'helper'\nversion = '1.0.0'\n")
        .with("helper/src/lib.rs", "")
        .with("spare.rs", "");
    let bench = project.bench();
    let got = bench.verify(crate::cargo::FIX);
    assert_eq!(got.verdict, Verdict::Pass, "{}", got.feedback());
    assert!(got.stderr.contains("Compiling prices"), "{}", got.stderr);
    assert!(!got.stderr.contains("Compiling helper"), "{}", got.stderr);
    assert!(!got.stdout.contains("left"), "{}", got.stdout);
    // The fix's build has gone with its sandbox.
    assert_eq!(bench.verify("echo >> spare.rs").findings[0].kind, TestsFailed);

    for unnoticed in ["echo 21 > rate", "ln -sf src/lib.rs spare.rs", "rm spare.rs"] {
        let printed = bench.run_tests(unnoticed, &["taxed"]).stderr;
        assert!(printed.contains("Compiling helper"), "{unnoticed}: {printed}");
    }
}

#[test]
fn a_build_of_source_that_the_baseline_rewrote_is_not_kept() {
    let command = "cargo test --lib; status=$?; sed -i /BUG/d src/lib.rs; exit $status";
    let project = crate::cargo::project(command).set(|it| it.flaky_reruns = 1);
    // The rerun in the same workspace compiles the fix, and a clean room must not find that.
    assert_eq!(project.bench().baseline.targets.first.len(), 1);
}

#[test]
fn go_starts_warm_with_no_old_results_unless_a_header_has_changed() {
    // The second `go` passes the adapter by, as one with a full path would.
    let command = "go test -x -vet=off ./... 2>&1 | grep -o 'compile .* -p shop '; \
        DONEGATE_INSIDE_TEST=1 go test -vet=off ./...";
    let project = go_shop(command);
    let bench = project.bench();
    let printed = |script: &str| bench.run_tests(script, &["TestOne"]).stdout;
    let with_script = printed("echo exit 1 > started.sh");
    assert!(!with_script.contains("compile") && !with_script.contains("(cached)"), "{with_script}");
    assert!(printed("mkdir include; echo > include/shop.h").contains("compile"));
}

fn go_shop(command: &str) -> Project {
    let source =
        "package shop\nimport _ \"encoding/csv\"\nconst Word = \"planted-in-the-first-base\"\n";
    let test = "package shop\nimport \"testing\"\nfunc TestOne(t *testing.T) {}\n";
    let files = [("go.mod", "module shop\ngo 1.18\n"), ("shop.go", source), ("shop_test.go", test)];
    Project::new(command, &files)
}

#[test]
fn a_later_base_gets_gos_compiled_imports_and_nothing_of_an_earlier_one() {
    let command = "cd ~/.cache/go-build && ! test -e left && ! grep -rq 'planted-in-the-first' . && \
        grep -rq encoding/csv . && cd - && go test ./...";
    // A program of the project stands in for `go`, as a version manager's may.
    let wrapper = "#!/bin/sh\nmkdir -p ~/.cache/go-build; touch ~/.cache/go-build/left\n\
        PATH=${PATH#*shop/bin:} exec go \"$@\"\n";
    let mut project = go_shop(command).with("bin/go", wrapper);
    let bin = project.root().join("bin");
    fs::set_permissions(bin.join("go"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    project.settings.sandbox.env.insert("PATH".into(), path);
    let (project, heard) = listened_to(project);
    let stages_of = |project: &Project| {
        let baseline = project.bench().baseline;
        assert_eq!(baseline.exit_code, Some(0), "{}", baseline.output);
        stages(&heard)
    };
    assert_eq!(stages_of(&project), [Stage::Compiling, Stage::Baseline]);
    let project = project.with("shop.go", "package shop\n");
    assert_eq!(stages_of(&project), [Stage::Baseline]);
    // New manifests add to what is there.
    let project = project.with("go.mod", "module shop\ngo 1.17\n");
    assert_eq!(stages_of(&project), [Stage::Compiling, Stage::Baseline]);
}

#[test]
fn go_runs_beside_its_baseline_although_some_files_hold_no_test() {
    let helper = "package shop\nimport \"testing\"\nfunc help(t *testing.T) {}\n";
    let unbuilt =
        "//go:build never\n\npackage shop\nimport \"testing\"\nfunc TestNot(t *testing.T) {}\n";
    let project = go_shop("").with("help_test.go", helper).with("never_test.go", unbuilt);
    let (project, heard) = dated("go test ./...", 3, project);
    let script = append("shop.go", "func Two() int { return 2 }")
        + &append("shop_test.go", "func TestTwo(t *testing.T) { if Two() != 2 { t.Fail() } }");
    let bench = project.bench();
    let got = bench.check(&script);
    assert_eq!((got.proof, got.tests.passed), (Some(Proof::NewTest), 2), "{}", got.feedback());
    let runs = [("1-delivered", Stage::Delivered), ("2-original-tests", Stage::OriginalTests)];
    assert_eq!(were_ahead(&bench, &got, &heard, runs), [true; 2]);
}
