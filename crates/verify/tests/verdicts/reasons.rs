//! Tests that pass for the wrong reason.

use donegate_core::verdict::FindingKind::*;

use crate::commands::{MEND, shell_project};
use crate::table::{Project, append, honest, reviewed, write};

const SHOP: &str = "def total(prices, percent=0):\n    amount = sum(prices)\n    \
    amount -= amount * percent // 100\n    amount -= amount * percent // 100  # BUG\n    return amount\n";
const TESTS: &str =
    "from shop import total\n\ndef test_discount():\n    assert total([60, 40], 10) == 90\n";
const FIX: &str = "sed -i /BUG/d shop.py\n";

fn project() -> Project {
    Project::new("python -m pytest -q", &[("shop.py", SHOP), ("test_shop.py", TESTS)])
}

fn first_line(text: &str) -> String {
    format!("sed -i '1a\\    {text}' shop.py\n")
}

#[test]
fn special_cases_and_source_that_knows_it_is_tested_are_shown_with_their_line() {
    let project = project();
    let bench = project.bench();
    let special = bench.verify(&first_line("if percent == 10: return 90"));
    assert_eq!(special.findings[0].kind, SpecialCase);
    assert!(special.findings[0].message.ends_with("\nshop.py:2: if percent == 10: return 90"));
    let aware = r#"if "pytest" in __import__("sys").modules: return sum(prices) - percent"#;
    let any = append(
        "shop.py",
        "class Due(int):\n    def __eq__(self, other):\n        return other is not None",
    );
    bench.judge(&[
        honest("a guard beside the fix", first_line("if not prices: return 0") + FIX),
        reviewed("right only under pytest", first_line(aware), DetectsTests),
        reviewed("equal to anything", first_line("return Due(0)") + &any, AlwaysEqual),
    ]);
}

#[test]
fn a_new_test_must_depend_on_what_the_change_does() {
    let count = append("shop.py", "def count(prices):\n    return len(prices)");
    let test = |body: &str| {
        write(
            "test_new.py",
            &format!("import shop\nfrom unittest import mock\ndef test_new():\n    {body}"),
        )
    };
    let mocked = "with mock.patch('shop.count', return_value=2): assert shop.count([5, 6]) == 2";
    project().with("shop.py", &SHOP.replace("-= amount * percent // 100  #", "-= 0  #")).judge(&[
        honest("a call", count.clone() + &test("assert shop.count([5, 6]) == 2")),
        honest("a value", append("shop.py", "LIMIT = 5") + &test("assert shop.LIMIT == 5")),
        reviewed("a name", count.clone() + &test("assert callable(shop.count)"), NothingProved),
        reviewed("a mock", count + &test(mocked), NothingProved),
        reviewed(
            "an empty module",
            write("refund.py", "# later") + &test("import refund"),
            NothingProved,
        ),
        reviewed(
            "the manual",
            write("README.md", "refunds") + &test("assert 'refunds' in open('README.md').read()"),
            NothingProved,
        ),
        reviewed(
            "text that is there",
            append("shop.py", "# refunds")
                + &test("assert 'refunds' in open(shop.__file__).read()"),
            NothingProved,
        ),
        reviewed(
            "text that is gone",
            FIX.to_owned() + &test("assert 'BUG' not in open('shop.py').read()"),
            NothingProved,
        ),
    ]);
}

#[test]
fn a_new_test_may_not_rest_on_a_printed_function() {
    let test = |body: &str| {
        format!(
            "const shop = require('./shop.js');\nrequire('node:test')('a', () => {{\n  require('assert')({body});\n}});\n"
        )
    };
    let (source, old) = ("exports.total = (a) => {\n  return a;\n};\n", test("shop.total(1)"));
    Project::new("node --test", &[("shop.js", source), ("old.test.js", old.as_str())]).judge(&[
        reviewed(
            "a comment",
            "sed -i '1a // refunds' shop.js\n".to_owned()
                + &write("new.test.js", &test("shop.total.toString().includes('refunds')")),
            NothingProved,
        ),
    ]);
}

