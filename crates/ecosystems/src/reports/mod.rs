//! Readers for the report formats that many runners share.

pub(crate) mod journal;
pub mod junit;
mod limits;
pub mod tap;
mod trx;
pub(crate) mod xml;

pub use limits::ReportLimits;

/// Why a report cannot serve as evidence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ReportError(pub String);

#[cfg(test)]
mod tests;
