//! All terminal output. Results go to standard output and everything else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use console::{Alignment, measure_text_width, pad_str, style};
use donegate_core::text::inert;
use serde::Serialize;

use crate::exit::{Exit, Failure, Result};

/// Prints a line of the result, with control characters escaped.
pub(crate) fn line(text: impl Display) -> Result<()> {
    styled_line(inert(&text.to_string()))
}

/// Prints a line with colours. The caller must pass untrusted text through `inert` first.
pub(crate) fn styled_line(text: impl Display) -> Result<()> {
    ignore_broken_pipe(writeln!(io::stdout(), "{text}"))
}

/// Aligned columns, of which the first row is the heading.
pub(crate) fn table(rows: &[Vec<String>]) -> Result<()> {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| measure_text_width(&inert(cell))).max().unwrap_or_default()
    };
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(width));
    rows.iter().enumerate().try_for_each(|(position, row)| {
        let pad = |(cell, width): (&String, &usize)| {
            pad_str(&inert(cell), *width, Alignment::Left, None).into_owned()
        };
        let row = Vec::from_iter(row.iter().zip(&widths).map(pad)).join("  ");
        let row = style(row.trim_end());
        styled_line(if position == 0 { row.bold() } else { row })
    })
}

pub(crate) fn json(document: &impl Serialize) -> Result<()> {
    if !io::stdout().is_terminal() {
        // Streamed, so that a long report is not held in memory twice.
        let mut out = BufWriter::new(io::stdout().lock());
        let written = serde_json::to_writer_pretty(&mut out, document).map_err(io::Error::from);
        return ignore_broken_pipe(written.and_then(|()| writeln!(out)).and_then(|()| out.flush()));
    }
    bytes(
        (serde_json::to_string_pretty(document).map_err(Failure::could_not_run)? + "\n").as_bytes(),
    )
}

/// Prints the bytes unchanged, except on a terminal, where control characters are escaped.
pub(crate) fn bytes(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout();
    ignore_broken_pipe(match out.is_terminal() {
        true => out.write_all(inert(&String::from_utf8_lossy(bytes)).as_bytes()),
        false => out.write_all(bytes),
    })
}

/// Reports the error that ended a command, and returns its exit status.
pub(crate) fn failure(failure: &Failure, as_json: bool) -> Exit {
    error(&failure.message);
    if as_json {
        failure_json(&failure.message);
    }
    failure.exit
}

/// A write error is ignored here, because standard error has the same message.
pub(crate) fn failure_json(message: &str) {
    let _ = json(&serde_json::json!({ "success": false, "error": message }));
}

pub(crate) fn error(message: &str) {
    styled_note(format_args!("{} {}", style("error:").for_stderr().red().bold(), inert(message)));
}

/// Prints a line of progress or advice, with control characters escaped.
pub(crate) fn note(text: impl Display) {
    styled_note(inert(&text.to_string()));
}

/// Prints a note with colours. The caller must pass untrusted text through `inert` first.
pub(crate) fn styled_note(text: impl Display) {
    // A run must keep going after its terminal has closed.
    let _ = writeln!(io::stderr(), "{text}");
}

/// A reader that stops early, such as `head`, is not an error.
fn ignore_broken_pipe(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::could_not_run(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}
