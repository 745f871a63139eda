//! Putting the adapters' probes into a sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use donegate_ecosystems::syntax::MARK_PATH;
use donegate_ecosystems::{Probe, runners, text};
use donegate_sandbox::{Command, FileError, Sandbox};
use donegate_workspace::{ChangeSet, Workspace};

use super::Plan;
use crate::error::Result;
use crate::tree::Tree;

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
    // One script writes the shims, since most are of programs that the sandbox lacks.
    let mut script = format!("rm -rf {own}/reports; mkdir -p {own}/bin\n");
    let mut files = Vec::new();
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
        for (program, body) in &probe.shims {
            let shim = shim(program, body, &probe, &own);
            let shim = shlex::try_quote(&shim).map_err(|it| FileError::Io(io::Error::other(it)))?;
            script += &format!(
                "! command -v {program} >/dev/null || printf %s {shim} >{own}/bin/{program} || exit\n"
            );
        }
        let folder = Path::new(&probe.folder);
        files.extend(probe.files.into_iter().map(|(name, content)| (folder.join(name), content)));
        script += &format!("folders=\"$folders {}\"\n{}\n", probe.reports, probe.before);
        env = probe.env;
    }
    script += &format!("chmod -R +x {own} && mkdir -p $folders");
    let installer = format!("{own}/install.sh");
    files.push((installer.clone().into(), script.into_bytes()));
    for (path, content) in &files {
        sandbox.write(path, content).await?;
    }
    let output = sandbox.run(Command::shell(&format!(". {installer}")).merged()).await?;
    if !output.ending.success() {
        return Err(FileError::Io(io::Error::other(output.stdout.text())).into());
    }
    let path = env.entry("PATH".into()).or_default();
    *path = format!("{own}/bin:{path}");
    Ok(env)
}

/// Under Landlock alone, only a sandbox that is open knows its folder for temporary files.
pub(super) async fn aim_marks(sandbox: &Sandbox, patch: &ChangeSet, tree: &Tree<'_>) -> Result<()> {
    let marks_at = sandbox.temporary().join(MARK_PATH.trim_start_matches("/tmp/"));
    let marks_at = marks_at.to_string_lossy();
    for (path, _) in patch.changes().filter(|_| marks_at != MARK_PATH) {
        if let Some(text) = text(tree, path).filter(|it| it.contains(MARK_PATH)) {
            sandbox.write(path, text.replace(MARK_PATH, &marks_at).as_bytes()).await?;
        }
    }
    Ok(())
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
