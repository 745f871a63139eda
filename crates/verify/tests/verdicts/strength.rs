//! The changed lines that no test runs, and the mutants that no test notices.

use std::time::Duration;

use donegate_core::verdict::{FileLines, LineCounts, Progress, Stage, Verdict, Verification};

use crate::npm::{install, manifest};
use crate::table::{Project, write};
use crate::unittest::COMMAND;

/// In each source below, the lines that no test runs end in `NO`.
const PYTHON: &str = r#"#!/usr/bin/env python
"""Fees, in ¥."""

from __future__ import annotations

import functools

RATE = 2


class Cart:
    """Not a statement."""

    size: int

    @functools.cache
    def clear(
        self,
    ) -> int:
        # Nor this.
        return max(  # NO
            0,  # NO
            RATE,  # NO
        )


def fee(amount: int) -> int:
    spare = lambda: amount  # NO
    if amount < 0: return spare()  # NO
    if amount > 0:
        for _ in range(200_000):
            total = amount * RATE
    elif amount == 0:  # NO
        total = 0  # NO
    else:
        pass
    return total
"#;

const JAVASCRIPT: &str = r#""use strict";
const path = require("node:path");
const RATE = 2
const spare = (amount) => ({ amount, path }) // NO
class Cart {
  clear() {
    // Not a statement.
    return [ // NO
      RATE, // NO
    ];
  }
}
function fee(amount) {
  let total;
  if (amount < 0) return spare(new Cart()) // NO
  else if (amount > 0) total = amount * RATE;
  else if (amount === 0) { // NO
    total = 0; // NO
  }
  switch (total) {
    case 0:
      throw new Error("free"); // NO
    default:
      return [total].map((it) => it)[0];
  }
}
module.exports = { fee };
"#;

const TYPESCRIPT: &str = "\
export interface Cart {
  size: number;
}
export type Amount = number;
declare const other: number;
export const RATE: number = 2;
export const spare = (amount: Amount): Amount => amount; // NO
export function fee(amount: Amount): Amount {
  if (amount < 0) {
    return spare(other); // NO
  }
  return amount * RATE;
}
";

const GO: &str = r#"// Package fees has fees.
package fees

import "errors"

var ErrFree = errors.New("free")

func Spare() error {
	// Not a statement.
	return ErrFree // NO
}

func Fee(amount int) int {
	const rate = 2
	var total int
	if amount > 0 {
		total = amount * rate
	} else if amount == 0 { // NO
		total = 0 // NO
	}
	switch total {
	case 0:
		panic(ErrFree) // NO
	default:
		return total
	}
}
"#;

const RUST: &str = "\
//! Fees.
#![no_std]
#![deny(warnings, rust_2018_idioms)]

const RATE: i32 = 2;

/// Not a statement.
pub fn spare(amounts: &[i32]) -> i32 {
    use core::iter::Iterator as _;
    amounts.iter().sum() // NO
}

pub const fn rate() -> i32 {
    RATE
}

pub fn fee(amount: i32) -> i32 {
    #[cfg(windows)]
    let amount = amount + 1; // NO
    let total = match amount {
        0 => spare(&[]), // NO
        _ => amount * rate(),
    };
    if total > 0 {
        total
    } else {
        Some(total).map_or(0, |it| -it) // NO
    }
}
";

const RUBY: &str = "\
require 'set'

module Fees
  RATE = 2

  def self.spare = 0 # NO

  def self.fee(amount)
    return spare if amount.negative? # NO

    [amount].sum { |it| it * RATE }
  rescue TypeError
    nil # NO
  end
end
";

const PHP: &str = "\
<?php
declare(strict_types=1);

namespace Fees;

const RATE = 2;

function fee(int $amount): int
{
    if ($amount < 0) return 0; // NO
    return match ($amount) {
        0 => 1, // NO
        default => $amount * RATE,
    };
}
";

const JAVA: &str = "\
import java.util.List;

class Fees {
    Fees() {
        super();
        fee(0); // NO
    }

    static int fee(int amount) {
        int total;
        if (amount < 0) return 0; // NO
        total = List.of(amount).get(0) * 2;
        return total;
    }
}
";

const UNITTEST: &str = "import unittest, fees\nclass Fees(unittest.TestCase):\n    \
    def test_fee(self):\n        self.assertEqual(fees.fee(21), 42)\n";

/// Puts `source` in place of a file that the tests fail on, and checks the untested lines.
#[track_caller]
fn measured(project: Project, path: &str, source: &str) -> Verification {
    let got = project.bench().verify(&write(path, source.trim_end()));
    let lines = (1..).zip(source.lines()).filter(|(_, line)| line.ends_with("NO"));
    let expected = FileLines { path: path.into(), lines: lines.map(|it| it.0).collect() };
    assert_eq!(
        (got.verdict, &got.untested),
        (Verdict::Pass, &vec![expected]),
        "{}",
        got.feedback()
    );
    got
}

