//! The files most likely to matter, and their symbols.
//!
//! Three passes bound the work: every path is ranked, the best files are read and ranked again,
//! and the best of those are parsed and ranked once more.

use std::collections::HashSet;
use std::path::Path;

use donegate_host::parallel::parallel_map;
use donegate_workspace::{Base, BaseReader};

use super::rank::{Counts, Query, Scorer};
use super::role::Role;
use super::{Result, symbols};

const MAX_ENTRIES: usize = 400;
const MAX_SYMBOLS: usize = 30;
pub(super) const MAX_FILE_BYTES: usize = 256 << 10;
/// How many files are read in parallel.
const BATCH: usize = 256;
const READING: Allowance = Allowance { files: 10_000, bytes: 24 << 20 };
const PARSING: Allowance = Allowance { files: 50, bytes: 1 << 20 };
/// The weight of a term in a file's name or symbols, where one in its text counts about 1.
pub(super) const NAME_WEIGHT: f64 = 1.5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MapEntry {
    pub path: String,
    /// What the file defines, most relevant first. Only the best files have them.
    pub symbols: Vec<String>,
}

struct Allowance {
    files: usize,
    bytes: usize,
}

struct File<'a> {
    path: &'a str,
    role: Role,
    /// The goal or the hints spell out its path, as a traceback does.
    named: bool,
    score: f64,
    symbols: Vec<String>,
}

pub(super) fn map(base: &Base, goal: &str, hints: &str) -> Result<Vec<MapEntry>> {
    let (query, reader) = (Query::new(goal, hints), base.reader()?);
    let mut files = by_path(base, &query, &named_paths(base.source(), [goal, hints]));
    let scorer = by_text(&reader, &query, &mut files)?;
    by_symbols(&reader, &query, &scorer, &mut files)?;
    let entries = files.into_iter().take(MAX_ENTRIES);
    Ok(entries.map(|file| MapEntry { path: file.path.into(), symbols: file.symbols }).collect())
}

/// Whatever looks like a path, relative to the repository where it starts with it.
fn named_paths<'a>(source: &Path, texts: [&'a str; 2]) -> HashSet<&'a Path> {
    let is_delimiter = |c: char| c.is_whitespace() || "\"'`()[]<>,:;=".contains(c);
    let words = texts.into_iter().flat_map(|text| text.split(is_delimiter));
    let words = words.map(|word| word.trim_end_matches('.')).filter(|word| word.contains('.'));
    let paths = words.map(|word| Path::new(word.trim_start_matches("./")));
    paths.map(|path| path.strip_prefix(source).unwrap_or(path)).collect()
}

fn by_path<'a>(base: &'a Base, query: &Query, named: &HashSet<&Path>) -> Vec<File<'a>> {
    // Tools take paths as UTF-8, so the agent could not ask for any other.
    let paths = Vec::from_iter(base.files().filter_map(Path::to_str));
    let without_extension = |path: &'a str| path.rsplit_once('.').map_or(path, |(stem, _)| stem);
    let seen = parallel_map(&paths, |path| (query.count(without_extension(path)), Role::of(path)));
    let scorer = query.among(seen.iter().map(|(counts, _)| counts));
    let files = paths.into_iter().zip(&seen).map(|(path, (counts, role))| File {
        path,
        role: *role,
        named: named.contains(Path::new(path)),
        score: NAME_WEIGHT * scorer.of_name(counts),
        symbols: Vec::new(),
    });
    let mut files = Vec::from_iter(files);
    sort(&mut files);
    files
}

fn by_text(reader: &BaseReader, query: &Query, files: &mut [File]) -> Result<Scorer> {
    let mut read: Vec<(&mut File, Counts)> = Vec::new();
    let readable = files.iter_mut().filter(|file| file.role != Role::Other);
    READING.read(reader, readable, |text| query.count(text), |file, it| read.push((file, it)))?;
    let scorer = query.among(read.iter().map(|(_, counts)| counts));
    read.into_iter().for_each(|(file, counts)| file.score += scorer.of_text(&counts));
    sort(files);
    Ok(scorer)
}

fn by_symbols(
    reader: &BaseReader,
    query: &Query,
    scorer: &Scorer,
    files: &mut [File],
) -> Result<()> {
    let parsable = |file: &&mut File| file.role != Role::Other && symbols::knows(file.path);
    let best = files.iter_mut().take(MAX_ENTRIES).filter(parsable);
    // Parsing is slow, so it happens in `visit`, which only files within the allowance reach.
    PARSING.read(reader, best, str::to_owned, |file, text| {
        let symbols = symbols::defined_in(file.path, &text);
        let names = symbols.iter().flat_map(|symbol| symbol.split('.'));
        file.score += NAME_WEIGHT * scorer.of_name(&query.count_names(names));
        let relevance = |symbol: &str| scorer.of_name(&query.count(symbol));
        let mut symbols = Vec::from_iter(symbols.into_iter().map(|s| (relevance(&s), s)));
        symbols.sort_by(|a, b| b.0.total_cmp(&a.0));
        file.symbols = symbols.into_iter().take(MAX_SYMBOLS).map(|(_, symbol)| symbol).collect();
    })?;
    sort(files);
    Ok(())
}

/// Among equals, source comes first and then what is nearer the top.
fn sort(files: &mut [File]) {
    let best = files.iter().map(|file| file.score).fold(1.0, f64::max);
    files.sort_by_cached_key(|file| {
        let score = (file.score + if file.named { best / 2.0 } else { 0.0 }) * file.role.weight();
        let thousandths = std::cmp::Reverse((score * 1000.0) as u64);
        (thousandths, file.role, file.path.matches('/').count(), file.path)
    });
}

impl Allowance {
    /// Visits what `study` makes of the start of each text file, in order, until the allowance is
    /// spent.
    fn read<'f, 'a: 'f, T: Send>(
        &self,
        reader: &BaseReader,
        files: impl Iterator<Item = &'f mut File<'a>>,
        study: impl Fn(&str) -> T + Sync,
        mut visit: impl FnMut(&'f mut File<'a>, T),
    ) -> Result<()> {
        let (mut files, mut spent) = (files.take(self.files).peekable(), 0);
        while files.peek().is_some() {
            let batch = Vec::from_iter(files.by_ref().take(BATCH));
            let studied = parallel_map(&batch, |file| {
                let content =
                    reader.start_of(Path::new(file.path), MAX_FILE_BYTES)?.unwrap_or_default();
                let text = encoding_rs::UTF_8.decode(&content).0;
                Result::Ok((content.len(), (!text.contains('\0')).then(|| study(&text))))
            });
            for (file, studied) in batch.into_iter().zip(studied) {
                let (bytes, found) = studied?;
                if let Some(found) = found {
                    visit(file, found);
                }
                spent += bytes;
                if spent >= self.bytes {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
