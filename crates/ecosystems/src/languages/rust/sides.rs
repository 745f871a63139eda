//! Which side each changed file of a Rust project is on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::manifest;
use super::moves::{Piece, Version};
use super::sources::{Sources, is_rust};
use super::splice::Splice;
use crate::files::has_extension;
use crate::names::Hint;
use crate::runner::{Direction, Graft, Side};

const SETTINGS: &[&str] = &[
    ".cargo/config",
    ".cargo/config.toml",
    ".config/nextest.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
];

pub(super) fn is_settings(path: &Path) -> bool {
    SETTINGS.iter().any(|name| path.ends_with(name))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FileKind {
    /// Wholly on the test side, and not spliced.
    TestFile,
    /// A module that is compiled only for tests.
    TestModule,
    Source,
}

pub(super) fn of_changes(graft: &Graft) -> BTreeMap<PathBuf, Side> {
    let (source, tests) = (Sources::new(graft.source), Sources::new(graft.tests));
    let (base, delivered) = match graft.direction {
        Direction::OriginalTests => (&tests, &source),
        Direction::NewTests => (&source, &tests),
    };
    // The base decides, or a change could move a file to the side that suits it.
    let kinds = graft.changed.iter().filter_map(|path| {
        let sources = if base.has(path) { base } else { delivered };
        Some((path.as_path(), kind_of(path, sources, graft)?))
    });
    let kinds: BTreeMap<&Path, FileKind> = kinds.collect();
    let (source, tests) = (version(&source, &kinds), version(&tests, &kinds));
    let splice = Splice::new(graft, &source, &tests);
    let packages = manifest::Packages::of(graft);
    let mixed = |text: String| Side::Mixed(text.into_bytes());
    let mut sides = BTreeMap::new();
    for (path, kind) in kinds {
        let side = match (kind, source.sources.outline(path)) {
            (FileKind::TestFile, _) => {
                packages.moved_file(path, graft).map_or(Side::Tests, Side::Mixed)
            }
            (FileKind::TestModule, _) => match splice.test_file(path) {
                Some(text) if graft.tests.read(path).is_none_or(|old| old != text.as_bytes()) => {
                    mixed(text)
                }
                _ => Side::Tests,
            },
            _ if packages.is_new_test_tool(path) => Side::Tests,
            _ if path.ends_with("Cargo.toml") => packages.graft(path, graft),
            (_, Some(outline)) => match splice.source_file(path, outline) {
                text if text == outline.text => Side::Source,
                text => mixed(text),
            },
            _ if graft.direction == Direction::NewTests && is_rust(path) => {
                new_file(path, splice.skeleton(path).of_file(), &packages)
            }
            _ if splice.is_dropped(path) => Side::Tests,
            _ if path.ends_with("Cargo.lock") && packages.needs_new_lock() => Side::Tests,
            _ if is_rust(path) || path.ends_with("Cargo.lock") => Side::Source,
            _ => continue,
        };
        sides.insert(path.to_owned(), side);
    }
    sides
}

/// `None` outside every package.
fn kind_of(path: &Path, sources: &Sources, graft: &Graft) -> Option<FileKind> {
    if is_settings(path) {
        return Some(FileKind::TestFile);
    }
    let inside = path.strip_prefix(sources.package(path)?).ok()?;
    let is_data = !is_rust(path)
        && (has_extension(path, "snap") || Hint::ExpectedOutput.matches_folder(inside));
    let shipped = || !sources.users(path).is_empty() && !sources.only_for_tests(path);
    Some(if sources.in_tests_folder(path) || manifest::is_test_target(path, sources, graft) {
        FileKind::TestFile
    } else if is_rust(path) {
        if sources.only_for_tests(path) { FileKind::TestModule } else { FileKind::Source }
    } else if (is_data && !shipped())
        || (!has_extension(path, "md") && !manifest::is_own(path) && sources.only_for_tests(path))
    {
        FileKind::TestFile
    } else {
        FileKind::Source
    })
}

fn version<'a>(sources: &'a Sources<'a>, kinds: &BTreeMap<&'a Path, FileKind>) -> Version<'a> {
    let files = kinds.iter().filter(|(_, kind)| **kind != FileKind::TestFile);
    let pieces = files.filter_map(|(path, kind)| {
        Some(Piece::all_in(path, sources.outline(path)?, *kind == FileKind::TestModule))
    });
    Version { sources, pieces: pieces.flatten().collect() }
}

/// A source file that only the delivered tree has, on the old source.
fn new_file(path: &Path, mut tests: String, packages: &manifest::Packages) -> Side {
    let is_program = path.ends_with("main.rs") || path.parent().is_some_and(|p| p.ends_with("bin"));
    // A manifest needs its crate to exist.
    let is_root = path.ends_with("src/lib.rs") || path.ends_with("src/main.rs");
    if tests.is_empty() && !(is_root && packages.is_new(path)) {
        return Side::Source;
    }
    if is_program {
        tests += "fn main() {}\n";
    }
    Side::Mixed(tests.into_bytes())
}
