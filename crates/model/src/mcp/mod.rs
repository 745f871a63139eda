//! Tools from MCP servers, over standard input and output or Streamable HTTP.
//!
//! A server is the user's own choice, and runs outside the sandbox. All that it sends is untrusted,
//! its claims about its own tools included.

mod child;
mod connection;
mod error;
mod output;
mod remote;
mod server;
#[cfg(test)]
mod tests;
mod tools;

use std::collections::BTreeMap;

use donegate_core::conversation::ToolDefinition;
use donegate_core::settings::Settings;
use donegate_core::text::one_line;
use donegate_host::credentials::Credentials;
use donegate_host::environment::Environment;
use donegate_host::secrets::Secrets;
use futures::future::{join_all, try_join_all};
use serde_json::Value;

pub use error::McpError;
use error::Reason;
pub use output::McpOutput;
use server::Server;

/// OpenAI takes 128 tools, and donegate has some of its own.
const MAX_TOOLS: usize = 100;
/// The most that a server may send in one message.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct McpTool {
    /// Named `server__tool`, in letters that every model API accepts.
    pub definition: ToolDefinition,
    /// The user has declared that a call does not count as a risky action.
    pub harmless: bool,
}

/// The servers of one run. Their programs end when this is dropped, or when the harness dies.
#[derive(Default)]
pub struct Servers {
    connections: BTreeMap<String, Server>,
}

impl Servers {
    /// Starts or reaches every server at once, and lists its tools.
    pub async fn connect(settings: &Settings, env: &Environment) -> Result<Self, McpError> {
        Self::with_credentials(settings, &Credentials::new(settings, env, &Secrets::default()))
            .await
    }

    /// Every secret given to a server is added to those of `credentials`, for redaction.
    pub async fn with_credentials(
        settings: &Settings,
        credentials: &Credentials,
    ) -> Result<Self, McpError> {
        let connect = |(name, server)| Server::open(name, server, credentials.clone());
        let connecting = Vec::from_iter(settings.mcp.clone().into_iter().map(connect));
        let connections = settings.mcp.keys().cloned().zip(try_join_all(connecting).await?);
        let servers = Self { connections: connections.collect() };
        let counts = || servers.connections.iter().map(|(name, c)| (c.tools.len(), name));
        match (counts().map(|(count, _)| count).sum(), counts().max()) {
            (total, Some((_, server))) if total > MAX_TOOLS => {
                Err(McpError::new(server, Reason::TooManyTools(total), String::new(), &[]))
            }
            _ => Ok(servers),
        }
    }

    /// Sorted by name.
    pub fn tools(&self) -> Vec<McpTool> {
        let offers = self.connections.values().flat_map(|connection| connection.tools.values());
        let mut tools = Vec::from_iter(offers.map(|offer| offer.tool.clone()));
        tools.sort_by(|a, b| a.definition.name.cmp(&b.definition.name));
        tools
    }

    /// Calls a tool once. Every failure is an output for the model to read.
    pub async fn call(&self, name: &str, arguments: Value) -> McpOutput {
        let mut connections = self.connections.values();
        match connections.find_map(|c| Some((c, c.tools.get(name)?))) {
            Some((connection, offer)) => connection.call(&offer.own_name, arguments).await,
            None => McpOutput::error(format!(
                "There is no tool `{}`. Use one of those on offer.",
                one_line(name, 80)
            )),
        }
    }

    /// Lets each server finish, and ends those that do not.
    pub async fn close(self) {
        join_all(Vec::from_iter(self.connections.into_values().map(Server::close))).await;
    }
}
