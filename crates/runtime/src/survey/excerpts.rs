//! The lines that an agent would read first: the failing tests, and the source most like the goal.

use std::ops::Range;
use std::path::Path;

use donegate_core::context::{Excerpt, without_payloads};
use donegate_core::text::clip;
use donegate_core::verdict::Failure;
use donegate_ecosystems::{TestLines, symbols};
use donegate_host::secrets::Secrets;
use donegate_workspace::{Base, BaseReader};

use super::map::{MAX_FILE_BYTES, NAME_WEIGHT};
use super::rank::Query;
use super::role::Role;
use super::{MapEntry, Result};

const MAX_TESTS: usize = 3;
/// How many of the map's first source files are read, and of its test files searched.
const MAX_FILES: usize = 5;
const MAX_BLOCKS: usize = 6;
const MIN_BLOCK_LINES: usize = 15;
const MAX_BLOCK_LINES: usize = 50;
const MAX_EXCERPT_BYTES: usize = 3000;

/// What tells which lines matter.
pub(crate) struct Clues<'a> {
    pub goal: &'a str,
    pub hints: &'a str,
    pub failures: &'a [Failure],
    /// The test command, if it fails and names no test. A script in it then stands for the test.
    pub command: &'a str,
    pub map: &'a [MapEntry],
}

struct File {
    path: String,
    lines: Vec<String>,
}

struct Files<'a> {
    base: &'a Base,
    reader: BaseReader<'a>,
    secrets: &'a Secrets,
}

/// The tests first, and then the source, the most relevant first. No two share a line.
pub(crate) fn excerpts(base: &Base, clues: &Clues, secrets: &Secrets) -> Result<Vec<Excerpt>> {
    let files = Files { base, reader: base.reader()?, secrets };
    let mut shown = failing_tests(&files, clues)?;
    let source = source(&files, clues, &shown)?;
    shown.extend(source);
    Ok(shown)
}

fn failing_tests(files: &Files, clues: &Clues) -> Result<Vec<Excerpt>> {
    let mut found: Vec<Excerpt> = Vec::new();
    for failure in clues.failures {
        found.extend(failing_test(files, failure, clues.map)?);
    }
    let words = clues.command.split(|c: char| c.is_whitespace() || "\"';&|()".contains(c));
    for word in words.filter(|word| matches!(Role::of(word), Role::Source | Role::Test)) {
        found.extend(files.read(word)?.map(|file| file.test_around(1)));
    }
    let mut tests: Vec<Excerpt> = Vec::new();
    for test in found {
        let overlaps =
            |it: &Excerpt| it.path == test.path && it.first <= test.last && test.first <= it.last;
        if tests.len() < MAX_TESTS && !tests.iter().any(overlaps) {
            tests.push(test);
        }
    }
    Ok(tests)
}

fn failing_test(files: &Files, failure: &Failure, map: &[MapEntry]) -> Result<Option<Excerpt>> {
    let mut location = failure.location.as_deref().unwrap_or_default().split(':');
    let (place, line) = (location.next().unwrap_or_default(), location.next());
    // An id may start with a package and not a file, and a test may fail outside its own file.
    let named = [failure.id.split("::").next().unwrap_or_default(), place];
    for path in named.into_iter().chain(first_with(Role::Test, map)) {
        if let Some(file) = files.read(path)?
            && let Some(test) = TestLines::find(&file.lines, &failure.id)
        {
            return Ok(Some(file.excerpt(test.range, true)));
        }
    }
    let line = line.and_then(|it| it.parse::<usize>().ok()).unwrap_or(1);
    Ok(files.read(place)?.map(|file| file.test_around(line)))
}

fn first_with(role: Role, map: &[MapEntry]) -> Vec<&str> {
    let paths = map.iter().map(|entry| entry.path.as_str());
    paths.filter(|path| Role::of(path) == role).take(MAX_FILES).collect()
}

