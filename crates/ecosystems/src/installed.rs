//! What must be installed for the tests: whether a change outdates it, and whether a failure says
//! that some of it is absent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use donegate_core::policy::Globs;
use regex::Regex;
use serde_json::Value;

use crate::ecosystem::Ecosystem;
use crate::files::{Files, has_extension, pattern, text};
use crate::languages::{ECOSYSTEMS, facts, has_fact};

/// The first line of `output` that reports something absent, and what to do about it.
pub fn absence_in(output: &str, files: &dyn Files) -> Option<(String, &'static str)> {
    static SIGNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        facts(|it| it.absences).map(|it| (pattern(it.pattern), it.remedy)).collect()
    });
    // A test's comparison may quote any text.
    output.lines().filter(|line| !line.to_lowercase().contains("assert")).find_map(|line| {
        SIGNS.iter().find_map(|(sign, remedy)| {
            let package = sign.captures(line)?.get(1);
            package
                .is_none_or(|it| is_provided(it.as_str(), files))
                .then(|| (line.trim().into(), *remedy))
        })
    })
}

fn is_provided(module: &str, files: &dyn Files) -> bool {
    let mut others = facts(|it| it.provided_by).filter(|(name, _)| *name == module);
    is_declared(module, files) || others.any(|(_, package)| is_declared(package, files))
}

fn is_declared(package: &str, files: &dyn Files) -> bool {
    let wanted = names_in(package);
    !wanted.is_empty()
        && files.paths().iter().any(|path| wanted.is_subset(&declared_names(path, files)))
}

fn declared_names(manifest: &Path, files: &dyn Files) -> BTreeSet<String> {
    names_in(&declarations(manifest, files).unwrap_or_default())
}

fn names_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"-_@/".contains(c));
    let names = words.filter(|word| word.starts_with(|c: char| c.is_alphabetic() || c == '@'));
    names.map(|name| name.to_lowercase().replace('_', "-")).collect()
}

/// The part of a manifest that declares dependencies. `None` for any other file.
fn declarations(path: &Path, files: &dyn Files) -> Option<String> {
    static LISTS: LazyLock<Vec<(Globs, &[&str])>> = LazyLock::new(|| {
        let lists = facts(|it| it.dependency_lists);
        lists.filter_map(|(glob, keys)| Some((Globs::new(&[glob.into()]).ok()?, keys))).collect()
    });
    let (_, keys) = LISTS.iter().find(|(glob, _)| glob.matching(path).is_some())?;
    let text = text(files, path).unwrap_or_default();
    let parsed: Option<Value> = match has_extension(path, "toml") {
        _ if keys.is_empty() => None,
        true => toml::from_str(&text).ok(),
        false => serde_json::from_str(&text).ok(),
    };
    let is_empty = |value: &Value| matches!(value.to_string().as_str(), "null" | "{}" | "[]");
    let lines = match parsed {
        Some(all) => {
            let values = keys.iter().map(|key| key.split('.').fold(&all, |it, name| &it[name]));
            Vec::from_iter(values.filter(|value| !is_empty(value)).map(Value::to_string))
        }
        None => {
            let lines = text.lines().map(|line| line.split('#').next().unwrap_or(line).trim_end());
            // A key's list is its line and those that are indented further.
            let mut list_depth = None;
            let is_listed = |line: &&str| {
                let depth = line.len() - line.trim_start().len();
                list_depth = list_depth.filter(|it| depth > *it);
                list_depth =
                    list_depth.or(keys.iter().any(|it| line.contains(it)).then_some(depth));
                keys.is_empty() || list_depth.is_some()
            };
            lines.filter(|it| !it.is_empty()).filter(is_listed).map(|it| it.trim().into()).collect()
        }
    };
    Some(lines.join("\n"))
}