fn python(command: &str) -> Project {
    let files = [("tests/test_fees.py", UNITTEST), (".gitignore", "__pycache__/\n.*_cache/\n")];
    Project::new(command, &files).with("fees.py", "def fee(n):\n    return n\n")
}

fn node(command: &str, test: &str) -> Project {
    Project::new(command, &[("fees.test.js", test), ("fees.js", "exports.fee = (n) => n;\n")])
        .with("package.json", &manifest(""))
}

const NODE_TEST: &str = "require('node:test')('fee', () => \
    require('node:assert').equal(require('./fees').fee(21), 42));";

#[test]
fn untested_lines_of_python_are_listed_beside_a_linter() {
    let command = "ruff check --select F,E702,E703 . && python -m pytest -q";
    let got = measured(python(command), "fees.py", PYTHON);
    assert_eq!(got.changed_lines, Some(LineCounts { ran: 5, untested: 7, unmeasured: 0 }));
    for told in [got.account().join("\n"), got.markdown(), got.feedback().to_string()] {
        assert!(told.contains("fees.py: 21-23, 28-29, 33-34"), "{told}");
    }
}

#[test]
fn untested_lines_of_javascript_and_typescript_are_listed() {
    measured(node("node --test", NODE_TEST), "fees.js", JAVASCRIPT);
    let test = "test('fee', () => expect(require('./fees').fee(21)).toBe(42));";
    measured(install(node("node_modules/.bin/jest -i", test), "jest"), "fees.js", JAVASCRIPT);
    let test = "import { expect, test } from 'vitest';\nimport { fee } from './fees';\n\
        test('fee', () => expect(fee(21)).toBe(42));";
    let files = [("fees.test.ts", test), ("fees.ts", "export const fee = (n: number) => n;\n")];
    let project =
        Project::new("node_modules/.bin/vitest run", &files).with("package.json", &manifest(""));
    measured(install(project, "vitest"), "fees.ts", TYPESCRIPT);
}

#[test]
fn untested_lines_of_go_are_listed() {
    let test = "package fees\nimport \"testing\"\n\
        func TestFee(t *testing.T) { if Fee(21) != 42 { t.Fail() } }\n";
    let files = [("go.mod", "module example.com/fees\n\ngo 1.18\n"), ("fees_test.go", test)];
    let project = Project::new("go test -vet=off ./...", &files)
        .with("fees.go", "package fees\nfunc Fee(n int) int { return n }\n");
    measured(project, "fees.go", GO);
}

fn cargo() -> Project {
    let package = "[package]\nname = \"fees\"\nversion = \"1.0.0\"\nedition = \"2024\"\n";
    let test = "#[test]\nfn fee() {\n    assert_eq!(fees::fee(21), 42);\n}\n";
    let files = [("Cargo.toml", package), (".gitignore", "/target\nCargo.lock\n")];
    Project::new("cargo fmt --check && cargo test --test fee", &files)
        .with("src/lib.rs", "pub fn fee(n: i32) -> i32 {\n    n\n}\n")
        .with("tests/fee.rs", test)
}

#[test]
fn untested_lines_of_rust_are_listed_and_a_const_fn_is_not_measured() {
    let got = measured(cargo(), "src/lib.rs", RUST);
    assert!(
        got.notes.iter().any(|it| it.message.ends_with("src/lib.rs: 13-14")),
        "{:?}",
        got.notes
    );
}

#[test]
fn untested_lines_are_listed_where_the_exit_status_is_all_there_is() {
    let test = "require './fees'\nraise unless Fees.fee(21) == 42\n";
    let files = [("tests/run.rb", test), ("fees.rb", "")];
    measured(Project::new("ruby tests/run.rb", &files), "fees.rb", RUBY);
    let test = "<?php\nrequire 'fees.php';\nif (Fees\\fee(21) !== 42) throw new Error();\n";
    let files = [("tests/run.php", test), ("fees.php", "")];
    measured(Project::new("php tests/run.php", &files), "fees.php", PHP);
    let test = "class Run {\n    public static void main(String[] words) {\n        \
        if (Fees.fee(21) != 42) throw new Error();\n    }\n}\n";
    let files = [("tests/Run.java", test), ("Fees.java", "")];
    let command = "javac -d /tmp/out *.java tests/*.java && java -cp /tmp/out Run";
    measured(Project::new(command, &files), "Fees.java", JAVA);
}

const DOUBLE: &str = "sed -i 's/return n/return n * 2/' fees.py\n";

