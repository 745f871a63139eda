//! Limits on parsing a command. Past one, the command is refused: a part may have been missed.

use std::cell::Cell;
use std::ops::ControlFlow;

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

/// Linux takes no longer argument, so no longer script could be handed to a shell.
const MAX_BYTES: usize = 128 * 1024;
/// Levels of syntax, wrappers and scripts within scripts, together.
const MAX_DEPTH: usize = 200;
/// Bytes looked at in all, since a nested script is read again at each level.
const MAX_WORK: usize = 8 * MAX_BYTES;
/// Bytes that the grammar's lexer may scan. On some text it goes back over the line at each token.
const MAX_SCANNED: usize = 64 * MAX_BYTES;
/// Pipes, negations and backticks. The parser keeps every parse of a chain of them, and if the
/// script then ends in an error it builds them all, in one step that cannot be interrupted.
const MAX_LINKS: usize = 2000;

/// The lexer gets the text in pieces of this size, which is how its work is counted.
const PIECE: usize = 64;
/// The parser calls back after this many steps, so it passes at most this many links between two
/// callbacks. Any further ones are plain text, such as a table in a here-document.
const STEPS_A_REPORT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Excess {
    #[error("it is over {} KiB", MAX_BYTES >> 10)]
    Length,
    #[error("it is nested or chained {MAX_DEPTH} deep")]
    Depth,
    #[error("its scripts and wrapped commands add up to over {} MiB", MAX_WORK >> 20)]
    Work,
    #[error("parsing it would scan over {} MiB", MAX_SCANNED >> 20)]
    Scanning,
    #[error("it has over {MAX_LINKS} pipes, negations and backticks")]
    Links,
}

/// What reading one command has taken so far.
#[derive(Default)]
pub(super) struct Effort {
    depth: usize,
    work: usize,
    scanned: Cell<usize>,
    links: usize,
}

impl Effort {
    /// Goes one level down, to read this many bytes.
    pub(super) fn enter(&mut self, bytes: usize) -> Result<(), Excess> {
        self.work += bytes;
        if bytes > MAX_BYTES {
            return Err(Excess::Length);
        } else if self.depth >= MAX_DEPTH {
            return Err(Excess::Depth);
        }
        self.check()?;
        self.depth += 1;
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.depth -= 1;
    }

    /// `None` if the grammar cannot be loaded.
    pub(super) fn parse(&mut self, script: &str) -> Result<Option<Tree>, Excess> {
        let mut parser = Parser::new();
        if parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_err() {
            return Ok(None);
        }
        let (Self { scanned, links, .. }, mut reached) = (&mut *self, 0);
        let (bytes, scanned) = (script.as_bytes(), &*scanned);
        let mut piece_at = |offset: usize, _| {
            let piece = bytes.get(offset..bytes.len().min(offset + PIECE)).unwrap_or_default();
            scanned.set(scanned.get() + piece.len());
            piece
        };
        let mut report = |state: &ParseState| {
            let passed = bytes.get(reached..state.current_byte_offset()).unwrap_or_default();
            reached += passed.len();
            *links += passed.iter().filter(|it| b"|!`".contains(it)).take(STEPS_A_REPORT).count();
            match *links > MAX_LINKS || scanned.get() > MAX_SCANNED {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        };
        let options = ParseOptions::new().progress_callback(&mut report);
        let tree = parser.parse_with_options(&mut piece_at, None, Some(options));
        self.check().map(|()| tree)
    }

    fn check(&self) -> Result<(), Excess> {
        if self.links > MAX_LINKS {
            Err(Excess::Links)
        } else if self.scanned.get() > MAX_SCANNED {
            Err(Excess::Scanning)
        } else if self.work > MAX_WORK {
            Err(Excess::Work)
        } else {
            Ok(())
        }
    }
}
