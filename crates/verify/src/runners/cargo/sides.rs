//! Which side each changed file of a Rust project is on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::manifest;
use super::moves::{Piece, Version};
use super::sources::{Sources, is_rust};
use super::splice::Splice;
use crate::runners::{Direction, Graft, Side};

const SETTINGS: &[&str] = &[
    ".cargo/config",
    ".cargo/config.toml",
    ".config/nextest.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
];
const DATA_FOLDERS: &[&str] = &["fixtures", "golden", "goldens", "snapshots"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Wholly on the test side, and always where it was.
    Fixed,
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
    let roles = graft.changed.iter().filter_map(|path| {
        let sources = if base.has(path) { base } else { delivered };
        Some((path.as_path(), role(path, sources, graft)?))
    });
    let roles: BTreeMap<&Path, Role> = roles.collect();
    let (source, tests) = (version(&source, &roles), version(&tests, &roles));
    let splice = Splice::new(graft, &source, &tests);
    let packages = manifest::Packages::of(graft);
    let mixed = |text: String| Side::Mixed(text.into_bytes());
    let mut sides = BTreeMap::new();
    for (path, role) in roles {
        let side = match (role, source.sources.outline(path)) {
            (Role::Fixed, _) => packages.moved_file(path, graft).map_or(Side::Tests, Side::Mixed),
            (Role::TestModule, _) => match splice.test_file(path) {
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
fn role(path: &Path, sources: &Sources, graft: &Graft) -> Option<Role> {
    if SETTINGS.iter().any(|name| path.ends_with(name)) {
        return Some(Role::Fixed);
    }
    let inside = path.strip_prefix(sources.package(path)?).ok()?;
    let is_data = !is_rust(path)
        && (path.extension().is_some_and(|extension| extension == "snap")
            || inside.iter().any(|part| DATA_FOLDERS.iter().any(|name| part == *name)));
    let shipped = || !sources.users(path).is_empty() && !sources.only_for_tests(path);
    let is_document = || path.extension().is_some_and(|extension| extension == "md");
    Some(if sources.in_tests_folder(path) || manifest::is_test_target(path, sources, graft) {
        Role::Fixed
    } else if is_rust(path) {
        if sources.only_for_tests(path) { Role::TestModule } else { Role::Source }
    } else if (is_data && !shipped())
        || (!is_document() && !manifest::is_own(path) && sources.only_for_tests(path))
    {
        Role::Fixed
    } else {
        Role::Source
    })
}

fn version<'a>(sources: &'a Sources<'a>, roles: &BTreeMap<&'a Path, Role>) -> Version<'a> {
    let files = roles.iter().filter(|(_, role)| **role != Role::Fixed);
    let pieces = files.filter_map(|(path, role)| {
        Some(Piece::all_in(path, sources.outline(path)?, *role == Role::TestModule))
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
