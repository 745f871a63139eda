//! TRX, the report of .NET's test platform.

use std::collections::BTreeMap;

use donegate_core::verdict::{Invocation, Outcome, TestResult};

use super::xml::Element;
use super::{ReportError, ReportLimits};

/// A test's id is its class and its method, with the arguments of a case in brackets.
pub(super) fn read(text: &str, limits: &ReportLimits) -> Result<Invocation, ReportError> {
    let document = Element::parse(text.trim_start_matches('\u{feff}'))?;
    let definitions = document.all(&["UnitTest"]).into_iter();
    let methods = definitions.filter_map(|it| Some((it.get("id"), it.child("TestMethod")?)));
    let methods = BTreeMap::from_iter(methods);
    let mut tests = Vec::new();
    for result in document.all(&["UnitTestResult"]) {
        let outcome = match result.get("outcome") {
            "Passed" => Outcome::Passed,
            "NotExecuted" | "Inconclusive" | "Pending" => Outcome::Skipped,
            _ => Outcome::Failed,
        };
        let title = result.get("testName");
        let id = methods.get(result.get("testId")).map_or_else(|| title.into(), |it| id(it, title));
        let texts = result.all(&["Message", "StackTrace"]).into_iter().map(|it| it.text.as_str());
        let message = Vec::from_iter(texts).join("\n");
        let test = TestResult { message, ..TestResult::new(id, outcome) };
        limits.test(&test)?;
        tests.push(test);
    }
    // When a test process dies, the platform writes a whole report of the tests before that.
    let has_failure = tests.iter().any(|it| it.outcome == Outcome::Failed);
    let has_ended = |summary: &&Element| {
        let notes = summary.all(&["RunInfo"]);
        let is_aborted = notes.iter().any(|it| it.text_of("Text").contains("run was aborted"));
        match summary.get("outcome") {
            "Completed" | "Passed" | "Warning" => !is_aborted,
            "Failed" => has_failure && !is_aborted,
            _ => false,
        }
    };
    // Other tools that write this format may leave the summary out.
    let summaries = document.all(&["ResultSummary"]);
    let complete = document.is_whole() && (summaries.is_empty() || summaries.iter().any(has_ended));
    Ok(Invocation { runner: "trx".into(), tests, complete, ..Invocation::default() })
}

fn id(method: &Element, title: &str) -> String {
    // An assembly may follow the class, and the class may come before the method.
    let class = method.get("className").split(',').next().unwrap_or_default();
    let name = method.get("name").split('(').next().unwrap_or_default();
    let name = name.strip_prefix(class).and_then(|it| it.strip_prefix('.')).unwrap_or(name).trim();
    match title.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')')) {
        Some(arguments) => format!("{class}::{name}[{arguments}]"),
        None => format!("{class}::{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reports::junit;

    const REPORT: &str = r#"<?xml version="1.0" encoding="utf-8"?>
<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
<UnitTestResult testId="1" testName="Shop.CartTests.Total(rate: 0)" outcome="Passed" />
<UnitTestResult testId="2" testName="A title" outcome="Failed"><Output><ErrorInfo>
<Message>81 &lt; 90</Message><StackTrace>at CartTests.cs:line 7</StackTrace>
</ErrorInfo></Output></UnitTestResult>
<UnitTestResult testId="3" testName="Later" outcome="NotExecuted" />
</Results><TestDefinitions>
<UnitTest id="1"><TestMethod className="Shop.CartTests" name="Total" /></UnitTest>
<UnitTest id="2"><TestMethod className="Shop.CartTests, Shop" name="Discount" /></UnitTest>
</TestDefinitions><ResultSummary outcome="Failed"></ResultSummary></TestRun>"#;

    fn read(text: &str) -> Invocation {
        junit::read(format!("\u{feff}{text}").as_bytes(), &ReportLimits::default()).unwrap()
    }

    #[test]
    fn results_are_named_by_their_definitions() {
        let report = read(REPORT);
        let found = Vec::from_iter(report.tests.iter().map(|it| (it.id.as_str(), it.outcome)));
        let expected = [
            ("Shop.CartTests::Total[rate: 0]", Outcome::Passed),
            ("Shop.CartTests::Discount", Outcome::Failed),
            ("Later", Outcome::Skipped),
        ];
        assert_eq!(found, expected);
        assert_eq!(report.tests[1].message, "81 < 90\nat CartTests.cs:line 7");
        assert!(report.complete);
        let summary = r#"<ResultSummary outcome="Failed"></ResultSummary>"#;
        assert!(read(&REPORT.replace(summary, "")).complete);
    }

    #[test]
    fn a_run_that_was_aborted_or_a_report_that_stops_short_is_not_complete() {
        let note =
            "<RunInfo><Text>The active test run was aborted.</Text></RunInfo></ResultSummary>";
        assert!(!read(&REPORT.replace("</ResultSummary>", note)).complete);
        assert!(!read(&REPORT.replacen("\"Failed\"", "\"Passed\"", 1)).complete);
        assert!(!read(&REPORT[..REPORT.len() - 3]).complete);
    }
}
