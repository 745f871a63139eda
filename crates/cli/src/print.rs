//! The only ways to the terminal. Results go to standard output and all else to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use donegate_core::text::inert;
use serde::Serialize;

use crate::exit::Failure;

/// A line of the result. Control characters are spelt out, whoever wrote them.
pub(crate) fn line(text: impl Display) -> Result<(), Failure> {
    styled_line(inert(&text.to_string()))
}

/// A line of the result in which the caller has already made foreign text inert.
pub(crate) fn styled_line(text: impl Display) -> Result<(), Failure> {
    delivered(writeln!(io::stdout(), "{text}"))
}

pub(crate) fn json(document: &impl Serialize) -> Result<(), Failure> {
    styled_line(serde_json::to_string_pretty(document).map_err(Failure::could_not_run)?)
}

/// A line of progress or advice. Control characters are spelt out, whoever wrote them.
pub(crate) fn note(text: impl Display) {
    styled_note(inert(&text.to_string()));
}

/// A note in which the caller has already made foreign text inert.
pub(crate) fn styled_note(text: impl Display) {
    // A run outlives a terminal that went away.
    let _ = writeln!(io::stderr(), "{text}");
}

/// A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn delivered(outcome: io::Result<()>) -> Result<(), Failure> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::could_not_run(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}
