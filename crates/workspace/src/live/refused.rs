//! Explains the writes that a read-only mount refused, for which a command sees only an errno.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::policy::PathRefusal;

use super::Workspace;

/// The messages of EROFS, for a write, and of EBUSY, for removing or renaming a mount.
const ERROR_TEXTS: [&str; 2] = ["read-only file system", "resource busy"];
const MOST_EXPLAINED: usize = 5;

impl Workspace {
    /// The policy's reasons for the failed writes that `output` reports. They are only advice.
    pub fn refusals_in(&self, output: &str) -> Vec<String> {
        let tells = |line: &&str| ERROR_TEXTS.iter().any(|it| line.to_lowercase().contains(it));
        let lines = output.lines().filter(tells);
        let names = lines.flat_map(|line| line.split([':', '\'', '"', '‘', '’']));
        let reasons = BTreeSet::from_iter(names.filter_map(|name| self.refusal_of(name.trim())));
        reasons.into_iter().take(MOST_EXPLAINED).collect()
    }

    fn refusal_of(&self, name: &str) -> Option<String> {
        let path = Path::new(name.trim_start_matches("./"));
        let path = path.strip_prefix(self.root()).unwrap_or(path);
        self.read_only.iter().find(|mount| path.starts_with(mount))?;
        // `tests/**` guards what the folder holds, and does not match the folder itself.
        let policy = &self.config.policy;
        let refused = policy.may_change(path).and_then(|()| policy.may_change(&path.join("*")));
        let PathRefusal::ReadOnly { glob, .. } = refused.err()? else { return None };
        Some(PathRefusal::ReadOnly { path: path.into(), glob }.to_string())
    }
}
