//! The filter of `run_tests` keeps the other tests from running, and loses none that it names.

use crate::table::Project;

#[test]
fn go_runs_only_the_wanted_tests() {
    let tests = r#"package shop
import "testing"
func TestOne(t *testing.T) { t.Run("TestInner", func(*testing.T) {}) }
func TestTwo(t *testing.T) { t.Error("two ran") }
"#;
    let files = [("go.mod", "module shop\ngo 1.18\n"), ("shop_test.go", tests)];
    let project = Project::new("go test -vet=off ./...", &files);
    let bench = project.bench();
    let narrow = bench.run_tests("", &["shop::TestOne"]);
    assert!(narrow.tests.passed == 2 && !narrow.stdout.contains("two ran"), "{narrow}");
    assert_eq!(bench.run_tests("", &["TestInner"]).tests.passed, 1);
}

#[test]
fn cargo_runs_only_the_wanted_tests() {
    let files = [
        ("Cargo.toml", "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2021'\n"),
        ("src/lib.rs", "#[test]\nfn first_sum() {}\n#[test]\nfn second_sum() {}\n"),
    ];
    let project = Project::new("cargo test --lib", &files);
    let bench = project.bench();
    let narrow = bench.run_tests("", &["first_sum"]);
    assert!(narrow.tests.passed == 1 && !narrow.stdout.contains("second_sum"), "{narrow}");
    assert_eq!(bench.run_tests("", &["lib"]).tests.passed, 2);
}
