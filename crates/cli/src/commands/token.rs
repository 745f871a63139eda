use donegate_core::settings::LeastLevel;
use donegate_service::access::{Grant, Minted, NewToken, Role, Token};

use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::print;

/// Create, list and revoke the tokens of a server that uses this store
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create a token, and print its secret, which is never shown again
    Create(Create),
    /// List the tokens, newest first
    List,
    /// Revoke a token, and end its sessions and streams. Its runs go on
    Revoke {
        /// An id, or a name for all its tokens
        token: String,
    },
}

#[derive(clap::Args)]
struct Create {
    /// Who holds the token. Tokens with the same name count as one submitter
    name: String,
    /// view, submit, approve or admin; several with commas
    #[arg(long, required = true, value_delimiter = ',', value_parser = role)]
    role: Vec<Role>,
    /// Limit it to this repository, folder or prefix of git URLs [default: all of the server's]
    #[arg(long, value_name = "PREFIX")]
    repo: Vec<String>,
    /// Keep these files out of its runs
    #[arg(long, value_name = "GLOB")]
    hide: Vec<String>,
    /// Keep its runs from changing these files
    #[arg(long, value_name = "GLOB")]
    read_only: Vec<String>,
    /// Deny its runs these tools
    #[arg(long, value_name = "GLOB")]
    deny_tool: Vec<String>,
    /// Give its runs only these actions and steps of delivery [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    action: Option<Vec<String>>,
    /// Give its runs no action and no delivery
    #[arg(long, conflicts_with = "action")]
    no_actions: bool,
    /// Give its runs at least this isolation: native or microvm
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    least_level: Option<LeastLevel>,
    /// How long it is valid, such as 90d [default: until it is revoked]
    #[arg(long, value_name = "TIME")]
    expires_in: Option<String>,
}

fn level(text: &str) -> serde_json::Result<LeastLevel> {
    serde_json::from_value(text.trim().to_lowercase().into())
}

fn role(text: &str) -> serde_json::Result<Role> {
    serde_json::from_value(text.trim().to_lowercase().into())
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let invocation = &backend.invocation;
    match args.command {
        Command::List => list(&backend.tokens().await?, invocation),
        Command::Revoke { token } => list(&backend.revoke_token(&token).await?, invocation),
        Command::Create(it) => {
            print_secret(&backend.create_token(it.into_token(invocation)).await?, invocation)
        }
    }
    .map(|()| Exit::Done)
}

fn print_secret(minted: &Minted, invocation: &Invocation) -> Result<()> {
    print::note(format_args!("Token {}. Its secret is not shown again.", minted.token.id));
    if invocation.json { print::json(minted) } else { print::line(&minted.secret) }
}

impl Create {
    fn into_token(self, invocation: &Invocation) -> NewToken {
        let grant = Grant {
            roles: self.role.into_iter().collect(),
            repos: absolute_prefixes(self.repo, invocation),
            hidden: self.hide,
            read_only: self.read_only,
            denied_tools: self.deny_tool,
            actions: self.action.or(self.no_actions.then(Vec::new)),
            least_level: self.least_level,
        };
        NewToken { name: self.name, grant, expires_in: self.expires_in }
    }
}

/// Makes each folder absolute, and leaves git URLs as they are.
pub(super) fn absolute_prefixes(prefixes: Vec<String>, invocation: &Invocation) -> Vec<String> {
    let anchor = |prefix: String| match invocation.cwd.join(&prefix) {
        folder if !prefix.is_empty() && folder.is_dir() => folder.to_string_lossy().into(),
        _ => prefix,
    };
    prefixes.into_iter().map(anchor).collect()
}

fn list(tokens: &[Token], invocation: &Invocation) -> Result<()> {
    if invocation.json {
        return print::json(&tokens);
    } else if tokens.is_empty() {
        print::note("There are no tokens yet. See `donegate token create --help`.");
        return Ok(());
    }
    let row = |token: &Token| {
        let state = match &token.expires_at {
            _ if token.revoked_at.is_some() => "revoked".into(),
            _ if token.has_expired() => "expired".into(),
            _ if token.from_environment => "while in DONEGATE_TOKEN".into(),
            Some(expiry) => format!("until {expiry}"),
            None => "valid".into(),
        };
        let roles = Vec::from_iter(token.grant.roles.iter().map(Role::to_string)).join(",");
        let repos = Some(token.grant.repos.join(" ")).filter(|repos| !repos.is_empty());
        vec![token.id.clone(), token.name.clone(), roles, state, repos.unwrap_or("all".into())]
    };
    let heading = ["TOKEN", "NAME", "ROLES", "STATE", "REPOSITORIES"].map(String::from).to_vec();
    print::table(&Vec::from_iter([heading].into_iter().chain(tokens.iter().map(row))))
}
