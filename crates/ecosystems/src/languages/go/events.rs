//! Reads what `go.sh` recorded: for the Nth start `N.folder`, `N.events`, `N.errors`, `N.status`.
//!
//! Go makes its events from what the test process prints, so a test can add some. A result
//! counts only for a test that the package's files declare, and the worst one wins.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use donegate_core::text::readable;
use donegate_core::verdict::{Invocation, LoadError, Outcome, TestResult};
use regex::Regex;
use serde::Deserialize;

use super::modules::Modules;
use super::syntax::is_test_file;
use crate::files::{normal, pattern};
use crate::reports::{ReportError, ReportLimits};
use crate::runner::Reports;

const UNFINISHED: &str = "The test process ended before this test had a result.\n";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    test: String,
    output: String,
}

#[derive(Default)]
struct Package {
    tests: BTreeMap<String, Test>,
    /// What was printed outside any test.
    output: String,
    ending: Option<Outcome>,
    /// The test process printed its last line, `PASS` or `FAIL`.
    summed_up: bool,
}

#[derive(Default)]
struct Test {
    outcome: Option<Outcome>,
    /// The result in its output, which counts if there is no event.
    printed: Option<Outcome>,
    output: String,
}

pub(super) fn read(reports: &Reports) -> Result<Vec<Invocation>, ReportError> {
    let starts = reports.files.keys().filter_map(|name| name.strip_suffix(".folder"));
    let mut starts: Vec<&str> = starts.collect();
    starts.sort_by_key(|number| (number.len(), *number));
    let places = Places::of(reports);
    starts.into_iter().map(|number| invocation(reports, number, &places)).collect()
}

fn invocation(reports: &Reports, number: &str, places: &Places) -> Result<Invocation, ReportError> {
    let file = |extension| {
        reports.files.get(&format!("{number}.{extension}")).map_or(&[][..], Vec::as_slice)
    };
    let status = readable(file("status"));
    let mut build_output = readable(file("errors"));
    let packages =
        packages(&String::from_utf8_lossy(file("events")), &mut build_output, !status.is_empty())?;
    let mut found =
        Invocation { runner: "go".into(), complete: !status.is_empty(), ..Default::default() };
    let started_in = PathBuf::from(reports.relative(readable(file("folder")).trim_end()));
    for (name, package) in packages {
        // Files named on the command line make a package without a path.
        let folder = places.modules.folder(&name);
        let folder =
            folder.or_else(|| (name == "command-line-arguments").then(|| started_in.clone()));
        let declared = folder.as_deref().map(|folder| places.tests_in(folder)).unwrap_or_default();
        add_package(&mut found, &name, package, &declared, &build_output, reports.limits)?;
    }
    let failed = found.tests.iter().any(|test| test.outcome == Outcome::Failed);
    if !matches!(status.trim(), "" | "0") && !failed && found.errors.is_empty() {
        found.errors.push(LoadError { scope: String::new(), file: None, message: build_output });
    }
    Ok(found)
}

fn packages(
    events: &str,
    build_output: &mut String,
    ended: bool,
) -> Result<BTreeMap<String, Package>, ReportError> {
    static UNBUILT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^FAIL\s+(\S+) \[(build|setup) failed\]"));
    let mut packages: BTreeMap<String, Package> = BTreeMap::new();
    for line in events.split_inclusive('\n') {
        if !line.starts_with('{') {
            // Before Go 1.24 a failed build is a plain line, and not an event.
            if let Some(unbuilt) = UNBUILT.captures(line) {
                packages.entry(unbuilt[1].into()).or_default().ending = Some(Outcome::Failed);
            }
            continue;
        }
        match serde_json::from_str::<Event>(line) {
            Ok(event) if event.action == "build-output" => *build_output += &event.output,
            Ok(event) if event.package.is_empty() => {}
            Ok(event) => packages.entry(event.package.clone()).or_default().add(event),
            Err(_) if !ended && !line.ends_with('\n') => {}
            Err(error) => {
                return Err(ReportError(format!("an event of go test is not JSON: {error}")));
            }
        }
    }
    Ok(packages)
}

impl Package {
    fn add(&mut self, event: Event) {
        self.recover(&event.output);
        self.summed_up |= event.output.ends_with("PASS\n") || event.output.ends_with("FAIL\n");
        if event.action == "run" {
            self.tests.entry(event.test).or_default();
        } else if let Some(test) = self.tests.get_mut(&event.test) {
            test.outcome = test.outcome.max(outcome(&event.action));
            if !event.output.starts_with("=== ") {
                test.output += &event.output;
            }
        } else {
            self.ending = self.ending.max(outcome(&event.action).filter(|_| event.test.is_empty()));
            self.output += &event.output;
        }
    }

