use donegate_runtime::settings::{Grant, REPO_FILE, Review, revoke_trust};
use serde_json::json;

use crate::arguments::RepoArgs;
use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::print;

/// Trust the current content of a repository's donegate.toml, or of a suite's tasks
///
/// An untrusted file may not set endpoints, keys, variables, mounts, host commands or MCP servers,
/// or raise a budget. After any change, the file must be trusted again.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    repo: RepoArgs,
    /// Only show what trust would allow
    #[arg(long)]
    show: bool,
    /// Withdraw trust from every version of the file
    #[arg(long, conflicts_with = "show")]
    revoke: bool,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let sources = args.repo.sources(invocation);
    let folder = invocation.cwd.join(sources.repo.clone().unwrap_or_default());
    if folder.is_dir() && !folder.join(REPO_FILE).exists() {
        let tasks = Review::of_suite(&sources, &folder)?;
        if !tasks.is_empty() {
            return trust_suite(&tasks, args.show, args.revoke, invocation);
        }
    }
    let (file, trusted, grants) = if args.revoke {
        (revoke_trust(&sources)?, false, None)
    } else {
        let review = Review::of(&sources)?;
        if !args.show {
            review.trust(&invocation.home)?;
            if review.freezes {
                print::note("Its commands will run from a copy of the files as they are now.");
            }
        }
        (review.file.clone(), review.is_trusted(&invocation.home), Some(review.grants))
    };
    if invocation.json {
        let grants = grants.unwrap_or_default();
        print::json(&json!({ "file": file, "trusted": trusted, "grants": grants }))?;
    } else {
        let state = if trusted { "trusted, until it changes" } else { "not trusted" };
        print::line(format_args!("{} is {state}.", file.display()))?;
        grants.as_deref().map_or(Ok(()), describe)?;
    }
    Ok(Exit::Done)
}

fn trust_suite(
    tasks: &[Review],
    show: bool,
    revoke: bool,
    invocation: &Invocation,
) -> Result<Exit> {
    let home = &invocation.home;
    match (show, revoke) {
        (true, _) => {}
        (_, true) => tasks.iter().try_for_each(|task| task.revoke(home))?,
        _ => tasks.iter().try_for_each(|task| task.trust(home))?,
    }
    let trusted = tasks.iter().all(|task| task.is_trusted(home));
    if invocation.json {
        let task = |it: &Review| json!({ "file": it.file, "grants": it.grants });
        let tasks = Vec::from_iter(tasks.iter().map(task));
        return print::json(&json!({ "trusted": trusted, "tasks": tasks })).map(|()| Exit::Done);
    }
    let state = if trusted { "trusted, until they change" } else { "not trusted" };
    print::line(format_args!("The suite's {} tasks are {state}.", tasks.len()))?;
    for task in tasks.iter().filter(|task| !task.grants.is_empty()) {
        print::line(task.file.display())?;
        describe(&task.grants)?;
    }
    Ok(Exit::Done)
}

fn describe(grants: &[Grant]) -> Result<()> {
    if grants.is_empty() {
        return print::line("It sets nothing that needs trust.");
    }
    print::line("These settings need trust:")?;
    grants.iter().try_for_each(|Grant { line, key, value, drops }| {
        let line = line.map(|line| format!("line {line}: ")).unwrap_or_default();
        let drops = match drops.as_slice() {
            [] => String::new(),
            drops => format!(", which drops {}", json!(drops)),
        };
        print::line(format_args!("  {line}{key} = {value}{drops}"))
    })
}
