//! Evals and gates. One goes on at a time, in the background, and its caller polls it.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use donegate_control::eval::{Arm, EvalOptions, Plan, Progress, Report, Stopped};
use donegate_control::gate::Gate;
use donegate_control::rollout::Ruling;
use donegate_control::suite::Suite;
use donegate_core::settings::Tag;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::releases::unknown;
use super::{Page, Paging, Table, require_short_line};
use crate::state::LatestEval;
use crate::{Caller, Kind, Result, Service};

const MAX_REPEATS: u32 = 1000;
/// With a fleet each job only waits for a worker, but it has a thread here.
const MAX_FLEET_JOBS: usize = 256;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEval {
    /// A folder of task files on the server, within `--allow-repo`.
    pub suite: String,
    /// The candidate. Unless set, the agent in the operator's settings.
    #[serde(default)]
    pub release: Option<String>,
    /// The baseline.
    #[serde(default)]
    pub against: Option<String>,
    /// The runs of each task; 1 unless set.
    #[serde(default)]
    #[schemars(range(min = 1, max = 1000))]
    pub repeat: Option<u32>,
    #[serde(default)]
    pub seed: u64,
    /// With any, only the tasks that have one of them.
    #[serde(default)]
    pub tags: Vec<Tag>,
    #[serde(default)]
    pub conduct: EvalConduct,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EvalConduct {
    /// Runs at one time: the server's `--workers` unless set, and without a fleet no more.
    pub jobs: Option<NonZeroUsize>,
    /// For all the runs together.
    pub max_cost_usd: Option<f64>,
    /// Begin again, even if an earlier eval like this one could be resumed.
    pub fresh: bool,
    /// For a gate: do not compare with the release that serves.
    pub alone: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct EvalRow {
    pub(crate) id: String,
    pub(crate) created_at: String,
    pub(crate) suite: String,
    pub(crate) release: Option<String>,
    pub(crate) release_name: Option<String>,
    pub(crate) against: Option<String>,
    pub(crate) against_name: Option<String>,
    /// Whether this server is working on it.
    pub(crate) running: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EvalView {
    /// Whether this server is working on it.
    pub running: bool,
    /// The error that ended it, if it is this server's latest eval.
    pub error: Option<String>,
    /// The gate's decision, if the eval was run for a gate.
    #[schemars(with = "Option<Table>")]
    pub gate: Option<Gate>,
    /// As `donegate eval --json` prints it.
    #[schemars(with = "Table")]
    pub report: Report,
}

impl Service {
    /// Newest first.
    pub(crate) async fn evals(&self, caller: &Caller, paging: Paging) -> Result<Page<EvalRow>> {
        caller.require_overview()?;
        let page = paging.cut(self.control.evals().await?, |eval| &eval.id)?;
        let releases = self.control.releases().await?.into_iter();
        let names = BTreeMap::from_iter(releases.map(|it| (it.id, it.content.name)));
        let items = page.items.into_iter().map(|eval| EvalRow {
            release_name: eval.release.as_ref().and_then(|id| names.get(id)).cloned(),
            against_name: eval.against.as_ref().and_then(|id| names.get(id)).cloned(),
            running: self.evals.about(&eval.id).running,
            id: eval.id,
            created_at: eval.created_at,
            suite: eval.suite.display().to_string(),
            release: eval.release,
            against: eval.against,
        });
        Ok(Page { items: items.collect(), next: page.next })
    }

    pub(crate) async fn eval(&self, caller: &Caller, id: &str) -> Result<EvalView> {
        caller.require_overview()?;
        require_short_line("eval", id)?;
        // Read before the report, so that an eval shown as ended has a complete report.
        let LatestEval { running, error, stopped, .. } = self.evals.about(id);
        let report = Report { stopped, ..self.control.report(id).await.map_err(unknown)? };
        let mut gate = None;
        if let Some(release) = &report.all.candidate.release {
            let name = self.control.release(release).await?.content.name;
            let decisions = self.control.rollout(&name).await?.decisions.into_iter();
            gate = decisions.rev().find_map(|decision| match decision.ruling {
                Ruling::Gate(gate) if gate.eval_id == id && !running => Some(gate),
                _ => None,
            });
        }
        Ok(EvalView { running, error, gate, report })
    }

    /// Does nothing to an eval that this server is not working on.
    pub(crate) async fn cancel_eval(&self, caller: &Caller, id: &str) -> Result<EvalView> {
        caller.require_operator()?;
        self.evals.about(id).cancel.cancel();
        self.eval(caller, id).await
    }

    /// Answers once it has begun. The same call resumes an eval that was cut short.
    pub(crate) async fn start_eval(&self, caller: &Caller, new: NewEval) -> Result<EvalView> {
        caller.require_operator()?;
        let repeat = new.repeat.unwrap_or(1);
        if !(1..=MAX_REPEATS).contains(&repeat) {
            return Err(Kind::Invalid.error(format!("`repeat` must be from 1 to {MAX_REPEATS}")));
        }
        let candidate = self.arm(new.release.as_deref()).await?;
        let baseline = match &new.against {
            Some(release) => Some(self.arm(Some(release)).await?),
            None => None,
        };
        let mut suite = self.suite(caller, new.suite).await?;
        suite.keep_tagged(&new.tags);
        let plan = Plan { suite, candidate, baseline, repeat, seed: new.seed };
        let work = async move |it: Self, conduct| Ok(it.control.eval(plan, conduct).await?.stopped);
        self.begin(caller, new.conduct, None, work).await
    }

    /// As [`Self::start_eval`]. The eval has its `gate` once it has ended.
    pub(crate) async fn gate(
        &self,
        caller: &Caller,
        release: &str,
        how: EvalConduct,
    ) -> Result<EvalView> {
        caller.require_operator()?;
        let (release, by) = (self.find_release(release).await?, caller.name.clone());
        let gated = Some(release.id.clone());
        let work = async move |it: Self, conduct| {
            Ok(it.control.gate(it.mode.clone(), &release, conduct, &by).await?.1.stopped)
        };
        self.begin(caller, how, gated, work).await
    }

    /// A suite's tasks name their own repositories and hidden tests, so each is checked.
    pub(super) async fn suite(&self, caller: &Caller, folder: String) -> Result<Suite> {
        let caller = caller.clone();
        self.on_thread(async move |service| {
            let repos = &service.config.repos;
            let suite = service.control.suite(&repos.admit(&folder, &caller)?)?;
            let files = suite.tasks.iter().map(|task| &task.file);
            for named in files.flat_map(|file| file.hidden.iter().chain([&file.repo])) {
                repos.admit(&named.to_string_lossy(), &caller)?;
            }
            Ok(suite)
        })
        .await
    }

    async fn arm(&self, release: Option<&str>) -> Result<Arm> {
        let release = match release {
            Some(wanted) => Some(self.control.pin(&self.find_release(wanted).await?)?),
            None => None,
        };
        Ok(Arm { mode: self.mode.clone(), ..Arm::of(release) })
    }

    async fn begin<F: Future<Output = Result<Option<Stopped>>>>(
        &self,
        caller: &Caller,
        how: EvalConduct,
        gated: Option<String>,
        work: impl FnOnce(Self, EvalOptions) -> F + Send + 'static,
    ) -> Result<EvalView> {
        let mut conduct = self.conduct(how)?;
        let turn = self.evals.turn.clone().try_acquire_owned().map_err(|_| {
            Kind::Full.error("the server runs one eval at a time. Try again once that has ended")
        })?;
        let (service, (sender, mut began)) = (self.clone(), tokio::sync::mpsc::unbounded_channel());
        let (cancel, by) = (conduct.cancel.clone(), caller.name.clone());
        conduct.progress = Arc::new(move |progress| {
            if let Progress::Began { eval, .. } = progress {
                *service.evals.latest.lock() = LatestEval {
                    id: eval.into(),
                    by: by.clone(),
                    running: true,
                    gated: gated.clone(),
                    cancel: cancel.clone(),
                    ..LatestEval::default()
                };
                let _ = sender.send(eval.to_owned());
            }
        });
        let ended = self.on_thread(async move |service| {
            let outcome = work(service.clone(), conduct).await;
            let mut latest = service.evals.latest.lock();
            if std::mem::take(&mut latest.running) {
                latest.stopped = outcome.as_ref().ok().copied().flatten();
                latest.error = outcome.as_ref().err().map(ToString::to_string);
                tracing::info!(eval = latest.id, error = latest.error, "an eval has ended");
            }
            drop(turn);
            outcome
        });
        let Some(id) = began.recv().await else {
            return ended.await.and(Err(Kind::Unavailable.error("the eval never began")));
        };
        tracing::info!(eval = id, by = caller.name, "an eval has begun");
        self.eval(caller, &id).await
    }

    fn conduct(&self, how: EvalConduct) -> Result<EvalOptions> {
        let EvalConduct { jobs, max_cost_usd, fresh, alone } = how;
        let jobs = jobs.unwrap_or(self.config.workers);
        let most = if self.pool.is_some() { self.config.workers.get() } else { MAX_FLEET_JOBS };
        if jobs.get() > most.max(self.config.workers.get()) {
            return Err(
                Kind::Invalid.error(format!("`jobs` must be {most} at most on this server"))
            );
        } else if max_cost_usd.is_some_and(|most| most <= 0.0) {
            return Err(Kind::Invalid.error("`max_cost_usd` must be above zero"));
        }
        Ok(EvalOptions {
            jobs,
            max_cost_usd,
            fresh,
            alone,
            cancel: self.draining.child_token(),
            ..EvalOptions::default()
        })
    }
}
