//! The fleet, if `DONEGATE_TEMPORAL` names one and this build has the feature.

use std::sync::Arc;

use donegate_control::eval::{Harness, Mode};
use donegate_runtime::runs::Runs;
use donegate_service::Workers;

use crate::exit::{Failure, Result};

/// Runs an eval's tasks on the fleet if there is one, and otherwise in this process.
pub(crate) async fn mode(runs: &Runs) -> Result<Arc<dyn Mode>> {
    Ok(workers(runs).await?.map_or(Arc::new(Harness), |workers| workers.mode))
}

#[cfg(feature = "fleet")]
pub(crate) async fn workers(runs: &Runs) -> Result<Option<Workers>> {
    let fleet = donegate_fleet::Fleet::connect(runs).await?.map(Arc::new);
    Ok(fleet.map(|fleet| Workers { dispatch: fleet.clone(), mode: fleet }))
}

#[cfg(feature = "fleet")]
impl From<donegate_fleet::FleetError> for Failure {
    fn from(error: donegate_fleet::FleetError) -> Self {
        match error {
            donegate_fleet::FleetError::Setting(_) => Self::wrong_call(error),
            _ => Self::could_not_run(error),
        }
    }
}

#[cfg(not(feature = "fleet"))]
pub(crate) async fn workers(runs: &Runs) -> Result<Option<Workers>> {
    match runs.env.get(std::ffi::OsStr::new("DONEGATE_TEMPORAL")) {
        Some(place) if !place.is_empty() => Err(left_out("DONEGATE_TEMPORAL")),
        _ => Ok(None),
    }
}

#[cfg(not(feature = "fleet"))]
pub(crate) fn left_out(what: &str) -> Failure {
    Failure::wrong_call(format!(
        "{what} needs the `fleet` feature, which this donegate was built without. Install the default build"
    ))
}
