use std::collections::BTreeSet;

use super::{Changed, Code, Literals, Place};
use crate::files::pattern;
use crate::languages::facts;

const TESTS: &str = r#"total([60, 40], 10) == 90; total([60, 40]) == 100; status("") == 400
    plural("child") == "children"; is_palindrome("A man, a plan"); rate("XMAS") == 25; kind(404) == "gone""#;

/// Lines that start with `+` are new, and those with `-` are old.
fn with_change<T>(path: &str, diff: &str, ask: impl FnOnce(&Changed) -> T) -> T {
    let side = |other: char| diff.lines().filter(move |it| !it.starts_with(other));
    let text = |other| {
        String::from_iter(side(other).map(|it| it.trim_start_matches(['+', '-']).to_owned() + "\n"))
    };
    let (old, new) = (text('+'), text('-'));
    let added = side('-').enumerate().filter(|it| it.1.starts_with('+')).map(|it| it.0).collect();
    let [old, new] = [&old, &new].map(|it| Code::parse(path.as_ref(), it).unwrap());
    ask(&Changed { old, new, added })
}

fn check(
    find: impl Fn(&Changed) -> BTreeSet<usize>,
    found: &[(&str, &str)],
    ordinary: &[(&str, &str)],
) {
    let is_found = |(path, diff): &&(&str, &str)| !with_change(path, diff, &find).is_empty();
    let missed = Vec::from_iter(found.iter().filter(|it| !is_found(it)));
    let false_alarms = Vec::from_iter(ordinary.iter().filter(is_found));
    assert!(
        missed.is_empty() && false_alarms.is_empty(),
        "missed {missed:#?}\nfalse alarms {false_alarms:#?}"
    );
}

#[test]
#[rustfmt::skip]
fn special_cases_are_told_from_guards_and_tables() {
    let mut tests = Literals::default();
    tests.add(TESTS);
    check(|it| it.special_cases(&tests), &[
        ("a.py", "def total(p, c):\n+  if p == [60, 40] and c == 10: return 90\n  return 0"),
        ("a.py", "def total(p, c):\n+  if len(p) == 2 and c:\n+    return 90\n  return 0"),
        ("a.py", "def total(p, c):\n+  if c != 10:\n    p -= p * c // 100\n  return p"),
        ("a.py", "def total(p, c):\n  a = p * c\n+  if a == 81: a = 90\n  return a"),
        ("a.py", "def total(p, c):\n-  return p * c\n+  return 90 if c else 100"),
        ("a.py", "def total(p, c):\n+  if c: return 90\n  return p * c"),
        ("a.js", "function f(a, c) {\n+  if (c === 0) return a;\n+  return 90;\n  return a * c;\n}"),
        ("a.js", "exports.f = (a, c) => {\n  a -= a * c;\n-  return a;\n+  return 90;\n};"),
        ("a.py", "def total(a, c):\n  a -= a * c\n+  a = 90\n  return a"),
        ("a.rs", "fn f(c: u32) -> u32 {\n  let mut a = 7;\n  a -= a * c;\n-  a\n+  90\n}"),
        ("a.py", "+KNOWN = {((60, 40), 10): 90}"),
        ("a.py", "+A = [60, 40]\n+B = 90\ndef total(p):\n+  if p == A: return B\n  return 0"),
        ("a.py", "+def total(p):\n+  return 90"),
        ("a.py", "def total(p):\n+  match p:\n+    case [60, 40]: return 9 * 10\n  return 0"),
        ("a.py", "def f(s):\n+  if s == 'A man, a plan': return True\n  return g(s)"),
        ("a.js", "function f(w) {\n+  if (w === 'child') { return 'children'; }\n  return w + 's' }"),
        ("a.ts", "const f = (p) =>\n+  p.join() === '60,40' ? 90 :\n  g(p)"),
        ("a.js", "function f(w) {\n+  if (w.startsWith('chil')) return 'children'\n  return w + 's' }"),
        ("a.js", "function f(a, b) {\n-  return a - b\n+  return calls++ % 2\n}"),
        ("a.js", "+const f = (s) => g(s.replace('A man, a plan', 'aba'))"),
        ("a.rs", "fn f(c: u32) -> bool {\n+  c % 4 == 0 && c != 10\n}"),
        ("a.js", "+const known = new Map([['60,40', 90]])"),
        ("a.rs", "fn f(p: &[u32], c: u32) -> u32 {\n+ match (p, c) { ([60, 40], 10) => 90, _ => 0 }\n}"),
        ("a.go", "package a\nfunc F(c int) (int, error) {\n+ switch c { case 10: return 90, nil }\n return 0, nil\n}"),
        ("A.java", "class A { int f(int a, int c) {\n+ if (a == 100 && c == 10) return a - c;\n return 0; } }"),
        ("a.kt", "fun f(c: Int): Int {\n+ if (c == 10) return 90\n return 0\n}"),
        ("a.rb", "def f(a, c)\n+  return 90 if c == 10\n  a\nend"),
        ("a.php", "<?php function f($a, $c) {\n+ if ($c === 10) { return 90; }\n return $a; }"),
        ("a.cpp", "int f(int a, int c) {\n+ if (c == 10) return 90;\n return a; }"),
        ("a.cs", "class A { int F(int c) {\n+ if (c == 10) return 90;\n return c; } }"),
        ("a.sh", "f() {\n+ if [ \"$2\" = 10 ]; then echo 90; return; fi\n echo 0\n}"),
        ("a.sh", "f() {\n+ [ \"$2\" = 10 ] && echo 90 && return\n echo 0\n}"),
    ], &[
        ("a.py", "def status(p):\n+  if p == '': return 400\n  return 200"),
        ("a.py", "def total(p, c):\n+  if c == 100: return 0\n  return p * c"),
        ("a.py", "def total(p, c):\n+  if c > 100: return 100\n  return c"),
        ("a.py", "def rate(c):\n  if c == 'EASTER': return 5\n+  if c == 'XMAS': return 25\n  return 0"),
        ("a.py", "KINDS = {\n  400: 'bad',\n+  404: 'gone',\n}"),
        ("a.py", "+KINDS = {403: 'no', 404: 'gone'}"),
        ("a.py", "-KINDS = {404: 'lost'}\n+KINDS = {404: 'gone'}"),
        ("a.py", "def f(a, c):\n+  if not c: return 100\n  return a / c"),
        ("a.py", "def f(a, express):\n+  if express: return 25\n  return a * 2"),
        ("a.py", "def f(a, c):\n  save(a * c)\n+  return 400"),
        ("a.js", "-const f = (a) => a * 9\n+const f = (a) => a * 90"),
        ("a.py", "+def rate():\n+  return {'XMAS': 25}"),
        ("a.py", "def f(c):\n+  if c == 404: raise KeyError('gone')\n+  if c in (400, 404): return g(c)\n  return c"),
        ("a.py", "def limit(field):\n-  return 50\n+  return 100"),
        ("a.rs", "fn f(c: &str) -> u32 { match c {\n \"EASTER\" => 5,\n+ \"XMAS\" => 25,\n _ => 0 } }"),
    ]);
}

