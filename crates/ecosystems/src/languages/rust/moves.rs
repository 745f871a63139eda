//! Follows the original tests to where a change has moved them, along with the code they test.
//!
//! They must never end up beside a look-alike of that code, which could pass them in its place.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::imports::Import;
use super::sources::Sources;
use super::syntax::{Item, Kind, Outline};
use crate::runner::likeliest;

/// An item that exists only for tests, or a whole file that does.
#[derive(Clone)]
pub(super) struct Piece<'a> {
    pub file: &'a Path,
    pub outline: &'a Outline,
    pub scope: Vec<&'a str>,
    pub item: &'a Item,
    /// Tells apart items of one name, such as two calls of a macro.
    nth: usize,
}

impl<'a> Piece<'a> {
    pub(super) fn all_in(file: &'a Path, outline: &'a Outline, whole: bool) -> Vec<Self> {
        let items =
            if whole { vec![(Vec::new(), &outline.root)] } else { outline.root.test_items() };
        let mut seen: BTreeMap<_, usize> = BTreeMap::new();
        let pieces = items.into_iter().map(|(scope, item)| {
            let count = seen.entry((scope.clone(), item.kind, &item.name)).or_default();
            *count += 1;
            Self { file, outline, scope, item, nth: *count }
        });
        pieces.collect()
    }

    pub(super) fn text(&self) -> &'a str {
        self.outline.of(self.item)
    }

    /// Whether the two stand at the same place in their trees.
    pub(super) fn corresponds_to(&self, other: &Piece) -> bool {
        (self.nth, self.item.kind, &self.item.name)
            == (other.nth, other.item.kind, &other.item.name)
            && self.scope == other.scope
            && self.file == other.file
    }

    pub(super) fn is_module(&self) -> bool {
        self.item.kind == Kind::Module && self.item.body.is_some()
    }

    /// What can move on its own: a module's tests, or its helpers if it has nothing else.
    pub(super) fn members(&self) -> Vec<&'a Item> {
        if !self.is_module() {
            return if self.item.is_declaration() { Vec::new() } else { vec![self.item] };
        }
        let helps = |item: &Item| item.kind == Kind::Definition && !self.item.holds_tests();
        self.item.children.iter().filter(|item| item.holds_tests() || helps(item)).collect()
    }

    fn has(&self, member: &Item) -> bool {
        self.members().iter().any(|own| (own.kind, &own.name) == (member.kind, &member.name))
    }

    pub(super) fn imports(&self) -> impl Iterator<Item = &'a Import> + use<'a> {
        self.item.children.iter().flat_map(|item| &item.imports)
    }
}

/// A member of the original piece `from` that the change has put into its piece `to`.
pub(super) struct Move<'a> {
    pub from: Piece<'a>,
    pub member: &'a Item,
    pub to: Piece<'a>,
}

/// What became of the names in the changed files.
#[derive(Default)]
pub(super) struct Moves<'a> {
    pub list: Vec<Move<'a>>,
    /// No longer defined or imported where they were.
    gone: BTreeSet<&'a str>,
    /// Defined more often than before.
    doubled: BTreeSet<&'a str>,
    /// Defined only on the new test side, which the original tests do not get.
    fresh: BTreeSet<&'a str>,
}

/// One tree, with the test pieces of its changed files.
pub(super) struct Version<'a> {
    pub sources: &'a Sources<'a>,
    pub pieces: Vec<Piece<'a>>,
}

impl<'a> Moves<'a> {
    pub(super) fn find(base: &Version<'a>, new: &Version<'a>, changed: &BTreeSet<PathBuf>) -> Self {
        let mut moves = Self::default();
        let mut growth: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
        for path in changed {
            let (before, after) = (base.sources.outline(path), new.sources.outline(path));
            definitions(before).for_each(|name| growth.entry(name).or_default().0 += 1);
            definitions(after).for_each(|name| growth.entry(name).or_default().1 += 1);
            moves.gone.extend(bound(before).difference(&bound(after)));
        }
        moves.doubled.extend(growth.iter().filter(|(_, (a, b))| b > a && *b > 1).map(|(n, _)| n));
        let new_items = new.pieces.iter().flat_map(|piece| {
            let inside = piece.item.descendants(|_| true).into_iter().map(|(_, item)| item);
            inside.chain([piece.item]).filter(|item| item.kind == Kind::Definition && !item.is_test)
        });
        let names = new_items.map(|item| item.name.as_str());
        moves.fresh.extend(names.filter(|name| growth.get(name).is_some_and(|count| count.0 == 0)));
        for from in &base.pieces {
            moves.follow(from, base, new);
        }
        moves
    }

