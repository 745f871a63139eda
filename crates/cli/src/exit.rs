//! Exit statuses, and the errors that end a command with one.

use std::fmt::Display;

use console::style;
use donegate_core::text::inert;

use crate::print;

pub(crate) const HELP: &str = "\
Exit status:
  0  Verified, or the command did its job
  1  Ended without a pass
  2  Wrong call or settings; nothing was started
  3  Waiting for a person
  4  Could not run: sandbox, store, provider or test command unusable";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done,
    NoPass,
    WrongCall,
    Waiting,
    CouldNotRun,
    /// The status of a command that the user ran through us.
    Passed(u8),
}

impl Exit {
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::NoPass => 1,
            Self::WrongCall => 2,
            Self::Waiting => 3,
            Self::CouldNotRun => 4,
            Self::Passed(code) => code,
        }
    }
}

/// Why a command stopped short. The message names the cause and what to do next.
#[derive(Debug)]
pub(crate) struct Failure {
    exit: Exit,
    message: String,
}

impl Failure {
    pub(crate) fn refused(cause: impl Display) -> Self {
        Self { exit: Exit::NoPass, message: cause.to_string() }
    }

    pub(crate) fn wrong_call(cause: impl Display) -> Self {
        Self { exit: Exit::WrongCall, message: cause.to_string() }
    }

    pub(crate) fn could_not_run(cause: impl Display) -> Self {
        Self { exit: Exit::CouldNotRun, message: cause.to_string() }
    }

    pub(crate) fn report(self, json: bool) -> Exit {
        let label = style("error:").for_stderr().red().bold();
        print::styled_note(format_args!("{label} {}", inert(&self.message)));
        if json {
            // The cause is already on standard error, should this fail too.
            let _ = print::json(&serde_json::json!({ "success": false, "error": self.message }));
        }
        self.exit
    }
}
