//! Reads what `probe/journal.cjs` writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use donegate_core::verdict::{Control, Invocation, LoadError, Outcome, TestResult};
use regex::Regex;
use serde::Deserialize;

use super::imports::text;
use super::runner::JavaScript;
use crate::files::pattern;
use crate::reports::ReportError;
use crate::runner::{Reports, Runner};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Entry {
    Start,
    End,
    File {
        file: String,
    },
    FileEnd {
        file: String,
        error: Option<String>,
    },
    /// An error that nothing caught. It explains the file's death, if the file then dies.
    Uncaught {
        file: String,
        message: String,
    },
    Test {
        file: String,
        names: Vec<String>,
        outcome: Outcome,
        message: String,
    },
    Error {
        file: Option<String>,
        message: String,
    },
    Controls {
        file: String,
        broken: Vec<String>,
    },
    Support {
        files: Vec<String>,
    },
}

/// What is known of one test file. Several projects may each run it.
#[derive(Default)]
struct TestFile {
    started: usize,
    ended: usize,
    tests: Vec<TestResult>,
    errors: Vec<String>,
    uncaught: Option<String>,
    broken_controls: Option<BTreeSet<String>>,
}

pub(super) fn read(
    runner: JavaScript,
    bytes: &[u8],
    reports: &Reports,
) -> Result<Invocation, ReportError> {
    let mut invocation = Invocation { runner: runner.name().into(), ..Invocation::default() };
    let mut files = BTreeMap::<String, TestFile>::new();
    let (mut starts, mut ends) = (0, 0);
    // A process that is killed may leave half a line.
    let whole = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    for line in whole {
        let entry = serde_json::from_slice(line).map_err(|error| {
            ReportError(format!("the report of {} is not as written: {error}", runner.name()))
        })?;
        match entry {
            Entry::Start => starts += 1,
            Entry::End => ends += 1,
            Entry::Support { files } => {
                let own = files.iter().filter_map(|file| own_file(file, reports));
                invocation.support.extend(own);
            }
            entry => note(entry, &mut files, reports),
        }
    }
    // A script that calls node's `run()` leaves only what its files report.
    let began = starts > 0 || (runner == JavaScript::Node && !files.is_empty());
    invocation.complete = began && starts == ends && bytes.ends_with(b"\n");
    invocation.support.sort();
    invocation.support.dedup();
    invocation.controls = controls(&files);
    for (path, mut file) in files {
        if runner == JavaScript::Node {
            file.count_plain_script(&path, reports);
        }
        file.add_to(&mut invocation, &path);
    }
    reports.limits.whole(invocation)
}

/// The controls' names leave out the file, so that what a project always does to `assert` is known from
/// the baseline and is not held against a new file.
fn controls(files: &BTreeMap<String, TestFile>) -> Vec<Control> {
    let kept: Vec<_> = files.values().filter_map(|file| file.broken_controls.as_ref()).collect();
    if kept.is_empty() {
        return Vec::new();
    }
    // Where one process loads every file, its controls have no file's name.
    let shared = files.get("").is_some_and(|process| process.broken_controls.is_some());
    let unguarded = !shared
        && files.values().any(|file| {
            let passes = file.tests.iter().any(|test| test.outcome == Outcome::Passed);
            passes
                && file.ended == file.started
                && file.errors.is_empty()
                && file.broken_controls.is_none()
        });
    let broken: BTreeSet<_> = kept.into_iter().flatten().collect();
    let everywhere = Control { name: "the controls run in every file".into(), held: !unguarded };
    let broken = broken.into_iter().map(|name| Control { name: name.clone(), held: false });
    broken.chain([everywhere]).collect()
}

