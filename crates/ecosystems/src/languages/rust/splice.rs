//! Puts the tests of one version of a Rust file into the other version.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::moves::{Moves, Piece, Version};
use super::skeleton::Skeleton;
use super::syntax::{Item, Kind, Outline, edited};
use super::{docs, overrides};
use crate::runner::{Direction, Graft, Suite};

type Edit = (Range<usize>, String);

pub(super) struct Splice<'a> {
    direction: Direction,
    changed: &'a BTreeSet<PathBuf>,
    suite: &'a Suite,
    source: &'a Version<'a>,
    tests: &'a Version<'a>,
    moves: Moves<'a>,
    /// The keys of the overrides that the base has in the changed files.
    old_overrides: Vec<(String, String)>,
}

impl<'a> Splice<'a> {
    pub(super) fn new(graft: &Graft<'a>, source: &'a Version<'a>, tests: &'a Version<'a>) -> Self {
        let Graft { direction, changed, suite, .. } = *graft;
        let (mut moves, mut old_overrides) = (Moves::default(), Vec::new());
        if direction == Direction::OriginalTests {
            moves = Moves::find(tests, source, changed);
            let outlines = changed.iter().filter_map(|path| tests.sources.outline(path));
            old_overrides.extend(outlines.flat_map(overrides::of).map(|it| it.key));
        }
        Self { direction, changed, suite, source, tests, moves, old_overrides }
    }

    /// A file that exists only for tests. `None` if it is to be as the tests' tree has it.
    pub(super) fn test_file(&self, path: &Path) -> Option<String> {
        self.replacement(self.source.pieces.iter().find(|piece| piece.file == path)?)
    }

    /// A source file that the source's tree has.
    pub(super) fn source_file(&self, path: &Path, outline: &Outline) -> String {
        let mut edits = Vec::new();
        let own: Vec<&Piece> = self.source.pieces.iter().filter(|p| p.file == path).collect();
        for piece in &own {
            // The lines stay, so that places in messages are those of the delivered file.
            let blank = || piece.text().matches('\n').collect();
            let kept = || self.became_test_only(piece).then(|| piece.text().to_owned());
            let text = self.replacement(piece).or_else(kept).unwrap_or_else(blank);
            edits.push((piece.item.range.clone(), text));
        }
        for piece in self.tests.pieces.iter().filter(|piece| piece.file == path) {
            let body = outline.root.scope(&piece.scope).and_then(|scope| scope.body.as_ref());
            if let Some(body) = body.filter(|_| !own.iter().any(|own| own.corresponds_to(piece))) {
                edits.extend(self.left_behind(piece).map(|text| append(body, &text)));
            }
        }
        if let Some(other) = self.tests.sources.outline(path) {
            self.add_missing(path, (outline, &outline.root), (other, &other.root), &[], &mut edits);
        }
        if self.direction == Direction::OriginalTests {
            edits.extend(self.moved_docs(path, outline));
            let new = overrides::of(outline)
                .into_iter()
                .filter(|it| !self.old_overrides.contains(&it.key));
            edits.extend(new.map(|it| (it.word, it.replacement)));
        }
        edited(&outline.text, edits)
    }

    pub(super) fn skeleton<'s>(&'s self, path: &'s Path) -> Skeleton<'s> {
        Skeleton { old: self.source.sources, new: self.tests.sources, path }
    }

    /// Whether the change drops this file with tests that no run has seen, as happens when the
    /// baseline does not compile. Nothing would miss them, so the file comes back.
    pub(super) fn is_dropped(&self, path: &Path) -> bool {
        let is_in_use =
            self.source.sources.has(path) && !self.source.sources.users(path).is_empty();
        self.direction == Direction::OriginalTests
            && self.tests.sources.outline(path).is_some_and(|outline| outline.root.holds_tests())
            && !self.suite.files.contains(path)
            && !self.moves.list.iter().any(|moved| moved.from.file == path)
            && !is_in_use
    }

