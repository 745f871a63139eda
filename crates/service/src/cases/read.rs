//! Reading runs.

use std::collections::BTreeMap;

use donegate_core::context::Manifest;
use donegate_core::run::{Record, RunResult};
use donegate_core::text::one_line;
use donegate_runtime::runs::RunError;
use donegate_store::StoreError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Page, Paging, RunQuery, Table, bad_cursor, require_tree};
use crate::{Caller, Result, Service};

/// A prefix that matches this many runs is ambiguous, whether or not the caller sees them.
const MAX_PREFIX_MATCHES: usize = 64;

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
        let Some(filter) = query.filter(caller)? else {
            return Ok(Page { items: Vec::new(), next: None });
        };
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

    /// A patch for `git apply`. It need not be UTF-8. With `tree`, it is that tree's or none.
    pub(crate) async fn diff(
        &self,
        caller: &Caller,
        run: &str,
        tree: Option<String>,
    ) -> Result<Vec<u8>> {
        let id = self.show(caller, run).await?.run_id;
        self.on_thread(async move |service| {
            let state = service.runs.store.state(&id).await?;
            require_tree(state.result().tree.as_deref(), tree.as_deref())?;
            let (base, changes) = service.runs.files(&state)?;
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
