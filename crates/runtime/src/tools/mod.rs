//! The built-in agent's tools. To add one, add a file with `spec`, `Args` and `run`, and name it
//! in `tools!`.

mod edit_file;
mod list_files;
mod load_skill;
mod output;
mod polling;
mod read_file;
mod read_output;
mod run_command;
mod run_tests;
mod search;
mod selection;
mod splice;
mod wait;
mod write_file;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use donegate_core::agent::{Access, CallRef, Performed, ToolSpec, move_names};
use donegate_core::context::Piece;
use donegate_core::digest::Digest;
use donegate_core::run::{Input, Settled, State};
use donegate_core::settings::Settings;
use donegate_model::mcp::Servers;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::execution::{
    AgentWorkspace, Checkpoint, ExecutionError, LazyWorkspace, OperationError, Result, RunConfig,
    RunFiles,
};
use crate::survey;

type Outcome = Result<Performed, OperationError>;

macro_rules! tools {
    ($($tool:ident),*) => {
        pub(crate) fn specs(settings: &Settings) -> Vec<ToolSpec> {
            vec![$($tool::spec(settings)),*]
        }

        pub(crate) fn is_built_in(name: &str) -> bool {
            [$(stringify!($tool)),*].contains(&name) || move_names().iter().any(|it| it == name)
        }

        async fn run(call: &Invocation) -> Outcome {
            match call.tool.as_str() {
                $(stringify!($tool) => {
                    let spec = $tool::spec(&call.tools.config.settings);
                    let outcome = $tool::run(call.parse(&spec)?, call).await;
                    with_note(outcome, spec.unknown_arguments(&call.arguments))
                })*
                _ => call.ask_server().await,
            }
        }
    };
}

tools!(
    read_file,
    search,
    list_files,
    edit_file,
    write_file,
    run_command,
    wait,
    run_tests,
    read_output,
    load_skill
);

/// What the tool calls of one run share.
pub(crate) struct Tools {
    config: Arc<RunConfig>,
    files: Arc<RunFiles>,
    workspace: Arc<LazyWorkspace>,
    servers: OnceCell<Servers>,
}

impl Tools {
    pub(crate) fn new(workspace: Arc<LazyWorkspace>) -> Arc<Self> {
        let (config, files) = (workspace.files.config.clone(), workspace.files.clone());
        Arc::new(Self { config, files, workspace, servers: OnceCell::new() })
    }

    /// Connects to the MCP servers at first use.
    pub(crate) async fn servers(&self) -> Result<&Servers> {
        let connect = || Servers::with_credentials(&self.config.settings, &self.config.credentials);
        Ok(self.servers.get_or_try_init(connect).await?)
    }

    pub(crate) async fn close(self: Arc<Self>) {
        if let Some(servers) = Arc::into_inner(self).and_then(|tools| tools.servers.into_inner()) {
            servers.close().await;
        }
    }
}

/// One tool call that policy has allowed.
pub(crate) struct Invocation {
    tools: Arc<Tools>,
    at: Checkpoint,
    id: CallRef,
    tool: String,
    access: Access,
    arguments: Value,
    /// The most bytes of data that its result may hold.
    limit: usize,
    outputs: BTreeMap<u32, Digest>,
}

impl Invocation {
    pub(crate) fn of(tools: Arc<Tools>, state: &State, id: CallRef) -> Result<Self> {
        let at = Checkpoint::of(state)?;
        let (tool, access, arguments) =
            state.call(id).ok_or(ExecutionError::Missing("such call"))?;
        let (limit, outputs) = (state.output_limit(id.thread), state.agent.outputs.clone());
        Ok(Self { tools, at, id, tool: tool.into(), access, arguments, limit, outputs })
    }

    pub(crate) async fn perform(self) -> Result<Input> {
        let failed = |text| Performed { text, is_error: true, ..Performed::default() };
        let mut settled = Settled::default();
        let output = match run(&self).await {
            Ok(output) => output,
            Err(OperationError::Failed(text)) => failed(text),
            Err(OperationError::Refused(reason)) => {
                settled.refusals.push(reason);
                failed("Refused.".into())
            }
            Err(OperationError::Fatal(error)) => return Err(error),
        };
        if self.access == Access::Write && settled.refusals.is_empty() {
            let workspace = self.workspace().await?;
            settled = self.tools.workspace.save(&self.at).await?;
            let refusals = output.data.iter().flat_map(|it| workspace.inner.refusals_in(it));
            settled.refusals.extend(refusals);
        }
        let rules = self.rules_for(&output, &settled).await?;
        Ok(Input::ToolEnded { call: self.id, output, settled, rules })
    }

    fn parse<T: DeserializeOwned>(&self, spec: &ToolSpec) -> Result<T, OperationError> {
        serde_path_to_error::deserialize(&self.arguments).map_err(|error| {
            let unknown = spec.unknown_arguments(&self.arguments).unwrap_or_default();
            let text = format!("{}\n{unknown}", spec.wrong_arguments(&self.arguments, error));
            OperationError::Failed(text.trim_end().into())
        })
    }

    async fn workspace(&self) -> Result<Arc<AgentWorkspace>> {
        self.tools.workspace.open(&self.at).await
    }

    /// The rule files of the folders that the call touched.
    async fn rules_for(&self, output: &Performed, settled: &Settled) -> Result<Vec<Piece>> {
        let changed = settled.change.iter().flat_map(|change| &change.changed);
        let mut touched: Vec<PathBuf> = output.file.iter().chain(changed).map(Into::into).collect();
        touched.dedup_by(|one, other| one.parent() == other.parent());
        let mut rules = BTreeMap::new();
        for path in touched {
            let found = survey::nested_rules(&self.tools.files.base(self.at.base).await?, &path)?;
            rules.extend(found.into_iter().map(|file| (file.path, file.text)));
        }
        Ok(rules.iter().map(|(path, text)| Piece::rules(path, text)).collect())
    }

    async fn ask_server(&self) -> Outcome {
        let answer = self.tools.servers().await?.call(&self.tool, self.arguments.clone()).await;
        self.printed(String::new(), &answer.text, answer.is_error)
    }
}

fn with_note(outcome: Outcome, note: Option<String>) -> Outcome {
    let Some(note) = note else { return outcome };
    match outcome {
        Ok(output) => Ok(Performed { text: format!("{}\n{note}", output.text), ..output }),
        Err(OperationError::Failed(text)) => Err(OperationError::Failed(format!("{text}\n{note}"))),
        Err(other) => Err(other),
    }
}

fn reply(text: impl Into<String>) -> Performed {
    Performed { text: text.into(), ..Performed::default() }
}
