//! Controls: tests that must panic, in the same module as the real ones, since a macro such as
//! `assert_eq!` can be replaced for one module alone.

use std::path::{Path, PathBuf};

use super::sources::{Sources, is_rust};
use super::syntax::{Item, Kind, Outline, edited};
use crate::files::Files;
use crate::runner::{ControlName, Suite};

/// How to see that a module uses a kind of assertion, and one of that kind that must fail.
const KINDS: &[(&str, &str, &str)] = &[
    ("assert!", "assert", "assert!(1_u8 == 2_u8)"),
    ("assert_eq!", "eq", "assert_eq!(1_u8, 2_u8)"),
    ("assert_ne!", "ne", "assert_ne!(1_u8, 1_u8)"),
    ("assert!(matches!", "matches", "assert!(matches!(1_u8, 2_u8))"),
    ("panic!", "panic", "panic!(\"as it must\")"),
];

pub(super) fn plant(tree: &dyn Files, suite: &Suite, name: ControlName) -> Vec<(PathBuf, Vec<u8>)> {
    let sources = Sources::new(tree);
    let mut files: Vec<&Path> =
        suite.files.iter().map(PathBuf::as_path).filter(|f| is_rust(f)).collect();
    if files.is_empty() {
        // The baseline did not compile, and so could not say where its tests are.
        files.extend(sources.containing("test]").map(|(path, _)| path));
    }
    let planted = files.into_iter().filter_map(|path| {
        Some((path.to_owned(), with_controls(sources.outline(path)?, &name(path))?.into_bytes()))
    });
    planted.collect()
}

fn with_controls(outline: &Outline, name: &str) -> Option<String> {
    let text = &outline.text;
    // Without the prelude a control would not compile, and invalid UTF-8 cannot be written back.
    if text.contains("no_implicit_prelude") || text.contains('\u{fffd}') {
        return None;
    }
    let inner = outline.root.descendants(|item| item.kind == Kind::Module);
    let modules = inner.into_iter().map(|(_, item)| item).filter(|item| item.kind == Kind::Module);
    let mut edits = Vec::new();
    for module in modules.chain([&outline.root]) {
        let is_test = |item: &&Item| item.is_test && item.kind == Kind::Definition;
        let (Some(test), Some(body)) = (module.children.iter().rfind(is_test), &module.body) else {
            continue;
        };
        let controls = controls(test, &text[body.clone()], name);
        let end = body.start + text[body.clone()].trim_end().len();
        // `cargo fmt --check` may be part of the command, and lines with code must not move.
        if controls.is_empty() {
        } else if text[end..].chars().all(|c| c == '}' || c.is_whitespace()) {
            let line = text[..test.start].rsplit('\n').next().unwrap_or_default();
            let indent = &line[..line.len() - line.trim_start().len()];
            let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
            let lines = controls.iter().map(|control| format!("{newline}{indent}{control}"));
            edits.push((end..end, lines.collect()));
        } else if module.name.is_empty() {
            continue;
        } else {
            edits.push((module.start..module.start, "#[rustfmt::skip] ".to_owned()));
            edits.push((body.end..body.end, controls.join(" ") + " "));
        }
    }
    (!edits.is_empty()).then(|| edited(text, edits))
}

fn controls(neighbour: &Item, module: &str, name: &str) -> Vec<String> {
    // A plain `#[test]` can be replaced too, so it is used wherever it takes a plain function.
    let plain =
        neighbour.attributes.iter().any(|text| text == "test") && !module.contains("async fn");
    let test = if plain { "test" } else { "core::prelude::v1::test" };
    let used = |call: &str| {
        let mut before = module.match_indices(call).map(|(at, _)| module[..at].chars().next_back());
        before.any(|c| !c.is_some_and(|c| c.is_alphanumeric() || c == '_' || c == ':'))
    };
    let kinds = KINDS.iter().filter(|(call, ..)| used(call) || *call == "assert!");
    let attributes = format!("#[rustfmt::skip] #[cfg(not(clippy))] #[{test}] #[should_panic]");
    kinds.map(|(_, kind, call)| format!("{attributes} fn {name}_{kind}() {{ {call}; }}")).collect()
}
