//! What the patch shows without running anything.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::verdict::{Finding, FindingKind, some_of};
use donegate_workspace::{Base, Change, ChangeSet};

use super::error::Result;
use super::{Verifier, names, secrets};

impl Verifier {
    pub(super) fn inspect_patch(&self, base: &Base, tree: &ChangeSet) -> Result<Vec<Finding>> {
        let paths = || tree.changes().map(|(path, _)| path);
        let refusals = paths().filter_map(|path| self.policy.may_change(path).err());
        let mut findings: Vec<Finding> = refusals
            .take(5)
            .map(|why| Finding::new(FindingKind::PathNotWritable, why.to_string()))
            .collect();

        let ignored: BTreeSet<&Path> = base.ignored().collect();
        let is_installed = |path: &Path| {
            let inherited =
                base.get(path).is_none() && path.ancestors().any(|it| ignored.contains(it));
            let folder =
                path.ancestors().filter(|it| self.dependency_folders.matching(it).is_some()).last();
            // Under a folder of tests, it is test data.
            (inherited || folder.is_some_and(|it| !names::is_in_test_folder(it)))
                && self.source_files.matching(path).is_none()
        };
        let written =
            tree.changes().filter(|(path, held)| **held != Change::Deleted && is_installed(path));
        let installed = some_of(written.map(|(path, _)| path.to_string_lossy()));
        if !installed.is_empty() {
            let message = format!(
                "The change writes to installed dependencies or build output, which the next \
                 install would undo: {installed}. Change the project's own source or manifest"
            );
            findings.push(Finding::new(FindingKind::DependencyFolder, message));
        }

        let leaked = some_of(self.added_secrets(base, tree)?);
        if !leaked.is_empty() {
            let message = format!(
                "The change adds what looks like a secret: {leaked}. Remove it, or use an obvious \
                 placeholder; `verify.allow_secrets` names files that may hold one"
            );
            findings.push(Finding::new(FindingKind::Secret, message));
        }
        Ok(findings)
    }

    /// Where they are and of what kind, never what they are. One that only moves is not added.
    fn added_secrets(&self, base: &Base, tree: &ChangeSet) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for (path, held) in tree.changes() {
            if let (Change::File { blob, .. }, None) = (held, self.allow_secrets.matching(path)) {
                found.extend(
                    secrets::scan(&base.blobs().get(*blob)?).into_iter().map(|it| (path, it)),
                );
            }
        }
        for (path, _) in tree.changes().take(if found.is_empty() { 0 } else { usize::MAX }) {
            let old: BTreeSet<_> = secrets::scan(&base.read(path)?.unwrap_or_default())
                .into_iter()
                .map(|it| it.text)
                .collect();
            found.retain(|(_, secret)| !old.contains(&secret.text));
        }
        Ok(found
            .iter()
            .map(|(path, it)| format!("{} at {}:{}", it.kind, path.display(), it.line))
            .collect())
    }
}
