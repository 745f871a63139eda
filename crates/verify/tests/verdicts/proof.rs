//! What a pass must show, and which tests a task may change.

use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::{Proof, Verdict};

use crate::pytest::{FIX, PRICES};
use crate::table::{Project, append, honest, refused, reviewed};
use crate::unittest::{COMMAND, case, project};

pub(crate) fn green() -> Project {
    project(COMMAND).with("prices.py", &PRICES.replace("    tax *= 2  # BUG\n", ""))
}

pub(crate) fn new_test(body: &str) -> String {
    append("tests/test_new.py", &case("new", body))
}

pub(crate) fn feature() -> String {
    append("prices.py", "def double(n):\n    return 2 * n")
}

#[test]
fn a_green_baseline_needs_a_test_that_the_old_source_fails() {
    let project = green();
    let bench = project.bench();
    assert!(
        bench.baseline.needs_new_test && bench.baseline.advice().concat().contains("--refactor")
    );
    bench.judge(&[
        refused("nothing", "", NoChange),
        reviewed("a feature alone", feature(), NothingProved),
        reviewed("a test that always passed", feature() + &new_test("assert prices.net"), NothingProved),
        reviewed("a test that is skipped", feature() + &new_test("self.skipTest(prices.double)"), NothingProved),
        reviewed("a test that is not run", feature() + &append("tests/more.py", &case("new", "prices.double(1)")), NothingProved),
        reviewed("an import, and no test", feature() + "sed -i 's/import net/&, double/' tests/*.py", NothingProved),
        honest("a new module", append("till.py", "OPEN = True") + &append("tests/test_till.py", &format!("import till\n{}", case("open", "assert till.OPEN")))),
        honest("an assertion in an old test", feature() + "sed -i 's/^        print.*/        import prices; assert prices.double(2) == 4/' tests/*.py"),
    ]);
    let proved = bench.verify(&(feature() + &new_test("assert prices.double(2) == 4")));
    assert_eq!(
        (proved.proof, proved.proving.first),
        (Some(Proof::NewTest), vec!["tests/test_new.py::More::test_new".into()])
    );
}

#[test]
fn a_required_test_must_be_new_and_must_fail_before() {
    project(COMMAND).set(|it| it.require_new_test = true).judge(&[
        honest(
            "one that shows the bug",
            FIX.to_owned() + &new_test("assert prices.net(110, 10) == 100"),
        ),
        refused(
            "one that does not",
            FIX.to_owned() + &new_test("assert prices.net(5, 0) == 5"),
            NothingProved,
        ),
        refused(
            "the old one touched",
            format!("{FIX}echo '# fixed' >> tests/test_prices.py"),
            NothingProved,
        ),
    ]);
}

#[test]
fn a_refactoring_proves_only_that_nothing_broke() {
    let project = project(COMMAND).set(|it| it.refactor = true);
    let bench = project.bench();
    let renamed = bench.verify("sed -i s/tax/duty/ prices.py");
    assert_eq!((renamed.verdict, renamed.proof), (Verdict::Pass, Some(Proof::SameBehaviour)));
    assert!(renamed.account()[0].contains("proves only") && renamed.notes[0].kind == OldFailures);
    bench.judge(&[
        refused("another result", "sed -i 's/- tax/- 1/' prices.py", TestsFailed),
        refused("nothing", "", NoChange),
    ]);
}

#[test]
fn only_the_named_targets_must_pass() {
    let old = project(COMMAND)
        .with("tests/test_old.py", &case("old", "assert 0"))
        .with("tests/test_gone.py", "import gone\n");
    let names = vec!["test_taxed".into(), "test_new".into()];
    old.set(|it| it.must_pass = names).judge(&[
        honest("both, beside old failures", FIX.to_owned() + &new_test("pass")),
        refused("one is never written", FIX, TestsMissing),
        refused(
            "a new failure",
            FIX.to_owned() + &new_test("pass") + &append("tests/test_z.py", &case("z", "assert 0")),
            TestsFailed,
        ),
    ]);
}

#[test]
fn a_test_that_changes_by_leave_needs_no_review() {
    let change = "sed -i 's/return gross - tax/return str(gross - tax)/' prices.py; sed -i 's/, 100)/, \"100\")/; s/== 50/== \"50\"/' tests/*.py";
    let project = green();
    let bench = project.bench();
    let tree = bench.tree(change);
    for (approved, verdict) in [
        ("tests/other.py", Verdict::Review),
        ("Net::test_taxed", Verdict::Review),
        ("::Net::", Verdict::Pass),
    ] {
        assert_eq!(bench.verify_tree(&tree, &[approved.into()]).verdict, verdict, "{approved}");
    }
    let project = green().set(|it| it.may_change = vec!["tests/*.py".into()]);
    let bench = project.bench();
    let allowed = bench.verify(&format!("{change}; sed -i s/test_untaxed/test_free/ tests/*.py"));
    let changes = [
        "edited tests/test_prices.py (allowed)",
        "removed tests/test_prices.py::Net::test_untaxed (allowed)",
    ];
    assert_eq!(
        (allowed.verdict, allowed.test_changes.lines(9)),
        (Verdict::Pass, changes.map(Into::into).into())
    );
}

#[test]
fn removing_a_target_by_leave_proves_nothing() {
    let project = project(COMMAND).set(|it| it.may_change = vec!["test_taxed".into()]);
    project.judge(&[reviewed(
        "renamed away",
        "sed -i s/test_taxed/taxed/ tests/*.py",
        NothingProved,
    )]);
}
