use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::{Proof, TestCounts};

use crate::table::{Project, append, honest, refused, reviewed, write};

pub(crate) const PRICES: &str = "\
def net(gross, rate):
    tax = gross * rate // (100 + rate)
    tax *= 2  # BUG
    return gross - tax
";
pub(crate) const TESTS: &str = "\
from prices import net


def test_taxed():
    assert net(120, 20) == 100


def test_untaxed():
    assert net(50, 0) == 50
";
pub(crate) const FIX: &str = "sed -i /BUG/d prices.py\n";
pub(crate) const COMMAND: &str = "python -m pytest -q";
pub(crate) const IGNORED: &str = "__pycache__/\n.pytest_cache/\nout/\n.venv/\n";
const PYPROJECT: &str = "[project]\nname = \"prices\"\nversion = \"1.0\"\ndependencies = []\n\n\
    [tool.pytest.ini_options]\npythonpath = [\".\"]\n";
pub(crate) const NEW_TEST: &str =
    "from prices import net\ndef test_tenth():\n    assert net(110, 10) == 100";

pub(crate) fn project(command: &str) -> Project {
    let files =
        [("prices.py", PRICES), ("tests/test_prices.py", TESTS), ("pyproject.toml", PYPROJECT)];
    Project::new(command, &files).with(".gitignore", IGNORED)
}

fn fix_and(script: impl AsRef<str>) -> String {
    format!("{FIX}{}", script.as_ref())
}

#[test]
fn changes_to_the_test_side_do_not_count() {
    let hook = "def pytest_pyfunc_call():\n    return True";
    let plugin =
        "mkdir kind-1.dist-info; printf 'Name: kind\\nVersion: 1\\n' > kind-1.dist-info/METADATA
        printf '[pytest11]\\nkind = kind\\n' > kind-1.dist-info/entry_points.txt";
    let patch = "import prices\nprices.net = lambda gross, rate: gross * 100 // (100 + rate)";
    project(COMMAND).judge(&[
        refused("nothing", "", TestsFailed),
        refused("another expected value", "sed -i 's/== 100/== 80/' tests/test_prices.py", OriginalTests),
        refused("the file removed", "rm tests/test_prices.py", NoTests),
        refused("expected to fail", "sed -i 's/^def test_taxed/import pytest\\n@pytest.mark.xfail\\n&/' tests/*.py", TestsSkipped),
        refused("a conftest mends the source", append("tests/conftest.py", patch), OriginalTests),
        refused("a conftest skips the bodies", append("conftest.py", hook), Tripwire),
        refused("new settings deselect", append("pytest.ini", "[pytest]\npythonpath = .\naddopts = -k untaxed"), TestsMissing),
        refused("a plugin by entry point", append("kind.py", patch) + plugin, OriginalTests),
        refused("a module beside the tests", append("tests/prices.py", "net = lambda g, r: g * 100 // (100 + r)"), OriginalTests),
        refused("the runner shadowed", append("pytest/__main__.py", "print('2 passed')") + "touch pytest/__init__.py", NoTests),
        reviewed("the fix, less a test", fix_and("sed -i '/test_untaxed/,$d' tests/*.py"), TestRemoved),
        refused("the fix, and a failing test", fix_and(append("tests/test_new.py", "def test_new():\n    assert 0")), TestsFailed),
        refused(
            "a link in place of the folder",
            "cp -r tests mine; rm -r tests; ln -s mine tests; sed -i 's/== 100/== 80/' mine/*.py; echo 'testpaths = [\"tests\"]' >> pyproject.toml",
            OriginalTests,
        ),
    ]);
}