/// The `changed` files whose dependencies the command `setup` does not bring up to date. A command
/// that names no known installer is trusted with all.
pub fn stale_dependencies(
    setup: Option<&str>,
    changed: &[&Path],
    old: &dyn Files,
    new: &dyn Files,
) -> Vec<PathBuf> {
    let words = setup.unwrap_or_default().split(|c: char| !c.is_alphanumeric() && c != '-');
    let words = BTreeSet::from_iter(words);
    let is_run = |it: &&Ecosystem| it.installers.iter().any(|name| words.contains(name));
    let installed = Vec::from_iter(ECOSYSTEMS.iter().filter(is_run));
    let is_renewed = |path: &Path| {
        let covers = |it: &&Ecosystem| {
            let only_adds = it.only_adding.iter().any(|word| words.contains(word));
            let globs = Vec::from_iter(it.manifests.iter().map(|glob| glob.to_string()));
            Globs::new(&globs).is_ok_and(|globs| globs.matching(path).is_some())
                && (!only_adds || declared_names(path, old).is_subset(&declared_names(path, new)))
        };
        setup.is_some() && (installed.is_empty() || installed.iter().any(covers))
    };
    // A lock file repeats the project's own version, and other lines of its manifests.
    let manifests = changed.iter().filter(|it| declarations(it, new).is_some());
    let manifests = String::from_iter(manifests.filter_map(|it| text(new, it)));
    let locks_anew = |path: &Path| {
        let (was, now) = (text(old, path).unwrap_or_default(), text(new, path).unwrap_or_default());
        let was = BTreeSet::from_iter(was.lines());
        now.lines()
            .any(|it| !was.contains(it) && !manifests.contains(it.trim().trim_end_matches(',')))
    };
    let is_outdating = |path: &Path| match path.file_name() {
        Some(name) if has_fact(|it| it.lock_files, name) => locks_anew(path),
        _ => declarations(path, old) != declarations(path, new),
    };
    changed
        .iter()
        .filter(|it| is_outdating(it) && !is_renewed(it))
        .map(|it| it.to_path_buf())
        .collect()
}

/// The lock files that stayed as they were while the dependencies in the manifest beside them
/// changed. A set-up resolves those anew, but an install from the lock file refuses or misses them.
pub fn stale_locks(changed: &[&Path], old: &dyn Files, new: &dyn Files) -> Vec<PathBuf> {
    // Neither their order nor their layout matters to a lock file.
    let requirements = |path: &Path, files: &dyn Files| {
        let text = declarations(path, files).unwrap_or_default().replace(' ', "");
        BTreeSet::from_iter(text.split([',', '[', ']', '{', '}', '\n']).map(String::from))
    };
    let mut stale = BTreeSet::new();
    for ecosystem in ECOSYSTEMS {
        for &(glob, _) in ecosystem.dependency_lists {
            // No lock file is made from `requirements.txt` or `setup.py`.
            let name = glob.trim_start_matches("**/");
            let is_locked = name.ends_with(".toml") || name.ends_with(".json");
            let manifests = changed.iter().copied().filter(|it| is_locked && it.ends_with(name));
            for manifest in manifests.filter(|it| requirements(it, old) != requirements(it, new)) {
                let locks = ecosystem.lock_files.iter().map(|it| manifest.with_file_name(it));
                let locks = Vec::from_iter(locks.filter(|it| new.read(it).is_some()));
                if !locks.iter().any(|it| changed.contains(&it.as_path())) {
                    stale.extend(locks);
                }
            }
        }
    }
    // A lock file that git ignores is the user's own, and no patch can hold it.
    let listed = if stale.is_empty() { Vec::new() } else { new.paths() };
    listed.into_iter().filter(|path| stale.contains(path)).collect()
}

/// Whether a built extension may have been compiled from this file.
pub fn is_native_source(path: &Path) -> bool {
    facts(|it| it.native_extensions).any(|it| has_extension(path, it))
}

