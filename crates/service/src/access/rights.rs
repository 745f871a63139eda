//! Whether a run may go on: only while its submitter could send a new task that gets as much.

use std::path::Path;
use std::sync::Arc;

use donegate_control::Control;
use donegate_core::settings::{AgentSettings, Settings};
use donegate_runtime::runs::{RunError, Warrant};
use donegate_runtime::settings::{self, ErrorKind, Flag, SettingsError, Sources};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::withdrawn::{lost_right, lowered_limit, missing_denial};
use super::{Repos, Role, Tokens};
use crate::cases::Table;
use crate::{Error, Result};

pub(crate) struct Rights {
    pub(crate) control: Control,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) repos: Repos,
}

/// Why a run must not go on.
pub(crate) struct Loss {
    pub(crate) reason: String,
    /// It has lost no right, and may only use less.
    pub(crate) is_of_a_limit: bool,
}

impl Loss {
    fn of(cause: impl std::fmt::Display) -> Self {
        let reason = format!(
            "the run may not go on, since {cause}. Submit a new task, or have the operator give \
             that back and then go on with this one"
        );
        Self { reason, is_of_a_limit: false }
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

    /// It blocks. It fails if the operator's own settings cannot be read, which ends no run.
    pub(crate) async fn loss(&self, run: &Settings) -> Result<Option<Loss>> {
        if let Some(loss) = self.tokens.loss(run).await? {
            return Ok(Some(loss));
        }
        let operators = settings::load(&self.sources())?;
        if submitter(run).is_none() {
            // Its task file and flags were trusted, and could widen all but these.
            return Ok(missing_denial(run, &operators).map(Loss::under));
        } else if !self.repos.cover(&run.repo) {
            return Ok(Some(Loss::of("its repository is outside `serve --allow-repo`")));
        }
        let sources = self.like(run).await?;
        let now = match settings::load(&at(&run.repo, run.revision.as_ref(), sources.clone())) {
            // With shared storage, a run needs its source only until it is queued.
            Err(SettingsError { kind: ErrorKind::Unreadable, .. }) => settings::load(&sources),
            loaded => loaded,
        };
        Ok(match now {
            Ok(now) => lost_right(run, &now).map(Loss::under).or_else(|| {
                lowered_limit(run, &now).map(|key| Loss { is_of_a_limit: true, ..Loss::under(key) })
            }),
            Err(error) => Some(Loss::of(format!("a new task like it is refused: {error}"))),
        })
    }

    /// A new task with the run's agent and paths. A release that was rolled back gives way to the
    /// one that serves.
    async fn like(&self, run: &Settings) -> Result<Sources> {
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
        // Loading refuses globs that today's do not cover.
        let sent = Table::from_iter([("policy".into(), json!({"writable": run.policy.writable}))]);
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

/// The name of a token. A run of an eval or from the command line has none.
fn submitter(run: &Settings) -> Option<&str> {
    run.submitter.as_deref().filter(|name| super::tokens::is_name(name))
}

impl Tokens {
    /// Any valid token of the submitter's name will do, so that a secret can be rotated.
    async fn loss(&self, run: &Settings) -> Result<Option<Loss>> {
        let Some(name) = submitter(run) else { return Ok(None) };
        let grants = self.grants_of(name).await?;
        if grants.is_empty() {
            return Ok(Some(Loss::of(format!("the token of `{name}` was revoked or has expired"))));
        }
        for grant in grants {
            if grant.has(Role::Submit) && grant.covers(&run.repo) && grant.admits(run)? {
                return Ok(None);
            }
        }
        Ok(Some(Loss::of(format!("no token of `{name}` allows all that it may do"))))
    }
}

fn verdict(loss: Result<Option<Loss>, Error>) -> Result<Option<String>, RunError> {
    let loss = loss.map_err(|error| RunError::Undecided(error.message))?;
    Ok(loss.map(|loss| loss.reason))
}

impl Warrant for Rights {
    fn withdrawn<'a>(
        &'a self,
        run: &'a Settings,
    ) -> LocalBoxFuture<'a, Result<Option<String>, RunError>> {
        self.loss(run).map(verdict).boxed_local()
    }
}

/// For a worker of a fleet. The server has the operator's settings, and judges by those.
impl Warrant for Tokens {
    fn withdrawn<'a>(
        &'a self,
        run: &'a Settings,
    ) -> LocalBoxFuture<'a, Result<Option<String>, RunError>> {
        self.loss(run).map(verdict).boxed_local()
    }
}
