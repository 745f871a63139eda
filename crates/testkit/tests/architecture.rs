//! The shape of the workspace: dependencies point one way, and no crate grows too large.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use walkdir::WalkDir;

/// A crate may depend only on those before it.
const LAYERS: [&str; 14] = [
    "core",
    "testkit",
    "sandbox",
    "ecosystems",
    "host",
    "store",
    "workspace",
    "model",
    "verify",
    "runtime",
    "control",
    "service",
    "fleet",
    "cli",
];

/// Stands for the items that `lib.rs` or `main.rs` defines itself.
const ROOT: &str = "(root)";

/// Pairs of a top-level module and one that it uses.
type Edges = BTreeSet<(String, String)>;

#[test]
fn a_crate_depends_only_on_those_below_it() {
    let layer = |name: &str| {
        let layer = LAYERS.iter().position(|it| *it == name);
        layer.unwrap_or_else(|| panic!("add {name} to LAYERS"))
    };
    for (name, folder) in crates() {
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        for line in manifest.lines().filter_map(|line| line.strip_prefix("donegate-")) {
            let used = line.split(['.', ' ']).next().unwrap();
            assert!(layer(used) < layer(&name), "{name} must not depend on {used}");
        }
    }
}

#[test]
fn no_crate_holds_more_than_a_fifth_of_the_rust() {
    let lines = |file: PathBuf| fs::read_to_string(file).unwrap().lines().count();
    let sizes: BTreeMap<String, usize> =
        crates().map(|(name, folder)| (name, rust_files(&folder).map(lines).sum())).collect();
    let total: usize = sizes.values().sum();
    for (name, size) in sizes {
        assert!(size * 5 <= total, "{name} has {size} of {total} lines");
    }
}

#[test]
fn the_top_level_modules_of_a_crate_form_no_cycle() {
    let found = crates().map(|(name, folder)| (name, cycles(&folder.join("src"))));
    let found = Vec::from_iter(found.filter(|(_, edges)| !edges.is_empty()));
    assert!(found.is_empty(), "these uses form cycles: {found:?}");
}

#[test]
fn a_cycle_is_found_through_re_exports_and_the_root_but_not_through_tests() {
    let src = tempfile::tempdir().unwrap();
    let cycles_with = |b: &str| {
        let root = "mod a; mod b; pub use a::{A, Other}; pub struct Top(A);";
        for (file, text) in [("lib.rs", root), ("a.rs", "use super::b::B;"), ("b.rs", b)] {
            fs::write(src.path().join(file), text).unwrap();
        }
        Vec::from_iter(cycles(src.path()).into_iter().map(|(from, to)| format!("{from}>{to}")))
    };
    assert_eq!(cycles_with("use crate::{b::{Top}, Other};"), ["a>b", "b>a"]);
    assert_eq!(cycles_with("fn top(_: crate::Top) {}"), ["(root)>a", "a>b", "b>(root)"]);
    assert!(cycles_with("/// crate::A\n#[cfg(test)] mod tests { use crate::A; }").is_empty());
}

fn crates() -> impl Iterator<Item = (String, PathBuf)> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();
    entries.map(Result::unwrap).map(|it| (it.file_name().into_string().unwrap(), it.path()))
}

fn rust_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "rs"))
}

/// The edges that are left once every module that cannot be on a cycle has been removed.
fn cycles(src: &Path) -> Edges {
    let mut edges = edges(src);
    loop {
        let before = edges.clone();
        edges.retain(|(from, to)| {
            before.iter().any(|it| it.1 == *from) && before.iter().any(|it| it.0 == *to)
        });
        if edges == before {
            return edges;
        }
    }
}