/// Ranks the blocks of the best files as the map ranks files. A test's words count as hints.
fn source(files: &Files, clues: &Clues, tests: &[Excerpt]) -> Result<Vec<Excerpt>> {
    let mut blocks: Vec<(usize, Excerpt)> = Vec::new();
    for (rank, path) in first_with(Role::Source, clues.map).into_iter().enumerate() {
        let Some(file) = files.read(path)? else { continue };
        blocks.extend(file.blocks(tests).into_iter().map(|it| (rank, file.excerpt(it, false))));
    }
    let tested = String::from_iter(tests.iter().map(|test| test.text.as_str()));
    let query = Query::new(clues.goal, &format!("{}\n{tested}", clues.hints));
    let counts = Vec::from_iter(blocks.iter().map(|(_, block)| query.count(&block.text)));
    let scorer = query.among(counts.iter());
    let mut scored: Vec<(f64, Excerpt)> = Vec::new();
    for ((rank, block), counts) in blocks.into_iter().zip(&counts) {
        scored.push((scorer.of_text(counts) / (1.0 + rank as f64 / 4.0), block));
    }
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let best = scored.first().map_or(1.0, |it| it.0.max(1.0));
    for (place, (score, block)) in scored.iter_mut().enumerate() {
        // Parsing is slow, so only blocks that may be shown are asked what they define.
        if place < 3 * MAX_BLOCKS {
            let symbols = symbols::defined_in(&block.path, &block.text);
            let names = symbols.iter().flat_map(|symbol| symbol.split('.'));
            *score += NAME_WEIGHT * scorer.of_name(&query.count_names(names));
        }
        if points_into(clues.goal, block) || points_into(clues.hints, block) {
            *score += best;
        }
    }
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let least = scored.first().map_or(0.0, |it| it.0 / 3.0);
    let relevant = scored.into_iter().filter(|(score, _)| *score > least);
    Ok(relevant.take(MAX_BLOCKS).map(|(_, block)| block).collect())
}

/// Whether `text` names a line of the block, as a traceback or a compiler does.
fn points_into(text: &str, block: &Excerpt) -> bool {
    text.split(block.path.as_str()).skip(1).any(|after| {
        let number = [":", "(", "\", line "].into_iter().find_map(|it| after.strip_prefix(it));
        let digits = number.and_then(|it| it.split(|c: char| !c.is_ascii_digit()).next());
        let line = digits.and_then(|it| it.parse::<usize>().ok());
        line.is_some_and(|line| (block.first..=block.last).contains(&line))
    })
}

impl Files<'_> {
    /// A text file of the base. Test output chooses some paths, so any other is `None`.
    fn read(&self, path: &str) -> Result<Option<File>> {
        let path = path.trim_start_matches("./");
        if self.base.get(Path::new(path)).is_none() {
            return Ok(None);
        }
        let content = self.reader.start_of(Path::new(path), MAX_FILE_BYTES)?.unwrap_or_default();
        if content.is_empty() || content.contains(&0) {
            return Ok(None);
        }
        let text = String::from_utf8_lossy(&content);
        // A secret must go before the text is cut, since a part of one is not recognised.
        let text = self.secrets.redact(&text);
        let lines = without_payloads(&text).lines().map(String::from).collect();
        Ok(Some(File { path: path.into(), lines }))
    }
}

impl File {
    fn excerpt(&self, range: Range<usize>, is_test: bool) -> Excerpt {
        let (first, last) = (range.start + 1, range.end);
        let text = clip(&self.lines[range].join("\n"), MAX_EXCERPT_BYTES);
        Excerpt { path: self.path.clone(), first, last, text, is_test }
    }

    /// For a test whose own lines are not known. `line` counts from 1.
    fn test_around(&self, line: usize) -> Excerpt {
        let start = line.min(self.lines.len()).saturating_sub(MAX_BLOCK_LINES / 2);
        self.excerpt(start..(start + MAX_BLOCK_LINES).min(self.lines.len()), true)
    }

    /// Divides the lines that are not `shown` already.
    fn blocks(&self, shown: &[Excerpt]) -> Vec<Range<usize>> {
        let is_free = |at: usize| {
            let holds =
                |it: &Excerpt| it.path == self.path && (it.first - 1..it.last).contains(&at);
            at < self.lines.len() && !shown.iter().any(holds)
        };
        let (mut blocks, mut start) = (Vec::new(), 0);
        while start < self.lines.len() {
            let free = (start..=start + MAX_BLOCK_LINES).take_while(|at| is_free(*at)).count();
            let length = if free > MAX_BLOCK_LINES { self.block_length(start) } else { free };
            if length > 0 {
                blocks.push(start..start + length);
            }
            start += length.max(1);
        }
        blocks
    }

    /// A definition most likely starts after an empty line, and with the least indentation.
    fn block_length(&self, start: usize) -> usize {
        let unlikeliness = |length: &usize| {
            let (before, line) = (&self.lines[start + length - 1], &self.lines[start + length]);
            let indent = line.len() - line.trim_start().len();
            (line.trim().is_empty(), !before.trim().is_empty(), indent)
        };
        (MIN_BLOCK_LINES..=MAX_BLOCK_LINES).min_by_key(unlikeliness).unwrap_or(MAX_BLOCK_LINES)
    }
}