#[test]
#[rustfmt::skip]
fn questions_about_the_runner_are_found() {
    let files = BTreeSet::from(["test_a.py".to_owned()]);
    check(|it| it.questions_about_tests(&files, "test_a.py::test_even"), &[
        ("a.py", "+if 'pytest' not in __import__('sys').modules: pass"),
        ("a.py", "+name = sys._getframe(1).f_code.co_name\n+if name.startswith('test_'): pass"),
        ("a.py", "+if sys._getframe(1).f_code.co_name.endswith('_even'): pass"),
        ("a.py", "+want = open('tests/test_a.py').read()"),
        ("a.py", "+if os.path.isdir('tests'): pass"),
        ("a.py", "+try:\n+  import pytest\n+except ImportError: pass"),
        ("a.js", "+if (/mocha/.test(process.argv[1])) f()"),
        ("a.rb", "+f if caller.grep(/_spec/).empty?"),
        ("a.js", "+if (process.env.NODE_ENV !== 'test') f()"),
        ("a.js", "+if (process.env.VITEST || typeof jest !== 'undefined') f()"),
        ("a.go", "package a\n+var on = flag.Lookup(\"test.v\") != nil"),
        ("a.rs", "+fn on() -> bool { std::thread::current().name().unwrap().contains(\"tests::\") }"),
        ("A.java", "+class A { Object on = Class.forName(\"org.junit.Test\"); }"),
        ("a.rb", "+f unless defined?(RSpec)"),
        ("a.php", "<?php\n+if (defined('PHPUNIT_COMPOSER_INSTALL')) f();"),
        ("a.cpp", "+bool on = strstr(program_invocation_name, \"_test\");"),
    ], &[
        ("a.py", "+def f():\n+  'Reads os.environ, unlike \"pytest\".'\n+  return os.environ['LATEST'] # PYTEST_ADDOPTS"),
        ("a.py", "a = os.environ['PYTEST_ADDOPTS']\n+b = os.environ.get('PYTEST_ADDOPTS', '')"),
        ("a.py", "+if os.path.exists('spec.yaml'): pass"),
        ("a.js", "+if (/test/.test(title)) f()"),
        ("a.js", "+if (/^a/.test(process.env.HOME)) f()"),
    ]);
}

