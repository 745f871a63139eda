//! `package.json`, merged by key. Values keep their text and their order: the order of the
//! conditions under `exports` has a meaning, and a formatter may be part of the test script.

use std::path::Path;

use super::imports::text;
use crate::files::{Files, parse};
use crate::runner::{Direction, Graft, Side};

/// What runs the tests, and the settings of the tools that do.
const TEST_KEYS: &[&str] = &[
    "scripts",
    "config",
    "wireit",
    "jest",
    "jest-junit",
    "vitest",
    "mocha",
    "ava",
    "babel",
    "c8",
    "nyc",
    "eslintConfig",
    "eslintIgnore",
    "standard",
    "xo",
];
const DEPENDENCY_KEYS: &[&str] = &["dependencies", "devDependencies", "optionalDependencies"];

/// One key of the top-level object.
#[derive(Clone, PartialEq)]
struct Member {
    key: String,
    value: serde_json::Value,
    /// The key and the value, as written.
    text: String,
}

pub(super) fn side(path: &Path, graft: &Graft) -> Side {
    let Some(bytes) = graft.source.read(path) else {
        return Side::Source;
    };
    // A file that cannot be parsed may hide runner settings.
    let (Some(source), Some(tests)) = (members(graft.source, path), members(graft.tests, path))
    else {
        return Side::Tests;
    };
    let dependencies = if needs_new_tools(path, graft) { DEPENDENCY_KEYS } else { &[] };
    let mut merged = source.clone();
    for key in TEST_KEYS.iter().chain(dependencies) {
        let wanted = tests.iter().rfind(|member| member.key == *key);
        let present = source.iter().rfind(|member| member.key == *key);
        if wanted.map(|member| &member.value) != present.map(|member| &member.value) {
            let place = merged.iter().position(|member| member.key == *key);
            merged.retain(|member| member.key != *key);
            let place = place.unwrap_or(merged.len());
            merged.splice(place..place, wanted.cloned());
        }
    }
    if merged == source {
        return Side::Mixed(bytes);
    }
    let original = String::from_utf8_lossy(&bytes);
    let gap = original.split_once('{').and_then(|(_, rest)| rest.split('"').next());
    let gap = gap.filter(|gap| gap.trim().is_empty()).unwrap_or("\n  ");
    let texts: Vec<_> = merged.iter().map(|member| member.text.as_str()).collect();
    let line_end = gap.trim_end_matches([' ', '\t']);
    Side::Mixed(format!("{{{gap}{}{line_end}}}\n", texts.join(&format!(",{gap}"))).into_bytes())
}

/// Whether new tests come with development dependencies, which the old source must then have too.
pub(super) fn needs_new_tools(path: &Path, graft: &Graft) -> bool {
    let tools = |files| {
        let member = members(files, path)?.into_iter().rfind(|it| it.key == "devDependencies");
        member.map(|member| member.value)
    };
    graft.direction == Direction::NewTests && tools(graft.source) != tools(graft.tests)
}

/// None for a file that is not a JSON object. A missing file has no members.
fn members(files: &dyn Files, path: &Path) -> Option<Vec<Member>> {
    if files.read(path).is_none() {
        return Some(Vec::new());
    }
    let whole = text(files, path)?;
    let json = whole.trim_start_matches('\u{feff}');
    serde_json::from_str::<serde_json::Map<_, _>>(json).ok()?;
    // In brackets JSON is an expression, and the syntax tree knows where each member stands.
    let source = format!("({json})");
    let tree = parse(tree_sitter_javascript::LANGUAGE, &source)?;
    let object = tree.root_node().named_child(0)?.named_child(0)?.named_child(0)?;
    let mut cursor = object.walk();
    let members = object.named_children(&mut cursor).map(|pair| {
        let part = |name| source.get(pair.child_by_field_name(name)?.byte_range());
        Some(Member {
            key: serde_json::from_str(part("key")?).ok()?,
            value: serde_json::from_str(part("value")?).ok()?,
            text: source.get(pair.byte_range())?.into(),
        })
    });
    members.collect()
}
