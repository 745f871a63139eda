//! Names the ignored files that a sandbox or a patch lacks.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use donegate_core::verdict::some_of;

use super::Base;
use crate::disk::{Folder, paths};

/// An ignored folder can hold a whole build, and is listed after every step.
const MOST_ENTRIES: usize = 200;

impl Base {
    fn left_out_paths(&self) -> impl Iterator<Item = &Path> {
        self.record().origin.iter().flat_map(|origin| origin.left_out.keys().map(PathBuf::as_path))
    }

    /// Advice for a user whose tests failed with `output`: which files the tests did not see, and
    /// the setting that includes them. Each item is one line.
    pub fn advice_on_left_out(&self, output: &str) -> Vec<String> {
        let is_mentioned = |path: &String| {
            let name = path.rsplit('/').next().unwrap_or(path);
            let in_name = |c: char| c.is_alphanumeric() || c == '_';
            // An import names a module without its extension.
            let stem = name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| stem.len() > 3);
            let mut found = [name].into_iter().chain(stem).flat_map(|it| output.match_indices(it));
            found.any(|(at, it)| {
                !output[..at].ends_with(in_name) && !output[at + it.len()..].starts_with(in_name)
            })
        };
        let all = self.left_out_paths().map(|path| path.to_string_lossy().into_owned());
        let (mentioned, others): (Vec<_>, Vec<_>) = all.partition(is_mentioned);
        // A guess could suggest a setting that shows a secret to the model.
        let globs = Vec::from_iter(mentioned.iter().take(3).map(|path| globset::escape(path)));
        let names = some_of(mentioned.iter().chain(&others));
        if names.is_empty() {
            return Vec::new();
        }
        let globs = if globs.is_empty() { vec!["PATH".into()] } else { globs };
        let setting = format!("workspace.include={}", serde_json::json!(globs));
        let flag = format!("--set '{}'", setting.replace('\'', r"'\''"));
        vec![
            format!("These ignored or secret files are not in the sandbox: {names}"),
            format!("If the tests need one and the model may read it, bring it in: {flag}"),
        ]
    }

    /// Some of the files that were left out, as the source has them now.
    pub fn left_out_files(&self) -> Vec<PathBuf> {
        let Ok(source) = Folder::open(self.source()) else { return Vec::new() };
        self.left_out_paths().flat_map(|path| first_files(&source, path)).collect()
    }
}

/// The file `top`, or the shallowest files in that folder.
pub(crate) fn first_files(root: &Folder, top: &Path) -> Vec<PathBuf> {
    let (mut files, mut due) = (Vec::new(), VecDeque::from([top.to_owned()]));
    for _ in 0..MOST_ENTRIES {
        let Some(path) = due.pop_front() else { break };
        match root.folder(&path).and_then(|folder| folder.names()) {
            Ok(names) => {
                let names = names.iter().map(|(name, _)| name).take(MOST_ENTRIES);
                due.extend(names.filter(|it| !paths::is_git_name(it)).map(|it| path.join(it)));
            }
            Err(_) => files.push(path),
        }
    }
    files
}
