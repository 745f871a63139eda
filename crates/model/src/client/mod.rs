//! Calls to a model over HTTP. One call is one try: the caller decides on retries.

mod endpoint;
mod fault;
mod refreshing;
pub(crate) mod relay;

use std::sync::Arc;

use donegate_core::conversation::{ModelFault, Reply, Request, Tokens};
use donegate_core::settings::ModelSettings;
use donegate_host::environment::Environment;
use donegate_host::secrets::Secrets;
use parking_lot::Mutex;
use secrecy::SecretString;
use serde_json::Value;

use crate::wire::{self, BodyCache, Problem, Progress, history, receive};
use endpoint::Endpoint;
pub use endpoint::ModelSetupError;
pub use refreshing::RefreshingClient;

/// One model at one endpoint. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    settings: ModelSettings,
    pub(crate) endpoint: Endpoint,
    redactions: Secrets,
    body_cache: Arc<Mutex<BodyCache>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// What to charge: estimated where a provider that began a reply gave no count.
    pub tokens: Tokens,
    pub reply: Result<Reply, ModelFault>,
}

impl Client {
    /// A client whose key comes from the variable that the settings name.
    pub fn new(settings: &ModelSettings, env: &Environment) -> Result<Self, ModelSetupError> {
        let (endpoint, redactions) = (Endpoint::new(settings, env)?, Secrets::default());
        redactions.learn(endpoint.secrets.iter().cloned());
        Ok(Self { endpoint, redactions, settings: settings.clone(), body_cache: Arc::default() })
    }

    /// The key and every other secret that this client sends, to be kept out of logs.
    pub(crate) fn secrets(&self) -> &[SecretString] {
        &self.endpoint.secrets
    }

    /// The exact body that [`Client::call`] sends.
    pub fn body(settings: &ModelSettings, request: &Request) -> Value {
        wire::body(settings, request)
    }

    pub async fn call(&self, request: &Request) -> Outcome {
        let body = self.body_cache.lock().body(&self.settings, request);
        let mut progress = Progress::new(body.len());
        let reply = self.exchange(body, &mut progress).await;
        let tokens = progress.charge(reply.is_ok());
        let reply = reply.map(|reply| history::with_unique_ids(reply, request));
        Outcome { tokens, reply: reply.map_err(|problem| self.fault(problem)) }
    }

    async fn exchange(&self, body: String, progress: &mut Progress) -> Result<Reply, Problem> {
        let response = self.endpoint.post(body).await.map_err(Problem::transport)?;
        receive::reply(response, &self.settings, progress).await
    }
}
