use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Settings;
use crate::conversation::{Api, Tokens};

/// One model at one endpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// The wire format. Unless set, it follows from the model's name and address.
    #[schemars(transform = without_default)]
    pub api: Api,
    /// The endpoint, such as `http://127.0.0.1:8080/v1`. Unless set, that of the vendor's
    /// variable, such as `OPENAI_BASE_URL`, or else the vendor's own.
    pub base_url: Option<String>,
    /// The provider's name for the model. The table's name unless set.
    pub name: String,
    /// The variable that holds the key.
    #[schemars(extend("x-variable" = true))]
    pub api_key_env: Option<String>,
    /// The model's window in tokens. Looked up for known models.
    #[schemars(extend("x-positive" = true))]
    pub context_window: Option<u64>,
    /// US dollars per million tokens. Looked up for known models.
    pub price: Option<Price>,
    /// How hard the model thinks, in the provider's own words, such as `low` or `high`.
    pub reasoning_effort: Option<String>,
    /// The most tokens in one reply, thinking included.
    #[schemars(extend("x-positive" = true))]
    pub max_output_tokens: Option<u64>,
    /// How long the endpoint may stay silent before a call counts as cut. Five minutes unless set.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>", extend("x-positive" = true, "x-unit" = "time"))]
    pub idle_timeout: Option<Duration>,
    /// The header that carries the key, such as `api-key`. The API's usual one unless set.
    pub api_key_header: Option<String>,
    /// More request headers. They are recorded with the run, so secrets belong in `headers_env`.
    pub headers: BTreeMap<String, String>,
    /// More request headers, each with the variable that holds its value.
    #[schemars(extend("x-variable" = true))]
    pub headers_env: BTreeMap<String, String>,
    /// More fields of the request body, merged into donegate's own.
    pub body: BTreeMap<String, Value>,
    /// Top-level fields to leave out of the request body, for a server that refuses them.
    pub omit_fields: Vec<String>,
    /// An HTTP proxy. `HTTPS_PROXY` or `HTTP_PROXY` unless set. Never used for loopback.
    pub proxy: Option<String>,
    /// A PEM file of certificate authorities to trust beside the system's.
    #[schemars(extend("x-path" = true))]
    pub ca_file: Option<PathBuf>,
}

impl Settings {
    /// The models in use whose price is a guess.
    pub fn estimated_prices(&self) -> impl Iterator<Item = (&str, Price)> {
        let priced = |name| Some((name, self.models.get(name)?.price?));
        self.models_in_use().into_iter().filter_map(priced).filter(|(_, price)| price.estimated)
    }
}

fn without_default(schema: &mut schemars::Schema) {
    schema.remove("default");
}

impl ModelSettings {
    /// The window assumed for a model whose own is neither set nor known.
    pub(crate) const DEFAULT_WINDOW: u64 = 32_768;

    pub fn window(&self) -> u64 {
        self.context_window.unwrap_or(Self::DEFAULT_WINDOW)
    }

    /// The part of the window to keep free for a reply.
    pub fn output_room(&self) -> u64 {
        self.max_output_tokens.unwrap_or((self.window() / 4).clamp(1, 32_000))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// US dollars per million tokens of the request.
    #[schemars(range(min = 0))]
    pub input: f64,
    /// US dollars per million tokens of the reply.
    #[schemars(range(min = 0))]
    pub output: f64,
    /// The price of tokens read from the cache. The input price unless set.
    #[schemars(range(min = 0))]
    pub cache_read: Option<f64>,
    /// The price of tokens written to the cache. The input price unless set.
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
    /// The price of tokens written to the cache for an hour or more. Twice the input price unless
    /// set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub cache_write_long: Option<f64>,
    /// What a call costs instead when its request is long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long: Option<Surcharge>,
    /// Marks a guess, such as donegate makes for a model that is newer than its table.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

/// Factors on every price of a call whose request passes a size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Surcharge {
    /// The largest request, in tokens, that has the ordinary price.
    pub above: u64,
    /// Multiplies the prices of the request.
    #[schemars(range(min = 0))]
    pub input_factor: f64,
    /// Multiplies the price of the reply.
    #[schemars(range(min = 0))]
    pub output_factor: f64,
}

impl Price {
    /// The cost of the tokens in US dollars.
    pub fn of(&self, tokens: Tokens) -> f64 {
        let write = self.cache_write.unwrap_or(self.input);
        let long_write = self.cache_write_long.unwrap_or(write.max(2.0 * self.input));
        let kept_long = tokens.cache_write_long.min(tokens.cache_write);
        let request = tokens.input as f64 * self.input
            + tokens.cache_read as f64 * self.cache_read.unwrap_or(self.input)
            + (tokens.cache_write - kept_long) as f64 * write
            + kept_long as f64 * long_write;
        let reply = tokens.output as f64 * self.output;
        let micro_dollars = match self.long.filter(|long| tokens.prompt() > long.above) {
            Some(long) => request * long.input_factor + reply * long.output_factor,
            None => request + reply,
        };
        micro_dollars / 1e6
    }
}