    fn follow(&mut self, from: &Piece<'a>, base: &Version<'a>, new: &Version<'a>) {
        let twin = new.pieces.iter().find(|piece| piece.corresponds_to(from));
        let mut left = from.members();
        left.retain(|member| !twin.is_some_and(|twin| twin.has(member)));
        if left.is_empty() || self.could_be_ambiguous(from, base, new) {
            return;
        }
        let gained = |to: &Piece, member: &Item| {
            let had = || base.pieces.iter().any(|old| old.corresponds_to(to) && old.has(member));
            let taken = |list: &[Move]| {
                list.iter().any(|m| m.to.corresponds_to(to) && m.member.name == member.name)
            };
            to.is_module() == from.is_module() && to.has(member) && !had() && !taken(&self.list)
        };
        // Tests of one name in several modules go where most of their neighbours went.
        let targets = Vec::from_iter(new.pieces.iter().rev().map(|to| {
            let same = |member: &&&Item| to.text().contains(from.outline.of(member));
            let together = left.iter().filter(|member| gained(to, member)).count();
            (to, (together, left.iter().filter(same).count()))
        }));
        let found = left.into_iter().filter_map(|member| {
            let (to, _) = likeliest(&targets, |(to, score)| gained(to, member).then_some(*score))?;
            Some(Move { from: from.clone(), member, to: (*to).clone() })
        });
        let found: Vec<Move> = found.collect();
        self.list.extend(found);
    }

    /// Whether a name that the tests took from their surroundings could mean another thing in
    /// another place.
    fn could_be_ambiguous(&self, from: &Piece, base: &Version, new: &Version) -> bool {
        let whole = from.item.name.is_empty();
        let parents = if whole { base.sources.users(from.file) } else { Vec::new() };
        let home = parents.first().map_or(from.file, |(parent, _)| parent);
        let words: BTreeSet<&str> = words(from.text()).collect();
        let (before, after) = (bound(base.sources.outline(home)), new.sources.outline(home));
        let stayed: BTreeSet<&str> = definitions(after).collect();
        before.intersection(&words).any(|name| {
            let everywhere =
                || new.sources.containing(name).flat_map(|(_, o)| definitions(Some(o)));
            let ambiguous = || everywhere().filter(|defined| defined == name).count() > 1;
            self.doubled.contains(name) || (stayed.contains(name) && ambiguous())
        })
    }

    /// The imports for original tests that now stand in the module `new`: their own, but for
    /// those that a move has made wrong.
    pub(super) fn imports(
        &self,
        origins: &[&Piece<'a>],
        new: &Piece<'a>,
        moved: bool,
    ) -> Vec<&'a Import> {
        let affected = |import: &Import| moved || import.segments().any(|s| self.gone.contains(s));
        let is_new_too = |import: &Import| new.imports().any(|new| new.same_as(import));
        let (mut kept, mut dropped) = (Vec::<&Import>::new(), Vec::new());
        for import in origins.iter().flat_map(|origin| origin.imports()) {
            if affected(import) && !is_new_too(import) {
                dropped.push(import.name());
            } else if !kept.iter().any(|known| known.same_as(import)) {
                kept.push(import);
            }
        }
        let mentioned =
            |name: &str| origins.iter().any(|o| words(o.text()).any(|word| word == name));
        for import in new.imports() {
            let name = import.name();
            let unnamed = matches!(name, "*" | "_");
            let lost_by_glob = name == "*" && self.gone.iter().any(|name| mentioned(name));
            let needed = affected(import) || dropped.contains(&name) || lost_by_glob;
            let known = kept.iter().any(|k| k.same_as(import) || (!unnamed && k.name() == name));
            let is_local = matches!(import.segments().next(), Some("crate" | "super" | "self"));
            // A name that the tests could see all along may now come only from this crate, and
            // only because the tests have moved.
            let was_visible =
                mentioned(name) && !self.gone.contains(name) && !dropped.contains(&name);
            let shadows = !unnamed && was_visible && !(moved && (is_local || is_standard(import)));
            let unsound = shadows
                || self.doubled.contains(name)
                || import.segments().any(|segment| self.fresh.contains(segment));
            if needed && !known && !unsound {
                kept.push(import);
            }
        }
        kept
    }
}

fn is_standard(import: &Import) -> bool {
    matches!(import.segments().next(), Some("std" | "core" | "alloc"))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The names that the modules of a file define, by an item or by `as`.
fn definitions(outline: Option<&Outline>) -> impl Iterator<Item = &str> {
    let items = outline.into_iter().flat_map(|o| o.root.descendants(|i| i.kind == Kind::Module));
    items.flat_map(|(_, item)| {
        let own = (item.kind == Kind::Definition && !item.is_test).then_some(item.name.as_str());
        own.into_iter().chain(item.imports.iter().filter_map(|import| import.alias.as_deref()))
    })
}

/// The names that the source in a file defines or imports.
fn bound(outline: Option<&Outline>) -> BTreeSet<&str> {
    let enter = |item: &Item| item.kind == Kind::Module && !item.for_tests;
    let items = outline.into_iter().flat_map(|outline| outline.root.descendants(enter));
    let names = items.filter(|(_, item)| !item.for_tests).flat_map(|(_, item)| {
        let named = matches!(item.kind, Kind::Definition | Kind::Module);
        named.then_some(item.name.as_str()).into_iter().chain(item.imports.iter().map(Import::name))
    });
    names.filter(|name| !matches!(*name, "*" | "_" | "")).collect()
}
