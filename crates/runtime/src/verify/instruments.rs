//! Putting the adapters' probes into a sandbox, and taking their reports out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use donegate_core::verdict::Invocation;
use donegate_sandbox::{Command, FileError, Sandbox};

use super::error::Result;
use super::runners::{Files, Probe, RUNNERS, Reports};
use super::trial::Plan;
use crate::workspace::Room;

/// The same in every run, since build tools take a changed variable for a reason to rebuild.
fn own_folder(sandbox: &Sandbox) -> String {
    format!("{}/.donegate", sandbox.temporary().display())
}

/// The most that the reports of one run may hold together.
const MAX_REPORT_BYTES: u64 = 64 << 20;
const MAX_REPORTS: usize = 20_000;

/// Installs every adapter's probe, and gives the variables for the test command.
pub(super) async fn install(room: &Room, plan: &Plan<'_>) -> Result<BTreeMap<String, String>> {
    let sandbox = room.sandbox();
    let own = own_folder(sandbox);
    let texts =
        sandbox.env().iter().filter_map(|(k, v)| Some((k.to_str()?.into(), v.to_str()?.into())));
    let mut env: BTreeMap<String, String> = texts.collect();
    let mut script = format!("rm -rf {own}/reports\n");
    for runner in RUNNERS {
        let mut probe = Probe {
            root: room.root().into(),
            filter: plan.filter.to_vec(),
            controls: plan.controls.names().cloned().collect(),
            folder: format!("{own}/{}", runner.name()),
            reports: reports_folder(sandbox, runner.name()),
            env,
            ..Probe::default()
        };
        runner.prepare(&mut probe);
        for (name, content) in &probe.files {
            write_program(sandbox, &Path::new(&probe.folder).join(name), content).await?;
        }
        for (program, body) in &probe.shims {
            let path = format!("{own}/bin/{program}");
            write_program(sandbox, path.as_ref(), shim(program, body, &probe, &own).as_bytes())
                .await?;
            script += &format!("command -v {program} >/dev/null || unused=\"$unused {path}\"\n");
        }
        script += &format!("folders=\"$folders {}\"\n{}\n", probe.reports, probe.before);
        env = probe.env;
    }
    script += "rm -f $unused; mkdir -p $folders";
    let output = sandbox.run(Command::shell(&script).merged()).await?;
    if !output.ending.success() {
        return Err(FileError::Io(std::io::Error::other(output.stdout.text())).into());
    }
    let path = env.entry("PATH".into()).or_default();
    *path = format!("{own}/bin:{path}");
    Ok(env)
}

fn reports_folder(sandbox: &Sandbox, runner: &str) -> String {
    format!("{}/reports/{runner}", own_folder(sandbox))
}

async fn write_program(sandbox: &Sandbox, path: &Path, content: &[u8]) -> Result<()> {
    sandbox.write(path, content).await?;
    Ok(sandbox.set_executable(path, true).await?)
}

/// A version manager's own shim may hand over to the next program on PATH, which is this one.
fn shim(program: &str, body: &str, probe: &Probe, own: &str) -> String {
    format!(
        r#"#!/bin/sh
DONEGATE_FOLDER={folder} DONEGATE_REPORTS={reports} DONEGATE_REAL=
set -f; IFS=:
for donegate_place in $PATH; do
  case $donegate_place in
    {own}/bin) continue ;;
    */shims) [ "${{DONEGATE_SHIM-}}" != "$$ {program}" ] || continue ;;
  esac
  DONEGATE_REAL=${{donegate_place:-.}}/{program}
  if [ -f "$DONEGATE_REAL" ] && [ -x "$DONEGATE_REAL" ]; then break; fi
  DONEGATE_REAL=
done
set +f; unset IFS
[ -n "$DONEGATE_REAL" ] || {{ echo "{program}: not found" >&2; exit 127; }}
export DONEGATE_SHIM="$$ {program}"
{body}
"#,
        folder = probe.folder,
        reports = probe.reports,
    )
}

/// What the reports of one run hold.
#[derive(Default)]
pub(super) struct Readings {
    pub(super) invocations: Vec<Invocation>,
    pub(super) faults: Vec<String>,
    /// The adapters that saw their runner start.
    pub(super) adapters: BTreeSet<String>,
    /// The reports as they were written, by name.
    pub(super) raw: BTreeMap<String, Vec<u8>>,
    bytes: u64,
    files: usize,
}

impl Readings {
    pub(super) async fn take(room: &Room, tree: &dyn Files) -> Result<Self> {
        let mut readings = Self::default();
        for runner in RUNNERS {
            let name = runner.name();
            let files = readings.fetch_folder(room, name).await?;
            if files.is_empty() {
                continue;
            }
            match runner.read(&Reports { files: &files, root: room.root(), tree }) {
                Ok(invocations) => {
                    readings.adapters.extend(invocations.first().map(|_| name.to_owned()));
                    readings.invocations.extend(invocations);
                }
                Err(why) => {
                    readings.faults.push(format!("The report from {name} is unusable: {why}"))
                }
            }
            readings
                .raw
                .extend(files.into_iter().map(|(file, raw)| (format!("{name}/{file}"), raw)));
        }
        Ok(readings)
    }

    async fn fetch_folder(
        &mut self,
        room: &Room,
        runner: &str,
    ) -> Result<BTreeMap<String, Vec<u8>>> {
        let folder = PathBuf::from(reports_folder(room.sandbox(), runner));
        let listed = room.sandbox().list(&folder).await;
        let mut files = BTreeMap::new();
        for entry in self.or_fault(listed, &folder)?.unwrap_or_default() {
            if entry.kind == donegate_sandbox::EntryKind::File {
                let Some(raw) = self.fetch(room, &folder.join(&entry.name)).await? else {
                    break;
                };
                files.insert(entry.name.to_string_lossy().into_owned(), raw);
            }
        }
        Ok(files)
    }

    /// One report, or a fault.
    pub(super) async fn fetch(&mut self, room: &Room, path: &Path) -> Result<Option<Vec<u8>>> {
        let sandbox = room.sandbox();
        let Some(file) = self.or_fault(sandbox.read(path, 0, 0).await, path)? else {
            return Ok(None);
        };
        (self.bytes, self.files) = (self.bytes.saturating_add(file.size), self.files + 1);
        if self.bytes > MAX_REPORT_BYTES || self.files > MAX_REPORTS {
            self.faults.push(format!(
                "With {}, the reports are past their limit of {} or {MAX_REPORTS} files",
                path.display(),
                ByteSize(MAX_REPORT_BYTES)
            ));
            return Ok(None);
        }
        Ok(self
            .or_fault(sandbox.read(path, 0, file.size).await, path)?
            .map(|file| room.secrets().redact_bytes(&file.bytes)))
    }

    /// The code under test can do as it likes with these files.
    fn or_fault<T>(&mut self, result: Result<T, FileError>, path: &Path) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(FileError::Sandbox(error)) => Err(error.into()),
            Err(why) => {
                self.faults.push(format!("The report {} cannot be read: {why}", path.display()));
                Ok(None)
            }
        }
    }
}
