//! A model client that is rebuilt whenever its short-lived key is renewed.

use std::sync::Arc;

use donegate_core::conversation::{FaultKind, ModelFault};
use donegate_core::settings::ModelSettings;
use donegate_host::credentials::{Credentials, Minted};
use tokio::sync::Mutex;

use super::{Client, ModelSetupError};

pub struct RefreshingClient {
    pub settings: ModelSettings,
    credentials: Credentials,
    current: Mutex<Option<(Minted, Arc<Client>)>>,
}

impl RefreshingClient {
    /// Connects at once unless a key must be minted first, so that wrong settings fail early.
    pub fn new(
        settings: &ModelSettings,
        credentials: &Credentials,
    ) -> Result<Self, ModelSetupError> {
        let (settings, credentials) = (settings.clone(), credentials.clone());
        let mut this = Self { settings, credentials, current: Mutex::default() };
        if !this.is_minted() {
            this.current = Some((Minted::default(), this.connect(&Minted::default())?)).into();
        }
        Ok(this)
    }

    /// Makes a call. If the provider refuses a minted key, which costs nothing, it is made once
    /// more with a new one.
    pub async fn call<T, F: Future<Output = T>>(
        &self,
        call: impl Fn(Arc<Client>) -> F,
        fault_of: fn(&T) -> Option<&ModelFault>,
    ) -> Result<T, ModelFault> {
        let (minted, client) = self.client().await?;
        let outcome = call(client).await;
        if !self.is_minted()
            || fault_of(&outcome).is_none_or(|it| it.kind != FaultKind::Unauthorized)
        {
            return Ok(outcome);
        }
        self.credentials.discard(&minted).await;
        Ok(call(self.client().await?.1).await)
    }

    fn variables(&self) -> Vec<&String> {
        self.settings.api_key_env.iter().chain(self.settings.headers_env.values()).collect()
    }

    fn is_minted(&self) -> bool {
        self.variables().iter().any(|name| self.credentials.mints(name))
    }

    async fn client(&self) -> Result<(Minted, Arc<Client>), ModelFault> {
        let no_key = |cause: String| ModelFault::new(FaultKind::Unauthorized, cause);
        let minted = self.credentials.mint(self.variables()).await;
        let minted = minted.map_err(|error| no_key(error.to_string()))?;
        let mut current = self.current.lock().await;
        if let Some(known) = current.as_ref().filter(|(with, _)| *with == minted) {
            return Ok(known.clone());
        }
        let client = self.connect(&minted).map_err(|error| no_key(error.to_string()))?;
        Ok(current.insert((minted, client)).clone())
    }

    fn connect(&self, minted: &Minted) -> Result<Arc<Client>, ModelSetupError> {
        let client = Client::new(&self.settings, &self.credentials.environment(minted))?;
        self.credentials.secrets().learn(client.secrets().iter().cloned());
        Ok(Arc::new(client))
    }
}
