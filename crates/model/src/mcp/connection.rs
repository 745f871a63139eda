//! One connection to an MCP server, from the handshake to closing it.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use donegate_core::settings::McpSettings;
use donegate_core::text::one_line;
use donegate_host::environment::Environment;
use donegate_host::http::{redact, root_cause};
use donegate_sandbox::awake::timeout;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientCapabilities, ClientConfig, Implementation,
    ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::IntoTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleClient, ServiceError};
use secrecy::SecretString;
use serde_json::Value;

use super::child::Child;
use super::tools::{OfferedTool, offers};
use super::{MAX_MESSAGE_BYTES, McpError, McpOutput, Reason, remote};

const MAX_PAGES: usize = 100;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const UNKNOWN_OUTCOME: &str = "It may or may not have acted: check before you call it again.";

type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    /// By the name that the model sees.
    pub(super) tools: BTreeMap<String, OfferedTool>,
    pub(super) secrets: Vec<SecretString>,
    service: Service,
    child: Option<Child>,
    timeout: Duration,
}

impl Connection {
    pub(super) async fn open(
        name: String,
        settings: &McpSettings,
        env: &Environment,
    ) -> Result<Self, McpError> {
        let (mut child, mut secrets) = (None, Vec::new());
        let opening = async {
            let service = serve(settings, env, &mut child, &mut secrets).await?;
            let listed = service.list_all_tools_with_max_pages(MAX_PAGES).await;
            let listed = listed.map_err(|error| Reason::Handshake(root_cause(&error)))?;
            Ok((offers(&name, settings, listed.items)?, service))
        };
        let opened = timeout(settings.start_timeout, opening).await;
        match opened.unwrap_or(Err(Reason::Silent(settings.start_timeout))) {
            Ok((tools, service)) => {
                Ok(Self { tools, secrets, service, child, timeout: settings.timeout })
            }
            Err(reason) => {
                let stderr_tail = match child {
                    Some(child) => child.end().await,
                    None => String::new(),
                };
                Err(McpError::new(&name, reason, stderr_tail, &secrets))
            }
        }
    }

    pub(super) async fn call(&self, tool: &str, arguments: Value) -> McpOutput {
        let Value::Object(arguments) = arguments else {
            return McpOutput::error("The arguments must be a JSON object.");
        };
        if self.service.is_transport_closed() {
            return McpOutput::error("The tool's server has stopped. Go on without it.");
        }
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        // Dropping the call tells the server to cancel it.
        let Ok(response) = timeout(self.timeout, self.service.call_tool_once(request)).await else {
            let limit = humantime::format_duration(self.timeout);
            return McpOutput::error(format!(
                "The tool gave no answer in {limit}. {UNKNOWN_OUTCOME}"
            ));
        };
        let cause = |text: &str| one_line(&redact(text, &self.secrets), 1000);
        McpOutput::error(match response {
            Ok(CallToolResponse::Complete(result)) => return McpOutput::of(&result, &self.secrets),
            Ok(_) => "The tool wants a person's input or a background task, and cannot have \
                      either. Go on without it."
                .to_owned(),
            Err(ServiceError::McpError(refusal)) => {
                format!("The server refused the call: {}", cause(&refusal.message))
            }
            Err(ServiceError::ResponseTooLarge { .. }) => {
                let limit = MAX_MESSAGE_BYTES >> 20;
                format!("The tool ran, but its answer is over {limit} MiB. Ask it for less.")
            }
            Err(error) => {
                format!("The call failed: {}. {UNKNOWN_OUTCOME}", cause(&root_cause(&error)))
            }
        })
    }

    pub(super) async fn close(mut self) {
        // A failure does no harm: the process is killed next, and a remote session expires.
        let _ = self.service.close_with_timeout(CLOSE_TIMEOUT).await;
        if let Some(child) = self.child {
            child.end().await;
        }
    }
}

async fn serve(
    settings: &McpSettings,
    env: &Environment,
    child: &mut Option<Child>,
    secrets: &mut Vec<SecretString>,
) -> Result<Service, Reason> {
    match (&settings.command, &settings.url) {
        (Some(command), _) => {
            let (started, (output, input)) = Child::start(command, settings, env, secrets)?;
            *child = Some(started);
            let pipes = AsyncRwTransport::new_client(output, input);
            handshake(pipes.with_max_line_length(MAX_MESSAGE_BYTES)).await
        }
        (None, Some(url)) => handshake(remote::transport(url, settings, env, secrets)?).await,
        (None, None) => Err(Reason::NoTransport),
    }
}

/// Offers the server nothing: no sampling, no roots and no questions to a person.
async fn handshake<E: Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Service, Reason> {
    let identity = Implementation::new("donegate", env!("CARGO_PKG_VERSION"));
    let client = ClientConfig::new(ClientCapabilities::default(), identity);
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    serve_client_with_lifecycle(client, transport, lifecycle).await.map_err(refusal)
}

fn refusal(error: ClientInitializeError) -> Reason {
    match error {
        error if error.is_authorization_required() => Reason::Unauthorized,
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => refusal(*fallback),
        ClientInitializeError::ConnectionClosed(_) => Reason::Handshake("it ended".into()),
        ClientInitializeError::TransportError { error, .. } => {
            Reason::Handshake(root_cause(&error))
        }
        other => Reason::Handshake(other.to_string()),
    }
}
