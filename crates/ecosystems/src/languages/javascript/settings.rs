//! The settings files of bun and deno, merged by key. They name dependencies too, which are source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::files::{Files, Overlay, pattern, text};
use crate::runner::{Direction, Graft, Side, graft_json, graft_toml};

const BUN_KEYS: &[&[&str]] = &[&["test"], &["preload"], &["define"], &["loader"], &["run"]];
const DENO_KEYS: &[&[&str]] =
    &[&["tasks"], &["test"], &["exclude"], &["permissions"], &["lint"], &["fmt"], &["importMap"]];

pub(super) fn bun(path: &Path, graft: &Graft) -> Side {
    graft_toml(path, graft, BUN_KEYS)
}

pub(super) fn deno(path: &Path, graft: &Graft) -> Side {
    let [source, tests] = [graft.source, graft.tests].map(|files| plain_json(files, path));
    let over = |json: &Option<String>| {
        BTreeMap::from_iter(json.iter().map(|it| (path.to_owned(), it.clone().into_bytes())))
    };
    let (over_source, over_tests) = (over(&source), over(&tests));
    let plain_source = Overlay { under: graft.source, over: &over_source };
    let plain_tests = Overlay { under: graft.tests, over: &over_tests };
    let plain = Graft { source: &plain_source, tests: &plain_tests, ..*graft };

    let [of_source, of_tests] = [&source, &tests].map(|json| imports(json.as_deref()));
    let names = of_source.union(&of_tests).filter(|name| {
        let is_new_tool = graft.direction == Direction::NewTests && !of_source.contains(*name);
        // The source may take up an assertion library, but not redirect one that has an address.
        let is_in_use = of_tests.contains(*name) || name.contains(':');
        is_new_tool || (is_in_use && serves_tests(name))
    });
    let imports = Vec::from_iter(names.map(|name| ["imports", name.as_str()]));
    let mut keys: Vec<&[&str]> = DENO_KEYS.to_vec();
    keys.extend(imports.iter().map(|key| key.as_slice()));
    match graft_json(path, &plain, &keys) {
        // With nothing to merge, the file keeps its comments.
        Side::Mixed(merged) if over_source.get(path) == Some(&merged) => {
            graft.source.read(path).map_or(Side::Source, Side::Mixed)
        }
        side => side,
    }
}

fn serves_tests(import: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(asserts?|expect|test|testing|chai)\b"));
    NAME.is_match(import)
}

fn imports(json: Option<&str>) -> BTreeSet<String> {
    let json: Value = json.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    json["imports"].as_object().into_iter().flat_map(|all| all.keys().cloned()).collect()
}

/// The file without the comments and trailing commas that deno allows.
fn plain_json(files: &dyn Files, path: &Path) -> Option<String> {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"("(?:[^"\\]|\\.)*")|//.*|(?s:/\*.*?\*/)"#));
    static COMMA: LazyLock<Regex> = LazyLock::new(|| pattern(r#"("(?:[^"\\]|\\.)*")|,(\s*[\]}])"#));
    let whole = text(files, path)?;
    let bare = COMMENT.replace_all(&whole, "${1}");
    Some(COMMA.replace_all(&bare, "${1}${2}").into_owned())
}
