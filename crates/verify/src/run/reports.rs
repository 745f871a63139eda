//! Taking the reports of one run out of its sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use donegate_core::text::clip;
use donegate_core::verdict::Invocation;
use donegate_ecosystems::reports::{ReportError, ReportLimits};
use donegate_ecosystems::{Files, Reports, runners};
use donegate_sandbox::{EntryKind, FileError};
use donegate_workspace::Workspace;

use super::probes::reports_folder;
use crate::error::Result;

/// Each fault becomes a finding, and one is enough for a refusal.
const MAX_FAULTS: usize = 20;
/// A parser's error may quote the report.
const MAX_FAULT_BYTES: usize = 1000;

/// What the reports of one run hold.
#[derive(Default)]
pub(super) struct RunReports {
    pub(super) invocations: Vec<Invocation>,
    pub(super) faults: Vec<String>,
    /// The adapters that saw their runner start.
    pub(super) adapters: BTreeSet<String>,
    /// The reports as they were written, by name.
    pub(super) raw: BTreeMap<String, Vec<u8>>,
    pub(super) limits: ReportLimits,
}

impl RunReports {
    pub(super) async fn take(workspace: &Workspace, tree: &dyn Files) -> Result<Self> {
        let mut reports = Self::default();
        for runner in runners() {
            let name = runner.name();
            let files = reports.fetch_folder(workspace, name).await?;
            if files.is_empty() {
                continue;
            }
            let read = runner.read(&Reports {
                files: &files,
                root: workspace.root(),
                tree,
                limits: &reports.limits,
            });
            if let Some(invocations) = reports.usable(read, format_args!("from {name}")) {
                reports.adapters.extend(invocations.first().map(|_| name.to_owned()));
                reports.invocations.extend(invocations);
            }
            reports
                .raw
                .extend(files.into_iter().map(|(file, raw)| (format!("{name}/{file}"), raw)));
        }
        Ok(reports)
    }

    async fn fetch_folder(
        &mut self,
        workspace: &Workspace,
        runner: &str,
    ) -> Result<BTreeMap<String, Vec<u8>>> {
        let folder = PathBuf::from(reports_folder(workspace.sandbox(), runner));
        let listed = workspace.sandbox().list(&folder).await;
        let entries = self.readable(listed, &folder)?.unwrap_or_default();
        let files = entries.iter().filter(|entry| entry.kind == EntryKind::File);
        let paths = files.map(|entry| folder.join(&entry.name)).collect();
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let fetched = self.fetch(workspace, paths).await?;
        Ok(fetched.into_iter().map(|(path, raw)| (name(&path), raw)).collect())
    }

    /// Reads these reports, and stops at the first fault.
    pub(super) async fn fetch(
        &mut self,
        workspace: &Workspace,
        paths: Vec<PathBuf>,
    ) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let (sandbox, mut fetched) = (workspace.sandbox(), Vec::new());
        let Some(last) = paths.last() else { return Ok(fetched) };
        if self.usable(self.limits.files(paths.len()), last.display()).is_none() {
            return Ok(fetched);
        }
        for path in paths {
            let Some(about) = self.readable(sandbox.read(&path, 0, 0).await, &path)? else { break };
            if self.usable(self.limits.bytes(about.size), path.display()).is_none() {
                break;
            }
            let read = sandbox.read(&path, 0, about.size).await;
            let Some(file) = self.readable(read, &path)? else { break };
            fetched.push((path, workspace.secrets().redact_bytes(&file.bytes)));
        }
        Ok(fetched)
    }

    pub(super) fn usable<T>(
        &mut self,
        read: Result<T, ReportError>,
        report: impl Display,
    ) -> Option<T> {
        read.map_err(|why| self.fault(&format!("The report {report} is unusable: {why}"))).ok()
    }

    /// The code under test can spoil these files, so an unreadable one is a fault and not an error.
    fn readable<T>(&mut self, result: Result<T, FileError>, path: &Path) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(FileError::Sandbox(error)) => Err(error.into()),
            Err(why) => {
                self.fault(&format!("The report {} cannot be read: {why}", path.display()));
                Ok(None)
            }
        }
    }

    pub(super) fn fault(&mut self, fault: &str) {
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(clip(fault, MAX_FAULT_BYTES));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use donegate_ecosystems::reports::junit;

    #[test]
    fn many_bad_reports_make_a_few_short_faults() {
        let mut reports = RunReports::default();
        let report = format!("<{}></a>", "x".repeat(100_000));
        for number in 0..2 * MAX_FAULTS {
            let read = junit::read(report.as_bytes(), &reports.limits);
            assert_eq!(reports.usable(read, number), None);
        }
        assert_eq!(reports.faults.len(), MAX_FAULTS);
        assert!(reports.faults.iter().all(|fault| fault.len() < 2 * MAX_FAULT_BYTES));
    }
}
