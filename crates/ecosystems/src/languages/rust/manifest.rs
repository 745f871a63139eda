//! `Cargo.toml`, key by key: the keys that select and build tests are the test side.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::sources::Sources;
use crate::files::{Files, normal};
use crate::runner::{Direction, Graft, Side};

const TARGET_KEYS: &[&str] = &["test", "doctest", "harness"];
const DEV: &[&str] = &["dev-dependencies", "dev_dependencies"];

pub(super) fn is_own(path: &Path) -> bool {
    path.ends_with("Cargo.toml") || path.ends_with("Cargo.lock")
}

/// Whether a `[[test]]` of either tree names this file, outside the source folder.
pub(super) fn is_test_target(path: &Path, sources: &Sources, graft: &Graft) -> bool {
    let Some(package) = sources.package(path) else { return false };
    let [base, delivered] = graft.trees();
    let tree = if base.read(path).is_some() { base } else { delivered };
    let manifest = load(tree, &package.join("Cargo.toml")).unwrap_or_default();
    let targets = manifest.get("test").and_then(Value::as_array).into_iter().flatten();
    let mut files = targets.filter_map(|target| target.get("path")?.as_str());
    !path.ends_with("src/lib.rs") && files.any(|file| normal(&package.join(file)) == path)
}

/// An absent file is empty. `None` if it is not TOML.
fn load(tree: &dyn Files, path: &Path) -> Option<Table> {
    let bytes = tree.read(path).unwrap_or_default();
    toml::from_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')).ok()
}

fn name(manifest: &Table) -> Option<&str> {
    manifest.get("package")?.get("name")?.as_str()
}

/// The packages that a change adds or moves, by their folders.
#[derive(Default)]
pub(super) struct Packages {
    /// Where the tests' tree has a package that the source's tree has elsewhere.
    moved: BTreeMap<PathBuf, PathBuf>,
    /// The packages that the old source lacks, and whether the new tests depend on them.
    new: BTreeMap<PathBuf, bool>,
    gained_dependencies: bool,
}

impl Packages {
    pub(super) fn of(graft: &Graft) -> Self {
        let manifests = graft.changed.iter().filter(|path| path.ends_with("Cargo.toml"));
        let manifests = manifests.filter_map(|path| {
            Some((path.parent()?, load(graft.source, path)?, load(graft.tests, path)?))
        });
        let manifests: Vec<_> = manifests.collect();
        let tools: BTreeSet<&str> = (manifests.iter())
            .flat_map(|(_, _, tests)| DEV.iter().filter_map(|key| tests.get(*key)?.as_table()))
            .flat_map(|table| table.keys().map(String::as_str))
            .collect();
        let mut packages = Self::default();
        for (folder, source, tests) in &manifests {
            if graft.direction == Direction::NewTests {
                packages.gained_dependencies |= with_new_needs(source.clone(), tests) != *source;
                if source.is_empty() {
                    let is_tool = name(tests).is_some_and(|name| tools.contains(name));
                    packages.new.insert(folder.into(), is_tool);
                }
            } else if name(source).is_some() && name(tests).is_none() {
                let origin = manifests.iter().find(|(_, _, old)| name(old) == name(source));
                packages.moved.extend(origin.map(|(origin, ..)| (folder.into(), origin.into())));
            }
        }
        packages
    }

    pub(super) fn is_new(&self, path: &Path) -> bool {
        self.new.keys().any(|folder| path.starts_with(folder))
    }

    pub(super) fn is_new_test_tool(&self, path: &Path) -> bool {
        self.new.iter().any(|(folder, is_tool)| *is_tool && path.starts_with(folder))
    }

    pub(super) fn needs_new_lock(&self) -> bool {
        self.gained_dependencies
    }

    fn origin(&self, path: &Path) -> Option<PathBuf> {
        let mut moved = self.moved.iter().rev();
        moved.find_map(|(to, from)| Some(from.join(path.strip_prefix(to).ok()?)))
    }

    /// The original of a test file that moved with its package.
    pub(super) fn moved_file(&self, path: &Path, graft: &Graft) -> Option<Vec<u8>> {
        graft.tests.read(&self.origin(path)?)
    }