#[test]
fn an_agent_hears_of_a_file_that_no_test_loads() {
    let project = python(COMMAND);
    let bench = project.bench();
    let script = DOUBLE.to_owned() + &write("rates.py", "# Rates.\nimport os\n\nRATE = 3");
    let told = bench.run_tests(&script, &[]).to_string();
    assert!(told.starts_with("Passed.") && told.ends_with("\n- rates.py: 4"), "{told}");
    let all_ran = serde_json::json!(bench.verify(DOUBLE));
    assert_eq!(all_ran["untested"], serde_json::json!([]));
    assert_eq!(all_ran["changed_lines"]["ran"], 1);
    assert_eq!(bench.verify("echo 'x = 1' >> fees.py").changed_lines, None);
}

#[test]
fn what_cannot_be_measured_is_neither_run_nor_untested() {
    let project = python(&format!("[ $(cat *.py | wc -l) -lt 5 ] && {COMMAND}"));
    let got = project.bench().verify(&(DOUBLE.to_owned() + &write("fees.lua", "return 2")));
    let counts = LineCounts { ran: 0, untested: 0, unmeasured: 2 };
    assert_eq!((got.verdict, got.changed_lines), (Verdict::Pass, Some(counts)));
    let told = got.account().join("\n");
    assert!(
        told.contains("code: fees.lua: 1") && told.contains("formatting: fees.py: 2"),
        "{told}"
    );
}

#[test]
fn the_rest_of_a_large_suite_runs_only_for_a_line_that_the_changes_own_tests_miss() {
    let old = String::from_iter((0..9).map(|n| format!("def test_{n}(): fees.old()\n")));
    let mut project = python("python -m pytest -q")
        .with("fees.py", "def fee(n):\n    return n\ndef old():\n    return 1\n")
        .with("tests/test_old.py", &format!("import fees\n{old}"));
    let (sender, marked_runs) = std::sync::mpsc::channel();
    project.listener = Box::new(move |progress| {
        if progress == Progress::Began(Stage::Marked) {
            sender.send(()).unwrap();
        }
    });
    let bench = project.bench();
    for (also, runs) in [("", 1), ("sed -i 's/return 1/return None/' fees.py", 2)] {
        let got = bench.verify(&format!("{DOUBLE}{also}"));
        assert_eq!((got.untested, marked_runs.try_iter().count()), (vec![], runs), "{also}");
    }
}

fn mutated(project: Project, budget: Duration, script: &str) -> Verification {
    let got = project.set(|it| it.mutants = Some(budget)).bench().verify(script);
    assert_eq!(got.verdict, Verdict::Pass, "{}", got.feedback());
    got
}

fn survivors(verification: &Verification) -> Vec<String> {
    verification.survivors.iter().map(ToString::to_string).collect()
}

const AMPLE: Duration = Duration::from_mins(10);

#[test]
fn survivors_are_listed_and_a_mutant_that_hangs_is_stopped() {
    let source = "def fee(n):\n    if n is None:\n        return 0\n    \
        while not n:\n        pass\n    return n + n if n > n - n else n";
    let got = mutated(python(COMMAND), AMPLE, &write("fees.py", source));
    assert_eq!(survivors(&got), ["fees.py:6: `>` became `>=`"]);
    assert!(got.markdown().contains("5 mutants tried, 1 survived, 1 timed out."), "{got:?}");
}

#[test]
fn a_mutant_that_does_not_compile_does_not_count() {
    let source = "pub fn fee(n: i32) -> i32 {\n    let [a, b]: [i32; 2] = [n, n];\n    a + b\n}";
    let counts = mutated(cargo(), AMPLE, &write("src/lib.rs", source)).mutants.unwrap();
    assert_eq!((counts.tried, counts.survived, counts.unbuilt), (1, 0, 1));
}

#[test]
fn mutants_that_the_budget_leaves_out_are_counted() {
    let counts = mutated(python(COMMAND), Duration::from_millis(1), DOUBLE).mutants.unwrap();
    assert_eq!((counts.tried, counts.left_out), (0, 2));
}

#[test]
fn a_projects_own_stryker_proposes_the_mutants() {
    let source =
        "exports.fee = (n) => {\n  exports.unit = ['😀', n].concat('yen');\n  return n * 2;\n};";
    let project = install(node("node --test", NODE_TEST), "stryker");
    let got = mutated(project, AMPLE, &write("fees.js", source));
    assert_eq!(got.mutants.as_ref().unwrap().tools, ["Stryker"], "{:?}", got.notes);
    assert!(survivors(&got).contains(&"fees.js:2: `'yen'` became `\"\"`".into()), "{got:?}");
}