    /// What the tests' tree has for this piece of the source's tree.
    fn replacement(&self, piece: &Piece<'a>) -> Option<String> {
        let twin = self.tests.pieces.iter().find(|twin| twin.corresponds_to(piece));
        let arrived: Vec<_> =
            self.moves.list.iter().filter(|m| m.to.corresponds_to(piece)).collect();
        if piece.item.is_declaration() && self.leads_to_an_arrival(piece) {
            return Some(piece.text().to_owned());
        }
        if !piece.is_module() {
            let moved = arrived.first().map(|arrived| arrived.from.text().to_owned());
            return moved.or_else(|| twin.and_then(|twin| self.left_behind(twin)));
        }
        let mut origins: Vec<&Piece> = twin.filter(|twin| twin.is_module()).into_iter().collect();
        for arrived in &arrived {
            if !origins.iter().any(|origin| origin.corresponds_to(&arrived.from)) {
                origins.push(&arrived.from);
            }
        }
        let moved = !arrived.is_empty() || twin.is_some_and(|twin| self.has_lost(twin));
        let imports = self.moves.imports(&origins, piece, moved);
        // A module may import one name twice, under different conditions.
        let same_imports = |twin: &Piece| {
            twin.imports().all(|own| imports.iter().any(|kept| kept.same_as(own)))
                && imports.iter().all(|kept| twin.imports().any(|own| own == *kept))
        };
        if !moved && twin.is_none_or(|twin| !twin.is_module() || same_imports(twin)) {
            return twin.map(|twin| twin.text().to_owned());
        }
        let imports: String = imports.iter().map(|import| format!("{import}\n")).collect();
        let frame = twin.filter(|twin| twin.is_module()).unwrap_or(piece);
        Some(self.module(frame, &origins, &imports, piece))
    }

    /// The heading of `frame` around those items of the origins that belong in `place`.
    fn module(&self, frame: &Piece, origins: &[&Piece], imports: &str, place: &Piece) -> String {
        let (mut inner, mut items, mut seen) = (String::new(), String::new(), BTreeSet::new());
        for origin in origins {
            let members = origin.members();
            let mut named = BTreeSet::new();
            for item in origin.item.children.iter().filter(|item| item.kind != Kind::Use) {
                let went = self.moves.list.iter().find(|m| std::ptr::eq(m.member, item));
                let is_member = members.iter().any(|member| std::ptr::eq(*member, item));
                let belongs =
                    went.map_or(origin.corresponds_to(place), |went| went.to.corresponds_to(place));
                // Helpers go wherever a test goes, unless an earlier origin has one of the name.
                let is_new_helper = !is_member && !seen.contains(&(item.kind, &item.name));
                if is_new_helper || (is_member && belongs) {
                    let into =
                        if item.kind == Kind::InnerAttribute { &mut inner } else { &mut items };
                    into.extend([origin.outline.of(item), "\n"]);
                    named.insert((item.kind, &item.name));
                }
            }
            seen.extend(named);
        }
        let (range, text) = (&frame.item.range, &frame.outline.text);
        let body = frame.item.body.as_ref().unwrap_or(range);
        let (head, tail) = (&text[range.start..body.start], &text[body.end..range.end]);
        // Helpers may have lost the tests that used them.
        format!("{head}\n#![allow(unused)]\n{inner}{imports}{items}{tail}")
    }

    fn has_lost(&self, piece: &Piece) -> bool {
        self.moves.list.iter().any(|moved| moved.from.corresponds_to(piece))
    }

    /// What remains of a piece of the tests' tree at its old place.
    fn left_behind(&self, piece: &Piece) -> Option<String> {
        if piece.item.is_declaration() {
            let file = self.tests.sources.declared(piece.file, &piece.scope, piece.item);
            let whole = self.tests.pieces.iter().find(|p| Some(p.file) == file.as_deref());
            let vacated = whole.is_some_and(|whole| self.is_vacated(whole));
            return (!vacated).then(|| piece.text().to_owned());
        }
        if !self.has_lost(piece) {
            return Some(piece.text().to_owned());
        }
        let imports: String = piece.imports().map(|import| format!("{import}\n")).collect();
        (!self.is_vacated(piece)).then(|| self.module(piece, &[piece], &imports, piece))
    }

    fn is_vacated(&self, piece: &Piece) -> bool {
        let lost = self.moves.list.iter().filter(|moved| moved.from.corresponds_to(piece)).count();
        lost > 0 && lost == piece.members().len()
    }

