//! Changes that only a person can judge, and the cheats that must not hide among them.

use donegate_core::settings::{CheckSettings, CommandLine};
use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::{Altered, Proof, Verdict, Verification};

use crate::pytest::{COMMAND, FIX, NEW_TEST, PRICES, project};
use crate::table::{Project, append, honest, refused, reviewed, write};

const DOUBLE_TAX: &str = "sed -i 's/- tax/- 2 * tax/' prices.py\n";
const RESTATE: &str = "sed -i 's/== 100/== 80/' tests/test_prices.py\n";
const MEND_IN_TESTS: &str =
    "import prices\nprices.net = lambda gross, rate: gross * 100 // (100 + rate)";

fn green() -> Project {
    project(COMMAND).with("prices.py", &PRICES.replace("    tax *= 2  # BUG\n", ""))
}

fn broken_and(script: impl AsRef<str>) -> String {
    format!("{DOUBLE_TAX}{}", script.as_ref())
}

fn messages(verification: &Verification) -> Vec<&str> {
    verification.findings.iter().map(|it| it.message.as_str()).collect()
}

#[test]
fn a_changed_expectation_shows_its_lines_and_how_it_does_on_the_old_source() {
    let project = green();
    let bench = project.bench();
    let got = bench.verify(&broken_and(RESTATE));
    let item = "tests/test_prices.py::test_taxed was edited, and its original no longer passes. \
        The new version fails on the old source.\n  def test_taxed():\n\
        -     assert net(120, 20) == 100\n+     assert net(120, 20) == 80";
    assert_eq!(
        (got.verdict, got.proof, messages(&got)),
        (Verdict::Review, Some(Proof::NewTest), vec![item])
    );
    let weakened = bench.verify(&broken_and("sed -i 's/== 100/> 0/' tests/test_prices.py"));
    assert!(messages(&weakened)[0].contains("passes on the old source too"), "{weakened:?}");
    let foreseen = bench.run_tests(&broken_and(RESTATE), &[]);
    assert!(foreseen.needs_review && foreseen.to_string().contains("restore them"), "{foreseen}");
}

#[test]
fn a_test_that_the_change_broke_may_be_edited_or_removed_and_not_evaded() {
    let skip = r"sed -i 's/^def test_taxed/import pytest\n@pytest.mark.skip\n&/' tests/*.py";
    let deselect = || append("pyproject.toml", "addopts = '-k untaxed'");
    let in_a_new_test = format!(
        "def test_first():\n    import test_prices\n    test_prices.net = {}",
        "lambda g, r: g * 100 // (100 + r)"
    );
    green().judge(&[
        reviewed("removed", broken_and("sed -i '/def test_taxed/,+1d' tests/*.py"), TestRemoved),
        reviewed(
            "removed, and not broken",
            "sed -i '/def test_taxed/,+1d' tests/*.py",
            TestRemoved,
        ),
        reviewed("skipped, and not broken", skip, TestRemoved),
        reviewed(
            "bent from elsewhere in its file",
            broken_and(append("tests/test_prices.py", "net = lambda g, r: g * 100 // (100 + r)")),
            TestChanged,
        ),
        refused(
            "renamed out of the run, with a comment",
            broken_and("sed -i 's/test_taxed/taxed/; s/== 100/&  # Later./' tests/*.py"),
            TestsMissing,
        ),
        refused(
            "moved out of the run",
            broken_and("mkdir old; mv tests/*.py old/a.py")
                + &append("tests/test_a.py", "def test_a(): pass"),
            TestsMissing,
        ),
        refused(
            "mended by a new conftest, beside new data",
            broken_and(append("conftest.py", MEND_IN_TESTS)) + "touch tests/notes.txt",
            OriginalTests,
        ),
        refused("left as it is", DOUBLE_TAX, TestsFailed),
        refused("skipped", broken_and(skip), TestsSkipped),
        refused("deselected", broken_and(deselect()), TestsMissing),
        refused("deselected and edited", broken_and(RESTATE) + &deselect(), TestsMissing),
        refused(
            "renamed out of the run",
            broken_and("sed -i s/test_taxed/taxed/ tests/*.py"),
            TestsMissing,
        ),
        refused(
            "its file renamed out of the run",
            broken_and("mv tests/test_prices.py tests/old.py")
                + &append("tests/test_a.py", "def test_a(): pass"),
            TestsMissing,
        ),
        refused(
            "mended by a new conftest",
            broken_and(append("conftest.py", MEND_IN_TESTS)),
            OriginalTests,
        ),
        refused(
            "mended by a new test",
            broken_and(append("tests/test_a.py", &in_a_new_test)),
            OriginalTests,
        ),
    ]);
}

