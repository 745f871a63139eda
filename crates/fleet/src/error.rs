//! Why a process cannot join a fleet, or stay in it.

use std::error::Error;

#[derive(Debug, thiserror::Error)]
pub enum FleetError {
    /// A variable is wrong, and nothing was started.
    #[error("{0}")]
    Setting(String),
    #[error(
        "cannot use Temporal at {place}: {cause}. Check that it is up, and the DONEGATE_TEMPORAL variables"
    )]
    Unreachable { place: String, cause: String },
    #[error(
        "the worker cannot go on: {0}. Check Temporal and DONEGATE_TEMPORAL_NAMESPACE, and start it again"
    )]
    Stopped(String),
}

/// The last cause in a chain. The SDK's outer errors print whole structures.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |it| (*it).source()).last().unwrap_or(error);
    match root.downcast_ref::<temporalio_client::tonic::Status>() {
        Some(status) => format!("{} ({:?})", status.message(), status.code()).trim().into(),
        None => root.to_string(),
    }
}
