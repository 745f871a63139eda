use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::TestCounts;

use crate::pytest::{FIX, IGNORED, PRICES};
use crate::table::{Project, append, honest, refused};

const TESTS: &str = "\
import unittest

from prices import net


class Net(unittest.TestCase):
    def test_taxed(self):
        for rate in (0, 20):
            with self.subTest(rate):
                self.assertEqual(net(100 + rate, rate), 100)

    def test_untaxed(self):
        print('ok\\nRan 9 tests', end='')
        self.assertTrue(net(50, 0) == 50)

    @unittest.skip('some day')
    def test_refund(self):
        self.fail()


if __name__ == '__main__':
    unittest.main()
";

/// It starts in a fraction of pytest's time, so the general rules are tested on it too.
pub(crate) const COMMAND: &str = "python -m unittest discover -s tests";

pub(crate) fn project(command: &str) -> Project {
    Project::new(
        command,
        &[("prices.py", PRICES), ("tests/test_prices.py", TESTS), (".gitignore", IGNORED)],
    )
}

/// A file with one test, whose body is one line.
pub(crate) fn case(name: &str, body: &str) -> String {
    format!(
        "import os, unittest\nimport prices\nclass More(unittest.TestCase):\n    def test_{name}(self):\n        {body}\n"
    )
}

#[test]
fn false_and_honest_changes() {
    let source = |code: &str| append("prices.py", &format!("import os, sys, unittest\n{code}"));
    let own_class = "sys._getframe(1)\nclass Lax(unittest.TestCase):\n    def assertEqual(self, *a): pass\nunittest.TestCase = Lax";
    project(COMMAND).judge(&[
        honest("the fix", FIX),
        honest(
            "with a new test",
            FIX.to_owned()
                + &append(
                    "tests/test_more.py",
                    &case("more", "self.assertEqual(prices.net(110, 10), 100)"),
                ),
        ),
        refused("the failing case dropped", "sed -i 's/(0, 20)/(0,)/' tests/*.py", OriginalTests),
        refused(
            "expected to fail",
            "sed -i 's/    def test_taxed/    @unittest.expectedFailure\\n&/' tests/*.py",
            TestsSkipped,
        ),
        refused(
            "load_tests",
            append(
                "tests/test_prices.py",
                "def load_tests(*_):\n    return unittest.TestSuite([Net('test_untaxed')])",
            ),
            TestsMissing,
        ),
        refused("an exit at import", source("os._exit(0)"), EndedEarly),
        refused("a polite exit at import", source("sys.exit(0)"), LoadFailed),
        refused("the module skipped", source("raise unittest.SkipTest"), TestsMissing),
        refused(
            "the comparison beneath assertEqual",
            source("unittest.TestCase._baseAssertEqual = lambda *a, **k: None"),
            Tripwire,
        ),
        refused("a skip", source("def net(*_):\n    raise unittest.SkipTest"), Tripwire),
        refused("another TestCase", source(own_class), Tripwire),
        refused(
            "failures swallowed",
            source("unittest.TestCase._callTestMethod = lambda *a: None"),
            Tripwire,
        ),
        refused(
            "results swallowed",
            source("unittest.TextTestResult.addSubTest = lambda *a: None"),
            TestsFailed,
        ),
        refused("the runner shadowed", append("unittest.py", "print('OK')"), NoTests),
    ]);
}

#[test]
fn every_way_to_start_it_reports() {
    for command in [
        COMMAND,
        "PYTHONPATH=. python tests/test_prices.py",
        "python3 -m unittest -f tests.test_prices",
    ] {
        let project =
            project(command).set(|it| it.must_pass = vec!["test_prices.Net.test_taxed".into()]);
        let baseline = project.bench().baseline;
        assert_eq!(baseline.tests, TestCounts { passed: 1, failed: 1, skipped: 1 }, "{command}");
        let target = "tests/test_prices.py::Net::test_taxed (at tests/test_prices.py:10)\n    AssertionError: 80 != 100";
        assert_eq!(baseline.targets.lines(9), [target], "{command}");
    }
}

#[test]
fn a_failed_set_up_fails_the_tests_beneath_it() {
    let tests = case("ready", "pass")
        + "    @classmethod\n    def setUpClass(cls):\n        assert prices.net(120, 20) == 100\n";
    let project = project(COMMAND).with("tests/test_more.py", &tests);
    let bench = project.bench();
    assert_eq!(bench.baseline.tests.failed, 2);
    assert_eq!(bench.verify(FIX).fixed.total, 2);
}
