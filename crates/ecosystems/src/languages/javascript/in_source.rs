//! Vitest's tests inside source files: `if (import.meta.vitest) { … }`.

use std::ops::Range;
use std::path::Path;

use super::imports::text;
use crate::files::parse;
use crate::runner::{Graft, Side};

const MARK: &str = "import.meta.vitest";

/// The source of one tree with the test blocks of the other. None if neither has any.
pub(super) fn splice(path: &Path, graft: &Graft) -> Option<Side> {
    let source = text(graft.source, path);
    let tests = text(graft.tests, path).unwrap_or_default();
    let present = blocks(path, source.as_deref().unwrap_or_default());
    let wanted = blocks(path, &tests);
    if present.is_empty() && wanted.is_empty() {
        return None;
    }
    let Some(source) = source else {
        return Some(Side::Source);
    };
    let mut wanted = wanted.into_iter().map(|block| &tests[block]);
    let mut spliced = String::new();
    let mut done = 0;
    for block in present {
        spliced.extend([&source[done..block.start], wanted.next().unwrap_or_default()]);
        done = block.end;
    }
    spliced.push_str(&source[done..]);
    spliced.extend(wanted.flat_map(|block| ["\n", block, "\n"]));
    Some(Side::Mixed(spliced.into_bytes()))
}

fn blocks(path: &Path, source: &str) -> Vec<Range<usize>> {
    let language = match path.extension().and_then(|extension| extension.to_str()) {
        Some("ts" | "mts" | "cts") => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        Some("tsx") => tree_sitter_typescript::LANGUAGE_TSX,
        _ => tree_sitter_javascript::LANGUAGE,
    };
    let Some(tree) = source.contains(MARK).then(|| parse(language, source)).flatten() else {
        return Vec::new();
    };
    let mut cursor = tree.walk();
    let statements = tree.root_node().named_children(&mut cursor);
    let guarded = statements.filter(|statement| {
        let condition = statement.child_by_field_name("condition");
        let condition = condition.and_then(|condition| source.get(condition.byte_range()));
        statement.kind() == "if_statement" && condition.is_some_and(|it| it.contains(MARK))
    });
    guarded.map(|statement| statement.byte_range()).collect()
}
