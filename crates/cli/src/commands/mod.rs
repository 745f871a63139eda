//! One file a command. Each has `Args`, whose doc comment is its help, and `execute`.

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;

// Spelt out, because rustfmt does not follow modules that a macro declares.
mod doctor;
mod exec;
mod init;
mod mcp;
mod trust;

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

commands! {
    Doctor => doctor,
    Exec => exec,
    Init => init,
    Mcp => mcp,
    Trust => trust,
}