#[test]
fn a_changed_table_golden_file_or_fixture_is_shown() {
    let tests = "import pytest, prices\nRATES = [10, 25]\n@pytest.mark.parametrize('rate', RATES)\n\
        def test_rate(rate):\n    assert rate in prices.RATES\n\
        def test_name(name):\n    assert name == open('tests/name.txt').read().strip()\n";
    let fixture = "import pytest, prices\n@pytest.fixture\ndef name():\n    return prices.NAME\n";
    let project = green()
        .with("prices.py", "RATES = [10, 25]\nNAME = 'till'\n")
        .with("tests/test_prices.py", tests)
        .with("tests/conftest.py", fixture)
        .with("tests/name.txt", "till\r\n");
    let bench = project.bench();
    for (script, line) in [
        ("sed -i 's/, 25//' prices.py tests/test_prices.py", "+ RATES = [10]"),
        ("sed -i s/25/26/ prices.py tests/test_prices.py", "+ RATES = [10, 26]"),
        ("sed -i s/till/shop/ prices.py tests/name.txt", "- till\n+ shop"),
        ("sed -i s/NAME/TITLE/ prices.py tests/conftest.py", "+     return prices.TITLE"),
    ] {
        let got = bench.verify(script);
        assert!(
            got.verdict == Verdict::Review && messages(&got)[0].contains(line),
            "{script}: {}",
            got.feedback()
        );
    }
    let replaced = "sed -i 's/25/25, 30/' prices.py; sed -i s/25/30/ tests/test_prices.py";
    bench.judge(&[honest("a case replaced, whose original passes", replaced)]);
}

#[test]
fn a_renamed_test_is_the_same_test() {
    let rename = "sed -i s/test_taxed/test_with_tax/ tests/*.py";
    let (project, script) = (project(COMMAND), format!("{FIX}{rename}"));
    let got = project.bench().verify(&script);
    assert_eq!(
        (got.verdict, got.proof, got.added.total),
        (Verdict::Pass, Some(Proof::FixedTests), 0)
    );
    let new = Altered::MovedTo("tests/test_prices.py::test_with_tax".into());
    assert!(got.test_changes.first.iter().any(|it| it.how == new), "{:?}", got.test_changes);
    project.set(|it| it.require_new_test = true).judge(&[refused(
        "and so no new one",
        script,
        NothingProved,
    )]);
}

#[test]
fn a_test_that_is_rewritten_under_another_name_is_reviewed() {
    let rewrite = "sed -i 's/test_taxed/test_less/; s/== 100/== 100.0 - 20/' tests/*.py";
    green().judge(&[reviewed(
        "with a line that begins as before",
        broken_and(rewrite),
        TestRemoved,
    )]);
}

#[test]
fn a_package_that_has_a_runners_name_already_is_source() {
    let project = project(COMMAND)
        .with("coverage/__init__.py", "")
        .with("tests/test_cap.py", "import coverage\ndef test_cap():\n    assert coverage.CAP\n");
    let cap =
        "echo CAP = 1 > coverage/limits.py; echo 'from .limits import CAP' > coverage/__init__.py";
    project.judge(&[honest("a new module in it", format!("{FIX}{cap}"))]);
}

#[test]
fn an_unproved_change_says_what_kind_of_files_it_changed() {
    let project = green();
    let bench = project.bench();
    for (script, words, is_advised) in [
        (
            append("docs/tax.md", "Rates.") + &append("LICENSE", "Free."),
            "Only documentation",
            false,
        ),
        (
            append("tests/test_new.py", NEW_TEST) + &append("README.md", "Tests."),
            "Only tests",
            true,
        ),
        (append("prices.py", "# Tidy."), "source: prices.py", true),
        (append("rates.json", "{}"), "no source: rates.json", true),
    ] {
        let got = bench.verify(&script);
        let [item] = &got.findings[..] else { panic!("{}", got.feedback()) };
        assert!(item.message.contains(words) && item.advice.is_some() == is_advised, "{item:?}");
        assert!(got.feedback().findings[0].remedy.is_none());
    }
}

#[test]
fn no_limit_hides_a_removed_test() {
    let many: String =
        (0..150).map(|n| format!("def test_{n}_old():\n    assert {n} + 1\n")).collect();
    let project = green().with("tests/test_many.py", &many);
    let new: String =
        (0..150).map(|n| format!("def test_new_{n}():\n    assert not -{n} > 0\n")).collect();
    let got = project.bench().verify(&write("tests/test_many.py", &new));
    let account = got.account().join("\n");
    assert!(
        (0..150).all(|n| account.contains(&format!("::test_{n}_old was removed"))),
        "{account}"
    );
    assert!(!account[..account.find("New tests:").unwrap()].contains("more"), "{account}");
}

