//! The only ways to the terminal. Results go to standard output and all else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use console::{Alignment, measure_text_width, pad_str, style};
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

/// Aligned columns, of which the first row is the heading.
pub(crate) fn table(rows: &[Vec<String>]) -> Result<(), Failure> {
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

pub(crate) fn json(document: &impl Serialize) -> Result<(), Failure> {
    if !io::stdout().is_terminal() {
        // A long report is never held in memory a second time.
        let mut out = BufWriter::new(io::stdout().lock());
        let written = serde_json::to_writer_pretty(&mut out, document).map_err(io::Error::from);
        return delivered(written.and_then(|()| writeln!(out)).and_then(|()| out.flush()));
    }
    bytes(
        (serde_json::to_string_pretty(document).map_err(Failure::could_not_run)? + "\n").as_bytes(),
    )
}

/// A result that programs take byte for byte. Only a terminal gets control characters spelt out.
pub(crate) fn bytes(bytes: &[u8]) -> Result<(), Failure> {
    let mut out = io::stdout();
    delivered(match out.is_terminal() {
        true => out.write_all(inert(&String::from_utf8_lossy(bytes)).as_bytes()),
        false => out.write_all(bytes),
    })
}

pub(crate) fn error(message: &str) {
    styled_note(format_args!("{} {}", style("error:").for_stderr().red().bold(), inert(message)));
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
fn delivered(outcome: io::Result<()>) -> Result<(), Failure> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::could_not_run(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}
