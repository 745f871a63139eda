//! Readers for the report formats that many runners share.

pub(crate) mod junit;
mod tally;
pub(crate) mod tap;

pub(crate) use tally::Tally;

/// Why a report is no evidence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ReportError(pub String);

#[cfg(test)]
mod tests;
