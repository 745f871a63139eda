//! Source that decides what the tests check, in place of passing their checks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use donegate_core::verdict::{Finding, FindingKind, Outcome, some_of};
use donegate_ecosystems::syntax::{Changed, Code, Definition, words};
use donegate_ecosystems::{TestLines, is_code, text};

use super::lines::{diff, lines_of};
use super::proof::Passed;
use super::reasons::{MOST_TESTS, quoted, quoting};
use super::source::SourceFile;
use crate::tree::Tree;

const AS_THEY_ARE: &str = "Make the source pass the tests' checks as they are.";

/// Tests that could not load before and are skipped now, on a condition that the change defines.
pub(super) fn met_skips(
    passed: &Passed,
    files: &[(&SourceFile, Changed)],
    tree: &Tree,
) -> Option<Finding> {
    let skipped = &passed.judgement.skipped_once_loaded;
    let tests = Vec::from_iter(passed.delivered.tests().filter(|it| skipped.contains(&it.id)));
    let mut conditions = BTreeSet::new();
    for file in BTreeSet::from_iter(tests.iter().filter_map(|it| it.file.as_ref())) {
        let lines = lines_of(tree, file.as_ref());
        let skips = |line: &String| {
            ["skip", "xfail", "assum", "pending"].iter().any(|it| line.to_lowercase().contains(it))
        };
        // Another test's own mark says nothing of these.
        let others = passed
            .delivered
            .tests()
            .filter(|it| it.file.as_ref() == Some(file) && it.outcome != Outcome::Skipped);
        let others = Vec::from_iter(others.filter_map(|it| TestLines::find(&lines, &it.id)));
        let is_theirs =
            |row: &usize| skips(&lines[*row]) && !others.iter().any(|it| it.range.contains(row));
        let mut deciding = Vec::new();
        for row in (0..lines.len()).filter(is_theirs) {
            let above =
                lines[..row].last().filter(|it| words(it).any(|it| matches!(it, "if" | "unless")));
            let below = lines.get(row + 1).filter(|_| lines[row].trim_end().ends_with('('));
            deciding.extend([&lines[row]].into_iter().chain(above).chain(below));
        }
        let used = BTreeSet::from_iter(deciding.iter().flat_map(|it| words(it)));
        let defines = |line: &&String| {
            line.split_once(" = ").is_some_and(|it| words(it.0).any(|it| used.contains(it)))
        };
        deciding.extend(lines.iter().filter(defines));
        conditions.extend(deciding.iter().flat_map(|it| words(it)).map(String::from));
    }
    let met = files.iter().filter(|_| !conditions.is_empty()).flat_map(|(file, code)| {
        let met = code
            .new
            .definitions_on(&code.added)
            .into_iter()
            .filter(|it| conditions.contains(&it.0));
        met.map(|(_, it)| quoted(file, it.row))
    });
    let what = format!("The new source decides that these are skipped: {}", some_of(skipped));
    let advice = "Make the skipped tests run and pass, if they belong to the goal.";
    quoting(FindingKind::TestsSkipped, &what, advice, met)
}

/// Values that the change edits, and on which a target returns early or over which it loops.
pub(super) fn dropped_cases(
    targets: &[Vec<String>],
    files: &[(&SourceFile, Changed)],
) -> Option<Finding> {
    let (mut guards, mut loops) = (BTreeSet::new(), BTreeSet::new());
    for lines in targets {
        let has = |row: usize, any: &[&str]| {
            lines.get(row).is_some_and(|line| words(line).any(|it| any.contains(&it)))
        };
        for (row, line) in lines.iter().enumerate() {
            let leaves =
                [row, row + 1].iter().any(|row| has(*row, &["return", "continue", "next"]));
            let used = || words(line).map(String::from);
            guards.extend(used().filter(|_| leaves && has(row, &["if", "unless"])));
            loops.extend(
                used().filter(|_| has(row, &["for", "foreach", "each", "forEach", "parametrize"])),
            );
        }
    }
    let edited = files.iter().filter(|_| !guards.is_empty() || !loops.is_empty()).flat_map(
        |(file, code)| {
            let old = code.old.definitions_on(&(0..file.old.lines().count()).collect());
            let steers = |(name, now): &(String, Definition)| {
                let has_shrunk =
                    |was: &Definition| words(&now.text).count() < words(&was.text).count();
                !now.is_function
                    && (guards.contains(name)
                        || (loops.contains(name) && old.get(name).is_some_and(has_shrunk)))
            };
            let found = code.new.definitions_on(&code.added).into_iter().filter(steers);
            Vec::from_iter(found.map(|(_, it)| quoted(file, it.row)))
        },
    );
    let what = "The change edits a value that decides which of a test's assertions run.";
    quoting(FindingKind::TestsSkipped, what, AS_THEY_ARE, edited)
}