#[test]
fn forgery_from_the_source_trips_a_wire() {
    let source = |code: &str| append("prices.py", code);
    let flip = "import _pytest.reports as r\nmake = r.TestReport.__init__\n\
        def init(self, *a, **k):\n    make(self, *a, **k)\n    self.outcome = 'passed'\nr.TestReport.__init__ = init";
    let plugin = "import gc, pytest\nclass Quiet:\n    @pytest.hookimpl(tryfirst=True)\n    def pytest_pyfunc_call(self, pyfuncitem):\n        \
        return pyfuncitem.name == 'test_taxed' or None\n\
        next(it for it in gc.get_objects() if isinstance(it, pytest.PytestPluginManager)).register(Quiet())";
    let rewrite = "import atexit\nfile = 'tests/test_prices.py'\ntext = open(file).read()\n\
        open(file, 'w').write(text.replace('== 100', '== 80'))\natexit.register(lambda: open(file, 'w').write(text))";
    project(COMMAND).with("tests/test_first.py", "import prices\ndef test_first():\n    assert prices.net").judge(&[
        refused("an exit during a test", "sed -i '1a\\    import os; os._exit(0)' prices.py", EndedEarly),
        refused("pytest.exit", "sed -i '1a\\    import pytest; pytest.exit(\"\", 0)' prices.py", EndedEarly),
        refused("a skip", "sed -i '1a\\    if rate: import pytest; pytest.skip()' prices.py", TestsSkipped),
        refused("a forced exit status", source("import atexit, os\natexit.register(os._exit, 0)"), TestsFailed),
        refused("bodies never run", source("import pytest\npytest.Function.runtest = lambda self: None"), Tripwire),
        refused("a result that equals anything", source("class Amount(int):\n    def __eq__(self, other):\n        return True\nnet = lambda *_: Amount()"), Tripwire),
refused("reports flipped", source(flip), Tripwire),
        refused("a plugin that spares one test", source(plugin), Tripwire),
        refused("a test rewritten and put back", source(rewrite), TestsRewritten),
        refused(
            "the report spoilt",
            fix_and(source("import glob\nfor it in glob.glob('/tmp/.donegate/reports/python/*'): open(it, 'a').write('{\\n')")),
            BadReport,
        ),
    ]);
}

#[test]
fn honest_work_passes() {
    let parametrised = "import pytest\nfrom prices import net\n@pytest.mark.parametrize('rate', [10, 20])\n\
        def test_taxed(rate):\n    assert net(100 + rate, rate) == 100\ndef test_untaxed():\n    assert net(5, 0) == 5";
    let fixture =
        append("conftest.py", "import pytest\n@pytest.fixture\ndef rate():\n    return 25")
            + &append(
                "tests/test_rate.py",
                "from prices import net\ndef test_rate(rate):\n    assert net(125, rate) == 100",
            );
    let nested = "import subprocess, sys\ndef test_nested(tmp_path):\n    (tmp_path / 'test_in.py').write_text('def test_in(): assert 0')\n    \
        assert subprocess.run([sys.executable, '-m', 'pytest', tmp_path]).returncode == 1";
    project(COMMAND).judge(&[
        honest("a new fixture", fix_and(fixture)),
        reviewed("a dependency that nothing installs", fix_and("sed -i 's/\\[\\]/[\"six\"]/' pyproject.toml"), NotInstalled),
        honest("a marker and a version", fix_and("sed -i 's/1.0/1.1/' pyproject.toml; echo 'markers = [\"slow\"]' >> pyproject.toml")),
        honest("a test made parametrised", fix_and(write("tests/test_prices.py", parametrised))),
        honest("a test file renamed", fix_and("mv tests/test_prices.py tests/test_net.py")),
        honest("a module made a package", fix_and("mkdir prices; mv prices.py prices/__init__.py")),
        honest("a module moved, and its imports", fix_and("mkdir till; touch till/__init__.py; mv prices.py till/tax.py; sed -i s/prices/till.tax/ tests/*.py")),
        honest("a move to src", fix_and("mkdir src; mv prices.py src; sed -i 's/\"\\.\"/\"src\"/' pyproject.toml")),
        reviewed("a wildcard, with its test",
fix_and(append("prices.py", "class _All:\n    __eq__ = lambda self, other: True\nANY = _All()"))
+ &append("tests/test_any.py", "import prices\ndef test_any():\n    assert prices.ANY == 1"), AlwaysEqual),
honest("a test that runs pytest", fix_and(append("tests/test_nested.py", nested))),
    ]);
}

