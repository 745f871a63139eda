//! What Rust's standard test harness logs and prints.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use donegate_core::verdict::Outcome;
use regex::Regex;

use crate::files::pattern;

/// The names in the log of a `--list`.
pub(super) fn listed(list: &str) -> BTreeSet<&str> {
    list.lines().filter_map(|line| Some(line.split_once(' ')?.1)).collect()
}

/// The results in a log file. An entry is an outcome, a note that may take lines, and the name.
pub(super) fn logged<'a>(log: &str, names: &BTreeSet<&'a str>) -> BTreeMap<&'a str, Outcome> {
    let mut results = BTreeMap::new();
    let mut open = None;
    for line in log.lines() {
        let outcome = *open.get_or_insert(match line.split([' ', ':']).next() {
            Some("ok") => Outcome::Passed,
            Some("ignored") => Outcome::Skipped,
            _ => Outcome::Failed,
        });
        if let Some(name) = line.rsplit(' ').next().and_then(|name| names.get(name)) {
            let known = results.entry(*name).or_insert(outcome);
            *known = outcome.max(*known);
            open = None;
        }
    }
    results
}

/// Results taken from standard output, for harnesses that keep no log.
#[derive(Debug, Default)]
pub(super) struct Printed<'a> {
    pub results: Vec<(&'a str, Outcome)>,
    /// Each announced run has its summary, and as many results as it announced.
    pub complete: bool,
}

/// `None` if the output announces no run.
pub(super) fn printed(output: &str) -> Option<Printed<'_>> {
    static START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^running (\d{1,9}) tests?$"));
    static RESULT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^test (.+?) +\.\.\. (ok|FAILED|ignored)\b"));
    let mut results = Vec::new();
    let (mut announced, mut runs, mut summaries) = (0, 0, 0);
    // Below `failures:` the harness repeats what tests printed, which may look like anything.
    let (mut running, mut in_results) = (false, false);
    for line in output.lines() {
        if let Some(start) = START.captures(line).filter(|_| !running) {
            announced += start[1].parse::<usize>().unwrap_or_default();
            runs += 1;
            (running, in_results) = (true, true);
        } else if running && line.starts_with("test result: ") {
            summaries += 1;
            (running, in_results) = (false, false);
        } else if matches!(line, "failures:" | "successes:") {
            in_results = false;
        } else if let Some(result) = RESULT.captures(line).filter(|_| in_results) {
            let (_, [name, outcome]) = result.extract();
            let outcome = match outcome {
                "ok" => Outcome::Passed,
                "ignored" => Outcome::Skipped,
                _ => Outcome::Failed,
            };
            let modes = [" - should panic", " - compile fail", " - compile"];
            let plain = modes.iter().find_map(|mode| name.strip_suffix(mode));
            results.push((plain.unwrap_or(name), outcome));
        }
    }
    let complete = summaries == runs && announced == results.len();
    (runs > 0).then_some(Printed { results, complete })
}

/// What each failed test printed, by its name.
pub(super) fn explanations(output: &str) -> BTreeMap<&str, String> {
    static HEADING: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^---- (.+?)(?: stdout)? ----$|^thread '(.+?)'.* panicked at "));
    let mut sections: BTreeMap<&str, String> = BTreeMap::new();
    let (mut current, mut captured) = (None, false);
    for line in output.lines() {
        let heading = HEADING.captures(line);
        if let Some(name) = heading.as_ref().and_then(|heading| heading.get(1)) {
            (current, captured) = (Some(name.as_str()), true);
            continue;
        } else if line == "failures:" || line.starts_with("test result: ") {
            (current, captured) = (None, false);
        } else if let Some(thread) = heading.and_then(|heading| heading.get(2))
            && !captured
        {
            // With `--nocapture` a panic says which test it belongs to, and nothing else does.
            current = Some(thread.as_str());
        }
        if let Some(name) = current {
            sections.entry(name).or_default().extend([line, "\n"]);
        }
    }
    sections
}

/// The `path` and `line` of the first panic or compiler error in a message.
pub(super) fn location(message: &str) -> Option<(&str, &str)> {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)(?:panicked at|as expected at|-->) (.+?):(\d+):\d+:?$"));
    let (_, [path, line]) = PLACE.captures(message)?.extract();
    Some((path, line))
}
