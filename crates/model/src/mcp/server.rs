//! One MCP server, which is reconnected whenever one of its short-lived secrets is renewed.

use std::collections::BTreeMap;
use std::sync::Arc;

use donegate_core::settings::McpSettings;
use donegate_host::credentials::{Credentials, Minted};
use serde_json::Value;
use tokio::sync::Mutex;

use super::connection::Connection;
use super::tools::OfferedTool;
use super::{McpError, McpOutput, Reason};

pub(super) struct Server {
    name: String,
    settings: McpSettings,
    credentials: Credentials,
    /// As first listed, by the name that the model sees.
    pub(super) tools: BTreeMap<String, OfferedTool>,
    live: Mutex<Option<(Minted, Arc<Connection>)>>,
}

impl Server {
    pub(super) async fn open(
        name: String,
        settings: McpSettings,
        credentials: Credentials,
    ) -> Result<Self, McpError> {
        let server =
            Self { name, settings, credentials, tools: BTreeMap::new(), live: Mutex::default() };
        let tools = server.connection().await?.tools.clone();
        Ok(Self { tools, ..server })
    }

    pub(super) async fn call(&self, tool: &str, arguments: Value) -> McpOutput {
        match self.connection().await {
            Ok(connection) => connection.call(tool, arguments).await,
            Err(error) => McpOutput::error(format!("The tool was not called: {error}")),
        }
    }

    pub(super) async fn close(self) {
        close_if_idle(self.live.into_inner()).await;
    }

    async fn connection(&self) -> Result<Arc<Connection>, McpError> {
        let Self { name, settings, credentials, .. } = self;
        let variables = settings.pass_env.iter().chain(settings.headers_env.values()).collect();
        let minted = credentials.mint(variables).await;
        let minted =
            minted.map_err(|error| McpError::new(name, Reason::Mint(error), String::new(), &[]))?;
        let mut live = self.live.lock().await;
        if let Some((_, connection)) = live.as_ref().filter(|(with, _)| *with == minted) {
            return Ok(connection.clone());
        }
        close_if_idle(live.take()).await;
        let connection =
            Connection::open(name.clone(), settings, &credentials.environment(&minted)).await?;
        credentials.secrets().learn(connection.secrets.clone());
        Ok(live.insert((minted, Arc::new(connection))).1.clone())
    }
}

/// A connection that a call still uses is dropped when that call ends.
async fn close_if_idle(live: Option<(Minted, Arc<Connection>)>) {
    if let Some(connection) = live.and_then(|(_, connection)| Arc::into_inner(connection)) {
        connection.close().await;
    }
}
