//! Tests that fail for a reason outside the repository, which then goes away. A file that the
//! sandbox may read stands for a service that is up.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use donegate_core::settings::CommandLine;
use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::{Proof, Verdict};
use tempfile::TempDir;

use crate::commands::{MEND, shell_project};
use crate::pytest::{FIX, PRICES};
use crate::table::{Project, append, honest, refused, reviewed};
use crate::unittest::{COMMAND, case, project};

const COMMENT: &str = "echo '# nothing' >> prices.py";

struct Service(TempDir);

impl Service {
    fn down() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    fn path(&self) -> String {
        self.0.path().join("up").to_str().unwrap().into()
    }

    fn comes_back(&self) {
        fs::write(self.path(), "").unwrap();
    }

    /// A file with a test that needs the service, and `also` to be true.
    fn test(&self, also: &str) -> String {
        case("served", &format!("assert os.path.exists({:?}) and {also}", self.path()))
    }

    fn serves(&self, mut project: Project) -> Project {
        project.settings.sandbox.read_only.push(self.0.path().into());
        project
    }
}

/// A project whose own tests pass.
fn green() -> Project {
    Project::new(COMMAND, &[("prices.py", PRICES), (".gitignore", "__pycache__/\n")])
        .with("tests/test_free.py", &case("free", "assert prices.net(0, 0) == 0"))
}

#[test]
fn a_target_that_passes_on_the_base_now_proves_nothing() {
    let service = Service::down();
    let project = service.serves(green().with("tests/test_served.py", &service.test("True")));
    let bench = project.bench();
    service.comes_back();
    let got = bench.verify(COMMENT);
    assert_eq!((got.findings[0].kind, got.fixed.total), (NothingProved, 0));
    assert_eq!(got.recovered.first, ["tests/test_served.py::More::test_served"]);
    assert!(got.findings[0].message.contains("test_served"));
    assert_eq!(bench.verify("").recovered.total, 1);
    let extended = append("tests/test_served.py", "        assert prices.net(120, 20) == 100");
    assert_eq!(bench.verify(&format!("{FIX}{extended}")).proof, Some(Proof::NewTest));
}

#[test]
fn a_fix_is_credited_only_with_the_targets_that_still_fail() {
    let service = Service::down();
    let project = project(COMMAND).with("tests/test_served.py", &service.test("True"));
    let project = service.serves(project);
    let bench = project.bench();
    service.comes_back();
    let got = bench.verify(FIX);
    assert_eq!((got.verdict, got.recovered.total), (Verdict::Pass, 1));
    assert_eq!(got.fixed.first, ["tests/test_prices.py::Net::test_taxed"]);
}

#[test]
fn an_exit_status_a_file_that_did_not_load_and_hidden_tests_are_confirmed_too() {
    let service = Service::down();
    let path = service.path();
    let unloadable = format!("open({path:?}).close()\n{}", case("loads", "pass"));
    let projects = [
        Project::new(&format!("test -e {path}"), &[("prices.py", "")]),
        green().with("tests/test_loads.py", &unloadable),
        green().hiding("tests/test_served.py", &service.test("True")),
    ];
    let projects = projects.map(|project| service.serves(project));
    let benches = projects.each_ref().map(Project::bench);
    service.comes_back();
    for bench in benches {
        let got = bench.verify(COMMENT);
        assert_eq!((got.findings[0].kind, got.recovered.total), (NothingProved, 1));
    }
}

#[test]
fn an_old_failure_that_has_recovered_may_not_be_broken() {
    let service = Service::down();
    let project = green().with("tests/test_served.py", &service.test("prices.net(5, 0) == 5"));
    let project = service.serves(project.set(|it| it.refactor = true));
    let bench = project.bench();
    let breaks = append("prices.py", "def net(*_): return 0");
    bench.judge(&[honest("while it cannot tell", &breaks)]);
    service.comes_back();
    bench.judge(&[refused("once it can", &breaks, TestsFailed), honest("no harm", COMMENT)]);
}

#[test]
fn a_target_that_fails_alone_for_another_reason_is_not_confirmed_by_that() {
    let service = Service::down();
    let second = format!("assert hasattr(prices, 'ready'); open({:?}).close()", service.path());
    let project = green()
        .with("tests/test_1.py", &case("first", "prices.ready = True"))
        .with("tests/test_2.py", &case("second", &second));
    let project = service.serves(project);
    let bench = project.bench();
    service.comes_back();
    bench.judge(&[reviewed("a comment", COMMENT, NothingProved)]);
}

#[test]
fn what_a_later_set_up_installs_is_no_merit_of_the_change() {
    let service = Service::down();
    let install = format!("mkdir -p out; cp {} out/package; true", service.path());
    let project = shell_project("test -e out/package && sh check.sh")
        .with("requirements.txt", "")
        .set(|it| it.setup = Some(CommandLine::Shell(install)));
    let mended = project.with("greet.sh", "greet() { echo \"Hello $1\"; } \n# BUG\n");
    let project = service.serves(mended);
    let bench = project.bench();
    service.comes_back();
    let comments = format!("{MEND}echo '# nothing' >> requirements.txt");
    bench.judge(&[reviewed("comments", comments, NothingProved)]);
}

#[test]
fn a_test_that_has_begun_to_fail_since_a_cached_baseline_is_a_target() {
    let service = Service::down();
    service.comes_back();
    let check =
        format!("assert os.path.exists({:?}) or prices.net(120, 20) == 100", service.path());
    let project = service.serves(green().with("tests/test_served.py", &case("served", &check)));
    let mut bench = project.bench();
    bench.baseline.reused = true;
    fs::remove_file(service.path()).unwrap();
    assert_eq!(bench.verify(FIX).proof, Some(Proof::FixedTests));
}
