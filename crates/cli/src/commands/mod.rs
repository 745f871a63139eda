//! One file a command. Each has `Args`, whose doc comment is its help, and `execute`.

use donegate_core::run::RunResult;

use crate::backend::{Backend, local_only};
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::render;

// Spelt out, because rustfmt does not follow modules that a macro declares.
mod ablate;
mod accept;
mod answer;
mod apply;
mod approvals;
mod approve;
mod batch;
mod cancel;
mod check;
mod checkout;
mod context;
mod copy_store;
mod deliver;
mod demo;
mod deny;
mod diff;
mod doctor;
mod eval;
mod exec;
mod export;
mod failures;
mod follow_up;
mod forget;
mod fork;
mod gc;
mod generate;
pub(crate) mod hook;
mod improve;
mod init;
mod list;
mod mcp;
mod rebase;
mod recheck;
mod release;
mod replay;
mod resolve;
mod resume;
mod run;
mod serve;
mod show;
mod status;
mod tasks;
mod token;
mod trace;
mod trust;
mod watch;
mod worker;

/// Runs a coding agent in a sandbox, and accepts its work only on evidence.
#[derive(clap::Parser)]
#[command(name = "donegate", version, after_help = crate::exit::HELP)]
pub(crate) struct Cli {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Use this server, with the token in DONEGATE_TOKEN [default: DONEGATE_SERVER]
    #[arg(long, global = true, value_name = "URL")]
    pub(crate) server: Option<String>,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

macro_rules! commands {
    ($($variant:ident => $module:ident, $prepare:path;)*) => {
        #[derive(clap::Subcommand)]
        pub(crate) enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            pub(crate) async fn execute(self, invocation: Invocation) -> Result<Exit> {
                match self {
                    $(Self::$variant(args) => $module::execute(args, &$prepare(invocation)?).await,)*
                }
            }
        }
    };
}

// `help.rs` groups them. The last column says whether the command also works against a server.
// `generate` ignores the server, because shells run it at start-up whatever variables are set.
// So does `hook`, which agents run.
commands! {
    Run => run, Backend::choose;
    Check => check, local_only;
    Hook => hook, Ok::<_, Failure>;
    Batch => batch, Backend::choose;
    Status => status, Backend::choose;
    Watch => watch, Backend::choose;
    List => list, Backend::choose;
    Show => show, Backend::choose;
    Diff => diff, Backend::choose;
    Accept => accept, Backend::choose;
    Recheck => recheck, Backend::choose;
    Apply => apply, Backend::choose;
    Rebase => rebase, local_only;
    Deliver => deliver, local_only;
    Checkout => checkout, Backend::choose;
    Export => export, Backend::choose;
    Trace => trace, Backend::choose;
    Context => context, Backend::choose;
    Resume => resume, Backend::choose;
    Continue => follow_up, Backend::choose;
    Cancel => cancel, Backend::choose;
    Fork => fork, Backend::choose;
    Replay => replay, local_only;
    Approvals => approvals, Backend::choose;
    Approve => approve, Backend::choose;
    Deny => deny, Backend::choose;
    Answer => answer, Backend::choose;
    Release => release, Backend::choose;
    Eval => eval, Backend::choose;
    Ablate => ablate, local_only;
    Tasks => tasks, local_only;
    Failures => failures, local_only;
    Improve => improve, local_only;
    Serve => serve, local_only;
    Token => token, Backend::choose;
    Demo => demo, local_only;
    Init => init, local_only;
    Doctor => doctor, local_only;
    Trust => trust, local_only;
    Exec => exec, local_only;
    Mcp => mcp, local_only;
    Gc => gc, local_only;
    Forget => forget, local_only;
    CopyStore => copy_store, local_only;
    Worker => worker, local_only;
    Generate => generate, Ok::<_, Failure>;
}

/// Prints the result of a run that a command drove, and returns the exit status for it.
fn conclude(result: &RunResult, backend: &Backend) -> Result<Exit> {
    render::conclude(result, &backend.invocation).inspect(|_| backend.remind_of_server_flag())
}
