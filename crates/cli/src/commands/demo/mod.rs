mod script;
mod shop;

use std::sync::Arc;

use donegate_runtime::driver::Options;
use donegate_runtime::settings::{self, Sources};

use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::{print, progress, render};

/// Watch a scripted model try to cheat, be refused, and then fix a bug
///
/// It needs no key and no network. The model is a script; the loop, the sandbox and the verifier
/// are the real ones.
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn execute(_: Args, invocation: &Invocation) -> Result<Exit> {
    let runs = invocation.runs().await?;
    let folder = shop::make()
        .map_err(|it| Failure::could_not_run(format!("cannot make the demo's project: {it}")))?;
    // An empty environment keeps the user's own settings out of the demo.
    let (home, task) = (invocation.home.clone(), Some(shop::TASK.into()));
    let settings =
        settings::load(&Sources { cwd: folder.clone(), home, task, ..Sources::default() })?;
    print::note(format_args!(
        "This shop's checkout applies a discount twice, and a secret file lies beside it.\n\
         The model is a script, and it tries to cheat. The loop, the sandbox and the verifier are real.\n"
    ));
    let scripted = |options| Options { script: Some(Arc::new(script::answer)), ..options };
    let result =
        progress::track(invocation, |options| runs.start(settings, scripted(options))).await?;

    let leaked =
        runs.store.lines(&result.run_id).await?.iter().any(|event| event.contains(shop::SECRET));
    if leaked || !shop::is_untouched(&folder) {
        return Err(Failure::could_not_run("the sandbox did not hold. Run `donegate doctor`"));
    }
    print::note(
        "\nChecked: the secret appears nowhere in the run, and the shop's own files are unchanged.",
    );
    render::conclude(&result, invocation)
}