    pub(super) fn graft(&self, path: &Path, graft: &Graft) -> Side {
        let origin = self.origin(path).unwrap_or_else(|| path.into());
        // A file that cannot be parsed may hide settings.
        let (Some(source), Some(tests)) = (load(graft.source, path), load(graft.tests, &origin))
        else {
            return Side::Tests;
        };
        let merged = match graft.direction {
            Direction::NewTests if source.is_empty() => return Side::Tests,
            _ if source.is_empty()
                || (tests.is_empty() && graft.direction == Direction::NewTests) =>
            {
                return Side::Source;
            }
            // A new package has no original tests, but a new workspace has profiles.
            Direction::OriginalTests if tests.is_empty() && name(&source).is_some() => {
                return Side::Source;
            }
            Direction::OriginalTests => {
                with_original_tools(with_settings(source.clone(), &tests), &tests)
            }
            Direction::NewTests => with_new_needs(with_settings(source.clone(), &tests), &tests),
        };
        match toml::to_string(&merged) {
            _ if merged == source => Side::Source,
            Ok(text) => Side::Mixed(text.into_bytes()),
            Err(_) => Side::Tests,
        }
    }
}

/// Sets a key as `from` has or lacks it.
fn copy(into: &mut Table, from: Option<&Table>, key: &str) {
    match from.and_then(|from| from.get(key)) {
        Some(value) => into.insert(key.into(), value.clone()),
        None => into.remove(key),
    };
}

fn table<'t>(manifest: &'t Table, key: &str) -> Option<&'t Table> {
    manifest.get(key)?.as_table()
}

fn with_settings(mut source: Table, tests: &Table) -> Table {
    copy(&mut source, Some(tests), "profile");
    let Some(Value::Table(package)) = source.get_mut("package") else { return source };
    copy(package, table(tests, "package"), "autotests");
    copy(&mut source, Some(tests), "test");
    let mut library = table(&source, "lib").cloned().unwrap_or_default();
    TARGET_KEYS.iter().for_each(|key| copy(&mut library, table(tests, "lib"), key));
    if !library.is_empty() || source.contains_key("lib") {
        source.insert("lib".into(), library.into());
    }
    for kind in ["bin", "example", "bench"] {
        let targets = source.get_mut(kind).and_then(Value::as_array_mut).into_iter().flatten();
        for target in targets.filter_map(Value::as_table_mut) {
            let mut twins = tests.get(kind).and_then(Value::as_array).into_iter().flatten();
            let twin = twins.find(|twin| twin.get("name") == target.get("name"));
            // A new example or benchmark is the change's own, but a program may have had tests
            // before it had an entry.
            if twin.is_some() || kind == "bin" {
                TARGET_KEYS
                    .iter()
                    .for_each(|key| copy(target, twin.and_then(Value::as_table), key));
            }
        }
    }
    source
}

/// A library that only tests use may get another version, but not become another library.
fn with_original_tools(mut source: Table, tests: &Table) -> Table {
    let origin =
        |tool: &Value| ["path", "git", "package", "registry"].map(|key| tool.get(key).cloned());
    for key in DEV {
        let (Some(Value::Table(tools)), Some(originals)) =
            (source.get_mut(*key), table(tests, key))
        else {
            continue;
        };
        for (name, original) in originals.iter().filter(|(_, tool)| tool.get("path").is_none()) {
            let inherited = |tool: &Value| tool.get("workspace").is_some();
            if tools
                .get(name)
                .is_some_and(|tool| origin(tool) != origin(original) && !inherited(tool))
            {
                copy(tools, Some(originals), name);
            }
        }
    }
    let is_tool = |name: &str| {
        let named = |key: &&str| table(tests, key).is_some_and(|table| table.contains_key(name));
        DEV.iter().any(named) && !named(&"dependencies")
    };
    let registries = source.get_mut("patch").and_then(Value::as_table_mut).into_iter().flatten();
    for (registry, patches) in registries {
        let original = |name: &str| tests.get("patch")?.get(registry)?.get(name);
        if let Some(patches) = patches.as_table_mut() {
            patches.retain(|name, _| !is_tool(name) || original(name).is_some());
        }
    }
    source
}

/// Adds the dependencies, features and members that the new tests may need.
fn with_new_needs(mut source: Table, tests: &Table) -> Table {
    for key in DEV.iter().chain(&["dependencies", "features", "target", "workspace"]) {
        if let Some(new) = tests.get(*key) {
            add_absent(source.entry(*key).or_insert_with(|| new.clone()), new);
        }
    }
    source
}

fn add_absent(old: &mut Value, new: &Value) {
    match (old, new) {
        (Value::Table(old), Value::Table(new)) => {
            for (key, new) in new {
                add_absent(old.entry(key).or_insert_with(|| new.clone()), new);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            let absent: Vec<Value> = new.iter().filter(|new| !old.contains(new)).cloned().collect();
            old.extend(absent);
        }
        _ => {}
    }
}
