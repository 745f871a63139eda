//! A tool's result as text of bounded size.

use donegate_core::text::clip;
use donegate_host::http::redact;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use secrecy::SecretString;
use serde_json::Value;

const MAX_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct McpOutput {
    pub text: String,
    pub is_error: bool,
}

impl McpOutput {
    pub(super) fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true }
    }

    pub(super) fn of(result: &CallToolResult, secrets: &[SecretString]) -> Self {
        let mut parts = Vec::from_iter(result.content.iter().map(text_of));
        // Servers repeat structured content as text, so it is shown only where they do not.
        if !result.content.iter().any(|block| matches!(block, ContentBlock::Text(_))) {
            parts.extend(result.structured_content.as_ref().map(Value::to_string));
        }
        let text = clip(&redact(&parts.join("\n"), secrets), MAX_OUTPUT_BYTES);
        Self { text, is_error: result.is_error.unwrap_or(false) }
    }
}

fn text_of(block: &ContentBlock) -> String {
    let unshown = |what: &str| format!("[{what}, which is not text and is left out]");
    match block {
        ContentBlock::Text(content) => content.text.clone(),
        ContentBlock::Image(image) => unshown(&image.mime_type),
        ContentBlock::Audio(audio) => unshown(&audio.mime_type),
        ContentBlock::ResourceLink(link) => format!("[{}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents { uri, .. } => unshown(uri),
            _ => unshown("a resource"),
        },
        _ => unshown("content of an unknown kind"),
    }
}
