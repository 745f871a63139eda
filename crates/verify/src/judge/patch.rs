//! What the patch shows without running anything.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::verdict::{Finding, FindingKind, some_of};
use donegate_ecosystems::{
    Hint, is_built_extension, is_native_source, stale_dependencies, stale_locks,
};
use donegate_workspace::{Base, Change, ChangeSet};

use super::secrets;
use crate::Verifier;
use crate::error::Result;
use crate::tree::Tree;

impl Verifier {
    pub(super) fn inspect_patch(&self, base: &Base, patch: &ChangeSet) -> Result<Vec<Finding>> {
        let (mut findings, mut refusals) = (Vec::new(), 0..5);
        for (path, _) in patch.changes().filter(|(path, _)| self.policy.may_change(path).is_err()) {
            match self.own_policy.may_change(path) {
                Ok(()) => {
                    let message =
                        format!("{} changed, which directs agents or donegate.", path.display());
                    findings.push(Finding::item(FindingKind::RuleFile, message));
                }
                Err(why) if refusals.next().is_some() => {
                    findings.push(Finding::new(FindingKind::PathNotWritable, why.to_string()));
                }
                Err(_) => {}
            }
        }

        let ignored: BTreeSet<&Path> = base.ignored().collect();
        let is_installed = |path: &Path| {
            let inherited =
                base.get(path).is_none() && path.ancestors().any(|it| ignored.contains(it));
            let folder =
                path.ancestors().filter(|it| self.dependency_folders.matching(it).is_some()).last();
            // A dependency folder under a folder of tests is test data.
            (inherited || folder.is_some_and(|it| !Hint::Test.matches_folder(it)))
                && self.source_files.matching(path).is_none()
        };
        let written = patch
            .changes()
            .filter(|(path, entry)| **entry != Change::Deleted && is_installed(path));
        let installed = some_of(written.map(|(path, _)| path.to_string_lossy()));
        if !installed.is_empty() {
            let message = format!(
                "The change writes to installed dependencies or build output, which the next \
                 install would undo: {installed}. Change the project's own source or manifest"
            );
            findings.push(Finding::new(FindingKind::DependencyFolder, message));
        }

        findings.extend(self.not_installed(base, patch)?);

        let leaked = some_of(self.added_secrets(base, patch)?);
        if !leaked.is_empty() {
            let message = format!(
                "The change adds what looks like a secret: {leaked}. Remove it, or use an obvious \
                 placeholder"
            );
            let remedy = "`verify.allow_secrets` names files that may hold a secret.";
            findings.push(Finding::new(FindingKind::Secret, message).with_remedy(remedy));
        }
        Ok(findings)
    }

    /// What the tests ran against as it was before the change, since no command renews it.
    fn not_installed(&self, base: &Base, patch: &ChangeSet) -> Result<Vec<Finding>> {
        let setup = self.settings.setup.as_ref().map(ToString::to_string);
        let (changed, unchanged) =
            (Vec::from_iter(patch.changes().map(|it| it.0)), ChangeSet::default());
        let (old, new) = (Tree::new(base, &unchanged), Tree::new(base, patch));
        let manifests = stale_dependencies(setup.as_deref(), &changed, &old, &new);
        let locks = if manifests.is_empty() { stale_locks(&changed, &old, &new) } else { vec![] };
        old.close().and(new.close())?;
        let is_rebuilt = setup.is_some()
            || self.settings.build.is_some()
            || !changed.iter().any(|it| is_native_source(it));
        let built = base.ignored().filter(|path| !is_rebuilt && is_built_extension(path));
        let lists = [
            (
                some_of(manifests.iter().map(|it| it.to_string_lossy())),
                "Dependencies changed, and the tests ran with those from before",
            ),
            (
                some_of(built.map(Path::to_string_lossy)),
                "Compiled source changed, and the tests loaded these as they were built before",
            ),
        ];
        let remedy = "`verify.setup` installs each tree's dependencies, and `verify.build` builds it. `donegate init` works them out.";
        let item = |(names, what)| {
            Finding::item(FindingKind::NotInstalled, format!("{what}: {names}")).with_remedy(remedy)
        };
        let unlocked = locks.iter().map(|lock| {
            let message = format!("Dependencies changed, and {} did not", lock.display());
            Finding::item(FindingKind::NotInstalled, message).with_remedy("Update the lock file.")
        });
        let lists = lists.into_iter().filter(|(names, _)| !names.is_empty());
        Ok(lists.map(item).chain(unlocked).collect())
    }

    /// The kind and place of each new secret, never its text. A secret that only moves is not new.
    fn added_secrets(&self, base: &Base, patch: &ChangeSet) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for (path, entry) in patch.changes() {
            if let (Change::File { blob, .. }, None) = (entry, self.allow_secrets.matching(path)) {
                found.extend(
                    secrets::scan(&base.blobs().get(*blob)?).into_iter().map(|it| (path, it)),
                );
            }
        }
        for (path, _) in patch.changes().take(if found.is_empty() { 0 } else { usize::MAX }) {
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
