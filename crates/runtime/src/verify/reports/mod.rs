//! Readers for the report formats that many runners share.

pub mod junit;
pub mod tap;

/// Why a report is no evidence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ReportError(pub String);

#[cfg(test)]
mod tests;
