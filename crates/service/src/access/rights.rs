//! A run may continue only while its submitter could submit a new task with the same rights.

use std::path::Path;
use std::sync::Arc;

use donegate_control::Control;
use donegate_core::settings::{AgentSettings, Settings};
use donegate_runtime::runs::{Authorization, RunError};
use donegate_runtime::settings::{self, ErrorKind, Flag, SettingsError, Sources};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::{Map, Value, json};

use super::withdrawn::{lost_right, lowered_limit, missing_denial};
use super::{Repos, Role, Tokens};
use crate::{Error, Result};

pub(crate) struct Rights {
    pub(crate) control: Control,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) repos: Repos,
}

/// Why a run must not go on.
pub(crate) struct LostRight {
    pub(crate) reason: String,
    /// Only a limit, such as a budget, was lowered. No permission was taken away.
    pub(crate) is_lowered_limit: bool,
}

impl LostRight {
    fn of(cause: impl std::fmt::Display) -> Self {
        let reason = format!(
            "the run may not go on, since {cause}. Submit a new task, or have the operator give \
             that back and then go on with this one"
        );
        Self { reason, is_lowered_limit: false }
    }

    fn under(key: &str) -> Self {
        Self::of(format!("it began with more under `{key}` than a new task gets"))
    }
}

impl Rights {
    /// The operator's own settings.
    pub(crate) fn sources(&self) -> Sources {
        let (env, home) = (self.control.runs.env.clone(), self.control.runs.home.clone());
        Sources { env, home, cwd: "/".into(), ..Sources::default() }
    }

    /// Blocks its thread. Unreadable operator settings are an error, and do not stop the run.
    pub(crate) async fn loss(&self, run: &Settings) -> Result<Option<LostRight>> {
        if let Some(loss) = self.tokens.loss(run).await? {
            return Ok(Some(loss));
        }
        let operators = settings::load(&self.sources())?;
        if submitter(run).is_none() {
            // A command-line run's task and flags are trusted, so only these denials bind it.
            return Ok(missing_denial(run, &operators).map(LostRight::under));
        } else if !self.repos.cover(&run.repo) {
            return Ok(Some(LostRight::of("its repository is outside `serve --allow-repo`")));
        }
        let sources = self.equivalent_task(run).await?;
        let now = match settings::load(&at(&run.repo, run.revision.as_ref(), sources.clone())) {
            // With shared storage, a run needs its source only until it is queued.
            Err(SettingsError { kind: ErrorKind::Unreadable, .. }) => settings::load(&sources),
            loaded => loaded,
        };
        Ok(match now {
            Ok(now) => lost_right(run, &now).map(LostRight::under).or_else(|| {
                lowered_limit(run, &now)
                    .map(|key| LostRight { is_lowered_limit: true, ..LostRight::under(key) })
            }),
            Err(error) => Some(LostRight::of(format!("a new task like it is refused: {error}"))),
        })
    }

    /// The sources of a new task with the run's agent and paths. A release that was rolled back is
    /// replaced by the one in service.
    async fn equivalent_task(&self, run: &Settings) -> Result<Sources> {
        let mut release = None;
        if let Some(mark) = &run.release {
            let mut own = self.control.release(&mark.id).await?;
            let rollout = self.control.rollout(&own.content.name).await?;
            if let Some(serving) = rollout.serving().filter(|_| rollout.has_rolled_back(&mark.id)) {
                own = self.control.release(serving).await?;
            }
            release = Some(self.control.pin(&own)?);
        }
        let AgentSettings {
            model, command, preset, fallback_model, small_model, strong_model, ..
        } = &run.agent;
        let agent = json!({
            "model": model, "command": command, "preset": preset,
            "fallback_model": fallback_model, "small_model": small_model, "strong_model": strong_model,
        });
        let flags = [("agent", agent), ("review", json!({"model": run.review.model}))];
        let flags = flags.map(|(key, table)| Flag::new("the run", key, without_nulls(table)));
        // Loading fails if the current `policy.writable` does not cover the run's globs.
        let sent = Map::from_iter([("policy".into(), json!({"writable": run.policy.writable}))]);
        Ok(Sources { release, sent: Some(sent), flags: flags.into(), ..self.sources() })
    }
}

fn at(repo: &Path, revision: Option<&String>, mut sources: Sources) -> Sources {
    sources.flags.extend(revision.map(|it| Flag::new("the run", "revision", it.as_str())));
    Sources { repo: Some(repo.into()), ..sources }
}

fn without_nulls(mut table: Value) -> Value {
    table.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
    table
}

/// The name of the token that submitted the run. Eval runs and command-line runs have none.
fn submitter(run: &Settings) -> Option<&str> {
    run.submitter.as_deref().filter(|name| super::tokens::is_name(name))
}

impl Tokens {
    /// Any valid token of the submitter's name will do, so that a secret can be rotated.
    async fn loss(&self, run: &Settings) -> Result<Option<LostRight>> {
        let Some(name) = submitter(run) else { return Ok(None) };
        let grants = self.grants_of(name).await?;
        if grants.is_empty() {
            return Ok(Some(LostRight::of(format!(
                "the token of `{name}` was revoked or has expired"
            ))));
        }
        for grant in grants {
            if grant.has(Role::Submit) && grant.covers(&run.repo) && grant.admits(run)? {
                return Ok(None);
            }
        }
        Ok(Some(LostRight::of(format!("no token of `{name}` allows all that it may do"))))
    }
}

fn reason_of(loss: Result<Option<LostRight>, Error>) -> Result<Option<String>, RunError> {
    let loss = loss.map_err(|error| RunError::Undecided(error.message))?;
    Ok(loss.map(|loss| loss.reason))
}

impl Authorization for Rights {
    fn withdrawn<'a>(
        &'a self,
        run: &'a Settings,
    ) -> LocalBoxFuture<'a, Result<Option<String>, RunError>> {
        self.loss(run).map(reason_of).boxed_local()
    }
}

/// A fleet's worker checks only the tokens. The server checks the operator's settings.
impl Authorization for Tokens {
    fn withdrawn<'a>(
        &'a self,
        run: &'a Settings,
    ) -> LocalBoxFuture<'a, Result<Option<String>, RunError>> {
        self.loss(run).map(reason_of).boxed_local()
    }
}
