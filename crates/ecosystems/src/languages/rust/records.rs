//! Reads what `cargo.sh` and `binary.sh` recorded.
//!
//! For the Nth start of cargo there are `N.status` and `N.errors`, and for each process that it
//! ran `N-P.about`, with `N-P.list`, `.ignored`, `.log` and `.output` as far as they apply.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use donegate_core::text::{clip, readable};
use donegate_core::verdict::{Invocation, LoadError, Outcome, TestResult};
use regex::Regex;

use super::libtest;
use super::sources::Sources;
use crate::files::{normal, pattern};
use crate::reports::ReportError;
use crate::runner::Reports;

const UNFINISHED: &str = "The test process ended before this test had a result.";

pub(super) fn read(reports: &Reports) -> Result<Vec<Invocation>, ReportError> {
    let mut runs: BTreeMap<u32, Vec<&str>> = BTreeMap::new();
    for name in reports.files.keys() {
        let number = name.split(['-', '.']).next().and_then(|number| number.parse().ok());
        let number =
            number.ok_or_else(|| ReportError(format!("`{name}` is no record of cargo")))?;
        runs.entry(number).or_default().extend(name.strip_suffix(".about"));
    }
    let sources = Sources::new(reports.tree);
    let mut invocations = Vec::new();
    for (number, records) in runs {
        let mut run = Run { reports, sources: &sources, found: Default::default(), started: 0 };
        run.found = Invocation { runner: "cargo".into(), complete: true, ..Default::default() };
        run.add_all(&records)?;
        invocations.extend(run.finish(number));
    }
    Ok(invocations)
}

struct Run<'a> {
    reports: &'a Reports<'a>,
    sources: &'a Sources<'a>,
    found: Invocation,
    /// How many processes ran tests.
    started: usize,
}

/// One process.
struct Record<'a> {
    name: &'a str,
    about: BTreeMap<&'a str, &'a str>,
    /// The crate's root file, which starts the ids of its tests. For doc tests, the workspace.
    root: PathBuf,
    /// The folder that the compiler's paths are relative to.
    workspace: PathBuf,
    output: String,
}

impl Record<'_> {
    fn succeeded(&self) -> bool {
        self.about.get("status") == Some(&"0")
    }
}

