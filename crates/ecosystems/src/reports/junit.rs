//! JUnit XML, in the dialects that runners really write.

use donegate_core::verdict::{Invocation, Outcome, TestResult};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::xml::unescape;
use super::{ReportError, ReportLimits, trx};

/// A test's id is its suites, class and name, joined by `::`, without repeats. A report that
/// stops short is not complete. A report whose root is `TestRun` is read as TRX.
pub fn read(xml: &[u8], limits: &ReportLimits) -> Result<Invocation, ReportError> {
    let text = String::from_utf8_lossy(xml);
    let mut reader = Reader::from_str(text.trim_start_matches('\u{feff}'));
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut report = Report::default();
    loop {
        match reader.read_event().map_err(malformed)? {
            Event::Start(root) if report.open.is_empty() && root.name().0 == "TestRun" => {
                return trx::read(&text, limits);
            }
            Event::Start(element) => report.open(&element)?,
            Event::End(_) => report.close(limits)?,
            Event::Text(text) => report.explain(&text),
            Event::CData(text) => report.explain(&text),
            Event::GeneralRef(name) => report.explain(&unescape(&format!("&{};", &*name))),
            Event::Eof => break,
            _ => {}
        }
    }
    if !report.started {
        return Err(malformed("it has no `testsuite` element"));
    }
    let complete = report.open.is_empty();
    Ok(Invocation { runner: "junit".into(), tests: report.tests, complete, ..Default::default() })
}

const MAX_DEPTH: usize = 64;

#[derive(Default)]
struct Report {
    started: bool,
    open: Vec<Element>,
    case: Option<TestResult>,
    tests: Vec<TestResult>,
}

enum Element {
    Suite(String),
    Case,
    Reason,
    Other,
}

impl Report {
    fn open(&mut self, element: &BytesStart) -> Result<(), ReportError> {
        if self.open.len() == MAX_DEPTH {
            let why = format!("it nests deeper than {MAX_DEPTH} elements. Nest fewer suites");
            return Err(ReportError(why));
        }
        let name = element.local_name();
        let name: &str = name.as_ref();
        self.started |= matches!(name, "testsuite" | "testsuites");
        let opened = match (name, &mut self.case) {
            ("testsuite", None) => Element::Suite(attribute(element, "name")?.unwrap_or_default()),
            ("testcase", None) => {
                self.case = Some(self.case_of(element)?);
                Element::Case
            }
            ("testcase", Some(_)) => return Err(malformed("one `testcase` lies in another")),
            // A test that passed only when the runner tried it again has failed.
            ("failure" | "error" | "flakyFailure" | "flakyError" | "skipped", Some(case)) => {
                let outcome = if name == "skipped" { Outcome::Skipped } else { Outcome::Failed };
                // Both at once mean a failure that was expected.
                if case.outcome != Outcome::Skipped {
                    case.outcome = outcome;
                }
                case.message.extend(attribute(element, "message")?.map(|text| text + "\n"));
                Element::Reason
            }
            _ => Element::Other,
        };
        self.open.push(opened);
        Ok(())
    }

    fn case_of(&self, element: &BytesStart) -> Result<TestResult, ReportError> {
        let name = attribute(element, "name")?;
        let name = name.ok_or_else(|| malformed("a `testcase` has no name"))?;
        let suites = self.open.iter().filter_map(|open| match open {
            Element::Suite(name) => Some(name.clone()),
            _ => None,
        });
        let mut parts: Vec<String> =
            suites.chain(attribute(element, "classname")?).chain([name]).collect();
        parts.retain(|part| !part.is_empty());
        parts.dedup();
        let outcome = match attribute(element, "status")?.as_deref() {
            Some("notrun" | "disabled" | "skipped") => Outcome::Skipped,
            Some("fail" | "failed") => Outcome::Failed,
            _ => Outcome::Passed,
        };
        let file = attribute(element, "file")?;
        let line = attribute(element, "line")?;
        let location = file.as_ref().zip(line).map(|(file, line)| format!("{file}:{line}"));
        Ok(TestResult { file, location, ..TestResult::new(parts.join("::"), outcome) })
    }

    fn close(&mut self, limits: &ReportLimits) -> Result<(), ReportError> {
        if let Some(Element::Case) = self.open.pop()
            && let Some(case) = self.case.take()
        {
            limits.test(&case)?;
            self.tests.push(case);
        }
        Ok(())
    }

    fn explain(&mut self, text: &str) {
        if let (Some(Element::Reason), Some(case)) = (self.open.last(), &mut self.case) {
            case.message.push_str(text);
        }
    }
}

fn attribute(element: &BytesStart, name: &str) -> Result<Option<String>, ReportError> {
    let found = element.try_get_attribute(name).map_err(malformed)?;
    Ok(found.map(|attribute| unescape(&attribute.value)))
}

fn malformed(why: impl std::fmt::Display) -> ReportError {
    ReportError(format!("it is not JUnit XML: {why}"))
}
