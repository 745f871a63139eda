//! The issues that carry a label, in the project that a repository delivers to.

use donegate_core::settings::Delivery;

use super::destination::Destination;
use super::error::Result;
use super::forge::Project;
use super::git::Git;
use crate::execution::RunConfig;

/// The addresses of the open ones, oldest first.
pub(crate) async fn labelled_issues(config: &RunConfig, label: &str) -> Result<Vec<String>> {
    let RunConfig { id, env, settings, .. } = config;
    let git = Git::open(config, id).await?;
    let destination = Destination::of(&git, &settings.deliver, Delivery::MergeRequest, id).await?;
    let project = Project::of(&destination, settings, env)?;
    project.labelled(label).await
}
