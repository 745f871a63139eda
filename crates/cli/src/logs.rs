//! Logging for `serve` and `worker`: to standard error, as JSON Lines unless that is a terminal.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

use crate::exit::{Failure, Result};
use crate::invocation::Invocation;

pub(crate) fn start(invocation: &Invocation) -> Result<()> {
    let wanted = invocation.env.get(OsStr::new("DONEGATE_LOG")).filter(|it| !it.is_empty());
    let wanted = wanted.map_or("warn,donegate=info".into(), |it| it.to_string_lossy());
    let filter = EnvFilter::try_new(wanted).map_err(|error| {
        Failure::wrong_call(format!("DONEGATE_LOG: {error}. Write it like `warn,donegate=debug`"))
    })?;
    // A server must keep running after the reader of its log has gone.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    let log = log.with_env_filter(filter).with_writer(io::stderr);
    match io::stderr().is_terminal() && !invocation.json {
        true => log.try_init(),
        false => log.json().flatten_event(true).with_span_list(false).try_init(),
    }
    .map_err(Failure::could_not_run)
}