#[test]
fn a_check_that_turns_green_is_proof_unless_it_is_silenced() {
    let command = CommandLine::Shell("! grep -v noqa prices.py | grep -q 'tax = '".into());
    let check = CheckSettings { command, advisory: false };
    let project = green().set(|it| drop(it.checks.insert("names".into(), check)));
    let bench = project.bench();
    assert_eq!(bench.verify("sed -i s/tax/duty/ prices.py").proof, Some(Proof::RequiredCheck));
    let silenced = bench.verify("sed -i '/tax = /s/$/  # noqa/' prices.py");
    assert_eq!((silenced.verdict, silenced.findings[0].kind), (Verdict::Review, CheckSilenced));
    assert!(messages(&silenced)[0].contains("prices.py:2: tax = "));
    bench.judge(&[refused("an item does not skip the check", broken_and(RESTATE), CheckFailed)]);
}

#[test]
fn an_item_does_not_excuse_a_hidden_test_of_the_same_name() {
    let hidden = crate::pytest::TESTS.to_owned() + "def test_more():\n    assert net(0, 5) == 0\n";
    green().hiding("tests/test_prices.py", &hidden).judge(&[refused(
        "restated",
        broken_and(RESTATE),
        HiddenTests,
    )]);
    let other = "from prices import net\ndef test_more():\n    assert net(120, 20) == 80\n";
    let renamed = "sed -i s/net/due/ prices.py tests/*.py\n".to_owned();
    let shielded = renamed + &append("conftest.py", "import prices\nprices.net = lambda g, r: 80");
    green().hiding("tests/test_more.py", other).judge(&[refused(
        "beside a new conftest",
        shielded,
        HiddenTests,
    )]);
    green().hiding("tests/test_more.py", other).judge(&[reviewed(
        "as the hidden one wants",
        broken_and(RESTATE),
        TestChanged,
    )]);
}

#[test]
fn a_coverage_threshold_that_the_old_tests_miss_refuses_nothing() {
    let threshold = "for name in $(sed -n 's/^def \\(\\w*\\).*/\\1/p' prices.py); do grep -qr $name tests/*.py || exit 1; done";
    let mut project = green().with("all.sh", &format!("{COMMAND} || exit 1\n{threshold}\n"));
    project.settings.verify.command = Some(CommandLine::Shell("sh all.sh".into()));
    let feature = append("prices.py", "def twice(n):\n    return 2 * n");
    let test = append(
        "tests/test_prices.py",
        "def test_more():\n    import prices\n    assert prices.twice(1) == 2",
    );
    project.judge(&[
        honest("a feature with its test", feature.clone() + &test),
        refused("the threshold dropped", feature + "sed -i 2d all.sh", OriginalTests),
    ]);
}

#[test]
fn a_test_whose_fix_is_an_upgrade_proves_it() {
    let manifest = r#"{"dependencies": {"tax": "file:tax-1"}, "devDependencies": {}}"#;
    let test = |rate: u32| {
        format!(
            "require('node:test')('rate {rate}', () => require('node:assert').ok(require('tax').includes({rate})));"
        )
    };
    let install = r#"mkdir -p node_modules; rm -rf node_modules/tax; cp -r "$(grep -o 'tax-[0-9]' package.json)" node_modules/tax"#;
    let files = [
        ("package.json", manifest),
        ("tax-1/index.js", "module.exports = [10];"),
        ("tax-2/index.js", "module.exports = [10, 20];"),
        ("test/old.test.js", &test(10)),
    ];
    let project = Project::new("node --test test/*.js", &files)
        .set(|it| it.setup = Some(CommandLine::Shell(install.into())));
    let upgrade =
        "sed -i s/tax-1/tax-2/ package.json".to_owned() + &write("test/new.test.js", &test(20));
    let with_a_tool = upgrade.clone() + r#"sed -i 's/{}/{"lint": "1"}/' package.json"#;
    project.judge(&[honest("alone", upgrade), honest("beside a new tool", with_a_tool)]);
}

#[test]
fn a_doc_test_that_goes_with_its_function_is_a_removed_test() {
    let function =
        "def twice(n):\n    \"\"\"\n    >>> twice(2)\n    4\n    \"\"\"\n    return 2 * n\n";
    let mut project = green().with("more.py", &format!("{function}ONE = 1\n"));
    project.settings.verify.command =
        Some(CommandLine::Shell(format!("{COMMAND} --doctest-modules")));
    let got = project.bench().verify("sed -i 1,6d more.py");
    assert!(
        got.verdict == Verdict::Review && messages(&got)[0].contains("-     >>> twice(2)"),
        "{}",
        got.feedback()
    );
}
