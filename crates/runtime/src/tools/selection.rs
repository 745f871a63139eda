//! The files that a search or a listing covers.
//!
//! They come from the base and the last snapshot. Walking the live workspace from outside would
//! read ignore files and links that the agent controls.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_workspace::Change;
use globset::GlobBuilder;

use super::{Invocation, OperationError};

#[derive(serde::Deserialize)]
pub(super) struct Selection {
    path: Option<PathBuf>,
    pub(super) glob: Option<String>,
}

impl Selection {
    pub(super) async fn top(&self, call: &Invocation) -> Result<PathBuf, OperationError> {
        let path = self.path.as_deref().filter(|path| !path.as_os_str().is_empty());
        call.workspace().await?.locate(path.unwrap_or(Path::new("."))).await
    }

    /// The matching files, sorted. An ignored file is included only if `path` names it.
    pub(super) async fn files(&self, call: &Invocation) -> Result<Vec<PathBuf>, OperationError> {
        let top = self.top(call).await?;
        let glob = self.glob.as_deref().filter(|glob| !glob.is_empty()).unwrap_or("*");
        let glob = GlobBuilder::new(&format!("**/{}", glob.trim_start_matches("./")))
            .literal_separator(true)
            .build();
        let glob =
            glob.map_err(|error| OperationError::Failed(format!("{error}.")))?.compile_matcher();
        let (base, changes) =
            (call.tools.files.base(call.at.base).await?, call.tools.files.changes(&call.at)?);
        let all = base.files().chain(changes.changes().map(|(path, _)| path));
        let present = all
            .filter(|path| path.starts_with(&top) && changes.get(path) != Some(&Change::Deleted));
        let files: BTreeSet<&Path> = present.filter(|path| glob.is_match(path)).collect();
        if files.is_empty() && call.workspace().await?.sandbox().host_view().open(&top).is_ok() {
            return Ok(vec![top]);
        }
        Ok(files.into_iter().map(Into::into).collect())
    }
}
