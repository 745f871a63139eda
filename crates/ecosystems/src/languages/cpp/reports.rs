//! The reports of CTest, and of the programs of GoogleTest and Catch2.
//!
//! A program that CTest starts prints the name of its own reports, and its tests then take the
//! place of CTest's. So a test has one id however it is started.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::text::clip;
use donegate_core::verdict::{Invocation, Outcome, TestResult};
use serde_json::Value;

use super::{EXTENSIONS, declares};
use crate::files::{has_extension, text};
use crate::names::Hint;
use crate::reports::xml::Element;
use crate::reports::{ReportError, junit};
use crate::runner::Origin;

const COMPILED: [&str; 4] = ["c", "cc", "cpp", "cxx"];
const MESSAGE_BYTES: usize = 4000;

pub(super) fn read(whole: &mut Invocation, run: &str, origin: &Origin) -> Result<(), ReportError> {
    let reader = Reader { origin, declarations: OnceCell::new() };
    if let Some(report) = reader.document(run, "ctest")? {
        *whole = reader.ctest(run, &report)?;
    } else if origin.text(run, "listing").is_none() && origin.text(run, "error").is_none() {
        *whole = reader.program(run)?;
    }
    Ok(())
}

struct Reader<'a> {
    origin: &'a Origin<'a>,
    /// The lines that may declare a test of GoogleTest, with their files.
    declarations: OnceCell<Vec<(PathBuf, String)>>,
}

impl Reader<'_> {
    fn raw(&self, run: &str, suffix: &str) -> Option<&Vec<u8>> {
        self.origin.reports.files.get(&format!("{run}.{suffix}"))
    }

    fn document(&self, run: &str, suffix: &str) -> Result<Option<Element>, ReportError> {
        self.raw(run, suffix).map(|it| Element::parse(&String::from_utf8_lossy(it))).transpose()
    }

    fn ctest(&self, run: &str, report: &Element) -> Result<Invocation, ReportError> {
        let listing = self.raw(run, "listing").and_then(|it| serde_json::from_slice(it).ok());
        let listing: Value = listing.unwrap_or_default();
        let listed = items(&listing["tests"]).filter_map(|it| Some((it["name"].as_str()?, it)));
        let listed = BTreeMap::from_iter(listed);
        let mut whole = invocation("ctest", Vec::new(), report.is_whole());
        for case in report.all(&["testcase"]) {
            let (name, output) = (case.get("name"), case.text_of("system-out"));
            let about = listed.get(name).copied().unwrap_or(&Value::Null);
            let outcome = match case.get("status") {
                "run" => Outcome::Passed,
                "notrun" | "disabled" => Outcome::Skipped,
                _ => Outcome::Failed,
            };
            // With these, the project and not the program says what a pass is.
            let has_own_rule = items(&about["properties"])
                .any(|it| it["name"] == "WILL_FAIL" || it["name"] == "PASS_REGULAR_EXPRESSION");
            let own = output.strip_prefix("[report ").and_then(|it| it.split_once(']'));
            let Some((own, _)) =
                own.filter(|it| !has_own_rule && self.raw(it.0, "output").is_some())
            else {
                let file = self.file_of_command(name, about);
                whole
                    .tests
                    .push(self.counted(TestResult { file, ..result(name, outcome, output) })?);
                continue;
            };
            let mut inner = self.program(own)?;
            let is_alone = matches!(&inner.tests[..], [test] if name.contains(&test.id));
            whole.complete &= inner.complete || is_alone;
            // A sanitizer, say, failed the program after its tests.
            if outcome == Outcome::Failed && inner.tests.iter().all(|it| it.outcome != outcome) {
                for test in inner.tests.iter_mut().filter(|it| it.outcome == Outcome::Passed) {
                    (test.outcome, test.message) = (outcome, clip(output, MESSAGE_BYTES));
                    self.origin.reports.limits.text(test.message.len())?;
                }
            }
            whole.tests.append(&mut inner.tests);
        }
        let asserts = self.origin.text(run, "asserts").unwrap_or_default();
        for (control, seen) in asserts.lines().filter_map(|it| it.split_once(' ')) {
            let outcome = if seen == "1" { Outcome::Passed } else { Outcome::Failed };
            whole.tests.push(self.counted(TestResult::new(control, outcome))?);
        }
        Ok(whole)
    }

    /// The script that a test runs, or the source that is named as its program is.
    fn file_of_command(&self, name: &str, about: &Value) -> Option<String> {
        let words = Vec::from_iter(items(&about["command"]).filter_map(Value::as_str));
        let program = words.first().and_then(|it| it.rsplit('/').next()).unwrap_or(name);
        let sources = [program, name].map(|stem| COMPILED.map(|it| format!("{stem}.{it}")));
        let scripts = words.iter().take(2).map(|it| (*it).to_owned());
        let candidates = scripts.chain(sources.into_iter().flatten());
        let mut files = candidates.filter_map(|it| self.origin.find(&it));
        files.find(|it| Hint::Test.matches(Path::new(it)))
    }

    fn program(&self, run: &str) -> Result<Invocation, ReportError> {
        let limits = self.origin.reports.limits;
        if let Some(report) = self.document(run, "catch")? {
            return limits.whole(catch(&report));
        }
        let mut found = match self.raw(run, "gtest").filter(|it| !it.is_empty()) {
            Some(report) => junit::read(report, limits)?,
            None => limits
                .whole(ended_in_a_test(&self.origin.text(run, "output").unwrap_or_default()))?,
        };
        found.runner = "gtest".into();
        found.tests.iter_mut().for_each(|test| self.name_as_declared(test));
        Ok(found)
    }

    /// Turns `Some/Suite::Name/0` into `Suite::Name[Some/0]`.
    fn name_as_declared(&self, test: &mut TestResult) {
        let (suite, name) =
            test.id.split_once("::").unwrap_or((test.id.as_str(), test.id.as_str()));
        let mut case = Vec::from_iter(suite.split('/'));
        let (name, value) = name.split_once('/').map_or((name, None), |(a, b)| (a, Some(b)));
        let suite = case.remove(usize::from(case.len() > if value.is_some() { 1 } else { 2 }));
        case.extend(value);
        let case = if case.is_empty() { String::new() } else { format!("[{}]", case.join("/")) };
        let file = test.file.clone().or_else(|| self.file_that_declares(suite, name));
        let id = format!("{suite}::{name}{case}");
        (test.id, test.file) = (id, file);
    }

    /// GoogleTest names files only from 1.12, and only in a report.
    fn file_that_declares(&self, suite: &str, name: &str) -> Option<String> {
        let tree = self.origin.reports.tree;
        let all = self.declarations.get_or_init(|| {
            let mut found = Vec::new();
            for path in tree.paths() {
                let is_own = EXTENSIONS.iter().any(|it| has_extension(&path, it));
                if is_own && path.to_string_lossy().to_lowercase().contains("test") {
                    let code = text(tree, &path).unwrap_or_default();
                    let lines = code.lines().filter(|it| it.contains("TEST"));
                    found.extend(lines.map(|line| (path.clone(), line.to_owned())));
                }
            }
            found
        });
        let found = all.iter().find(|(_, line)| line.contains(name) && declares(line, suite, name));
        found.map(|(path, _)| path.to_string_lossy().into())
    }

    fn counted(&self, test: TestResult) -> Result<TestResult, ReportError> {
        self.origin.reports.limits.test(&test).map(|()| test)
    }
}