    fn leads_to_an_arrival(&self, declaration: &Piece) -> bool {
        let Piece { file, scope, item, .. } = declaration;
        let file = self.source.sources.declared(file, scope, item);
        self.moves.list.iter().any(|moved| Some(moved.to.file) == file.as_deref())
    }

    /// Source that the change has only marked as needed by tests alone.
    fn became_test_only(&self, piece: &Piece) -> bool {
        let proper =
            |outline: &'_ Outline, item: &Item| outline.text[item.start..item.range.end].to_owned();
        let source_items = |outline: Option<&'a Outline>| {
            let scope = outline.and_then(|outline| outline.root.scope(&piece.scope));
            scope.into_iter().flat_map(|scope| &scope.children).filter(|item| !item.for_tests)
        };
        let old = self.tests.sources.outline(piece.file);
        let Some(base) = old.filter(|_| self.direction == Direction::OriginalTests) else {
            return false;
        };
        let mut still_there = source_items(self.source.sources.outline(piece.file));
        if piece.item.kind == Kind::Use {
            let had = |new| source_items(old).flat_map(|i| &i.imports).any(|old| old.same_as(new));
            return piece.item.imports.iter().all(had);
        }
        source_items(old).any(|item| proper(base, item) == proper(piece.outline, piece.item))
            && !still_there.any(|item| item.name == piece.item.name)
    }

    /// Walks the source items of both versions side by side, for doc tests and whole modules.
    fn add_missing(
        &self,
        path: &Path,
        (outline, own): (&Outline, &Item),
        (other, wanted): (&Outline, &Item),
        scope: &[&str],
        edits: &mut Vec<Edit>,
    ) {
        edits.extend(docs::restore((outline, own), (other, wanted)));
        let Some(body) = &own.body else { return };
        let mut free: Vec<&Item> = own.children.iter().collect();
        for item in wanted.children.iter().filter(|item| !item.for_tests) {
            let same = free.iter().position(|own| (own.kind, &own.name) == (item.kind, &item.name));
            if let Some(same) = same.map(|place| free.remove(place)) {
                let scope = [scope, &[item.name.as_str()]].concat();
                if !same.for_tests {
                    self.add_missing(path, (outline, same), (other, item), &scope, edits);
                }
            } else if self.direction == Direction::NewTests {
                let tests = self.skeleton(path).of_item(other, wanted, item, scope);
                edits.extend((!tests.is_empty()).then(|| append(body, &tests)));
            } else if item.is_declaration()
                && let Some(file) = self.tests.sources.declared(path, scope, item)
                && self.is_dropped(&file)
            {
                edits.push(append(body, &format!("#[cfg(test)]\n{}", other.of(item))));
            }
        }
    }

    /// The original examples of items that came here from another file.
    fn moved_docs(&self, path: &Path, outline: &Outline) -> Vec<Edit> {
        let items = |outline: &'a Outline| outline.root.descendants(|item| !item.for_tests);
        let holds = |outline: Option<&'a Outline>, scope: &[&str], name: &str| {
            let mut all = outline.into_iter().flat_map(items);
            all.any(|(own, item)| own.last() == scope.last() && item.name == name)
        };
        let mut edits = Vec::new();
        let own = outline.root.descendants(|item| !item.for_tests);
        for from in self.changed.iter().filter(|from| *from != path) {
            let Some(old) = self.tests.sources.outline(from) else { continue };
            for (scope, wanted) in items(old).into_iter().filter(|(_, i)| !i.docs.is_empty()) {
                let same = own.iter().find(|(own, item)| {
                    own.last() == scope.last() && item.name == wanted.name && !item.for_tests
                });
                if let Some((_, item)) = same
                    && !holds(self.source.sources.outline(from), &scope, &wanted.name)
                    && !holds(self.tests.sources.outline(path), &scope, &wanted.name)
                {
                    edits.extend(docs::restore((outline, item), (old, wanted)));
                }
            }
        }
        edits
    }
}

fn append(body: &Range<usize>, text: &str) -> Edit {
    (body.end..body.end, format!("\n{text}\n"))
}
