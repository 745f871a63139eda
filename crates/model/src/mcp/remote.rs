//! The transport for a remote server, over Streamable HTTP.

use std::collections::HashMap;

use donegate_core::settings::McpSettings;
use donegate_host::environment::{Environment, variable};
use donegate_host::http::{self, Route};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use secrecy::SecretString;

use super::{MAX_MESSAGE_BYTES, Reason};

pub(super) fn transport(
    url: &str,
    settings: &McpSettings,
    env: &Environment,
    secrets: &mut Vec<SecretString>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, Reason> {
    let url = http::address("url", url, "http://127.0.0.1:3001/mcp")?;
    let mut headers = HashMap::new();
    for (name, value) in &settings.headers {
        headers.extend([header(name, value)?]);
    }
    for (name, source) in &settings.headers_env {
        let value = variable(env, source).ok_or_else(|| Reason::MissingVariable(source.clone()))?;
        let (secret, value) = http::credential(name, value);
        secrets.push(secret);
        headers.extend([header(name, &value)?]);
    }
    let (proxy, ca_file) = (settings.proxy.as_deref(), settings.ca_file.as_deref());
    let route = Route { url: &url, proxy, ca_file };
    let client = route.client(reqwest::Client::builder(), env, secrets)?;
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers)
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Reason> {
    let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
    let (name, mut value) = parsed.ok_or_else(|| Reason::Header(name.into()))?;
    value.set_sensitive(true);
    Ok((name, value))
}
