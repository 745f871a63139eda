//! Calls to a model over HTTP. One call is one try: whoever calls decides on retries.
//!
//! A wire format is one file that implements [`format::Format`], and one line in [`format::of`].

mod anthropic;
mod catalog;
mod chat;
mod encoded;
mod endpoint;
mod fault;
mod format;
pub mod gateway;
mod history;
mod keyed;
mod limits;
mod lineage;
mod listing;
pub mod mcp;
mod meter;
mod receive;
mod relay;
mod responses;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use donegate_core::conversation::{ModelFault, Reply, Request, Tokens};
use donegate_core::settings::ModelSettings;
use donegate_host::environment::Environment as Env;
use donegate_host::environment::variable;
use donegate_host::secrets::Secrets;
use secrecy::SecretString;
use serde_json::Value;

pub use catalog::{
    base_url, choose_api, complete_settings, follow_variables, has_vendors_key, implied,
    makers_api, usual_key_variable,
};
use encoded::Encoded;
use endpoint::Endpoint;
pub use endpoint::ModelSetupError;
use fault::Problem;
use format::Progress;
use format::estimated_tokens;
pub use keyed::Keyed;
pub use limits::{MOST_DEPTH, MOST_VALUES, Shape};
pub use lineage::Lineage;
pub use meter::Meter;
pub use receive::LINGER;
pub use relay::{Failure, Relayed};

/// Long enough for a model that thinks, or reads a long prompt on a CPU, before its first word.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// One model at one endpoint. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    settings: ModelSettings,
    endpoint: Endpoint,
    known: Secrets,
    encoded: Arc<Mutex<Encoded>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// What to charge: estimated where a provider that began a reply gave no count.
    pub tokens: Tokens,
    pub reply: Result<Reply, ModelFault>,
}

impl Client {
    /// A client whose key comes from the variable that the settings name.
    pub fn new(settings: &ModelSettings, env: &Env) -> Result<Self, ModelSetupError> {
        let (endpoint, known) = (Endpoint::new(settings, env)?, Secrets::default());
        known.learn(endpoint.secrets.iter().cloned());
        Ok(Self { endpoint, known, settings: settings.clone(), encoded: Arc::default() })
    }

    /// The key and every other secret that this client sends, to be kept out of logs.
    fn secrets(&self) -> &[SecretString] {
        &self.endpoint.secrets
    }

    /// The exact body that [`Client::call`] sends.
    pub fn body(settings: &ModelSettings, request: &Request) -> Value {
        let mut body = format::of(settings.api).body(settings, request);
        for (field, value) in &settings.body {
            merge(&mut body[field], value);
        }
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|field, _| !settings.omit_fields.contains(field));
        }
        body
    }

    /// Asks once.
    pub async fn call(&self, request: &Request) -> Outcome {
        let body = self
            .encoded
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .body(&self.settings, request);
        let mut progress = Progress::new(body.len());
        let reply = self.exchange(body, &mut progress).await;
        Outcome {
            tokens: progress.charge(reply.is_ok()),
            reply: match reply {
                Ok(reply) => Ok(history::with_unique_ids(reply, request)),
                Err(problem) => Err(problem.into_fault(&self.settings, &self.endpoint)),
            },
        }
    }

    async fn exchange(&self, body: String, progress: &mut Progress) -> Result<Reply, Problem> {
        let response = self.endpoint.post(body).await.map_err(Problem::transport)?;
        receive::reply(response, &self.settings, progress).await
    }
}

fn merge(target: &mut Value, extra: &Value) {
    match (target, extra) {
        (Value::Object(target), Value::Object(extra)) => {
            for (field, value) in extra {
                merge(target.entry(field).or_insert(Value::Null), value);
            }
        }
        (target, extra) => *target = extra.clone(),
    }
}