fn edges(src: &Path) -> Edges {
    let root = ["lib.rs", "main.rs"].map(|name| src.join(name)).into_iter().find(|it| it.exists());
    let root = items(&root.unwrap());
    let homes = homes(&root);
    let mut edges = Edges::new();
    let mut add = |from: &str, name: &str| {
        let to = homes.get(name).filter(|to| **to != from);
        edges.extend(to.map(|to| (from.to_owned(), to.to_string())));
    };
    for item in root.iter().filter(|item| !matches!(declaration(item).0, "mod" | "use")) {
        // A lower-case name with no `::` after it may be a variable.
        let is_path = |it: &&[String]| it[0].starts_with(char::is_uppercase) || it[1] == "::";
        item.windows(2).filter(is_path).for_each(|it| add(ROOT, &it[0]));
    }
    for file in rust_files(src) {
        let path = file.strip_prefix(src).unwrap().with_extension("");
        let parts = Vec::from_iter(path.iter().map(|part| part.to_str().unwrap()));
        if homes.get(parts[0]) != Some(&parts[0]) || parts.contains(&"tests") {
            continue;
        }
        let depth = parts.len() - usize::from(path.ends_with("mod"));
        let tokens = items(&file).concat();
        let tokens = Vec::from_iter(tokens.iter().map(String::as_str));
        for prefix in [vec!["crate", "::"], ["super", "::"].repeat(depth)] {
            let paths = (0..tokens.len()).filter_map(|at| tokens[at..].strip_prefix(&prefix[..]));
            paths.flat_map(first_segments).for_each(|name| add(parts[0], name));
        }
    }
    edges
}

/// For each name in the crate's root, the top-level module that defines it.
fn homes(root: &[Vec<String>]) -> BTreeMap<&str, &str> {
    let declared = || root.iter().map(|item| declaration(item));
    let modules = declared().filter(|(keyword, _)| *keyword == "mod");
    let mut homes = BTreeMap::from_iter(modules.map(|(_, rest)| (&*rest[0], &*rest[0])));
    for (keyword, rest) in declared() {
        let mut names = rest.iter().map(String::as_str).filter(|it| is_name(it));
        match (keyword, names.find(|name| !matches!(*name, "crate" | "self"))) {
            ("struct" | "enum" | "trait" | "fn", Some(name)) => {
                homes.entry(name).or_insert(ROOT);
            }
            ("use", Some(module)) if homes.get(module) == Some(&module) => {
                for name in names {
                    homes.entry(name).or_insert(module);
                }
            }
            _ => {}
        }
    }
    homes
}

fn is_name(token: &str) -> bool {
    token.starts_with(char::is_alphabetic)
}

/// An item's keyword, and the tokens after it.
fn declaration(item: &[String]) -> (&str, &[String]) {
    let keywords = ["mod", "use", "struct", "enum", "trait", "fn", "impl", "const", "static"];
    let at = item.iter().position(|token| keywords.contains(&token.as_str()));
    at.map_or(("", item), |at| (item[at].as_str(), &item[at + 1..]))
}

/// The first segment of a path, or of each path in a list such as `{a::b, c}`.
fn first_segments<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    let (mut names, mut depth) = (vec![tokens[0]], 0);
    for pair in tokens.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match (depth, pair[0]) {
            (..=0, _) => break,
            (1, "{" | ",") => names.push(pair[1]),
            _ => {}
        }
    }
    names
}

/// The tokens of each top-level item of a file, except for the items under `#[cfg(test)]`.
fn items(file: &Path) -> Vec<Vec<String>> {
    let stream: TokenStream = fs::read_to_string(file).unwrap().parse().unwrap();
    let trees = Vec::from_iter(stream);
    let items = trees.split_inclusive(|tree| match tree {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        tree => tree.to_string() == ";",
    });
    let texts = items.map(|item| flatten(item.to_vec()).replace(": :", "::"));
    let texts = texts.filter(|text| !text.split('{').next().unwrap().contains("# cfg test "));
    texts.map(|text| text.split_whitespace().map(String::from).collect()).collect()
}

/// Tokens with a space after each. Literals are left out, and of the delimiters only braces stay.
fn flatten(trees: impl IntoIterator<Item = TokenTree>) -> String {
    let tokens = trees.into_iter().map(|tree| match tree {
        TokenTree::Group(it) if it.delimiter() == Delimiter::Brace => {
            format!("{{ {}}} ", flatten(it.stream()))
        }
        TokenTree::Group(it) => flatten(it.stream()),
        TokenTree::Literal(_) => String::new(),
        tree => format!("{tree} "),
    });
    tokens.collect()
}
