//! Releases, and the evals that measure them.

use donegate_control::eval::{Arm, EvalOptions, Report};
use donegate_control::gate::Gate;
use donegate_control::release::{Difference, Release};
use donegate_runtime::settings::Sources;
use donegate_service::cases::{NewEval, NewRelease, ReleaseRow, ReleaseView, RolloutView};
use serde_json::json;

use super::Backend;
use super::Target::{Local, Remote};
use crate::client::EvalRequest;
use crate::evaluation::{EvalArgs, PlanArgs, pinned};
use crate::exit::{Failure, Result};
use crate::fleet;

pub(crate) enum RolloutStep {
    Canary,
    Promote,
    Rollback,
}

impl Backend {
    /// `from` names the release to start from.
    pub(crate) async fn create_release(
        &self,
        name: String,
        from: Option<String>,
        sources: Sources,
    ) -> Result<Release> {
        match self.control().await? {
            Local(control) => {
                let release = pinned(&control, from.as_deref()).await?;
                Ok(control.create(&name, &Sources { release, ..sources }).await?)
            }
            Remote(server) => {
                let new = NewRelease { name, from, settings: sources.as_request()? };
                Ok(server.post::<ReleaseView>(&["releases"], &new).await?.release)
            }
        }
    }

    pub(crate) async fn releases(&self) -> Result<Vec<ReleaseRow>> {
        match self.control().await? {
            Local(control) => Ok(ReleaseRow::all(control.releases().await?, &control).await?),
            Remote(server) => server.all(&["releases"], None).await,
        }
    }

    pub(crate) async fn release(&self, release: &str) -> Result<ReleaseView> {
        match self.control().await? {
            Local(control) => Ok(ReleaseView::of(control.release(release).await?, &control).await?),
            Remote(server) => server.get(&["releases", release]).await,
        }
    }

    pub(crate) async fn release_diff(&self, old: &str, new: &str) -> Result<Vec<Difference>> {
        match self.control().await? {
            Local(control) => Ok(control.release(old).await?.diff(&control.release(new).await?)),
            Remote(server) => server.get(&["releases", old, "diff", new]).await,
        }
    }

    pub(crate) async fn roll_out(&self, step: RolloutStep, target: &str) -> Result<RolloutView> {
        let (control, by) = match self.control().await? {
            Local(control) => (control, self.invocation.user()),
            Remote(server) => {
                let verb = match step {
                    RolloutStep::Canary => "canary",
                    RolloutStep::Promote => "promote",
                    RolloutStep::Rollback => "rollback",
                };
                return server.post(&["releases", target, verb], &json!({})).await;
            }
        };
        let (decision, name) = match step {
            RolloutStep::Canary => match control.known_name(target).await? {
                Some(name) => (control.decide_canary(&name).await?, name),
                None => {
                    let release = control.release(target).await?;
                    (Some(control.start_canary(&release, &by).await?), release.content.name)
                }
            },
            RolloutStep::Promote => {
                let release = control.release(target).await?;
                (control.promote(&release, &by).await?, release.content.name)
            }
            RolloutStep::Rollback => {
                let name = control.name(target).await?;
                (Some(control.rollback(&name, &by).await?), name)
            }
        };
        Ok(RolloutView::of(name, decision, &control).await?)
    }

    /// Returns the release's id, the gate's decision, and the report that the decision rests on.
    pub(crate) async fn gate(
        &self,
        release: &str,
        alone: bool,
        how: &EvalArgs,
    ) -> Result<(String, Gate, Report)> {
        match self.control().await? {
            Local(control) => {
                let (release, by) = (control.release(release).await?, self.invocation.user());
                let mode = fleet::mode(&control.runs).await?;
                let gated = how.track(async |conduct| {
                    control.gate(mode, &release, EvalOptions { alone, ..conduct }, &by).await
                });
                let (gate, report) = gated.await?;
                Ok((release.id, gate, report))
            }
            Remote(server) => {
                let id = self.release(release).await?.release.id;
                let (request, sent) =
                    (EvalRequest::Gate { release: id.clone() }, how.to_send(alone));
                let view = how.track(async |it| server.evaluate(&request, sent, it).await).await?;
                let gate = view.gate.ok_or_else(|| {
                    Failure::refused("the gate was stopped before its decision. Run it again")
                })?;
                Ok((id, gate, view.report))
            }
        }
    }

    pub(crate) async fn eval(
        &self,
        plan: PlanArgs,
        [release, against]: [Option<String>; 2],
        how: &EvalArgs,
    ) -> Result<Report> {
        match self.control().await? {
            Local(control) => {
                let mode = fleet::mode(&control.runs).await?;
                let arm = |release| Arm { mode: mode.clone(), ..Arm::of(release) };
                let candidate = arm(pinned(&control, release.as_deref()).await?);
                let baseline = pinned(&control, against.as_deref()).await?.map(|it| arm(Some(it)));
                let plan = plan.of(candidate, baseline, &control, &self.invocation)?;
                how.track(async |conduct| control.eval(plan, conduct).await).await
            }
            Remote(server) => {
                let request = EvalRequest::Eval(NewEval {
                    suite: self.invocation.cwd.join(plan.suite).to_string_lossy().into(),
                    release,
                    against,
                    repeat: Some(plan.repeat),
                    seed: plan.seed,
                    tags: plan.tag,
                    conduct: Default::default(),
                });
                let sent = how.to_send(false);
                Ok(how.track(async |it| server.evaluate(&request, sent, it).await).await?.report)
            }
        }
    }
}
