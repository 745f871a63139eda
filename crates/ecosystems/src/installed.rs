//! What must be installed for the tests: whether a change outdates it, and whether a failure says
//! that some of it is absent.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use donegate_core::policy::Globs;
use regex::Regex;
use serde_json::Value;

use crate::files::{Files, has_extension, pattern, text};
use crate::languages::{facts, has_fact};

/// How a tool says that something is absent.
#[derive(Clone, Copy)]
pub(crate) struct Absence {
    /// If it has a group, that is a package, and it counts only if a manifest declares that package.
    /// An undeclared one may be what the task is to write.
    pub pattern: &'static str,
    /// A line that it matches. A test checks it.
    #[cfg_attr(not(test), expect(dead_code))]
    pub example: &'static str,
    pub remedy: &'static str,
}

pub(crate) const INSTALL: &str = "Install the project's dependencies, or set `verify.setup` to the command \
    that does. `donegate init` works that out";

impl Absence {
    pub(crate) const fn of_package(pattern: &'static str, example: &'static str) -> Self {
        Self { pattern, example, remedy: INSTALL }
    }
}

/// The first line of `output` that reports something absent, and what to do about it.
pub fn absence_in(output: &str, files: &dyn Files) -> Option<(String, &'static str)> {
    static SIGNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        facts(|it| it.absences).map(|it| (pattern(it.pattern), it.remedy)).collect()
    });
    output.lines().find_map(|line| {
        SIGNS.iter().find_map(|(sign, remedy)| {
            let package = sign.captures(line)?.get(1);
            package
                .is_none_or(|it| is_declared(it.as_str(), files))
                .then(|| (line.trim().into(), *remedy))
        })
    })
}

fn is_declared(package: &str, files: &dyn Files) -> bool {
    let plain = |name: &str| name.to_lowercase().replace('_', "-");
    let is_name = |c: char| c.is_alphanumeric() || "-_@/".contains(c);
    let mut declared = files.paths().into_iter().filter_map(|path| declarations(&path, files));
    declared.any(|text| plain(&text).split(|c| !is_name(c)).any(|name| name == plain(package)))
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
    let lines = match parsed {
        Some(all) => {
            let values = keys.iter().map(|key| key.split('.').fold(&all, |it, name| &it[name]));
            Vec::from_iter(values.filter(|value| !value.is_null()).map(Value::to_string))
        }
        None => {
            let lines = text.lines().map(|line| line.split('#').next().unwrap_or(line).trim());
            lines.filter(|line| !line.is_empty()).map(Into::into).collect()
        }
    };
    Some(lines.join("\n"))
}

/// The `changed` files after which packages must be installed again. A lock file holds the
/// project's own version too, so one that changes beside its manifest is left to that manifest.
pub fn changed_dependencies(changed: &[&Path], old: &dyn Files, new: &dyn Files) -> Vec<PathBuf> {
    let has_changed_manifest = |lock: &Path| {
        changed.iter().any(|it| it.parent() == lock.parent() && declarations(it, new).is_some())
    };
    let is_outdating = |path: &&&Path| match path.file_name() {
        Some(name) if has_fact(|it| it.lock_files, name) => !has_changed_manifest(path),
        _ => declarations(path, old) != declarations(path, new),
    };
    changed.iter().filter(is_outdating).map(|path| path.to_path_buf()).collect()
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
                "\u{feff}[project]\r\nname = 'shop'\r\ndependencies = ['Tax_Rates>=1']\r\n",
            ),
            ("web/package.json", r#"{"name": "web", "devDependencies": {"@a/b": "1"}}"#),
        ]);
        for (line, is_absent) in [
            ("E   ModuleNotFoundError: No module named 'tax_rates'", true),
            ("ModuleNotFoundError: No module named 'tax_rates.next'", false),
            ("ModuleNotFoundError: No module named 'shop'", false),
            ("Error: Cannot find module '@a/b/c'", true),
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
            changed_dependencies(&changed, &old, &tree_of(files)).len()
        };
        assert_eq!(outdating(&[("package.json", &manifest(2, 1)), ("package-lock.json", "2")]), 0);
        assert_eq!(outdating(&[("package.json", &manifest(1, 2))]), 1);
        assert_eq!(outdating(&[("package-lock.json", "2")]), 1);
        assert_eq!(outdating(&[("requirements.txt", "six  # For 2 and 3.\r\n")]), 0);
    }
}
