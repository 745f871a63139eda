//! `--release`: all that happens before a run and after it. The run itself has only its settings.

use donegate_control::Control;
use donegate_control::rollout::Choice;
use donegate_runtime::settings::Sources;

use crate::commands::release::describe;
use crate::exit::Failure;
use crate::invocation::Invocation;
use crate::print;

#[derive(clap::Args)]
pub(crate) struct ReleaseArgs {
    /// A release's id, or a name for what it serves now
    #[arg(long, value_name = "RELEASE")]
    release: Option<String>,
    /// While the name has a canary, runs with the same key get the same release
    #[arg(long, value_name = "KEY", requires = "release")]
    canary_key: Option<String>,
}

/// The release of a run, if it has one.
pub(crate) struct Chosen(Option<(Control, Choice)>);

impl ReleaseArgs {
    /// As keys of a task for a server, which does the choosing.
    pub(crate) fn into_keys(self) -> impl Iterator<Item = (String, serde_json::Value)> {
        let keys = [("release", self.release), ("canary_key", self.canary_key)].into_iter();
        keys.filter_map(|(key, value)| Some((key.into(), value?.into())))
    }

    /// Puts the release among the `sources`.
    pub(crate) async fn choose(
        &self,
        run: &str,
        sources: &mut Sources,
        invocation: &Invocation,
    ) -> Result<Chosen, Failure> {
        let Some(wanted) = &self.release else { return Ok(Chosen(None)) };
        let control = invocation.control().await?;
        let choice = control.choose(wanted, self.canary_key.as_deref().unwrap_or(run)).await?;
        sources.release = Some(control.pin(&choice.release)?);
        Ok(Chosen(Some((control, choice))))
    }
}

impl Chosen {
    pub(crate) async fn enrol(&self, run: &str) -> Result<(), Failure> {
        let Some((control, choice)) = &self.0 else { return Ok(()) };
        Ok(control.enrol(choice, run).await?)
    }

    /// The run has its result whatever happens here, and the next run looks again.
    pub(crate) async fn tend(&self) {
        let Some((control, choice)) = self.0.as_ref().filter(|(_, it)| it.is_in_canary()) else {
            return;
        };
        match control.tend(&choice.release.content.name).await {
            Ok(None) => {}
            Ok(Some(decision)) => print::note(format_args!("Decided: {}.", describe(&decision))),
            Err(error) => print::note(format_args!("The canary was not judged: {error}")),
        }
    }
}