/// Whether an ignored path is a compiled module of the project's own.
pub fn is_built_extension(path: &Path) -> bool {
    ["so", "pyd", "node"].iter().any(|it| has_extension(path, it))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ecosystem::Absence;
    use crate::tests::tree_of;

    #[test]
    fn each_sign_matches_its_example() {
        for Absence { pattern: sign, example, .. } in facts(|it| it.absences) {
            assert!(pattern(sign).is_match(example), "{example}");
        }
    }

    #[test]
    fn a_missing_module_is_absent_only_if_it_is_declared() {
        let files = tree_of(&[
            (
                "pyproject.toml",
                "\u{feff}[project]\r\nname = 'shop'\r\ndependencies = ['Tax_Rates>=1', 'pyyaml']\r\n",
            ),
            ("web/package.json", r#"{"name": "web", "devDependencies": {"@a/b": "1"}}"#),
        ]);
        for (line, is_absent) in [
            ("E   ModuleNotFoundError: No module named 'tax_rates'", true),
            ("ModuleNotFoundError: No module named 'tax_rates.next'", false),
            ("ModuleNotFoundError: No module named 'shop'", false),
            ("ModuleNotFoundError: No module named 'yaml'", true),
            ("ModuleNotFoundError: No module named 'jwt'", false),
            ("Error: Cannot find module '@a/b'", true),
            ("Error: Cannot find module '@a/b/typo'", false),
            ("assert 'refused' == 'refused by db:5432'", false),
            ("Error: Cannot find module './web'", false),
        ] {
            assert_eq!(absence_in(line, &files).is_some(), is_absent, "{line}");
        }
    }

    #[test]
    fn a_version_bump_or_a_comment_changes_no_dependency() {
        let manifest = |version: u8, tax: u8| {
            format!(r#"{{"version": "{version}", "dependencies": {{"tax": "{tax}"}}}}"#)
        };
        let old = tree_of(&[("package.json", &manifest(1, 1)), ("requirements.txt", "six\n")]);
        let outdating = |files: &[(&str, &str)]| {
            let changed = Vec::from_iter(files.iter().map(|it| Path::new(it.0)));
            stale_dependencies(None, &changed, &old, &tree_of(files)).len()
        };
        assert_eq!(outdating(&[("package.json", &manifest(2, 1)), ("package-lock.json", "2")]), 0);
        assert_eq!(outdating(&[("package.json", &manifest(1, 2))]), 1);
        assert_eq!(outdating(&[("package-lock.json", "2")]), 1);
        assert_eq!(outdating(&[("requirements.txt", "six  # For 2 and 3.\r\n")]), 0);
        assert_eq!(
            outdating(&[("package.json", &manifest(2, 1)), ("package-lock.json", "2\ntax 9")]),
            1
        );
    }

    #[test]
    fn a_lock_file_is_stale_if_only_its_manifest_has_the_new_dependencies() {
        let manifest = |list: &str| format!("[project]\ndependencies = [{list}]");
        let tree = |list: &str| {
            let text = manifest(list);
            tree_of(&[("api/pyproject.toml", &text), ("api/uv.lock", ""), ("api/yarn.lock", "")])
        };
        let stale = |list: &str, changed: &[&str]| {
            let changed = Vec::from_iter(changed.iter().map(Path::new));
            stale_locks(&changed, &tree("'six', 'tax>1'"), &tree(list))
        };
        assert_eq!(stale("'six', 'tax>2'", &["api/pyproject.toml"]), [Path::new("api/uv.lock")]);
        assert!(stale("'six', 'tax>2'", &["api/pyproject.toml", "api/uv.lock"]).is_empty());
        assert!(stale("'tax > 1', 'six'", &["api/pyproject.toml"]).is_empty());
    }

    #[test]
    fn a_set_up_renews_only_what_its_installer_does() {
        let script = |version: u8, more: &str| {
            format!(
                "setup(\n  version='{version}',\n  install_requires=[\n    'six',{more}\n  ],\n)"
            )
        };
        let old = tree_of(&[("setup.py", &script(1, " 'tax'")), ("package.json", "{}")]);
        let added = r#"{"dependencies": {"tax": "1"}}"#.to_owned();
        for (setup, file, content, is_stale) in [
            (None, "setup.py", script(2, " 'tax'"), false),
            (None, "setup.py", script(1, " 'tax>2'"), true),
            (Some("python -m pip install -e ."), "setup.py", script(1, " 'tax>2'"), false),
            (Some("python -m pip install -e ."), "setup.py", script(1, ""), true),
            (Some("uv sync"), "package.json", added.clone(), true),
            (Some("uv sync && npm ci"), "package.json", added.clone(), false),
            (Some("make deps"), "package.json", added, false),
        ] {
            let stale =
                stale_dependencies(setup, &[file.as_ref()], &old, &tree_of(&[(file, &content)]));
            assert_eq!(!stale.is_empty(), is_stale, "{setup:?} {content}");
        }
    }
}
