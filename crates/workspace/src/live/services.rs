//! Starting a sandbox's services, and waiting until they answer.

use std::time::Duration;

use donegate_core::settings::CommandLine;
use donegate_core::text::{clip, readable};
use donegate_ecosystems::Service;
use donegate_sandbox::{Command, Ending, Job, SandboxError};
use tokio::time::Instant;

use super::Workspace;

const POLL: Duration = Duration::from_millis(25);

/// A service that did not get ready.
#[derive(Clone, Debug)]
pub struct ServiceFailure {
    pub name: String,
    /// The rest of a sentence that starts with its name.
    pub why: String,
    pub output: String,
}

/// What came of starting the services since the sandbox's processes last ended.
pub(super) struct Started {
    _jobs: Vec<Job>,
    failure: Option<ServiceFailure>,
}

pub fn command_of(line: &CommandLine) -> Command {
    match line {
        CommandLine::Shell(script) => Command::shell(script),
        CommandLine::Argv(words) => Command::argv(words.clone()),
    }
}

impl Workspace {
    /// Starts the services in order, unless that was done already. It stops at one that fails.
    pub async fn start_services(&self) -> Result<Option<ServiceFailure>, SandboxError> {
        let mut started = self.services.lock().await;
        if started.is_none() {
            let (mut jobs, mut failure) = (Vec::new(), None);
            let mut build = self.config.build.clone();
            for service in &self.config.services {
                // A project's own server may be built. The tests report a build that fails.
                if let Some(build) = build.take_if(|_| service.prepare.is_none())
                    && !self.sandbox.run(build).await?.ending.success()
                {
                    break;
                }
                let job = self.sandbox.spawn(command_of(&service.start).merged()).await?;
                failure = self.wait_for(service, &job).await?;
                jobs.push(job);
                if failure.is_some() {
                    break;
                }
            }
            *started = Some(Started { _jobs: jobs, failure });
        }
        Ok(started.as_ref().and_then(|it| it.failure.clone()))
    }

    /// Ends every process, the services too.
    pub async fn end_processes(&self) -> Result<(), SandboxError> {
        let mut started = self.services.lock().await;
        self.sandbox.end_processes().await?;
        *started = None;
        Ok(())
    }

    /// Makes the presets' data, for a workspace that is to become a base. A failure shows at the start.
    pub async fn prepare_services(&self) -> Result<(), SandboxError> {
        for service in &self.config.services {
            if let Some(prepare) = &service.prepare {
                self.sandbox.run(command_of(prepare).timeout(service.timeout)).await?;
            }
        }
        Ok(())
    }

    async fn wait_for(
        &self,
        service: &Service,
        job: &Job,
    ) -> Result<Option<ServiceFailure>, SandboxError> {
        let (Some(ready), began) = (&service.ready, Instant::now()) else { return Ok(None) };
        loop {
            let left = service.timeout.saturating_sub(began.elapsed());
            let probe =
                self.sandbox.run(command_of(ready).merged().timeout(left.max(POLL))).await?;
            let why = match job.wait(POLL).await {
                _ if probe.ending.success() => return Ok(None),
                Some(ending) if !ending.success() => match ending {
                    Ending::NotStarted(why) => format!("could not be started: {why}"),
                    ending => format!("exited with {}", ending.code()),
                },
                _ if probe.ending.code() == 127 => {
                    "lacks a program that tells if it is ready".into()
                }
                _ if left.is_zero() => "was not ready within its `timeout`".into(),
                // A server may put itself in the background.
                Some(_) => {
                    tokio::time::sleep(POLL).await;
                    continue;
                }
                None => continue,
            };
            let printed = [job.take_output().0.bytes(), probe.stdout.bytes()].concat();
            let output = clip(&self.secrets().redact(&readable(&printed)), 4000);
            return Ok(Some(ServiceFailure { name: service.name.clone(), why, output }));
        }
    }
}
