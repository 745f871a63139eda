//! The JSON lines that donegate's own code in a test process writes, one file for each start.

use donegate_core::text::one_line;
use donegate_core::verdict::{Control, Invocation, LoadError, Outcome, TestResult};
use serde::Deserialize;

use super::ReportError;

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Line {
    Start { runner: String },
    Began { id: String, file: Option<String> },
    Test(TestResult),
    Error(LoadError),
    Control(Control),
    Support { file: String },
    End { complete: bool },
}

/// `adapter` stands for the runner's name until the report gives that.
pub(crate) fn read(adapter: &str, report: &[u8]) -> Result<Invocation, ReportError> {
    let mut invocation = Invocation { runner: adapter.into(), ..Invocation::default() };
    let (mut running, mut ended) = (None, false);
    // A last line with no end was cut off with its process.
    for line in report.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n")) {
        if ended {
            return Err(ReportError("it goes on after its end".into()));
        }
        match serde_json::from_slice(line).map_err(|error| ReportError(error.to_string()))? {
            Line::Start { runner } => invocation.runner = one_line(&runner, 40),
            Line::Began { id, file } => running = Some((id, file)),
            Line::Test(test) => {
                running = None;
                invocation.tests.push(test);
            }
            Line::Error(error) => invocation.errors.push(error),
            Line::Control(control) => invocation.controls.push(control),
            Line::Support { file } => invocation.support.push(file),
            Line::End { complete } => (invocation.complete, ended) = (complete, true),
        }
    }
    if let Some((id, file)) = running.filter(|_| !invocation.complete) {
        let message = "The run ended during this test.".into();
        invocation.tests.push(TestResult { file, message, ..TestResult::new(id, Outcome::Failed) });
    }
    Ok(invocation)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = r#"{"event": "start", "runner": "pytest"}
{"event": "began", "id": "t.py::数", "file": "t.py"}
{"event": "test", "id": "t.py::数", "outcome": "passed", "message": ""}
{"event": "end", "complete": true}
"#;

    #[test]
    fn only_the_whole_report_is_complete() {
        let whole = read("python", REPORT.as_bytes()).unwrap();
        assert_eq!((whole.complete, whole.tests[0].outcome), (true, Outcome::Passed));
        for length in 0..REPORT.len() {
            assert!(!read("python", &REPORT.as_bytes()[..length]).unwrap().complete, "{length}");
        }
        assert!(read("python", REPORT.repeat(2).as_bytes()).is_err());
    }
}
