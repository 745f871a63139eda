//! Reading runs.

use std::collections::BTreeMap;
use std::path::Path;

use donegate_core::context::Manifest;
use donegate_core::run::{Record, RunResult, Status};
use donegate_core::text::one_line;
use donegate_runtime::runs::RunError;
use donegate_store::{Filter, StoreError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Page, Paging, Table, bad_cursor};
use crate::{Caller, Result, Service};

/// A prefix that matches this many runs is ambiguous, whether or not the caller sees them.
const MAX_PREFIX_MATCHES: usize = 64;

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct RunQuery {
    /// `verified`, `needs_review`, `accepted`, `failed`, `waiting`, `running`, `interrupted`, `cancelled` or `error`.
    #[param(value_type = Option<String>, pattern = "^(verified|needs_review|accepted|failed|waiting|running|interrupted|cancelled|error)$")]
    pub(crate) status: Option<Status>,
    /// A repository, or a folder of them.
    pub(crate) repo: Option<String>,
    /// The name of a token.
    pub(crate) submitter: Option<String>,
    /// The `next` of the page before.
    pub(crate) cursor: Option<String>,
    /// 50 unless set.
    #[param(minimum = 1, maximum = 200)]
    pub(crate) limit: Option<u32>,
}

/// What the model saw at one step.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Context {
    #[schemars(with = "Table")]
    pub manifest: Manifest,
    /// The body that was sent.
    pub request: Value,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub run_id: String,
    /// The files that `donegate export` writes, by name, except the patch.
    pub files: BTreeMap<String, String>,
}

impl Service {
    /// Newest first.
    pub(crate) async fn list(&self, caller: &Caller, query: RunQuery) -> Result<Page<RunResult>> {
        let RunQuery { status, repo, submitter, cursor, limit } = query;
        let limit = Paging { cursor: None, limit }.size()?;
        let (own, nothing) = (&caller.name, Page { items: Vec::new(), next: None });
        let submitter = match submitter.map(|name| name.trim().to_lowercase()) {
            wanted if caller.sees_others() => wanted,
            Some(other) if other != *own => return Ok(nothing),
            _ => Some(own.clone()),
        };
        let mut repos = caller.grant.repos.clone();
        match repo {
            Some(wanted) if caller.grant.covers(Path::new(&wanted)) => repos = vec![wanted],
            Some(wanted) => {
                repos.retain(|own| Path::new(own).starts_with(&wanted));
                if repos.is_empty() {
                    return Ok(nothing);
                }
            }
            None => {}
        }
        let filter = Filter { status, repos, submitter, before: cursor, limit };
        let page = self.runs.store.page(&filter).await?;
        for error in &page.unreadable {
            tracing::error!(cause = %error, "a run is left out of a list");
        }
        let mut items = Vec::new();
        for run in page.results {
            if self.sees(caller, &run).await? {
                items.push(run);
            }
        }
        Ok(Page { items, next: page.next })
    }

    /// Any part of a run may quote any file that the run could read. So a token that hides files
    /// sees only the runs that hid them too, which is fixed when a run begins.
    async fn sees(&self, caller: &Caller, run: &RunResult) -> Result<bool> {
        let hidden = &caller.grant.hidden;
        if !caller.reaches(run) || hidden.is_empty() {
            return Ok(caller.reaches(run));
        }
        match self.runs.store.first_settings(&run.run_id).await {
            Ok(settings) => Ok(hidden.iter().all(|glob| settings.policy.hidden.contains(glob))),
            Err(StoreError::Damaged { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    async fn newest(&self, caller: &Caller, submitter: Option<&str>) -> Result<Option<RunResult>> {
        let submitter = submitter.map(Into::into);
        let mut query = RunQuery { submitter, limit: Some(1), ..RunQuery::default() };
        loop {
            let Page { items, next } = self.list(caller, query.clone()).await?;
            if !items.is_empty() || next.is_none() {
                return Ok(items.into_iter().next());
            }
            (query.cursor, query.limit) = (next, None);
        }
    }

    pub(crate) async fn show(&self, caller: &Caller, run: &str) -> Result<RunResult> {
        let seen = match run.trim().to_lowercase().as_str() {
            "last" => match self.newest(caller, Some(&caller.name)).await? {
                None => self.newest(caller, None).await?,
                own => own,
            },
            start => self.seen_from(caller, start).await?.pop(),
        };
        seen.ok_or_else(|| StoreError::UnknownRun(one_line(run, 80)).into())
    }

    /// Finds at most one run. Runs that the caller cannot see do not make a prefix ambiguous.
    async fn seen_from(&self, caller: &Caller, start: &str) -> Result<Vec<RunResult>> {
        let (ids, mut seen) =
            (self.runs.store.ids_from(start, MAX_PREFIX_MATCHES).await?, Vec::new());
        for id in &ids {
            let run = self.runs.store.result(id).await?;
            if self.sees(caller, &run).await? {
                seen.push(run);
            }
            if seen.len() > 1 || ids.len() == MAX_PREFIX_MATCHES {
                return Err(StoreError::Ambiguous(start.into()).into());
            }
        }
        Ok(seen)
    }

    /// Oldest first. The cursor is the `seq` of the last event that the caller has.
    pub(crate) async fn events(
        &self,
        caller: &Caller,
        run: &str,
        paging: Paging,
    ) -> Result<Page<Value>> {
        let (id, size) = (self.show(caller, run).await?.run_id, paging.size()?);
        let after =
            paging.cursor.map_or(Ok(0), |it| it.parse::<u32>()).map_err(|_| bad_cursor())?;
        let lines = self.runs.store.lines_after(&id, after.into(), size + 1).await?;
        let next = (lines.len() > size).then(|| (after as usize + size).to_string());
        let items = lines.iter().take(size).map(|line| serde_json::from_str(line));
        Ok(Page { items: items.collect::<Result<_, _>>()?, next })
    }

    pub(crate) async fn records(&self, caller: &Caller, run: &str) -> Result<Vec<Record>> {
        Ok(self.runs.store.records(&self.show(caller, run).await?.run_id).await?)
    }

    /// A patch for `git apply`. It need not be UTF-8.
    pub(crate) async fn diff(&self, caller: &Caller, run: &str) -> Result<Vec<u8>> {
        let id = self.show(caller, run).await?.run_id;
        self.on_thread(async move |service| {
            let (base, changes) = service.runs.files(&service.runs.store.state(&id).await?)?;
            let mut patch = Vec::new();
            base.diff(&changes, &mut patch).map_err(RunError::from)?;
            Ok(patch)
        })
        .await
    }

    pub(crate) async fn evidence(&self, caller: &Caller, run: &str) -> Result<Evidence> {
        let (run_id, is_operator) = (self.show(caller, run).await?.run_id, caller.is_operator());
        self.on_thread(async move |service| {
            let files = service.runs.evidence(&run_id).await?.into_iter();
            // Reports of hidden tests quote them, and a later task could be written to fit.
            let texts = files.filter(|(name, _)| {
                name != "change.patch" && (is_operator || !name.starts_with("reports/hidden"))
            });
            let files = texts.map(|(name, text)| (name, String::from_utf8_lossy(&text).into()));
            Ok(Evidence { run_id, files: files.collect() })
        })
        .await
    }

    /// Steps count from 1.
    pub(crate) async fn context(&self, caller: &Caller, run: &str, step: u32) -> Result<Context> {
        let id = self.show(caller, run).await?.run_id;
        self.on_thread(async move |service| {
            let (manifest, request) = service.runs.context(&id, step).await?;
            Ok(Context { manifest, request })
        })
        .await
    }
}
