//! `AGENTS.md` and `CLAUDE.md`, at the top of a repository and in its folders.

use std::path::{Path, PathBuf};

use donegate_workspace::Base;

use super::{Result, prose};

/// In the order in which they are given. Any letter case counts.
const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const MAX_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RuleFile {
    pub path: String,
    pub text: String,
}

pub(super) fn top_rules(base: &Base) -> Result<Vec<RuleFile>> {
    rules_in(base, &[Path::new("")])
}

/// The rules of the folders that hold `touched`, or that it is, outermost first and without the
/// top's. The path is relative to the repository, or absolute, and free of `..`.
pub(crate) fn nested_rules(base: &Base, touched: &Path) -> Result<Vec<RuleFile>> {
    let touched = touched.strip_prefix(base.source()).unwrap_or(touched);
    let touched = touched.strip_prefix(".").unwrap_or(touched);
    let is_nested = |folder: &&Path| folder.file_name().is_some_and(|name| name != ".claude");
    let mut folders = Vec::from_iter(touched.ancestors().filter(is_nested));
    folders.reverse();
    rules_in(base, &folders)
}

fn rules_in(base: &Base, folders: &[&Path]) -> Result<Vec<RuleFile>> {
    let is_rules = |path: &&Path| {
        let bytes = path.as_os_str().as_encoded_bytes();
        let ending = &bytes[bytes.len().saturating_sub(NAMES[0].len())..];
        NAMES.iter().any(|name| ending.eq_ignore_ascii_case(name.as_bytes()))
    };
    // Many people keep their rule files out of git.
    let candidates = Vec::from_iter(base.files().chain(base.ignored()).filter(is_rules));
    let mut rules: Vec<RuleFile> = Vec::new();
    for folder in folders {
        let first = rules.len();
        for path in NAMES.iter().flat_map(|name| named(&candidates, folder, name)) {
            let text = prose(base, &path, MAX_BYTES)?.unwrap_or_default();
            // One name is often a link to the other, a copy of it, or a line that imports it.
            let is_known = |known: &RuleFile| known.text.trim() == text.trim();
            let is_import = text.trim().trim_start_matches(['@', '.', '/']) == NAMES[0];
            if !(text.trim().is_empty() || is_import || rules[first..].iter().any(is_known)) {
                rules.push(RuleFile { path: path.to_string_lossy().into(), text });
            }
        }
    }
    Ok(rules)
}

fn named(candidates: &[&Path], folder: &Path, name: &str) -> Vec<PathBuf> {
    let is_named = |path: &&&Path| {
        path.strip_prefix(folder).is_ok_and(|rest| rest.as_os_str().eq_ignore_ascii_case(name))
    };
    candidates.iter().filter(is_named).map(|path| path.to_path_buf()).collect()
}
