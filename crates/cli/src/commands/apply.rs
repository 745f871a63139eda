use std::path::PathBuf;

use donegate_core::run::Status;
use donegate_core::verdict::some_of;
use serde_json::json;

use crate::arguments::RunArg;
use crate::backend::Backend;
use crate::exit::{Exit, Failure, Result};
use crate::{print, render};

const ANOTHER_COPY: &str = "The copy of the repository to apply it to, whose newest run `last` then \
                            means [default: the folder that the run began in]";

/// Apply a run's verified or accepted change to the repository
///
/// The change is applied completely or not at all. Files that you have changed since the run began
/// are never overwritten, and the git index is left alone.
#[derive(clap::Args)]
#[command(mut_arg("repo", |it| it.help(ANOTHER_COPY)))]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Apply the change although it is neither verified nor accepted
    #[arg(long)]
    unverified: bool,
    /// Apply the change although it destroys work that git has no copy of
    #[arg(long)]
    discard: bool,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let check = |id: &str, status: Status| match status {
        _ if status.may_land() || args.unverified => Ok(()),
        Status::NeedsReview => Err(Failure::refused(format!(
            "run {id} needs review. See `donegate show {id}`, and then `donegate accept {id}`"
        ))),
        _ => Err(Failure::refused(format!(
            "run {id} is not verified. See `donegate show {id}`, and pass --unverified to apply it anyway"
        ))),
    };
    let (run, base, changes) = backend.change_to_apply(&args.run, check).await?;
    let id = &run.run_id;
    let names = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|it| it.display().to_string()));
    let mut lost = if args.discard {
        Vec::new()
    } else {
        names(&base.losses(&changes, run.status.may_land() && run.recheck.is_none())?)
    };
    lost.retain(|file| !asks_to_remove(&run.goal, file));
    if !lost.is_empty() {
        return Err(Failure::refused(format!(
            "nothing was applied, because the change would destroy work that git has no copy of: \
             {}. See `donegate diff {id}`. Commit that work first, or pass --discard",
            some_of(lost)
        )));
    }
    let applied = base.apply(&changes)?;
    let (changed, already) = (names(&applied.changed), names(&applied.already));
    if backend.invocation.json {
        print::json(
            &json!({"success": true, "run_id": id, "changed_files": changed, "already": already}),
        )?;
    } else {
        let what = if changed.is_empty() { "There was nothing to change in" } else { "Applied to" };
        print::line(format_args!("{what} {}", base.source().display()))?;
        render::files("Changed", &changed)?;
        render::files("Already so", &already)?;
    }
    Ok(Exit::Done)
}

/// A removal that the goal asks for, as in "Delete draft.md", is no side effect.
fn asks_to_remove(goal: &str, file: &str) -> bool {
    let words = goal.split_whitespace().map(|it| it.trim_matches(['`', '"', '\'', ',']));
    let words = Vec::from_iter(words);
    let is_verb = |word: &&str| ["delete", "remove"].iter().any(|it| word.eq_ignore_ascii_case(it));
    let is_file = |word: &str| word.trim_end_matches(['.', '`']) == file;
    words.iter().enumerate().any(|(at, word)| {
        let before = &words[at.saturating_sub(4)..at];
        is_file(word)
            && before.iter().any(is_verb)
            && !before.contains(&"from")
            && !before.iter().any(|it| ["not", "never", "don't"].contains(&&*it.to_lowercase()))
    })
}