    /// Before Go 1.20, a print without a newline keeps the next line from making its event.
    fn recover(&mut self, output: &str) {
        static START: LazyLock<Regex> = LazyLock::new(|| pattern(r"=== RUN +(\S+)\n$"));
        static RESULT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)\n$"));
        if let Some(start) = START.captures(output) {
            self.tests.entry(start[1].into()).or_default();
        } else if let Some(result) = RESULT.captures(output)
            && let Some(test) = self.tests.get_mut(&result[2])
        {
            test.printed = test.printed.max(outcome(&result[1]));
        }
    }
}

fn outcome(word: &str) -> Option<Outcome> {
    match word.to_ascii_lowercase().as_str() {
        "pass" => Some(Outcome::Passed),
        "skip" => Some(Outcome::Skipped),
        "fail" => Some(Outcome::Failed),
        _ => None,
    }
}

fn add_package(
    found: &mut Invocation,
    name: &str,
    package: Package,
    declared: &BTreeMap<String, &Path>,
    build_output: &str,
    limits: &ReportLimits,
) -> Result<(), ReportError> {
    let (mut failed, mut ran) = (false, false);
    for (test_name, test) in package.tests {
        let file = declared.get(test_name.split('/').next().unwrap_or_default());
        // A benchmark is announced like a test, but gets no result.
        if test_name.starts_with("Benchmark") || (file.is_none() && !declared.is_empty()) {
            continue;
        }
        let known = test.outcome.or(test.printed);
        let outcome = known.unwrap_or(Outcome::Failed);
        let mut result = TestResult::new(format!("{name}::{test_name}"), outcome);
        result.file = file.map(|file| file.display().to_string());
        if outcome != Outcome::Passed {
            result.location = file.and_then(|file| location(&test.output, file));
            result.message = readable(test.output.trim().as_bytes());
        }
        // A subtest that a test only printed has no end, but the process has.
        if known.is_none() && package.summed_up && test_name.contains('/') {
            continue;
        } else if known.is_none() {
            found.complete = false;
            result.message.insert_str(0, UNFINISHED);
        }
        (failed, ran) = (failed || outcome == Outcome::Failed, true);
        limits.test(&result)?;
        found.tests.push(result);
    }
    let without_tests = !ran
        && (declared.is_empty()
            || package.output.contains("[no test files]")
            || package.output.contains("coverage:"));
    match package.ending {
        None => found.complete &= without_tests,
        Some(Outcome::Passed) => found.complete &= package.summed_up || without_tests,
        Some(Outcome::Failed) if !failed => {
            let message = readable(format!("{build_output}{}", package.output).as_bytes());
            let error = LoadError { scope: format!("{name}::"), file: None, message };
            limits.error(&error)?;
            found.errors.push(error);
        }
        Some(_) => {}
    }
    Ok(())
}

/// The first place that the output names. Go gives only the file's name.
fn location(output: &str, test_file: &Path) -> Option<String> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\s+([^\s/:]+\.go):(\d+): "));
    let (_, [file, line]) = PLACE.captures(output)?.extract();
    Some(format!("{}:{line}", normal(&test_file.with_file_name(file)).display()))
}

/// Where the tests of a tree are declared.
struct Places<'a> {
    reports: &'a Reports<'a>,
    modules: Modules,
    files: BTreeMap<PathBuf, Vec<PathBuf>>,
}

impl<'a> Places<'a> {
    fn of(reports: &'a Reports<'a>) -> Self {
        let mut files: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        for path in reports.tree.paths().into_iter().filter(|path| is_test_file(path)) {
            files.entry(path.parent().unwrap_or(&path).into()).or_default().push(path);
        }
        Self { reports, modules: Modules::of(reports.tree), files }
    }

    fn tests_in(&self, folder: &Path) -> BTreeMap<String, &Path> {
        static TEST: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"\bfunc\s+((?:Test|Example|Fuzz)\w*)\s*\("));
        let mut tests = BTreeMap::new();
        for file in self.files.get(folder).into_iter().flatten() {
            let bytes = self.reports.tree.read(file).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            tests
                .extend(TEST.captures_iter(&text).map(|name| (name[1].to_owned(), file.as_path())));
        }
        tests
    }
}
