//! The test side of CMake's files: the commands that mention tests, but not the new source and
//! libraries that those list.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Match, Regex};

use crate::files::{normal, pattern, text};
use crate::names::Hint;
use crate::runner::{Direction, Graft, Side, Spans, graft_spans, mentions_tests};

/// The last two can turn `assert` off.
const SIGNS: &[&str] =
    &["gtest", "googletest", "gmock", "ctest", "catch", "ndebug", "cmake_build_type"];
const BLOCKS: [&str; 6] = ["if", "foreach", "while", "function", "macro", "block"];
const LINKING: [&str; 2] = ["target_link_libraries", "fetchcontent_makeavailable"];

struct Command<'a> {
    name: String,
    arguments: Vec<Match<'a>>,
    span: Range<usize>,
}

impl<'a> Command<'a> {
    fn words(&self) -> Vec<&'a str> {
        self.arguments.iter().map(|it| it.as_str().trim_matches('"')).collect()
    }

    fn subject(&self) -> &'a str {
        self.arguments.first().map_or("", |it| it.as_str().trim_matches('"'))
    }

    fn is_like(&self, other: &Command) -> bool {
        self.name == other.name && self.subject() == other.subject()
    }
}

fn commands(text: &str) -> Vec<Command<'_>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r##"(?s)#?\[=*\[.*?\]=*\]|#[^\n]*|"(?:\\.|[^"\\])*"|[()]|[^\s()"#]+"##)
    });
    let (mut all, mut depth) = (Vec::<Command>::new(), 0_usize);
    for token in TOKEN.find_iter(text).filter(|it| !it.as_str().starts_with('#')) {
        match (token.as_str(), all.last_mut()) {
            ("(", _) => depth += 1,
            (")", Some(last)) => (depth, last.span.end) = (depth.saturating_sub(1), token.end()),
            (_, Some(last)) if depth > 0 => last.arguments.push(token),
            (name, _) => {
                let name = name.to_lowercase();
                all.push(Command { name, arguments: Vec::new(), span: token.range() });
            }
        }
    }
    all
}

/// What the two versions of a file show together.
struct Lists<'a> {
    /// The commands of the base and of the delivered tree.
    versions: [Vec<Command<'a>>; 2],
    is_in_test_folder: bool,
    keeps_libraries: bool,
    folder: &'a Path,
    test_files: &'a BTreeSet<PathBuf>,
    /// The names of tests and of their targets.
    of_tests: BTreeSet<&'a str>,
    /// The source files that only one tree has.
    moved: BTreeSet<PathBuf>,
}

pub(super) fn graft(path: &Path, graft: &Graft) -> Side {
    let texts = graft.trees().map(|tree| text(tree, path).unwrap_or_default());
    let mut lists = Lists {
        versions: [commands(&texts[0]), commands(&texts[1])],
        is_in_test_folder: graft.suite.in_test_folder(path),
        keeps_libraries: graft.direction == Direction::OriginalTests,
        folder: path.parent().unwrap_or(path),
        test_files: &graft.suite.files,
        of_tests: BTreeSet::new(),
        moved: BTreeSet::new(),
    };
    for file in graft.changed {
        if graft.source.read(file).is_some() == graft.tests.read(file).is_some() {
            continue;
        }
        match graft.suite.files.contains(file) || Hint::Test.matches(file) {
            // A loop may make a test of each name in a list.
            true => lists.of_tests.extend(file.file_stem().and_then(|it| it.to_str())),
            false => lists.moved.extend([file.clone()]),
        }
    }
    let makes_program = |it: &&Command| it.name == "add_executable" || it.name.ends_with("_tests");
    let programs = lists.versions.iter().flatten().filter(makes_program);
    let programs = Vec::from_iter(programs.filter(|it| lists.is_test(it)).map(Command::subject));
    lists.of_tests.extend(programs);
    graft_spans(path, graft, &|text| lists.spans(text))
}

impl Lists<'_> {
    fn names_test(&self, word: &str) -> bool {
        mentions_tests(word, SIGNS)
            || self.of_tests.contains(word)
            || self.is_among(word, self.test_files)
    }

    /// Whether the word names one of these files. A variable before it may stand for any folder.
    fn is_among(&self, word: &str, files: &BTreeSet<PathBuf>) -> bool {
        let (variable, rest) = word.rsplit_once("}/").unwrap_or(("", word));
        match variable.is_empty() || variable.contains("CMAKE_CURRENT_") {
            true => files.contains(&normal(&self.folder.join(rest))),
            false => !rest.is_empty() && files.iter().any(|it| it.ends_with(rest)),
        }
    }

    fn is_test(&self, command: &Command) -> bool {
        self.is_in_test_folder
            || mentions_tests(&command.name, SIGNS)
            || command.words().into_iter().any(|word| self.names_test(word))
    }

    /// `None` if a word stands outside any command.
    fn spans(&self, text: &str) -> Option<Spans> {
        let (mut spans, mut depth) = (Spans::new(), 0_usize);
        for command in commands(text) {
            if !text[command.span.clone()].ends_with(')') {
                return None;
            }
            if depth == 0 && !self.is_test(&command) {
                continue;
            }
            match command.name.strip_prefix("end") {
                Some(block) if BLOCKS.contains(&block) => depth = depth.saturating_sub(1),
                _ => depth += usize::from(BLOCKS.contains(&command.name.as_str())),
            }
            let mut start = command.span.start;
            for word in command.arguments.iter().skip(1) {
                if self.is_source(word.as_str().trim_matches('"'), &command) {
                    spans.push(start..word.start());
                    start = word.end();
                }
            }
            spans.push(start..command.span.end.max(start));
        }
        Some(spans)
    }

    /// Whether a word in a command of the test side is there for the source's sake.
    fn is_source(&self, word: &str, command: &Command) -> bool {
        let [old, new] = &self.versions;
        // A library of the project's own could be a copy of the source that only tests get.
        let is_new_library = || {
            self.keeps_libraries
                && LINKING.contains(&command.name.as_str())
                && !self.names_test(word)
                && !old.iter().any(|it| it.is_like(command) && it.words().contains(&word))
                && !new.iter().any(|it| it.name == "add_library" && it.subject() == word)
        };
        (self.is_among(word, &self.moved) || is_new_library())
            && [old, new].iter().all(|all| all.iter().any(|it| it.is_like(command)))
    }
}
