use donegate_runtime::settings::{Grant, Review, revoke_trust};
use serde_json::json;

use crate::arguments::RepoArgs;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// Let the repository's donegate.toml, as it is now, set anything
///
/// Until then it may not set endpoints, keys, variables, mounts, host commands or MCP servers,
/// nor raise a budget. Any change to the file needs trust again.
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

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let sources = args.repo.sources(invocation);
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

fn describe(grants: &[Grant]) -> Result<(), Failure> {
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
