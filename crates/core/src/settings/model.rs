use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conversation::Tokens;

/// One model at one endpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// The wire format.
    pub api: Api,
    /// The endpoint, such as `http://127.0.0.1:8080/v1`. The vendor's own unless set.
    pub base_url: Option<String>,
    /// The provider's name for the model. The table's name unless set.
    pub name: String,
    /// The variable that holds the key.
    pub api_key_env: Option<String>,
    /// The model's window in tokens. Looked up for known models.
    pub context_window: Option<u64>,
    /// US dollars per million tokens. Looked up for known models.
    pub price: Option<Price>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    #[default]
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// The input price unless set.
    pub cache_read: Option<f64>,
    /// The input price unless set.
    pub cache_write: Option<f64>,
}

impl Price {
    /// In US dollars.
    pub fn of(&self, tokens: Tokens) -> f64 {
        let micro_dollars = tokens.input as f64 * self.input
            + tokens.cache_read as f64 * self.cache_read.unwrap_or(self.input)
            + tokens.cache_write as f64 * self.cache_write.unwrap_or(self.input)
            + tokens.output as f64 * self.output;
        micro_dollars / 1e6
    }
}
