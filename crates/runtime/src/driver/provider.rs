//! Where a run's model calls go.

use std::collections::BTreeMap;

use donegate_core::agent::ModelCall;
use donegate_core::conversation::Request;
use donegate_core::run::Input;
use donegate_core::settings::Settings;

use super::Script;
use crate::environment::Environment;
use crate::model::{Client, Outcome};
use crate::runs::{Result, RunError};
use crate::secrets::Secrets;

pub(super) enum Provider {
    Endpoints(BTreeMap<String, Client>),
    Scripted(Script),
}

impl Default for Provider {
    fn default() -> Self {
        Self::Endpoints(BTreeMap::new())
    }
}

impl Provider {
    pub(super) fn connect(
        settings: &Settings,
        env: &Environment,
        secrets: &Secrets,
    ) -> Result<Self> {
        if settings.review.enabled == Some(true) && settings.reviewer().is_none() {
            return Err(RunError::WrongCall("a review needs a model. Set `review.model`".into()));
        }
        let mut clients = BTreeMap::new();
        for name in settings.models_in_use() {
            let model = settings.models.get(name).ok_or_else(|| RunError::lacks("such model"))?;
            if settings.budget.cost_usd.is_some() && model.price.is_none() {
                return Err(RunError::WrongCall(format!(
                    "`budget.cost_usd` cannot be kept, because the price of the model `{name}` is \
                     unknown. Set `price` in its [models] table, or limit `budget.tokens` instead"
                )));
            }
            let client = Client::new(model, env)?;
            secrets.learn(client.secrets().iter().cloned());
            clients.insert(name.to_owned(), client);
        }
        Ok(Self::Endpoints(clients))
    }

    pub(super) async fn answer(&self, call: ModelCall, request: Request) -> Result<Input> {
        let Outcome { tokens, reply } = match self {
            Self::Scripted(script) => script(&call, &request),
            Self::Endpoints(clients) => {
                let client =
                    clients.get(&call.model).ok_or_else(|| RunError::lacks("such model"))?;
                if !call.delay.is_zero() {
                    tokio::time::sleep(call.delay).await;
                }
                client.call(&request, &mut |_| ()).await
            }
        };
        Ok(Input::ModelAnswered { thread: call.thread, tokens, reply })
    }
}
