//! The same commands, on a server's releases.

use donegate_runtime::settings::Sources;
use donegate_service::cases::{NewRelease, ReleaseView, RolloutView};
use serde_json::json;

use super::{Command, create, diff, gate, list, show, wording};
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::remote::{Begin, Server};

pub(super) async fn execute(
    command: Command,
    server: &Server,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let decide = async |release: &str, verb| {
        let view: RolloutView = server.post(&["releases", release, verb], &json!({})).await?;
        wording::present(&view, invocation)
    };
    match command {
        Command::Create(args) => {
            let (task, flags) = (args.config, args.changes.flags()?);
            let settings = Sources { task, flags, ..invocation.sources() }.as_request()?;
            let new = NewRelease { name: args.name, from: args.from, settings };
            let view: ReleaseView = server.post(&["releases"], &new).await?;
            create::present(&view.release, invocation)
        }
        Command::List(_) => list::present(server.all(&["releases"], None).await?, invocation),
        Command::Show(args) => {
            show::present(&server.get(&["releases", &args.release]).await?, invocation)
        }
        Command::Diff(args) => diff::present(
            server.get(&["releases", &args.old, "diff", &args.new]).await?,
            invocation,
        ),
        Command::Gate(args) => {
            let id = server.get::<ReleaseView>(&["releases", &args.release]).await?.release.id;
            let begin = Begin::Gate { release: id.clone(), alone: args.alone };
            let view = args.conduct.on_server(server, begin).await?;
            let decided = view.gate.ok_or_else(|| {
                Failure::refused("the gate was stopped before its decision. Run it again")
            })?;
            gate::present(&id, &decided, &view.report, &args.conduct, invocation)
        }
        Command::Canary(args) => decide(&args.release, "canary").await,
        Command::Promote(args) => decide(&args.release, "promote").await,
        Command::Rollback(args) => decide(&args.name, "rollback").await,
    }
}
