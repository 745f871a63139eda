use std::path::{Path, PathBuf};

use donegate_runtime::settings::is_project_top;
use donegate_runtime::workspace::{Base, GitAddress, Tree};
use serde_json::json;

use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::{ending, print};

/// Put a run's verified change into the repository
///
/// All of it is applied or none. Files that you have changed since the run began are never
/// overwritten, and the git index is left alone.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Another copy of the repository to apply it to [default: the folder that the run began in]
    #[arg(short = 'C', value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Apply the change although the verifier has not passed it
    #[arg(long)]
    unverified: bool,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let admit = |id: &str, is_verified: bool| {
        (is_verified || args.unverified).then_some(()).ok_or_else(|| Failure::refused(format!(
            "run {id} is not verified. See `donegate show {id}`, and pass --unverified to apply it anyway"
        )))
    };
    if let Some(server) = &invocation.server {
        let run = args.run.result(invocation).await?;
        admit(&run.run_id, run.success)?;
        let (base, tree, is_verified) =
            server.change(&run, args.folder.as_deref(), invocation).await?;
        // It may have been continued between the two calls.
        admit(&run.run_id, is_verified)?;
        return apply(&run.run_id, &base, &tree, invocation);
    }
    let (runs, id) = args.run.find(invocation).await?;
    let state = runs.store.state(&id).await?;
    admit(&id, state.result().success)?;
    let (base, tree) = runs.files(&state)?;
    let base = match &args.folder {
        Some(folder) => base.moved_to(&invocation.cwd.join(folder))?,
        None if GitAddress::is_meant(&state.settings.repo) => {
            return Err(Failure::wrong_call(format!(
                "run {id} began at {}. Name your clone of it with -C",
                state.settings.repo.display()
            )));
        }
        None if args.run.run.trim().eq_ignore_ascii_case("last")
            && is_in_another_project(&invocation.cwd, base.source()) =>
        {
            return Err(Failure::wrong_call(format!(
                "the last run, {id}, is of {}, and you are in another project. Name the run by its \
                 id from `donegate list`",
                base.source().display()
            )));
        }
        None => base,
    };
    apply(&id, &base, &tree, invocation)
}

fn is_in_another_project(cwd: &Path, repo: &Path) -> bool {
    let top = || cwd.ancestors().find(|folder| is_project_top(folder));
    !cwd.starts_with(repo) && top().is_some_and(|top| !repo.starts_with(top))
}

fn apply(id: &str, base: &Base, tree: &Tree, invocation: &Invocation) -> Result<Exit, Failure> {
    let applied = base.apply(tree)?;
    let names = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|it| it.display().to_string()));
    let (changed, already) = (names(&applied.changed), names(&applied.already));
    if invocation.json {
        print::json(
            &json!({"success": true, "run_id": id, "changed_files": changed, "already": already}),
        )?;
    } else {
        let what = if changed.is_empty() { "There was nothing to change in" } else { "Applied to" };
        print::line(format_args!("{what} {}", base.source().display()))?;
        ending::files("Changed", &changed)?;
        ending::files("Already so", &already)?;
    }
    Ok(Exit::Done)
}
