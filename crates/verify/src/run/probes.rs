//! Putting the adapters' probes into a sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use donegate_ecosystems::syntax::MARK_PATH;
use donegate_ecosystems::{Probe, runners};
use donegate_sandbox::{Command, FileError, Sandbox};
use donegate_workspace::Workspace;

use super::Plan;
use crate::error::Result;

/// The path is the same in every run, since a changed variable makes build tools rebuild.
fn own_folder(sandbox: &Sandbox) -> String {
    format!("{}/.donegate", sandbox.temporary().display())
}

/// Installs every adapter's probe, and gives the variables for the test command.
pub(super) async fn install(
    workspace: &Workspace,
    plan: &Plan<'_>,
) -> Result<BTreeMap<String, String>> {
    let sandbox = workspace.sandbox();
    let own = own_folder(sandbox);
    let texts =
        sandbox.env().iter().filter_map(|(k, v)| Some((k.to_str()?.into(), v.to_str()?.into())));
    let mut env: BTreeMap<String, String> = texts.collect();
    let mut script = format!("rm -rf {own}/reports\n");
    for runner in runners() {
        let mut probe = Probe {
            root: workspace.root().into(),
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

/// The numbers of the marks that a run of marked source has reached.
pub(super) async fn marks(sandbox: &Sandbox) -> Result<BTreeSet<usize>> {
    let prefix = MARK_PATH.trim_start_matches("/tmp/");
    let entries = sandbox.list(sandbox.temporary()).await?;
    let names = entries.iter().filter_map(|entry| entry.name.to_str());
    Ok(names.filter_map(|name| name.strip_prefix(prefix)?.parse::<usize>().ok()).collect())
}

pub(super) fn reports_folder(sandbox: &Sandbox, runner: &str) -> String {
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