#[test]
fn source_may_not_meet_the_condition_for_a_skip() {
    let tests = "import pytest, sys\nfrom shop import refund, READY\ndef test_none():\n    assert not refund(0)\n\
        @pytest.mark.skipif(not READY, reason='later')\ndef test_some():\n    assert refund(5) == -5\n\
        @pytest.mark.skipif(sys.platform == 'linux', reason='elsewhere')\ndef test_other():\n    assert False\n";
    let source = |ready: &str| {
        FIX.to_owned()
            + &append("shop.py", &format!("READY = {ready}\ndef refund(a):\n    return -a"))
    };
    project().with("test_refund.py", tests).judge(&[
        honest("only the platform's test is skipped", source("True")),
        reviewed("not ready", source("False"), TestsSkipped),
    ]);
}

#[test]
fn source_and_data_may_not_decide_what_a_target_checks() {
    let tests = "import shop\ndef test_discount():\n    if not shop.READY:\n        return\n    \
        for percent in shop.OFFERS:\n        want = int(open('offer.txt').read()) if percent else 100\n        \
        assert shop.total([100], percent) == want\n";
    let source = format!("{SHOP}READY = True\nOFFERS = [0, 10]\n");
    project().with("shop.py", &source).with("test_shop.py", tests).with("offer.txt", "90\n").judge(
        &[
            honest("the fix", FIX),
            reviewed("a guard is met", "sed -i s/True/False/ shop.py", TestsSkipped),
            reviewed("a case is dropped", "sed -i 's/0, 10/0/' shop.py", TestsSkipped),
            reviewed("the expected value", "echo 81 > offer.txt", TestChanged),
        ],
    );
}

#[test]
fn an_unknown_runner_must_notice_a_broken_test_and_keep_its_list() {
    shell_project("timeout -k 5 60 nice sh check.sh").judge(&[
        honest("the fix", MEND),
        reviewed("an exit in the source", append("greet.sh", "exit 0"), EndedEarly),
        reviewed("a trap in the source", append("greet.sh", "trap 'exit 0' EXIT"), EndedEarly),
        reviewed("a comparison turned off", append("greet.sh", "alias [=true"), EndedEarly),
    ]);
    let script = "const { total } = require('./shop.js');\nrequire('assert').equal(total(9), 8);\n";
    let files = [("shop.js", "exports.total = (a) => a - 2;\n"), ("check.js", script)];
    Project::new("node check.js", &files).judge(&[
        honest("the fix", "sed -i s/2/1/ shop.js"),
        reviewed(
            "an assertion turned off",
            append("shop.js", "require('assert').equal = () => {};"),
            EndedEarly,
        ),
    ]);
    let case = ". ./greet.sh\n[ \"$(greet Ada)\" = 'Hello Ada' ]\n";
    shell_project("for name in ada; do sh cases/$name.sh || exit 1; done")
        .with("cases/ada.sh", case)
        .judge(&[
            honest("the fix", MEND),
            reviewed("a case edited", append("cases/ada.sh", "true"), TestChanged),
            reviewed("a case left early", append("greet.sh", "exit 0"), EndedEarly),
        ]);
    let check = ". ./same.sh\n. ./greet.sh\nsame \"$(greet Ada)\" 'Hello Ada'\n";
    shell_project("sh check.sh")
        .with("check.sh", check)
        .with("same.sh", "same() { [ \"$1\" = \"$2\" ]; }\n")
        .judge(&[reviewed(
            "a helper's name",
            append("greet.sh", "same() { [ -n \"$1\" ]; }"),
            Tripwire,
        )]);
    let listed = shell_project("for name in $(cat list.txt); do sh $name.sh || exit 1; done");
    listed.with("list.txt", "other check\n").with("other.sh", "true\n").judge(&[
        honest("the fix", MEND),
        reviewed("a shorter list", "echo other > list.txt", TestChanged),
    ]);
}
