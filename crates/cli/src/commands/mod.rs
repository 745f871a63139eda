//! One file a command. Each has `Args`, whose doc comment is its help, and `execute`.

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;

// Spelt out, because rustfmt does not follow modules that a macro declares.
mod ablate;
mod answer;
mod apply;
mod approvals;
mod approve;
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
mod improve;
mod init;
mod list;
mod mcp;
pub(crate) mod release;
mod replay;
mod resume;
mod run;
mod serve;
mod show;
mod tasks;
mod token;
mod trace;
mod trust;
mod worker;

macro_rules! commands {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub(crate) enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            pub(crate) async fn execute(self, invocation: &Invocation) -> Result<Exit, Failure> {
                match self {
                    $(Self::$variant(args) => $module::execute(args, invocation).await,)*
                }
            }
        }
    };
}

// In the order of the help.
commands! {
    Run => run,
    Check => check,
    List => list,
    Show => show,
    Diff => diff,
    Apply => apply,
    Deliver => deliver,
    Checkout => checkout,
    Export => export,
    Trace => trace,
    Context => context,
    Resume => resume,
    Continue => follow_up,
    Cancel => cancel,
    Fork => fork,
    Replay => replay,
    Approvals => approvals,
    Approve => approve,
    Deny => deny,
    Answer => answer,
    Release => release,
    Eval => eval,
    Ablate => ablate,
    Tasks => tasks,
    Failures => failures,
    Improve => improve,
    Serve => serve,
    Token => token,
    Demo => demo,
    Init => init,
    Doctor => doctor,
    Trust => trust,
    Exec => exec,
    Mcp => mcp,
    Gc => gc,
    Forget => forget,
    CopyStore => copy_store,
    Worker => worker,
    Generate => generate,
}
