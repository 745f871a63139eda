//! A run's change, laid out for review: tests first, generated files folded, and no file so long
//! that it crowds out another.

use std::path::Path;

use donegate_ecosystems::{Role, is_generated, role_by_path};
use serde::Serialize;

use super::findings::Mention;
use super::patch::{self, Line, Section};

/// Browsers get slow with more. The page says what it leaves out, and the download is complete.
const MAX_LINES: usize = 5000;
/// For a file that has the page to itself.
const MAX_LINES_ALONE: usize = 20_000;
const MAX_FILES: usize = 500;

/// What a page is to show of a patch.
#[derive(Clone, Copy)]
pub(super) enum Focus<'a> {
    All,
    File(&'a str),
    Finding(Mention<'a>),
}

#[derive(Serialize)]
pub(super) struct Diff<'a> {
    files: Vec<File<'a>>,
    files_left_out: usize,
    /// Whether the page has only the files that its focus is on.
    is_part: bool,
    /// These count the whole change.
    file_count: usize,
    added: usize,
    removed: usize,
}

/// In the order of the page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Group {
    Test,
    Source,
    Generated,
}

#[derive(Serialize)]
struct File<'a> {
    #[serde(flatten)]
    section: Section<'a>,
    group: Group,
    is_folded: bool,
    /// The lines that the finding is about, by their places in `lines`.
    found: Vec<usize>,
    lines: Vec<Line<'a>>,
    lines_left_out: usize,
}

/// `tests` names the files that the verifier has counted as tests.
pub(super) fn of<'a>(text: &'a str, tests: &[&str], focus: Focus) -> Diff<'a> {
    let sections = patch::sections(text).into_iter();
    let mut files = Vec::from_iter(sections.map(|it| File::new(it, tests, focus)));
    let (file_count, added, removed) = (
        files.len(),
        files.iter().map(|it| it.section.added).sum(),
        files.iter().map(|it| it.section.removed).sum(),
    );
    let is_wanted = |file: &File| match focus {
        Focus::All => false,
        Focus::File(name) => file.section.name == name,
        Focus::Finding(mention) => !file.found.is_empty() || mention.names(&file.section.name),
    };
    let is_part = files.iter().any(is_wanted);
    files.retain(|file| !is_part || is_wanted(file));
    files.sort_by_key(|file| file.group);
    let files_left_out = files.len().saturating_sub(MAX_FILES);
    files.truncate(MAX_FILES);

    let is_alone = is_part && files.len() == 1;
    files.iter_mut().for_each(|it| it.is_folded = it.group == Group::Generated && !is_alone);
    let lengths = files.iter().filter(|it| !it.is_folded).map(|it| it.section.length);
    let share = share(lengths.collect(), if is_alone { MAX_LINES_ALONE } else { MAX_LINES });
    for file in &mut files {
        file.lines = file.section.lines().take(if file.is_folded { 0 } else { share }).collect();
        file.lines_left_out = file.section.length - file.lines.len();
        let shown = file.lines.len();
        file.found.retain(|place| *place < shown);
    }
    Diff { files, files_left_out, is_part, file_count, added, removed }
}

impl<'a> File<'a> {
    fn new(section: Section<'a>, tests: &[&str], focus: Focus) -> Self {
        let path = Path::new(&section.name);
        let group = if is_generated(path) {
            Group::Generated
        } else if tests.contains(&section.name.as_str()) || role_by_path(path) == Role::Test {
            Group::Test
        } else {
            Group::Source
        };
        let found = match focus {
            Focus::Finding(mention) => lines_meant(&section, mention),
            _ => Vec::new(),
        };
        Self { section, group, is_folded: false, found, lines: Vec::new(), lines_left_out: 0 }
    }
}

fn lines_meant(section: &Section, mention: Mention) -> Vec<usize> {
    let (numbers, tests) = (mention.numbers_in(&section.name), mention.tests_in(&section.name));
    let (quotes, is_named) = (mention.quotes(), mention.names(&section.name));
    let is_quoted = |line: &Line, kind: &str, quote: &str| {
        let (text, part) = (line.text.trim(), quote.trim_matches('…'));
        // In a file that is not named, a line such as `}` would be a match by chance.
        line.kind == kind
            && (is_named || quote.contains(char::is_alphanumeric))
            && (text == quote || (part != quote && text.contains(part)))
    };
    let is_meant = |line: &Line| {
        let mut words = line.text.split(|c: char| !c.is_alphanumeric() && c != '_');
        line.new.is_some_and(|number| numbers.contains(&number))
            || quotes.iter().any(|&(kind, quote)| is_quoted(line, kind, quote))
            || (line.kind != "hunk" && words.any(|word| tests.contains(&word)))
    };
    let lines = section.lines().take(MAX_LINES_ALONE).enumerate();
    lines.filter(|(_, line)| is_meant(line)).map(|(place, _)| place).collect()
}

/// The most lines that one file may show, if all are to fit in `room`. What a short file does not
/// need goes to the longer ones.
fn share(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (place, length) in lengths.iter().enumerate() {
        let even = room / (lengths.len() - place);
        if *length > even {
            return even;
        }
        room -= length;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch_of(files: &[(&str, usize)]) -> String {
        let mut patch = String::new();
        for (name, length) in files {
            patch.push_str(&format!("diff --git a/{name} b/{name}\n@@ -0,0 +1 @@\n"));
            patch.extend((1..*length).map(|number| format!("+{name} {number}\n")));
        }
        patch
    }

    fn shown(diff: &Diff) -> Vec<String> {
        diff.files.iter().map(|it| format!("{} {}", it.section.name, it.lines.len())).collect()
    }

    #[test]
    fn no_file_crowds_out_another() {
        let files = [("Cargo.lock", 7000), ("a.rs", 9000), ("b.rs", 10), ("c", 5), ("t/d.rs", 5)];
        let patch = patch_of(&files);
        let all = shown(&of(&patch, &["c"], Focus::All));
        assert_eq!(all, ["c 5", "t/d.rs 5", "a.rs 4980", "b.rs 10", "Cargo.lock 0"]);
        assert_eq!(shown(&of(&patch, &[], Focus::File("Cargo.lock"))), ["Cargo.lock 7000"]);
        let many = patch_of(&vec![("a", 100); MAX_FILES + 1]);
        let many = of(&many, &[], Focus::All);
        assert_eq!((many.files_left_out, many.files[MAX_FILES - 1].lines.len()), (1, 10));
    }

    #[test]
    fn a_finding_leads_to_the_lines_that_it_numbers_or_quotes() {
        let patch = patch_of(&[("a", 5), ("b", 5), ("c", 5)]);
        let diff = of(&patch, &[], Focus::Finding(Mention("See b:2.\n+ c 4\n- c 3")));
        let found = Vec::from_iter(diff.files.iter().map(|it| it.found.clone()));
        assert_eq!(shown(&diff), ["b 5", "c 5"]);
        assert_eq!(found, [[2], [4]]);
    }
}