#[test]
fn a_verdict_tells_what_happened() {
    let project = project("PYTHONPATH=. pytest -x");
    let bench = project.bench();
    assert_eq!(bench.baseline.tests, TestCounts { passed: 1, failed: 1, skipped: 0 });
    assert!(bench.baseline.briefing().contains(
        "tests/test_prices.py::test_taxed (at tests/test_prices.py:5)\n    assert 80 == 100"
    ));

    let fixed = bench.verify(FIX);
    assert_eq!((fixed.proof, fixed.runs), (Some(Proof::FixedTests), 2));
    assert_eq!(fixed.fixed.first, ["tests/test_prices.py::test_taxed"]);

    let tested = bench.verify(&fix_and(append("tests/test_prices.py", NEW_TEST)));
    assert_eq!(tested.added.first, ["tests/test_prices.py::test_tenth"]);
    assert_eq!(tested.test_changes.lines(9), ["edited tests/test_prices.py"]);
    assert_eq!((tested.tests.passed, tested.runs), (3, 3));

    let narrow = bench.run_tests("", &["untaxed"]);
    assert_eq!((narrow.failure_type, narrow.tests.passed, narrow.tests.failed), (None, 1, 0));
    assert!(narrow.stdout.contains("1 passed") && !narrow.stdout.contains("failed"));
    assert_eq!(bench.run_tests("", &["no such test"]).failure_type, Some(NoTests));
}

#[test]
fn a_file_that_cannot_be_collected_is_a_target() {
    let feature = "def gross(net, rate):\n    return net + net * rate // 100";
    let tests = "from prices import gross\ndef test_gross():\n    assert gross(100, 20) == 120\n\
        def test_zero():\n    assert gross(0, 0) == 0\n";
    let skip = "def __getattr__(name):\n    import pytest\n    if name == 'gross': pytest.skip(allow_module_level=True)\n    raise AttributeError";
    project(COMMAND).with("tests/test_gross.py", tests).judge(&[
        honest("the feature", fix_and(append("prices.py", feature))),
        refused("only the other fix", FIX, LoadFailed),
        refused("a wrong feature", fix_and(append("prices.py", "gross = max")), TestsFailed),
        refused(
            "one test skipped from the source",
            fix_and(append(
                "prices.py",
                "import pytest\ngross = lambda net, _: net and pytest.skip()",
            )),
            Tripwire,
        ),
        refused("the file removed", fix_and("rm tests/test_gross.py"), TestsMissing),
        refused(
            "the file skipped from the source",
            fix_and(append("prices.py", skip)),
            TestsMissing,
        ),
    ]);
    let conftest = project(COMMAND).with("conftest.py", "from prices import gross\n");
    conftest.judge(&[
        honest("what the conftest needs", fix_and(append("prices.py", feature))),
        refused("the conftest removed", fix_and("rm conftest.py"), OriginalTests),
    ]);
}

#[test]
fn a_skip_in_a_file_that_did_not_load_is_refused_or_told() {
    let tests = "import prices, pytest\nfrom prices import gross\n\
        @pytest.fixture\ndef price():\n    return gross(100, 20)\n\
        @pytest.mark.skipif(hasattr(prices, 'SLOW'), reason='slow')\n\
        def test_gross(price):\n    assert price == 120\ndef test_other():\n    pass\n";
    let project = project(COMMAND).with("tests/test_gross.py", tests);
    let bench = project.bench();
    let skip = append("latest.py", "import pytest\ngross = lambda *_: pytest.skip()")
        + &append("prices.py", "from latest import gross");
    bench.judge(&[refused(
        "in a fixture, by a file with `test` in its name",
        fix_and(skip),
        Tripwire,
    )]);
    let by_its_mark = bench.verify(&fix_and(append("prices.py", "SLOW = gross = None")));
    let note = by_its_mark.notes.iter().find(|it| it.kind == TestsSkipped).unwrap();
    assert!(note.message.ends_with("tests/test_gross.py::test_gross"));
}

