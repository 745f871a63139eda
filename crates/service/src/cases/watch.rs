//! Watching a label on a forge, and answering each issue that has it with one run.

use std::path::PathBuf;
use std::time::Duration;

use donegate_core::digest::Digest;
use donegate_core::settings::Settings;
use donegate_runtime::delivery::issue_flags;
use donegate_runtime::runs::RunError;
use donegate_runtime::settings::{self, Flag, Sources};

use crate::{Kind, Result, Service};

/// The submitter of these runs. No token can have this name.
const SUBMITTER: &str = "(label)";

/// The issues that a server answers.
#[derive(Clone)]
pub struct Watch {
    /// An absolute folder, or a git address.
    pub repo: PathBuf,
    pub label: String,
    pub every: Duration,
}

impl Service {
    /// Refuses a watch whose runs could never begin, before any issue has used up its one run.
    pub fn check_watch(&self, watch: &Watch) -> Result<()> {
        self.watched_settings(watch).map(drop)
    }

    /// Returns once the server is stopping.
    pub async fn watch_label(self, watch: Watch) {
        while !self.draining.is_cancelled() {
            let own = watch.clone();
            let look = self.on_thread(async move |service| service.answer_issues(&own).await);
            if let Err(error) = look.await {
                let repo = watch.repo.display().to_string();
                tracing::warn!(repo, cause = %error, "the labelled issues could not be read");
            }
            self.draining.run_until_cancelled(tokio::time::sleep(watch.every)).await;
        }
    }

    /// Read at each look, so that an address is fetched again and the operator's edits count.
    fn watched_settings(&self, watch: &Watch) -> Result<Settings> {
        let flags = vec![
            Flag::new("--watch", "goal", "An issue"),
            Flag::new("--watch", "deliver.to", vec!["merge_request"]),
        ];
        let sources = Sources { repo: Some(watch.repo.clone()), flags, ..self.sources() };
        let settings = settings::load(&sources)?;
        if !self.config.repos.cover(&settings.repo) {
            let repo = settings.repo.display();
            return Err(Kind::Forbidden.error(format!("{repo} is outside --allow-repo. Add it")));
        } else if !settings.deliver.branch.contains("{run}") {
            let advice = "each issue needs a branch of its own. Put {run} in `deliver.branch`";
            return Err(Kind::Invalid.error(advice));
        }
        settings::ready_to_run(&settings)?;
        Ok(settings)
    }

    /// Blocks its thread.
    async fn answer_issues(&self, watch: &Watch) -> Result<()> {
        let settings = self.watched_settings(watch)?;
        for issue in self.runs.labelled_issues(&watch.label, &settings).await? {
            // One issue that cannot be read must not hold up the others.
            match self.answer_issue(&issue, &settings).await {
                Ok(()) => {}
                Err(error) if error.kind == Kind::Full || self.draining.is_cancelled() => break,
                Err(error) => tracing::warn!(issue, cause = %error, "an issue has no run yet"),
            }
        }
        Ok(())
    }

    /// The run's id comes from the issue's address, so neither a crash nor a second server on this
    /// store can make two. The row in `submissions` outlives a run that is forgotten.
    async fn answer_issue(&self, issue: &str, settings: &Settings) -> Result<()> {
        let digest = Digest::of(issue.to_lowercase());
        let (key, id) = (digest.to_string(), digest.short());
        let known = "SELECT run FROM submissions WHERE submitter = $1 AND key = $2";
        let known = sqlx::query_scalar::<_, String>(known).bind(SUBMITTER).bind(&key);
        if known.fetch_optional(self.database.pool()).await?.is_some() {
            return Ok(());
        }
        if self.runs.store.lines_after(&id, 0, 1).await?.is_empty() {
            let (_slot, env) = (self.queue_slot().await?, &self.runs.env);
            let flags = issue_flags(issue, settings, env).await.map_err(RunError::from)?;
            let mut settings = settings::amend(settings, &flags, env)?;
            settings.submitter = Some(SUBMITTER.into());
            self.runs.submit(&id, settings).await?;
            tracing::info!(run = id, issue, "an issue got its run");
            self.metrics.submitted.inc();
            self.wake(&id).await;
        }
        let insert = "INSERT INTO submissions VALUES ($1, $2, '', $3) ON CONFLICT DO NOTHING";
        let insert = sqlx::query(insert).bind(SUBMITTER).bind(&key).bind(&id);
        Ok(insert.execute(self.database.pool()).await.map(drop)?)
    }
}