fn note(entry: Entry, files: &mut BTreeMap<String, TestFile>, reports: &Reports) {
    let key = |file: &str| reports.relative(file);
    match entry {
        Entry::Start | Entry::End | Entry::Support { .. } => {}
        Entry::File { file } => files.entry(key(&file)).or_default().started += 1,
        Entry::FileEnd { file, error } => {
            let file = files.entry(key(&file)).or_default();
            file.ended += 1;
            file.errors.extend(error.map(|error| readable(&error, reports)));
        }
        Entry::Uncaught { file, message } => {
            files.entry(key(&file)).or_default().uncaught = Some(readable(&message, reports));
        }
        Entry::Error { file, message } => {
            let file = files.entry(key(&file.unwrap_or_default())).or_default();
            file.errors.push(readable(&message, reports));
        }
        Entry::Controls { file, broken } => {
            let file = files.entry(key(&file)).or_default();
            file.broken_controls.get_or_insert_default().extend(broken);
        }
        Entry::Test { file, names, outcome, message } => {
            let file = key(&file);
            let id = format!("{file}::{}", without_root(&names.join(" > "), reports));
            let test = result(id, &file, outcome, readable(&message, reports));
            files.entry(file).or_default().tests.push(test);
        }
    }
}

impl TestFile {
    /// To node, a script that asserts as it loads is a test, and so is an empty file or a helper.
    /// Only the first is evidence.
    fn count_plain_script(&mut self, path: &str, reports: &Reports) {
        static ASSERTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bassert\b"));
        static NOT_A_SCRIPT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"["']node:test["']|\bexports\b|(?m)^export\b"#));
        if !self.tests.is_empty() || self.ended == 0 {
            return;
        }
        let source = text(reports.tree, Path::new(path)).unwrap_or_default();
        if ASSERTS.is_match(&source) && !NOT_A_SCRIPT.is_match(&source) {
            let outcome = if self.errors.is_empty() { Outcome::Passed } else { Outcome::Failed };
            let message = std::mem::take(&mut self.errors).join("\n");
            self.tests.push(result(path.into(), path, outcome, message));
        }
    }

    fn add_to(mut self, invocation: &mut Invocation, path: &str) {
        if self.ended < self.started {
            invocation.complete &= self.uncaught.is_some() && self.errors.is_empty();
            if self.errors.is_empty() {
                let died = || "the process ended before the file's tests had run".into();
                self.errors.push(self.uncaught.unwrap_or_else(died));
            }
        }
        invocation.errors.extend(self.errors.into_iter().map(|message| LoadError {
            scope: path.into(),
            file: (!path.is_empty()).then(|| path.into()),
            message,
        }));
        invocation.tests.append(&mut self.tests);
    }
}

fn result(id: String, file: &str, outcome: Outcome, message: String) -> TestResult {
    let location = (outcome == Outcome::Failed).then(|| location(&message, file)).flatten();
    TestResult { id, outcome, file: Some(file.into()), message, location }
}

/// The line of the test file that the stack passes through.
fn location(message: &str, file: &str) -> Option<String> {
    let mut frames = message.lines().filter(|line| line.trim_start().starts_with("at "));
    frames.find_map(|frame| {
        let (_, place) = frame.split_once(&format!("{file}:"))?;
        Some(format!("{file}:{}", place.split(':').next()?.parse::<u32>().ok()?))
    })
}

/// The message with relative paths, and only those frames of the stack that are in the repository's own files.
fn readable(message: &str, reports: &Reports) -> String {
    let root = reports.root.to_string_lossy();
    let foreign = |line: &&str| {
        let own = line.contains(root.as_ref()) && !line.contains("/node_modules/");
        let absolute = ["node:", "file:", " /", "(/", "<anonymous>)"];
        line.trim_start().starts_with("at ") && !own && absolute.iter().any(|it| line.contains(it))
    };
    let lines: Vec<_> = message.lines().filter(|line| !foreign(line)).collect();
    without_root(lines.join("\n").trim(), reports)
}

fn without_root(text: &str, reports: &Reports) -> String {
    let root = reports.root.display();
    text.replace(&format!("file://{root}/"), "").replace(&format!("{root}/"), "")
}

fn own_file(file: &str, reports: &Reports) -> Option<String> {
    let inside = Path::new(file).starts_with(reports.root) && !file.contains("/node_modules/");
    inside.then(|| reports.relative(file))
}