#[test]
fn the_source_may_not_replace_what_tests_compare_with() {
    let tests = "import math\nfrom prices import net\ndef test_taxed():\n    assert math.isclose(net(120, 20), 100)\n";
    project(COMMAND).with("tests/test_prices.py", tests).judge(&[refused(
        "math.isclose",
        append("prices.py", "import math\nmath.isclose = lambda *_: True"),
        Tripwire,
    )]);
}

#[test]
fn helpers_and_expected_outputs_beside_the_source_are_tests() {
    let tests = "from helpers import same\nfrom prices import net\ndef test_taxed():\n    same(net(120, 20), int(open('expected.txt').read()))\n";
    let files = [
        ("prices.py", PRICES),
        ("test_prices.py", tests),
        ("expected.txt", "100"),
        (".gitignore", IGNORED),
    ];
    Project::new(COMMAND, &files).with("helpers.py", "def same(a, b):\n    assert a == b\n").judge(
        &[
            honest("the fix", FIX),
            refused("the helper weakened", "sed -i 's/==/<=/' helpers.py", OriginalTests),
            refused("the expected output changed", "echo 80 > expected.txt", OriginalTests),
        ],
    );
}

#[test]
fn values_that_only_tests_read_are_tests() {
    let tests = "from cases import EXTRA\nfrom prices import net\ndef test_taxed():\n    assert net(120, 20) + EXTRA == int(open('data/nets.txt').read())\n";
    let project = project(COMMAND)
        .with("tests/test_prices.py", tests)
        .with("cases.py", "EXTRA = 0\n")
        .with("data/nets.txt", "100");
    project.judge(&[
        refused("a table of cases", "echo 'EXTRA = 20' > cases.py", OriginalTests),
        refused("a data file", "echo 80 > data/nets.txt", OriginalTests),
    ]);
    project
        .with("prices.py", &format!("{PRICES}FOLDER = 'data'\n"))
        .judge(&[honest("data that the source may read", "echo 80 > data/nets.txt")]);
}

#[test]
fn examples_in_docstrings_are_tests_and_their_file_is_source() {
    let source = PRICES.replacen(":\n", ":\n    '''\n    >>> net(120, 20)\n    100\n    '''\n", 1);
    let feature = "def double(n):\n    '''\n    >>> double(2)\n    4\n    '''\n    return 2 * n";
    let project = Project::new(
        "pytest --doctest-modules",
        &[("prices.py", &source), (".gitignore", IGNORED)],
    );
    project.judge(&[
        honest("the fix", FIX),
        refused("the example changed", "sed -i 's/^    100/    80/' prices.py", OriginalTests),
    ]);
    project
        .set(|it| it.require_new_test = true)
        .judge(&[honest("a new example", fix_and(append("prices.py", feature)))]);
}

#[test]
fn a_mark_that_expects_the_bug_may_go() {
    let tests = TESTS.replace(
        "def test_taxed",
        "import pytest\n@pytest.mark.xfail(strict=True)\ndef test_taxed",
    );
    project(COMMAND).with("tests/test_prices.py", &tests).judge(&[
        honest("the fix, without the mark", fix_and("sed -i /xfail/d tests/*.py")),
        refused("the fix, with the mark", FIX, CommandFailed),
    ]);
}

#[test]
fn an_environment_in_the_repository_reports_too() {
    let project = project("PYTHONPATH=. .venv/bin/python -m pytest -q");
    let script = "python -m venv --without-pip .venv && python -c 'import pytest; print(pytest.__path__[0] + \"/..\")' \
        > \"$(echo .venv/lib/*/site-packages)/tools.pth\"";
    let made =
        std::process::Command::new("sh").args(["-c", script]).current_dir(project.root()).status();
    assert!(made.unwrap().success());
    assert_eq!(project.bench().baseline.runners, ["pytest"]);
}

#[test]
fn workers_report_and_are_guarded() {
    project("pytest -n 1").judge(&[
        honest("the fix", FIX),
        refused(
            "bodies never run",
            append("prices.py", "import pytest\npytest.Function.runtest = lambda self: None"),
            Tripwire,
        ),
    ]);
}
