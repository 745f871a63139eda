//! Why a server cannot be used.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use donegate_core::text::{inert, one_line};
use donegate_host::http::{RouteError, redact};
use humantime::format_duration;
use secrecy::SecretString;

use super::MAX_TOOLS;
use super::tools::MAX_SCHEMA_BYTES;
use crate::wire::limits::MAX_DEPTH;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct McpError {
    pub(super) reason: Reason,
    message: String,
}

/// Each message completes a sentence that starts with the server's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum Reason {
    #[error("has no secret: {0}")]
    Mint(donegate_host::credentials::MintError),
    #[error("has nothing to start or reach. Set its `command` or its `url`")]
    NoTransport,
    #[error("needs the variable {0}, which is empty or not set. Export it")]
    MissingVariable(String),
    #[error("cannot be sent the header `{0}`. Check its name, and its value for line breaks")]
    Header(String),
    #[error("cannot be reached: {0}")]
    Route(#[from] RouteError),
    #[error("cannot be started: {} is no folder. Correct its `folder`", .0.display())]
    NoFolder(PathBuf),
    #[error(
        "cannot be started: {program}: {source}. Install the program, give its whole path, \
         or set the server's `folder`"
    )]
    NotStarted { program: String, source: io::Error },
    #[error("gave no answer in {}. Check it by hand, or raise its `start_timeout`", format_duration(*.0))]
    Silent(Duration),
    #[error("refused the credentials. Check its `headers_env`, and the variables named there")]
    Unauthorized,
    #[error("failed to start: {}. Check its `command` or `url` by hand", one_line(.0, 400))]
    Handshake(String),
    #[error("has no tool that matches `{entry}`, which is in its `{key}`. Use one of {known}")]
    UnknownTool { key: &'static str, entry: String, known: String },
    #[error(
        "gives its tool `{0}` a schema of more than {most} KiB. Leave it out with `tools`",
        most = MAX_SCHEMA_BYTES >> 10
    )]
    ToolTooLarge(String),
    #[error(
        "nests the schema of its tool `{0}` more than {MAX_DEPTH} deep. Leave it out with `tools`"
    )]
    ToolTooDeep(String),
    #[error(
        "brings the servers' tools to {0}, and the limit is {MAX_TOOLS}. Choose some with `tools`"
    )]
    TooManyTools(usize),
}

impl McpError {
    /// `stderr_tail` is the end of what the server's process wrote to standard error.
    pub(super) fn new(
        server: &str,
        reason: Reason,
        stderr_tail: String,
        secrets: &[SecretString],
    ) -> Self {
        let reason = match reason {
            Reason::Handshake(cause) => Reason::Handshake(redact(&cause, secrets)),
            other => other,
        };
        let mut message = format!("the MCP server `{server}` {reason}");
        if !stderr_tail.is_empty() && matches!(reason, Reason::Handshake(_) | Reason::Silent(_)) {
            message = format!("{message}. It last wrote:\n{stderr_tail}");
        }
        Self { reason, message: inert(&redact(&message, secrets)) }
    }

    /// Whether the settings or variables are at fault, rather than the server.
    pub fn is_wrong_setting(&self) -> bool {
        !matches!(
            self.reason,
            Reason::NotStarted { .. }
                | Reason::Silent(_)
                | Reason::Unauthorized
                | Reason::Handshake(_)
        )
    }
}
