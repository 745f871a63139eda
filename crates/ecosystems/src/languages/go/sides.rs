//! Which side each changed file of a Go project is on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::modules::{self, Modules};
use super::syntax::{Outline, is_go, is_test_file};
use crate::files::Files;
use crate::runner::{Direction, Graft, Side, likeliest};

pub(super) fn is_test_or_data(path: &Path) -> bool {
    is_test_file(path) || path.iter().any(|part| part == "testdata")
}

pub(super) fn of_changes(graft: &Graft) -> BTreeMap<PathBuf, Side> {
    let (moves, [base, delivered]) = (Moves::of(graft), graft.trees());
    graft.each(|path| {
        Some(if is_test_or_data(path) {
            moves.original(path)
        } else if path.ends_with("go.mod") || path.ends_with("go.work") {
            modules::graft(path, graft)
        } else if path.ends_with("go.sum") && graft.direction == Direction::NewTests {
            let sums = [base, delivered].map(|tree| tree.read(path).unwrap_or_default());
            Side::Mixed(sums.join(&b'\n'))
        } else if is_helper(path, base) {
            moves.original(path)
        } else if is_go(path)
            && graft.direction == Direction::NewTests
            && is_helper(path, delivered)
        {
            Side::Tests
        } else if is_go(path) && !path.starts_with("test") && !path.starts_with("tests") {
            Side::Source
        } else {
            return None;
        })
    })
}

/// Code for tests in a package of its own, such as `internal/testutil`.
fn is_helper(path: &Path, tree: &dyn Files) -> bool {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let named_so = folder.starts_with("test") || folder.ends_with("test");
    is_go(path)
        && named_so
        && Outline::read(tree, path).is_some_and(|o| o.imported("testing").is_some())
}

/// The packages that the change has moved whole. Nothing of them is left behind, so their tests
/// cannot be led away from the code that they are about.
struct Moves<'a> {
    graft: &'a Graft<'a>,
    list: Vec<Move>,
}

struct Move {
    from: Package,
    to: Package,
}

#[derive(Clone)]
struct Package {
    folder: PathBuf,
    import_path: String,
    name: String,
    functions: BTreeSet<String>,
}

impl<'a> Moves<'a> {
    fn of(graft: &'a Graft<'a>) -> Self {
        let mut list = Vec::new();
        if graft.direction == Direction::OriginalTests {
            let mut arrived = only_in(graft.source, graft.tests, graft);
            for from in only_in(graft.tests, graft.source, graft) {
                let shared = |to: &Package| to.functions.intersection(&from.functions).count();
                let likeness = |to: &Package| 2 * shared(to) + usize::from(to.name == from.name);
                let score = |place: &usize| Some(likeness(&arrived[*place])).filter(|it| *it > 0);
                if let Some(best) = likeliest(0..arrived.len(), score) {
                    list.push(Move { from, to: arrived.remove(best) });
                }
            }
        }
        Self { graft, list }
    }

    /// The file of the tests' tree that belongs at this path, with its imports following the moves.
    fn original(&self, path: &Path) -> Side {
        let within = |package: &Package| {
            let inside = path.strip_prefix(&package.folder).ok()?;
            (inside.iter().count() == 1 || inside.starts_with("testdata")).then_some(inside)
        };
        let arrival = self.list.iter().find_map(|m| Some((m, m.from.folder.join(within(&m.to)?))));
        if arrival.is_none() && self.list.iter().any(|moved| within(&moved.from).is_some()) {
            return Side::Source;
        }
        let origin = match &arrival {
            Some((moved, origin)) => self.renamed(path, origin, moved),
            None => path.to_owned(),
        };
        let outline = is_go(path).then(|| Outline::read(self.graft.tests, &origin)).flatten();
        let bytes = match outline {
            Some(outline) => {
                Some(self.fitted(outline, arrival.map(|(moved, _)| moved)).into_bytes())
            }
            None => self.graft.tests.read(&origin),
        };
        match bytes {
            Some(bytes) if Some(&bytes) != self.graft.tests.read(path).as_ref() => {
                Side::Mixed(bytes)
            }
            _ => Side::Tests,
        }
    }

    /// A test file is often renamed along with its package.
    fn renamed(&self, path: &Path, origin: &Path, moved: &Move) -> PathBuf {
        let (new, old) = (self.graft.source, self.graft.tests);
        let functions = |tree, path: &Path| Outline::read(tree, path).unwrap_or_default().functions;
        if old.read(origin).is_some() || !is_test_file(path) {
            return origin.to_owned();
        }
        let own = functions(new, path);
        let mut candidates = self.graft.changed.iter().filter(|old_path| {
            let kept_name = || {
                old_path.file_name().is_some_and(|n| new.read(&moved.to.folder.join(n)).is_some())
            };
            old_path.parent() == Some(&moved.from.folder) && is_test_file(old_path) && !kept_name()
        });
        let same =
            candidates.find(|old_path| functions(old, old_path).iter().any(|f| own.contains(f)));
        same.map_or_else(|| origin.to_owned(), Clone::clone)
    }

    fn fitted(&self, outline: Outline, arrival: Option<&Move>) -> String {
        let mut text = outline.text.clone();
        for import in outline.imports.iter().rev() {
            if let Some(Move { from, to }) =
                self.list.iter().find(|m| m.from.import_path == import.path)
            {
                let alias = import.alias.as_ref().or((from.name != to.name).then_some(&from.name));
                let alias = alias.map(|alias| format!("{alias} ")).unwrap_or_default();
                text.replace_range(import.range.clone(), &format!("{alias}\"{}\"", to.import_path));
            }
        }
        let before_imports = outline.imports.iter().all(|i| i.range.start >= outline.package.end);
        if let Some(moved) = arrival.filter(|_| before_imports) {
            let outside = if outline.package().ends_with("_test") { "_test" } else { "" };
            text.replace_range(outline.package.clone(), &format!("{}{outside}", moved.to.name));
        }
        text
    }
}

/// The packages with changed source in `tree` that have no source at all in `other`.
fn only_in(tree: &dyn Files, other: &dyn Files, graft: &Graft) -> Vec<Package> {
    let is_source = |path: &&PathBuf| is_go(path) && !is_test_file(path);
    let paths = other.paths();
    let taken: BTreeSet<&Path> =
        paths.iter().filter(is_source).filter_map(|p| p.parent()).collect();
    let mut packages: BTreeMap<&Path, Package> = BTreeMap::new();
    let mut modules = None;
    for path in graft.changed.iter().filter(is_source) {
        let Some(folder) = path.parent().filter(|folder| !taken.contains(folder)) else { continue };
        let Some(outline) = Outline::read(tree, path) else { continue };
        let import_path = modules.get_or_insert_with(|| Modules::of(tree)).package(folder);
        let package = packages.entry(folder).or_insert_with(|| Package {
            folder: folder.into(),
            import_path: import_path.unwrap_or_default(),
            name: outline.package().into(),
            functions: BTreeSet::new(),
        });
        package.functions.extend(outline.functions.into_iter().filter(|name| name != "init"));
    }
    packages.into_values().collect()
}