impl Run<'_> {
    fn file(&self, stem: &str, extension: &str) -> Option<String> {
        self.reports.files.get(&format!("{stem}.{extension}")).map(|bytes| readable(bytes))
    }

    fn add_all(&mut self, names: &[&str]) -> Result<(), ReportError> {
        // nextest may run a test again, and lists the ignored ones whether or not it runs them.
        let mut single: BTreeMap<String, TestResult> = BTreeMap::new();
        let mut ignored = Vec::new();
        for name in names {
            let about = self.file(name, "about").unwrap_or_default();
            let record = self.record(name, &about);
            let kind = record.about.get("kind").copied();
            self.started += usize::from(kind != Some("ignored"));
            match kind {
                Some("binary") => self.add_binary(&record)?,
                Some("doc") => self.add_docs(&record)?,
                Some("nextest") => {
                    let test = self.single(&record)?;
                    if single.get(&test.id).is_none_or(|known| known.outcome < test.outcome) {
                        single.insert(test.id.clone(), test);
                    }
                }
                Some("ignored") => {
                    for name in record.output.lines().filter_map(|l| l.strip_suffix(": test")) {
                        ignored.push(self.test(&record, name, Outcome::Skipped, "")?);
                    }
                }
                // It was cut off while it wrote its first line.
                None if about.is_empty() => self.found.complete = false,
                _ => return Err(ReportError(format!("`{name}.about` names no kind of test"))),
            }
        }
        for test in ignored {
            single.entry(test.id.clone()).or_insert(test);
        }
        self.found.tests.extend(single.into_values());
        Ok(())
    }

    fn record<'r>(&self, name: &'r str, about: &'r str) -> Record<'r> {
        let about: BTreeMap<_, _> = about.lines().filter_map(|line| line.split_once(' ')).collect();
        let field = |key| about.get(key).copied().unwrap_or_default();
        let folder = PathBuf::from(self.reports.relative(field("folder")));
        // The first dependency in the compiler's make rule, where spaces are escaped.
        let first = field("sources").replace("\\ ", "\0");
        let first = first.split(' ').next().unwrap_or_default().replace('\0', " ");
        let first = self.reports.relative(&first);
        let holding = |above: &&Path| self.sources.has(&normal(&above.join(&first)));
        let within = |above: &&Path| above.join(&first).starts_with(&folder);
        let candidates = || folder.ancestors().filter(holding);
        let workspace = candidates().filter(within).last().or_else(|| candidates().next());
        let workspace = workspace.unwrap_or(&folder).to_owned();
        let root = normal(&workspace.join(&first));
        Record {
            name,
            root,
            workspace,
            output: self.file(name, "output").unwrap_or_default(),
            about,
        }
    }

    fn test(
        &self,
        record: &Record,
        name: &str,
        outcome: Outcome,
        message: &str,
    ) -> Result<TestResult, ReportError> {
        let mut test = TestResult::new(format!("{}::{name}", record.root.display()), outcome);
        test.file = self.sources.file_of(&record.root, name).map(|file| file.display().to_string());
        if outcome == Outcome::Failed {
            self.explain(&mut test, record, message);
        }
        self.reports.limits.test(&test)?;
        Ok(test)
    }

    fn explain(&self, test: &mut TestResult, record: &Record, message: &str) {
        test.message = message.trim().to_owned();
        test.location = libtest::location(message).and_then(|(path, line)| {
            let path = normal(&record.workspace.join(self.reports.relative(path)));
            self.sources.has(&path).then(|| format!("{}:{line}", path.display()))
        });
    }

    fn add_binary(&mut self, record: &Record) -> Result<(), ReportError> {
        let before = self.found.tests.len();
        let explanations = libtest::explanations(&record.output);
        let why = |name: &str| explanations.get(name).map_or("", String::as_str);
        if let Some(list) = self.file(record.name, "list") {
            let log = self.file(record.name, "log");
            let ignored = self.file(record.name, "ignored").unwrap_or_default();
            let (names, ignored) = (libtest::listed(&list), libtest::listed(&ignored));
            let results = libtest::logged(log.as_deref().unwrap_or_default(), &names);
            self.found.complete &= log.is_some() && results.len() == names.len();
            let unfinished = format!("{UNFINISHED}\n{}", clip(&record.output, 2000));
            for name in names {
                let test = match results.get(name) {
                    Some(outcome) => self.test(record, name, *outcome, why(name)),
                    None if ignored.contains(name) => self.test(record, name, Outcome::Skipped, ""),
                    None => self.test(record, name, Outcome::Failed, &unfinished),
                };
                self.found.tests.push(test?);
            }
        } else if let Some(printed) = libtest::printed(&record.output) {
            self.found.complete &= printed.complete;
            for (name, outcome) in printed.results {
                self.found.tests.push(self.test(record, name, outcome, why(name))?);
            }
        } else if record.about.contains_key("harness") {
            self.found.complete = false;
        } else {
            // With `harness = false` the program is the test, and its exit status the result.
            let outcome = if record.succeeded() { Outcome::Passed } else { Outcome::Failed };
            self.found.tests.push(self.test(record, "main", outcome, &record.output)?);
        }
        self.check_ending(record, before);
        Ok(())
    }

    /// A process that fails must have a failed test to show for it.
    fn check_ending(&mut self, record: &Record, first_test: usize) {
        let mut tests = self.found.tests.iter().skip(first_test);
        let explained = record.succeeded() || tests.any(|test| test.outcome == Outcome::Failed);
        self.found.complete &= record.about.contains_key("status") && explained;
    }

    /// nextest goes by the exit status alone, and so takes a test that calls `exit(0)` for a pass.
    fn single(&self, record: &Record) -> Result<TestResult, ReportError> {
        let name = record.about.get("test").copied().unwrap_or("main");
        let logged = record.about.get("logged");
        let logged = logged.map(|log| libtest::logged(log, &BTreeSet::from([name])).remove(name));
        let bypassed = logged.is_none() && record.about.contains_key("harness");
        let (outcome, note) = match logged {
            Some(None) if record.succeeded() => (Outcome::Failed, UNFINISHED),
            _ if !record.succeeded() => (Outcome::Failed, ""),
            Some(outcome) => (outcome.unwrap_or(Outcome::Failed), ""),
            None if bypassed && libtest::printed(&record.output).is_none_or(|p| !p.complete) => {
                (Outcome::Failed, UNFINISHED)
            }
            None => (Outcome::Passed, ""),
        };
        let output = record.output.replace("warning: `--logfile` is deprecated", "");
        let explanation = libtest::explanations(&output).remove(name);
        let message = format!("{note}\n{}", explanation.as_ref().unwrap_or(&output));
        self.test(record, name, outcome, &message)
    }

    /// Each doc test runs in a process of its own, so it cannot write among the results.
    fn add_docs(&mut self, record: &Record) -> Result<(), ReportError> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(.+?) - (.*?) ?\(line (\d+)\)"));
        let Some(printed) = libtest::printed(&record.output) else {
            self.found.complete &= record.about.contains_key("status");
            if !record.succeeded() {
                let message = record.output.clone();
                self.found.errors.push(LoadError { scope: String::new(), file: None, message });
            }
            return Ok(());
        };
        self.found.complete &= printed.complete;
        let before = self.found.tests.len();
        let explanations = libtest::explanations(&record.output);
        let mut examples: BTreeMap<(&str, &str), Vec<_>> = BTreeMap::new();
        for (name, outcome) in printed.results {
            let [file, item, line] = NAME.captures(name).map_or([name, "", ""], |c| c.extract().1);
            let line = line.parse::<u32>().unwrap_or_default();
            examples.entry((file, item)).or_default().push((line, name, outcome));
        }
        for ((file, item), mut examples) in examples {
            let file = normal(&record.workspace.join(self.reports.relative(file)));
            let file = file.display().to_string();
            let item = if item.is_empty() { "crate" } else { item };
            examples.sort_unstable();
            for (place, (line, name, outcome)) in (1..).zip(examples) {
                let mut test =
                    TestResult::new(format!("{file}::{item} (doc test {place})"), outcome);
                if outcome == Outcome::Failed {
                    test.message = explanations.get(name).map_or("", |why| why.trim()).to_owned();
                    test.location = Some(format!("{file}:{line}"));
                }
                test.file = Some(file.clone());
                self.reports.limits.test(&test)?;
                self.found.tests.push(test);
            }
        }
        self.check_ending(record, before);
        Ok(())
    }

    /// `None` for a start of cargo that had no test to run, such as `cargo test --no-run`.
    fn finish(mut self, number: u32) -> Option<Invocation> {
        let stem = number.to_string();
        // A task runner started cargo by its path, so only the binaries have left records.
        let status = self.file(&stem, "status").unwrap_or_else(|| "0".into());
        let failed = self.found.tests.iter().any(|test| test.outcome == Outcome::Failed);
        match status.trim() {
            "" => self.found.complete = false,
            "0" if self.started == 0 && self.found.tests.is_empty() => return None,
            "0" => {}
            _ if failed || !self.found.complete || !self.found.errors.is_empty() => {}
            // cargo builds every binary before it runs one.
            _ => {
                let message = self.file(&stem, "errors").unwrap_or_default();
                self.found.errors.push(LoadError { scope: String::new(), file: None, message });
            }
        }
        self.found.tests.sort_by(|a, b| a.id.cmp(&b.id));
        Some(self.found)
    }
}