/// What the output shows of a program that left no report: the test that it was in, and no pass.
fn ended_in_a_test(output: &str) -> Invocation {
    let last = output.rsplit_once("[ RUN      ] ").and_then(|(_, rest)| {
        let (name, printed) = rest.split_once('\n')?;
        let message = format!("The program ended before it had reported this test.\n{printed}");
        Some(result(&name.replacen('.', "::", 1), Outcome::Failed, &message))
    });
    let complete = last.is_some() && output.contains("] Running 1 test from");
    invocation("gtest", Vec::from_iter(last), complete)
}

fn catch(report: &Element) -> Invocation {
    let test = |case: &Element| {
        let outcome = match case.child("OverallResult") {
            Some(end) if end.get("success") != "true" => Outcome::Failed,
            Some(end) if matches!(end.get("skips"), "" | "0") => Outcome::Passed,
            Some(_) => Outcome::Skipped,
            None => Outcome::Failed,
        };
        let mut message = String::new();
        let reasons = ["Expression", "Exception", "Failure", "FatalErrorCondition", "Skip"];
        for it in case.all(&reasons).into_iter().filter(|it| it.get("success") != "true") {
            let texts = it.children.iter().map(|it| it.text.trim());
            let texts = [it.text.trim()].into_iter().chain(texts).filter(|it| !it.is_empty());
            let (file, line) = (it.get("filename"), it.get("line"));
            message += &format!("{file}:{line}: {}\n", Vec::from_iter(texts).join("\n  gave "));
        }
        if !case.is_closed {
            message += "The program ended before it had reported this test.";
        }
        let file = case.get("filename");
        let location = Some(format!("{file}:{}", case.get("line")));
        TestResult {
            file: Some(file.into()),
            location,
            ..result(case.get("name"), outcome, &message)
        }
    };
    // After a signal, Catch2 closes its report without the later tests.
    let complete = report.is_whole() && report.all(&["FatalErrorCondition"]).is_empty();
    invocation("catch2", report.all(&["TestCase"]).into_iter().map(test).collect(), complete)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn result(id: &str, outcome: Outcome, message: &str) -> TestResult {
    let message = if outcome == Outcome::Passed { "" } else { message };
    TestResult { message: clip(message, MESSAGE_BYTES), ..TestResult::new(id, outcome) }
}

fn invocation(runner: &str, tests: Vec<TestResult>, complete: bool) -> Invocation {
    Invocation { runner: runner.into(), tests, complete, ..Invocation::default() }
}
