//! Requests that wait for a person.

use std::path::PathBuf;
use std::time::SystemTime;

use donegate_core::run::{Event, Refused, Resolution, RunResult, Status, Steering, Waiting};
use donegate_core::text::one_line;
use donegate_runtime::runs::{RunError, Steered};
use donegate_runtime::settings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::steer::checked_text;
use super::{Page, Paging, RunQuery};
use crate::access::Role;
use crate::{Caller, Error, Kind, Result, Service};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Approval {
    #[serde(flatten)]
    pub(crate) request: Waiting,
    pub(crate) goal: String,
    pub(crate) repo: PathBuf,
    pub(crate) submitter: Option<String>,
}

#[derive(Debug)]
pub(crate) enum ApprovalAction {
    Approve,
    Deny { reason: Option<String> },
    Answer { text: String },
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub id: String,
    pub run_id: String,
    pub resolution: Resolution,
    /// False for a run from the command line, outside `--allow-repo`: it waits for `donegate resume`.
    pub goes_on: bool,
}

impl Service {
    /// The open requests of the runs that wait, the newest run first. The limit counts runs.
    pub(crate) async fn approvals(
        &self,
        caller: &Caller,
        paging: Paging,
    ) -> Result<Page<Approval>> {
        let Paging { cursor, limit } = paging;
        let query = RunQuery { status: Some(Status::Waiting), cursor, limit, ..Default::default() };
        let (page, now) = (self.list(caller, query).await?, SystemTime::now());
        let items = page.items.iter().flat_map(|run| {
            let open = run.waiting_on.iter().filter(|it| it.expires_at.is_none_or(|at| at > now));
            open.map(|request| Approval {
                request: request.clone(),
                goal: run.goal.clone(),
                repo: run.repo.clone(),
                submitter: run.submitter.clone(),
            })
        });
        Ok(Page { items: items.collect(), next: page.next })
    }

    /// Approving needs the role `approve`. A run's submitter may also deny and answer.
    pub(crate) async fn decide(
        &self,
        caller: &Caller,
        id: &str,
        action: ApprovalAction,
    ) -> Result<Decided> {
        let (run, request) = Waiting::parse_id(id.trim()).ok_or_else(|| {
            let id = one_line(id, 80);
            Kind::NotFound.error(format!("{id:?} is no request. `donegate approvals` lists them"))
        })?;
        let (run, by) = (self.show(caller, run).await?, caller.name.clone());
        if matches!(action, ApprovalAction::Approve) || !caller.steers(&run) {
            caller.require(Role::Approve)?;
        }
        let resolution = match action {
            ApprovalAction::Approve => Resolution::Approved { by },
            ApprovalAction::Answer { text } => {
                Resolution::Answered { by, text: checked_text(text)? }
            }
            ApprovalAction::Deny { reason } => {
                let reason = reason.filter(|it| !it.trim().is_empty()).map(checked_text);
                Resolution::Denied { by, reason: reason.transpose()? }
            }
        };
        if matches!(resolution, Resolution::Approved { .. }) {
            self.refuse_own(caller, &run).await?;
        }
        let is_ours = run.submitter.is_some() || self.config.repos.cover(&run.repo);
        let (run_id, by) = (run.run_id, caller.name.clone());
        self.on_thread(async move |service| {
            if is_ours {
                service.require_rights(&run_id, &[]).await?;
            }
            let steering = Steering::Resolve { request, resolution: resolution.clone() };
            let goes_on = match service.runs.steer(&run_id, steering).await {
                Ok(Steered::Live) => true,
                Ok(Steered::Claimed(log)) => log.close().await.is_active(),
                Err(RunError::Refused(Refused::NoSuchRequest)) => {
                    return Err(too_late(service.resolution_of(&run_id, request).await?));
                }
                Err(error) => return Err(error.into()),
            };
            let is_queued = is_ours && service.runs.adopt(&run_id).await?;
            if is_queued {
                service.wake(&run_id).await;
            }
            let goes_on = goes_on || is_queued;
            let resolution = service.closed_by(&run_id, request, &resolution).await?;
            let id = format!("{run_id}-{request}");
            tracing::info!(run = run_id, request = id, by, "a request was decided");
            Ok(Decided { id, run_id, resolution, goes_on })
        })
        .await
    }

    pub(super) async fn refuse_own(&self, caller: &Caller, run: &RunResult) -> Result<()> {
        let why = "`approvals.forbid_own` is set, and you submitted this run. Ask someone else";
        if self.forbids_own(caller, run).await? { Err(Kind::Forbidden.error(why)) } else { Ok(()) }
    }

    /// Whether `approvals.forbid_own` bars the caller, in the run's or the operator's settings.
    pub(crate) async fn forbids_own(&self, caller: &Caller, run: &RunResult) -> Result<bool> {
        Ok(caller.submitted(run)
            && (self.runs.store.state(&run.run_id).await?.settings.approvals.forbid_own
                || settings::load(&self.sources())?.approvals.forbid_own))
    }

    /// Returns the logged resolution, or a conflict if another person's decision came first.
    async fn closed_by(&self, run: &str, number: u32, own: &Resolution) -> Result<Resolution> {
        use Resolution::{Answered, Approved, Denied};
        // Compare who decided and not the text, which is redacted before it is logged.
        let is_own = |logged: &Resolution| match (logged, own) {
            (Approved { by: a }, Approved { by: b })
            | (Denied { by: a, .. }, Denied { by: b, .. })
            | (Answered { by: a, .. }, Answered { by: b, .. }) => a == b,
            _ => false,
        };
        match self.resolution_of(run, number).await? {
            Some(logged) if is_own(&logged) => Ok(logged),
            other => Err(too_late(other)),
        }
    }

    /// The request's run, and how the request was closed.
    pub(crate) async fn decision(
        &self,
        caller: &Caller,
        id: &str,
    ) -> Result<Option<(String, Resolution)>> {
        let Some((run, number)) = Waiting::parse_id(id.trim()) else { return Ok(None) };
        let run = self.show(caller, run).await?.run_id;
        let resolution = self.resolution_of(&run, number).await?;
        Ok(resolution.map(|it| (run, it)))
    }

    async fn resolution_of(&self, run: &str, number: u32) -> Result<Option<Resolution>> {
        let records = self.runs.store.records(run).await?;
        Ok(records.into_iter().find_map(|record| match record.event {
            Event::RequestClose { request, resolution } if request == number => Some(resolution),
            _ => None,
        }))
    }
}

/// Says who has decided first, and how.
fn too_late(logged: Option<Resolution>) -> Error {
    Kind::Conflict.error(match logged {
        Some(Resolution::Approved { by }) => format!("the request was already approved by {by}"),
        Some(Resolution::Denied { by, .. }) => format!("the request was already denied by {by}"),
        Some(Resolution::Answered { by, .. }) => {
            format!("the request was already answered by {by}")
        }
        Some(Resolution::Expired) => "the request has expired, which denied it".to_owned(),
        Some(Resolution::Withdrawn) => "the run has withdrawn the request".to_owned(),
        None => Refused::NoSuchRequest.to_string(),
    })
}
