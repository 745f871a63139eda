//! The files that a search or a listing covers.
//!
//! They come from the base and the last snapshot. Walking the live workspace from outside would
//! read ignore files and links that the agent controls.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_workspace::Change;
use globset::GlobBuilder;

use super::{Call, DeskError};

#[derive(serde::Deserialize)]
pub(super) struct Selection {
    path: Option<PathBuf>,
    pub(super) glob: Option<String>,
}

impl Selection {
    pub(super) async fn top(&self, call: &Call) -> Result<PathBuf, DeskError> {
        let path = self.path.as_deref().filter(|path| !path.as_os_str().is_empty());
        call.desk().await?.locate(path.unwrap_or(Path::new("."))).await
    }

    /// Sorted, and without ignored files unless one is named.
    pub(super) async fn files(&self, call: &Call) -> Result<Vec<PathBuf>, DeskError> {
        let top = self.top(call).await?;
        let glob = self.glob.as_deref().filter(|glob| !glob.is_empty()).unwrap_or("*");
        let glob = GlobBuilder::new(&format!("**/{}", glob.trim_start_matches("./")))
            .literal_separator(true)
            .build();
        let glob = glob.map_err(|error| DeskError::Failed(format!("{error}.")))?.compile_matcher();
        let (base, tree) = (call.bench.base(call.facts.base).await?, call.bench.tree(&call.facts)?);
        let all = base.files().chain(tree.changes().map(|(path, _)| path));
        let present =
            all.filter(|path| path.starts_with(&top) && tree.get(path) != Some(&Change::Deleted));
        let files: BTreeSet<&Path> = present.filter(|path| glob.is_match(path)).collect();
        if files.is_empty() && call.desk().await?.sandbox().host_view().open(&top).is_ok() {
            return Ok(vec![top]);
        }
        Ok(files.into_iter().map(Into::into).collect())
    }
}
