use donegate_core::text::one_line;
use donegate_model::mcp::{McpError, McpTool, Servers};
use donegate_runtime::settings;
use serde_json::json;

use crate::arguments::SettingsArgs;
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::print;

/// Connect to the MCP servers in the settings, and list the tools that a run would get
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    settings: SettingsArgs,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let settings = settings::load(&args.settings.sources(invocation, [])?)?;
    let servers = Servers::connect(&settings, &invocation.env).await?;
    let tools = servers.tools();
    servers.close().await;
    if invocation.json {
        let entries = tools.iter().map(|McpTool { definition: tool, harmless }| {
            json!({ "name": tool.name, "harmless": harmless, "description": tool.description })
        });
        print::json(&Vec::from_iter(entries))?;
    } else {
        describe(&tools)?;
    }
    Ok(Exit::Done)
}

fn describe(tools: &[McpTool]) -> Result<()> {
    let Some(width) = tools.iter().map(|tool| tool.definition.name.len()).max() else {
        return print::line("No MCP server offers a tool. Add one under [mcp.NAME].");
    };
    tools.iter().try_for_each(|McpTool { definition: tool, harmless }| {
        let risk = if *harmless { "harmless" } else { "risky" };
        let description = one_line(&tool.description, 60);
        print::line(format_args!("{:width$}  {risk:8}  {description}", tool.name))
    })
}

impl From<McpError> for Failure {
    fn from(error: McpError) -> Self {
        if error.is_wrong_setting() { Self::wrong_call(error) } else { Self::could_not_run(error) }
    }
}
