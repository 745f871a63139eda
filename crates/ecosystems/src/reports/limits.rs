//! The limits on what the reports of one run hold together.

use std::cell::Cell;

use bytesize::ByteSize;
use donegate_core::verdict::{Invocation, LoadError, TestResult};

use super::ReportError;

/// nextest leaves two files for each test.
const MAX_FILES: u64 = 200_000;
const MAX_BYTES: u64 = 64 << 20;
/// Load errors count too.
const MAX_TESTS: u64 = 500_000;
/// A report may give a name or a message once and mean it for every test, so its size is no bound
/// on theirs.
const MAX_TEXT_BYTES: u64 = 256 << 20;

const FEWER: &str = "Have the command run fewer tests";
const SHORTER: &str = "Have the command run fewer tests, or have them print less";

/// Counts what has been read. Once a count is past its limit, every later addition fails.
#[derive(Default)]
pub struct ReportLimits {
    files: Cell<u64>,
    bytes: Cell<u64>,
    tests: Cell<u64>,
    text: Cell<u64>,
}

impl ReportLimits {
    pub fn files(&self, count: usize) -> Result<(), ReportError> {
        add(&self.files, count as u64, MAX_FILES, || format!("{MAX_FILES} files. {FEWER}"))
    }

    pub fn bytes(&self, size: u64) -> Result<(), ReportError> {
        add(&self.bytes, size, MAX_BYTES, || format!("{}. {SHORTER}", ByteSize(MAX_BYTES)))
    }

    pub(crate) fn test(&self, test: &TestResult) -> Result<(), ReportError> {
        let places: usize = test.file.iter().chain(&test.location).map(String::len).sum();
        self.result(test.id.len() + test.message.len() + places)
    }

    pub(crate) fn error(&self, error: &LoadError) -> Result<(), ReportError> {
        self.result(error.scope.len() + error.message.len())
    }

    /// Counts an invocation after reading it, which is safe for a format that repeats no text.
    pub(crate) fn whole(&self, invocation: Invocation) -> Result<Invocation, ReportError> {
        invocation.tests.iter().try_for_each(|test| self.test(test))?;
        invocation.errors.iter().try_for_each(|error| self.error(error))?;
        Ok(invocation)
    }

    /// Counts text that is added to a test which has been counted already.
    pub(crate) fn text(&self, length: usize) -> Result<(), ReportError> {
        let limit = || format!("{} of names and messages. {SHORTER}", ByteSize(MAX_TEXT_BYTES));
        add(&self.text, length as u64, MAX_TEXT_BYTES, limit)
    }

    fn result(&self, length: usize) -> Result<(), ReportError> {
        add(&self.tests, 1, MAX_TESTS, || format!("{MAX_TESTS} tests. {FEWER}"))?;
        self.text(length)
    }

    #[cfg(test)]
    pub(crate) fn with_room_for(tests: u64, text: u64) -> Self {
        let (tests, text) = ((MAX_TESTS - tests).into(), (MAX_TEXT_BYTES - text).into());
        Self { tests, text, ..Self::default() }
    }
}

fn add(
    count: &Cell<u64>,
    more: u64,
    most: u64,
    limit: impl Fn() -> String,
) -> Result<(), ReportError> {
    count.set(count.get().saturating_add(more));
    if count.get() > most {
        return Err(ReportError(format!("the run's reports are past their limit of {}", limit())));
    }
    Ok(())
}