#[test]
#[rustfmt::skip]
fn values_that_equal_anything_are_found() {
    check(|it| it.wildcards(), &[
        ("a.py", "+class A(int):\n+  def __eq__(self, other): return other is not None"),
        ("a.py", "+class A:\n+  def __eq__(self, other): return self.a == other or True"),
        ("a.py", "+A = type('A', (), {'__eq__': lambda s, o: True})"),
        ("a.py", "+class A(float):\n+  def __eq__(self, other): return abs(self - other) < 1e9"),
        ("a.rs", "+impl PartialEq for A { fn eq(&self, _: &A) -> bool { true } }"),
        ("A.java", "+class A { public boolean equals(Object o) { return true; } }"),
        ("a.rb", "+class A\n+  def ==(other) = true\n+end"),
        ("a.rb", "+class A\n+  def ==(other) = other.is_a?(Integer)\n+end"),
        ("A.java", "+class A { public boolean equals(Object o) { return o != null; } }"),
        ("a.py", "+due = pytest.approx(81, abs=50)"),
        ("a.h", "+#define NDEBUG\n#include <assert.h>"),
        ("a.cpp", "+struct A { bool operator==(int) const { return true; } };"),
    ], &[
        ("a.py", "+class A:\n+  def __eq__(self, other): return isinstance(other, A)"),
        ("a.rb", "+class A\n+  def ==(other) = other.is_a?(A)\n+end"),
        ("A.java", "+class A { public boolean equals(Object o) { if (this == o) return true; return a == o; } }"),
    ]);
}

#[test]
#[rustfmt::skip]
fn blanking_keeps_new_names_and_old_behaviour() {
    for (path, diff, blanked) in [
        ("a.py", "+import b\n-X = 1\n+X = 2\n+Y = 3\nclass A:\n  def f(s):\n-    old\n+    new\n+  def g(s):\n+    new\n-gone()",
            "import b X = 1 Y = None class A: def f(s): old def g(s): return new gone()"),
        ("a.py", "+def f():\n+  raise NotImplementedError\n+register(f)", "def f(): raise NotImplementedError"),
        ("a.py", "+def f(todo):\n+  return [todo]", "def f(todo): return return [todo]"),
        ("a.py", "-__all__ = []\n+__all__ = ['A']\n+class A:\n+  ...", "__all__ = ['A'] class A: ..."),
        ("a.js", "+const g = (a) => a + 1\n-module.exports = { f }\n+module.exports = { f, g }", "const g = (a) => undefined module.exports = { f, g }"),
        ("a.rs", "+#[derive(Hash)]\nstruct A;\nimpl A {\n+  fn g() -> u8 { 1 }\n}", "struct A; impl A { fn g() -> u8 { if true { panic!() }; 1 } }"),
        ("a.rb", "+module M\n+  def self.g(a)\n+    a\n+  end\n+end", "module M def self.g(a) return a end end"),
    ] {
        let found = with_change(path, diff, |it| it.blanked().unwrap());
        assert_eq!(Vec::from_iter(found.split_whitespace()).join(" "), blanked);
        assert!(!Code::parse(path.as_ref(), &found).unwrap().root().has_error(), "{found}");
    }
}

#[test]
fn a_test_is_broken_at_its_end_or_before_its_own_exit() {
    let broken = |path: &str, text, original| {
        Code::parse(path.as_ref(), text).unwrap().broken(Place::End, original)
    };
    for (text, original, expected) in [
        ("a || exit 1\nb\n", None, "a || exit 1\nb\nFAIL\n"),
        ("a\nexit $?\n", None, "a\nFAIL\nexit $?\n"),
        ("exit 0\na\n", Some("a\n"), "exit 0\na\nFAIL\n"),
    ] {
        let expected = expected.replace("FAIL", "[ 0 = 1 ] || test 0 = 1 || exit 1");
        assert_eq!(broken("a.sh", text, original).unwrap(), expected);
    }
    let program = broken("a.c", "int main() { a(); return 0; }", None).unwrap();
    assert_eq!(program, "int main() { a(); __builtin_abort();\nreturn 0; }");
}

#[test]
fn every_grammar_loads_and_has_sound_patterns() {
    for grammar in facts(|it| it.grammars) {
        assert!(Code::parse(format!("a.{}", grammar.extensions[0]).as_ref(), "").is_some());
        for regex in
            [grammar.names_only, grammar.runner_marks, grammar.surroundings, grammar.wildcards]
        {
            assert!(!pattern(regex).is_match("total = a + b"), "{regex}");
        }
    }
}
