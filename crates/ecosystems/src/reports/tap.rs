//! The Test Anything Protocol, versions 12 to 14.

use std::sync::LazyLock;

use donegate_core::text::one_line;
use donegate_core::verdict::{Invocation, Outcome, TestResult};
use regex::Regex;

use super::{ReportError, ReportLimits};

static POINT: LazyLock<Regex> = LazyLock::new(|| {
    let point =
        r"^(not )?ok(?:$|\s+)(\d+\b)?\s*(?:-\s*)?(.*?)\s*((?:^|\s|\B)#\s*(?i:skip|todo).*)?$";
    crate::files::pattern(point)
});

const MAX_INDENT: usize = 256;

/// A subtest's id starts with its parents' names. The report is complete if it keeps its plans;
/// several may follow one another.
pub fn read(report: &[u8], limits: &ReportLimits) -> Result<Invocation, ReportError> {
    let text = String::from_utf8_lossy(report);
    let mut tests: Vec<(usize, TestResult)> = Vec::new();
    let (mut planned, mut seen, mut bailed, mut in_yaml) = (None, 0_u64, false, None);
    for line in text.trim_start_matches('\u{feff}').lines() {
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        if in_yaml.is_some_and(|start| indent >= start || content.is_empty()) {
            if content == "..." && in_yaml == Some(indent) {
                in_yaml = None;
            } else {
                explain(&mut tests, content);
            }
            continue;
        }
        in_yaml = (content == "---" && indent > 0).then_some(indent);
        if let Some(point) = POINT.captures(content) {
            if indent > MAX_INDENT {
                let why =
                    format!("a test is indented past {MAX_INDENT} columns. Nest fewer subtests");
                return Err(ReportError(why));
            }
            seen += u64::from(indent == 0);
            let test = test_of(&point, seen);
            limits.test(&test)?;
            tests.push((indent, test));
        } else if let Some(count) = plan(line) {
            planned = Some(count.saturating_add(planned.unwrap_or(0)));
        } else if let Some(comment) = content.strip_prefix('#') {
            explain(&mut tests, comment.trim());
        } else {
            bailed |= content.to_lowercase().starts_with("bail out!");
        }
    }
    if planned.is_none() && tests.is_empty() && !bailed {
        return Err(ReportError("it is not TAP: it has no plan and no test".into()));
    }
    name_after_parents(&mut tests, limits)?;
    Ok(Invocation {
        runner: "tap".into(),
        tests: tests.into_iter().map(|(_, test)| test).collect(),
        complete: planned == Some(seen) && !bailed,
        ..Default::default()
    })
}

fn plan(line: &str) -> Option<u64> {
    line.strip_prefix("1..")?.split('#').next()?.trim().parse().ok()
}

fn test_of(point: &regex::Captures, position: u64) -> TestResult {
    let outcome = match (point.get(4), point.get(1)) {
        (Some(_), _) => Outcome::Skipped,
        (None, Some(_)) => Outcome::Failed,
        (None, None) => Outcome::Passed,
    };
    let name = match (&point[3], point.get(2)) {
        ("", Some(number)) => format!("test {}", number.as_str()),
        ("", None) => format!("test {position}"),
        (name, _) => name.replace("\\#", "#"),
    };
    TestResult::new(name, outcome)
}

/// Subtests come before their parent, indented further.
fn name_after_parents(
    tests: &mut [(usize, TestResult)],
    limits: &ReportLimits,
) -> Result<(), ReportError> {
    let mut parents: Vec<(usize, String)> = Vec::new();
    for (indent, test) in tests.iter_mut().rev() {
        parents.retain(|(outer, _)| outer < indent);
        let prefix: String = parents.iter().flat_map(|(_, name)| [name.as_str(), "::"]).collect();
        limits.text(prefix.len())?;
        parents.push((*indent, one_line(&test.id, 200)));
        test.id.insert_str(0, &prefix);
    }
    Ok(())
}

fn explain(tests: &mut [(usize, TestResult)], line: &str) {
    if let Some((_, test)) = tests.last_mut().filter(|(_, test)| test.outcome == Outcome::Failed) {
        test.message.extend([line, "\n"]);
    }
}
