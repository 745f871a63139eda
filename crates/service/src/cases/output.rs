//! What a live run's outside agent prints.

use donegate_runtime::driver::read_output;

use super::Page;
use crate::{Caller, Result, Service};

impl Service {
    /// Empty unless this machine drives the run.
    pub(crate) async fn output(
        &self,
        caller: &Caller,
        run: &str,
        cursor: Option<String>,
    ) -> Result<Page<String>> {
        let id = self.show(caller, run).await?.run_id;
        Ok(match read_output(&self.runs.home, &id, cursor.as_deref()) {
            Some((items, next)) => Page { items, next: Some(next) },
            None => Page { items: Vec::new(), next: None },
        })
    }
}
