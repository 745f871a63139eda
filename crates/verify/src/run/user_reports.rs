//! The JUnit and TAP reports that the user names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use donegate_core::policy::Globs;
use donegate_core::verdict::TestResult;
use donegate_ecosystems::has_fact;
use donegate_ecosystems::reports::{junit, tap};
use donegate_ecosystems::syntax::words;
use donegate_sandbox::{Captured, EntryKind, FileError, Sandbox};
use donegate_workspace::Workspace;

use super::reports::RunReports;
use crate::error::Result;

const STANDARD_OUTPUT: &str = "-";

/// Removes the reports that are there already, which the change or an earlier run may have left.
pub(super) async fn clear(sandbox: &Sandbox, globs: &[String]) -> Result<()> {
    for glob in globs.iter().filter(|glob| *glob != STANDARD_OUTPUT) {
        for path in matches(sandbox, glob).await? {
            sandbox.remove(&path).await?;
        }
    }
    Ok(())
}

pub(super) async fn read(
    workspace: &Workspace,
    globs: &[String],
    stdout: &Captured,
    reports: &mut RunReports,
) -> Result<()> {
    let mut known = BTreeMap::<String, Vec<String>>::new();
    for test in reports.invocations.iter().flat_map(|it| &it.tests) {
        let (name, owner) = name_and_owner(&test.id);
        known.entry(name.into()).or_default().push(owner.into());
    }
    // Another runner's test may have the same name, but not in the same class, file or package.
    let is_known = |test: &TestResult| {
        let name = name_and_owner(&test.id).0;
        let place = format!(
            "{} {}",
            &test.id[..test.id.len() - name.len()],
            test.file.as_deref().unwrap_or_default()
        );
        known
            .get(name)
            .is_some_and(|all| all.iter().any(|owner| words(&place).any(|it| it == owner)))
    };
    let add = |reports: &mut RunReports, name: &str, raw: Vec<u8>| {
        let is_xml =
            raw.trim_start_with(|c| c.is_whitespace() || c == '\u{feff}').starts_with(b"<");
        let read = if is_xml { junit::read } else { tap::read };
        if let Some(mut report) = reports.usable(read(&raw, &reports.limits), name) {
            // An adapter has reported these tests already, in more detail.
            report.tests.retain(|test| !is_known(test));
            for file in report.tests.iter_mut().filter_map(|test| test.file.as_mut()) {
                let path = Path::new(file.trim_start_matches("./"));
                *file =
                    path.strip_prefix(workspace.root()).unwrap_or(path).to_string_lossy().into();
            }
            reports.invocations.push(report);
        }
        reports.raw.insert(format!("named/{}", name.replace(['/', ' '], "-")), raw);
    };
    for glob in globs {
        if glob != STANDARD_OUTPUT {
            let paths = matches(workspace.sandbox(), glob).await?;
            if paths.is_empty() {
                reports.fault(&format!("The test command wrote no report at {glob}"));
            }
            for (path, raw) in reports.fetch(workspace, paths).await? {
                add(reports, &path.to_string_lossy(), raw);
            }
        } else if stdout.omitted() > 0 {
            reports.fault("The report on standard output is past `sandbox.output`");
        } else {
            add(reports, "on standard output", stdout.bytes());
        }
    }
    Ok(())
}

/// The last part of an id, and the first word of the class, file or package before it.
fn name_and_owner(id: &str) -> (&str, &str) {
    let mut parts = id.rsplit("::");
    let (name, owner) = (parts.next().unwrap_or(id), parts.next().unwrap_or_default());
    (name, owner.rsplit('/').flat_map(words).next().unwrap_or_default())
}

/// The files and links that a glob covers, ignored ones too.
async fn matches(sandbox: &Sandbox, glob: &str) -> Result<Vec<PathBuf>> {
    let pattern = Globs::new(&[glob.to_owned()])?;
    let names: Vec<&str> = glob.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    let may_lead_to_match = |folder: &Path| {
        let fixed = names.iter().take_while(|name| !name.contains(['*', '?', '[', '{']));
        let within = glob.contains("**") || folder.iter().count() < names.len();
        (within || pattern.matching(folder).is_some())
            && folder.iter().zip(fixed).all(|(name, wanted)| name == *wanted)
            && !folder.ends_with(".git")
            && !folder.file_name().is_some_and(|name| has_fact(|it| it.module_folders, name))
    };
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        let entries = match sandbox.list(&Path::new(".").join(&folder)).await {
            Err(FileError::Sandbox(error)) => return Err(error.into()),
            listed => listed.unwrap_or_default(),
        };
        for entry in entries {
            let path = folder.join(&entry.name);
            match entry.kind {
                EntryKind::Folder if may_lead_to_match(&path) => folders.push(path),
                EntryKind::Folder => {}
                _ => found.extend(pattern.matching(&path).map(|_| path.clone())),
            }
        }
    }
    found.sort();
    Ok(found)
}
