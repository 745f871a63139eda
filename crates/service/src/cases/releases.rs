//! Releases, and what their names serve. Anyone may read them, and only an operator change them.

use donegate_control::release::{Difference, Release};
use donegate_control::rollout::{Decision, Rollout, Standing};
use donegate_control::{Control, ControlError};
use donegate_runtime::settings::{Flag, Sources};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Page, Paging, Table, require_short_line};
use crate::{Caller, Kind, Result, Service};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseRow {
    pub id: String,
    pub name: String,
    /// `new`, `candidate`, `rejected`, `passed`, `failed`, `canary`, `serving`, `replaced` or `rolled_back`.
    pub state: String,
    pub created_at: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseView {
    #[serde(flatten)]
    #[schemars(with = "Table")]
    pub release: Release,
    pub state: String,
    /// All that was decided about its name, oldest first.
    #[schemars(with = "Vec<Table>")]
    pub decisions: Vec<Decision>,
    /// The canary of its name, if there is one.
    pub canary: Option<CanaryView>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CanaryView {
    pub release: String,
    #[schemars(with = "Table")]
    pub standing: Standing,
}

/// What a name serves.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RolloutView {
    pub name: String,
    pub serving: Option<String>,
    pub canary: Option<CanaryView>,
    /// What this call decided, if anything.
    #[schemars(with = "Option<Table>")]
    pub decision: Option<Decision>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRelease {
    pub name: String,
    /// The release to start from, in place of the operator's settings.
    #[serde(default)]
    pub from: Option<String>,
    /// What a task may set, and `gate` and `canary`.
    #[serde(default)]
    pub settings: Table,
}

impl ReleaseRow {
    pub async fn all(releases: Vec<Release>, control: &Control) -> Result<Vec<Self>, ControlError> {
        let mut rows = Vec::new();
        for Release { id, created_at, content } in releases {
            let state = control.rollout(&content.name).await?.state_of(&id).into();
            rows.push(Self { id, name: content.name, state, created_at });
        }
        Ok(rows)
    }
}

impl ReleaseView {
    pub async fn of(release: Release, control: &Control) -> Result<Self, ControlError> {
        let rollout = control.rollout(&release.content.name).await?;
        let canary = CanaryView::of(&rollout, control).await?;
        let state = rollout.state_of(&release.id).into();
        Ok(Self { release, state, decisions: rollout.decisions, canary })
    }
}

impl CanaryView {
    async fn of(rollout: &Rollout, control: &Control) -> Result<Option<Self>, ControlError> {
        let Some(start) = rollout.canary() else { return Ok(None) };
        let standing = control.standing(rollout, start).await?;
        Ok(Some(Self { release: start.release.clone(), standing }))
    }
}

impl RolloutView {
    pub async fn of(
        name: String,
        decision: Option<Decision>,
        control: &Control,
    ) -> Result<Self, ControlError> {
        let rollout = control.rollout(&name).await?;
        let canary = CanaryView::of(&rollout, control).await?;
        Ok(Self { name, serving: rollout.serving().map(Into::into), canary, decision })
    }
}

impl Service {
    /// Newest first.
    pub(crate) async fn releases(&self, _: &Caller, paging: Paging) -> Result<Page<ReleaseRow>> {
        let page = paging.cut(self.control.releases().await?, |release| &release.id)?;
        Ok(Page { items: ReleaseRow::all(page.items, &self.control).await?, next: page.next })
    }

    /// By an id, the start of one, or a name for what it serves.
    pub(crate) async fn release(&self, _: &Caller, release: &str) -> Result<ReleaseView> {
        Ok(ReleaseView::of(self.find_release(release).await?, &self.control).await?)
    }

    pub(crate) async fn release_diff(
        &self,
        _: &Caller,
        old: &str,
        new: &str,
    ) -> Result<Vec<Difference>> {
        Ok(self.find_release(old).await?.diff(&self.find_release(new).await?))
    }

    /// Every run trusts its release's settings, so those sent over HTTP may only narrow the
    /// operator's.
    pub(crate) async fn create_release(
        &self,
        caller: &Caller,
        new: NewRelease,
    ) -> Result<ReleaseView> {
        caller.require_operator()?;
        let NewRelease { name, from, mut settings } = new;
        let release = match from {
            Some(parent) => Some(self.control.pin(&self.find_release(&parent).await?)?),
            None => None,
        };
        if let Some(suite) = settings.get_mut("gate").and_then(|gate| gate.get_mut("suite")) {
            let folder =
                self.suite(caller, suite.as_str().unwrap_or_default().into()).await?.folder;
            *suite = folder.to_string_lossy().into();
        }
        let judging = ["gate", "canary"].into_iter();
        let flags =
            judging.filter_map(|key| Some(Flag::new("the request", key, settings.remove(key)?)));
        let sources = Sources { flags: flags.collect(), release, ..self.sources() };
        let sources = Sources { sent: Some(settings), ..sources };
        let created =
            self.on_thread(async move |it| Ok(it.control.create(&name, &sources).await?)).await?;
        tracing::info!(release = created.id, by = caller.name, "a release was created");
        Ok(ReleaseView::of(created, &self.control).await?)
    }

    pub(crate) async fn promote(&self, caller: &Caller, release: &str) -> Result<RolloutView> {
        caller.require_operator()?;
        let release = self.find_release(release).await?;
        let decision = self.control.promote(&release, &caller.name).await?;
        Ok(RolloutView::of(release.content.name, decision, &self.control).await?)
    }

    /// An id starts a canary. A name has its canary judged on the runs so far.
    pub(crate) async fn canary(&self, caller: &Caller, release: &str) -> Result<RolloutView> {
        caller.require_operator()?;
        require_short_line("release", release)?;
        if let Some(name) = self.control.known_name(release).await? {
            let decision = self.control.decide_canary(&name).await?;
            return Ok(RolloutView::of(name, decision, &self.control).await?);
        }
        let release = self.find_release(release).await?;
        let decision = self.control.start_canary(&release, &caller.name).await?;
        Ok(RolloutView::of(release.content.name, Some(decision), &self.control).await?)
    }

    pub(crate) async fn rollback(&self, caller: &Caller, name: &str) -> Result<RolloutView> {
        caller.require_operator()?;
        require_short_line("name", name)?;
        let name = self.control.name(name).await.map_err(unknown)?;
        let decision = self.control.rollback(&name, &caller.name).await?;
        Ok(RolloutView::of(name, Some(decision), &self.control).await?)
    }

    pub(super) async fn find_release(&self, wanted: &str) -> Result<Release> {
        require_short_line("release", wanted)?;
        self.control.release(wanted).await.map_err(unknown)
    }
}

/// In a look-up, a wrong call can only mean that the name matched nothing or too much.
pub(super) fn unknown(error: ControlError) -> crate::Error {
    match error {
        ControlError::WrongCall(message) => Kind::NotFound.error(message),
        other => other.into(),
    }
}