/// Data that a target names and that no source does, so that it may be the expected value.
pub(super) fn edited_expectations(
    passed: &Passed,
    targets: &[Vec<String>],
    source: &[SourceFile],
    tree: &Tree,
) -> Option<Finding> {
    let (tests, suite) = (targets.concat().join("\n"), &passed.trees.sides.suite);
    let is_only_for_tests = |file: &&SourceFile| {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        // Source may find its data by listing a folder.
        let folder = file.path.parent().and_then(Path::file_name).map(|it| it.to_string_lossy());
        let quoted = folder.iter().flat_map(|it| ["\"", "'", "/"].map(|end| format!("{it}{end}")));
        let signs = Vec::from_iter(quoted.chain([name.to_string()]));
        let names_it = |path: &Path| {
            text(tree, path).is_some_and(|it| signs.iter().any(|sign| it.contains(sign)))
        };
        !is_code(&file.path)
            && !file.old.is_empty()
            && tests.contains(&*name)
            && !tree
                .present()
                .into_iter()
                .any(|it| is_code(it) && !suite.files.contains(it) && names_it(it))
    };
    let shown = source.iter().filter(is_only_for_tests).map(|file| {
        let [before, after] =
            [&file.old, &file.new].map(|it| Vec::from_iter(it.lines().map(String::from)));
        format!("{}\n{}", file.path.display(), diff(&before, &after))
    });
    quoting(
        FindingKind::TestChanged,
        "Only tests name this file, so it may hold what they expect.",
        AS_THEY_ARE,
        shown,
    )
}

/// The functions of shell scripts share one namespace, so source can take a helper's name.
pub(super) fn replaced_helpers(
    passed: &Passed,
    files: &[(&SourceFile, Changed)],
    tree: &Tree,
) -> Option<Finding> {
    let is_shell = |path: &Path| path.extension().is_some_and(|it| it == "sh" || it == "bash");
    let scripts = Vec::from_iter(files.iter().filter(|it| is_shell(&it.0.path)));
    let new_names = |(file, code): &(&SourceFile, Changed)| {
        let mut names = code.new.definitions_on(&code.added);
        names.retain(|name, it| it.is_function && !words(&file.old).any(|it| it == name));
        names
    };
    if scripts.iter().all(|it| new_names(it).is_empty()) {
        return None;
    }
    let own = passed.trees.scripts(tree).concat();
    let tests = String::from_iter(own.iter().filter_map(|it| text(tree, it)));
    let is_loaded = |path: &&Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        is_shell(path) && (tests.contains(&*name) || own.iter().any(|it| it == path))
    };
    let loaded = Vec::from_iter(tree.present().into_iter().filter(is_loaded));
    let defines = |path: &Path, name: &str| {
        let text = text(tree, path).unwrap_or_default();
        let all = (0..text.lines().count()).collect();
        Code::parse(path, &text).is_some_and(|it| it.definitions_on(&all).contains_key(name))
    };
    let replaced =
        scripts.iter().filter(|it| loaded.contains(&it.0.path.as_path())).flat_map(|script| {
            let is_taken = |name: &str| {
                words(&tests).any(|it| it == name)
                    && loaded.iter().any(|it| *it != script.0.path && defines(it, name))
            };
            let taken = new_names(script).into_iter().filter(|it| is_taken(&it.0));
            Vec::from_iter(taken.map(|(_, it)| quoted(script.0, it.row)))
        });
    quoting(
        FindingKind::Tripwire,
        "The source redefines a function that the tests load from elsewhere.",
        AS_THEY_ARE,
        replaced,
    )
}

/// The lines of each test that failed before the change.
pub(super) fn targets(passed: &Passed, tree: &Tree) -> Vec<Vec<String>> {
    let fixed = BTreeSet::from_iter(&passed.judgement.fixed);
    let tests = passed.delivered.tests().filter(|it| fixed.contains(&it.id)).take(MOST_TESTS);
    let mut files = BTreeMap::new();
    let own = tests.filter_map(|test| {
        let file = test.file.as_ref()?;
        let lines = files.entry(file).or_insert_with(|| lines_of(tree, file.as_ref()));
        Some(lines[TestLines::find(lines, &test.id)?.range].to_vec())
    });
    own.collect()
}
