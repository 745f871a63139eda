//! What a person may name in a new task.

use std::collections::BTreeSet;
use std::path::PathBuf;

use donegate_runtime::settings::{self, is_project_top};
use serde::Serialize;

use crate::access::Role;
use crate::{Caller, Result, Service};

const MAX_REPOS: usize = 200;

/// Suggestions only. A task is checked when it is submitted.
#[derive(Serialize)]
pub(crate) struct Choices {
    repos: BTreeSet<String>,
    models: Vec<String>,
    /// The names that serve a release.
    releases: Vec<String>,
}

impl Service {
    pub(crate) async fn choices(&self, caller: &Caller) -> Result<Choices> {
        caller.require(Role::Submit)?;
        let caller = caller.clone();
        self.on_thread(async move |service| {
            let models = Vec::from_iter(settings::load(&service.sources())?.models.into_keys());
            let all = service.control.releases().await?;
            let mut releases = Vec::new();
            for name in BTreeSet::from_iter(all.into_iter().map(|it| it.content.name)) {
                if service.control.rollout(&name).await?.serving().is_some() {
                    releases.push(name);
                }
            }
            Ok(Choices { repos: service.projects(&caller), models, releases })
        })
        .await
    }

    /// The allowed folders that are projects, and the projects directly in them. Blocks its thread.
    fn projects(&self, caller: &Caller) -> BTreeSet<String> {
        let repos = &self.config.repos;
        let tops = repos.prefixes().iter().chain(&caller.grant.repos).map(PathBuf::from);
        let folders = tops.filter(|top| top.is_absolute()).flat_map(|top| {
            let inside = top.read_dir().into_iter().flatten().flatten();
            inside.map(|entry| entry.path()).chain([top])
        });
        let projects = folders.filter(|folder| is_project_top(folder));
        let admitted = projects.filter_map(|it| repos.admit_project(it.to_str()?, caller).ok());
        admitted.take(MAX_REPOS).map(|it| it.to_string_lossy().into_owned()).collect()
    }
}
