//! The job for GitLab, and the pre-push hook under the real pre-commit.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::runs::assert_has;
use crate::support::{Ended, Machine, shop};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn fixed_shop() -> Machine {
    let settings = ("donegate.toml", "verify.command = 'sh test.sh'\n");
    let mut machine = Machine::with_shop(&[settings]).with_fix();
    let binaries = Path::new(env!("CARGO_BIN_EXE_donegate")).parent().unwrap();
    machine.set("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    machine
}

fn own_file(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

#[test]
fn the_gitlab_job_reports_each_item_on_its_line() {
    let machine = fixed_shop();
    let base = machine.git(&["rev-parse", "HEAD"]);
    machine.shell_in("repo", shop::RESTATE);
    machine.git(&["commit", "-qam", "Halve the discount"]);
    let template = own_file("packaging/gitlab/donegate.yml");
    let script = template.split_once("- |\n").unwrap().1.split_once("\n  artifacts:").unwrap().0;
    let mut job = machine.program("sh");
    job.args(["-ec", script]).current_dir(machine.path("repo"));
    job.env("CI_MERGE_REQUEST_DIFF_BASE_SHA", base.trim()).env("DONEGATE_FLAGS", "--allow-review");
    Ended::of(&mut job).exits(0);
    let report: Value = serde_json::from_str(&machine.read("repo/donegate-report.json")).unwrap();
    assert_eq!(report[0]["check_name"], "donegate/test_changed");
    assert_eq!(report[0]["location"], json!({"path": "test.sh", "lines": {"begin": 3}}));
    assert_has(&machine.read("repo/donegate-summary.md"), "## Needs review");
}

#[test]
fn a_push_is_judged_by_its_commits_and_not_by_the_working_tree() {
    let machine = fixed_shop();
    machine.write("hooks/.pre-commit-hooks.yaml", own_file(".pre-commit-hooks.yaml"));
    machine.write_program("hooks/packaging/pre-push", &own_file("packaging/pre-push"));
    machine.git(&["-C", "../hooks", "init", "-q"]);
    machine.git(&["-C", "../hooks", "add", "-A"]);
    machine.git(&["-C", "../hooks", "commit", "-qm", "Start"]);
    machine.git(&["-C", "../hooks", "tag", "v1"]);
    let hooks = json!({"repo": machine.path("hooks"), "rev": "v1", "hooks": [{"id": "donegate"}]});
    machine.write("repo/.pre-commit-config.yaml", json!({"repos": [hooks]}).to_string());
    machine.git(&["add", "-A"]);
    machine.git(&["commit", "-qm", "Judge pushes"]);
    machine.git(&["clone", "-q", "--bare", ".", "../origin"]);
    machine.shell_in("repo", "git remote add origin ../origin; pre-commit install -t pre-push");
    let push = || Ended::of(machine.program("git").args(["-C", "repo", "push", "origin", "main"]));

    fs::rename(machine.path("repo/checkout.sh"), machine.path("repo/total.sh")).unwrap();
    machine.write("repo/checkout.sh", ". ./total.sh\n");
    machine.git(&["commit", "-qam", "Move the total, and forget its new file"]);
    assert_has(&push().exits(1).stdout, "Not verified");
    machine.git(&["add", "-A"]);
    machine.git(&["commit", "-qm", "Add the file"]);
    assert_has(&push().exits(0).stdout, "Needs review");
}
