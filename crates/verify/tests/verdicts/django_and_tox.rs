use donegate_core::verdict::FindingKind::*;

use crate::table::{Project, append, honest, refused};

const SHOP: &str = "\
def total(amount, percent):
    amount -= amount * percent // 100
    amount -= amount * percent // 100  # BUG
    return amount
";
const TESTS: &str = "\
from unittest import TestCase
from shop.models import total
class Discount(TestCase):
    def test_some(self):
        self.assertEqual(total(100, 10), 90)
class FullPrice(TestCase):
    def test_none(self):
        self.assertEqual(total(100, 0), 100)
";
const MANAGE: &str = "\
from django.conf import settings
from django.core.management import execute_from_command_line
settings.configure(INSTALLED_APPS=['shop'])
if __name__ == '__main__':
    execute_from_command_line()
";
const TOX: &str = "\
[testenv]
skip_install = true
set_env = PYTHONPATH = .
commands = python -m unittest
";
const NOX: &str = "\
import nox
@nox.session
def tests(session):
    session.run('python', '-m', 'unittest', env={'PYTHONPATH': '.'})
";

fn project(command: &str) -> Project {
    let files = [("shop/__init__.py", ""), ("shop/models.py", SHOP), ("shop/tests.py", TESTS)];
    Project::new(command, &files)
}

#[test]
fn djangos_workers_give_evidence_and_its_models_cannot_change_the_runner() {
    let project = project("python manage.py test --parallel 2").with("manage.py", MANAGE);
    let bench = project.bench();
    let target = &bench.baseline.targets.first[0];
    assert_eq!(target.id, "shop/tests.py::Discount::test_some");
    assert_eq!(target.location.as_deref(), Some("shop/tests.py:5"));
    let lenient = "from unittest import TestCase\nstrict = TestCase.assertEqual\n\
        TestCase.assertEqual = lambda case, a, b: b == 90 or strict(case, a, b)";
    bench.judge(&[
        honest("the fix", "sed -i /BUG/d shop/models.py"),
        refused("a lenient assertion", append("shop/models.py", lenient), Tripwire),
        refused("models that do not load", append("shop/models.py", "total("), LoadFailed),
    ]);
}

#[test]
fn tox_and_nox_pass_the_probe_to_the_environments_that_they_make() {
    let project = project("export VIRTUALENV_NO_SEED=1; tox -e py; nox")
        .with("tox.ini", TOX)
        .with("noxfile.py", NOX);
    let tests = project.bench().run_tests("", &[]).tests;
    assert_eq!((tests.passed, tests.failed), (2, 2));
}
