//! Doing a batch: in this process, or by submitting its tasks to a server.

use std::path::Path;

use donegate_core::run::RunResult;
use donegate_core::settings::Budget;
use donegate_runtime::driver::Watcher;
use donegate_runtime::runs::batch::{Backlog, Bases, BatchOptions, Drivers, LocalDrivers, Outcome};
use donegate_runtime::settings::Sources;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Backend;
use super::Target::{Local, Remote};
use crate::client::Server;
use crate::exit::{Exit, Failure, Result};

impl Backend {
    /// Issues are read on this machine, with this user's token for the forge.
    pub(crate) async fn labelled(&self, label: &str, sources: &Sources) -> Result<Backlog> {
        let runs = self.runs.get_or_try_init(|| self.invocation.runs()).await?;
        Ok(Backlog::labelled(runs, label, sources).await?)
    }

    pub(crate) async fn batch(
        &self,
        backlog: &Backlog,
        options: &BatchOptions<'_>,
        watcher: impl Fn(usize) -> Watcher,
    ) -> Result<Vec<Outcome>> {
        let home: &Path = &self.invocation.home;
        match self.runs().await? {
            Local(runs) => {
                let drivers =
                    LocalDrivers::new(runs, backlog, options.max_cost_usd.is_some(), watcher)?;
                Ok(Box::pin(backlog.work(home, drivers, options)).await?)
            }
            Remote(server) => {
                let drivers = ServerDrivers::new(server, backlog)?;
                Box::pin(backlog.work(home, drivers, options)).await
            }
        }
    }
}

struct ServerDrivers<'a> {
    server: &'a Server,
    tasks: Vec<Value>,
    /// The lock is fair, so the tasks join the server's queue in their order.
    turn: Mutex<()>,
}

impl<'a> ServerDrivers<'a> {
    fn new(server: &'a Server, backlog: &Backlog) -> Result<Self> {
        let mut tasks = Vec::new();
        for task in &backlog.tasks {
            // The server trusts no task, so this machine's trust has nothing to add.
            let mut sent = Sources { task_is_in_suite: false, ..task.sources.clone() }.as_task()?;
            // Only a server's own settings may make a merge request close an issue.
            if backlog.is_of_issues()
                && let Some(Value::Object(deliver)) = sent.get_mut("deliver")
            {
                deliver.remove("closes");
            }
            sent.retain(|_, value| !value.as_object().is_some_and(|table| table.is_empty()));
            tasks.push(Value::Object(sent));
        }
        Ok(Self { server, tasks, turn: Mutex::new(()) })
    }
}

impl Drivers for ServerDrivers<'_> {
    type Error = Failure;

    fn server(&self) -> Option<String> {
        Some(self.server.url.to_string())
    }

    fn repo(&self, task: usize) -> String {
        self.tasks.get(task).and_then(|it| it["repo"].as_str()).unwrap_or_default().into()
    }

    /// Only the server knows whether the task calls a model.
    fn budget(&self, task: usize) -> Option<f64> {
        let own = self.tasks[task]["budget"]["cost_usd"].as_f64();
        Some(own.unwrap_or_else(|| Budget::default().cost_cap()))
    }

    /// A server copies the repository for each run, and shares the copies that are equal.
    async fn share_bases(&mut self, _: &str, _: &[usize], _: &mut Bases) -> Result<()> {
        Ok(())
    }

    async fn find(&self, run: &str) -> Result<Option<RunResult>> {
        let call = self.server.call(Method::GET, &["runs", run])?.idempotent();
        match call.json::<RunResult>().await {
            // The server does not know the run, unless it is the token that it refuses.
            Err(failure) if failure.exit == Exit::WrongCall => {
                self.server.get::<Value>(&["whoami"]).await.map(|_| None)
            }
            found => found.map(Some),
        }
    }

    async fn start(&self, task: usize, key: &str, budget: Option<f64>) -> Result<RunResult> {
        let mut sent = self.tasks[task].clone();
        if let Some(budget) = budget {
            sent["budget"]["cost_usd"] = budget.into();
        }
        let _turn = self.turn.lock().await;
        let call = self.server.call(Method::POST, &["runs"])?.header("Idempotency-Key", key);
        call.body(&sent)?.idempotent().json().await
    }

    /// A run that has not stopped needs nothing from here.
    async fn resume(&self, _: usize, run: &RunResult, budget: Option<f64>) -> Result<RunResult> {
        if run.stop_reason.is_none() {
            return Ok(run.clone());
        }
        let changes = budget.map_or_else(|| json!({}), |it| json!({"budget": {"cost_usd": it}}));
        self.server.post(&["runs", &run.run_id, "resume"], &changes).await
    }
}
