//! Where a run's model calls go.

use std::collections::BTreeMap;
use std::sync::Arc;

use donegate_core::agent::ModelCall;
use donegate_core::conversation::{Request, Tokens};
use donegate_core::run::Input;
use donegate_core::settings::{AgentSettings, Settings};
use donegate_host::credentials::Credentials;
use donegate_model::{Client, Outcome, RefreshingClient};

use super::Script;
use crate::error::{Result, RunError};
use crate::execution::ExecutionError::{self, Missing};

pub(super) enum Provider {
    Endpoints(BTreeMap<String, Arc<RefreshingClient>>),
    Scripted(Script),
}

impl Provider {
    pub(super) const NONE: Self = Self::Endpoints(BTreeMap::new());

    pub(super) fn connect(settings: &Settings, credentials: &Credentials) -> Result<Self> {
        if settings.review.enabled == Some(true) && settings.reviewer().is_none() {
            return Err(RunError::WrongCall("a review needs a model. Set `review.model`".into()));
        }
        let mut clients = BTreeMap::new();
        for name in settings.models_in_use() {
            let model = settings.models.get(name).ok_or(Missing("such model"))?;
            if settings.budget.cost_usd.is_some() && model.price.is_none() {
                return Err(RunError::WrongCall(format!(
                    "`budget.cost_usd` cannot be kept, because the price of the model `{name}` is \
                     unknown. Set `price` in its [models] table, or limit `budget.tokens` instead"
                )));
            }
            clients.insert(name.to_owned(), Arc::new(RefreshingClient::new(model, credentials)?));
        }
        Ok(Self::Endpoints(clients))
    }

    /// What an outside agent may call, its own model first. The reviewer's is not among them.
    pub(super) fn for_gateway(
        &self,
        agent: &AgentSettings,
    ) -> Vec<(String, Arc<RefreshingClient>)> {
        let (Self::Endpoints(clients), Some(own)) = (self, &agent.model) else { return Vec::new() };
        let others = [&agent.small_model, &agent.strong_model, &agent.fallback_model];
        let names = [own].into_iter().chain(others.into_iter().flatten());
        names.filter_map(|name| Some((name.clone(), clients.get(name)?.clone()))).collect()
    }

    pub(super) async fn answer(
        &self,
        call: ModelCall,
        request: Request,
    ) -> Result<Input, ExecutionError> {
        let Outcome { tokens, reply } = match self {
            Self::Scripted(script) => script(&call, &request),
            Self::Endpoints(clients) => {
                let client = clients.get(&call.model).ok_or(Missing("such model"))?;
                if !call.delay.is_zero() {
                    tokio::time::sleep(call.delay).await;
                }
                let request = &request;
                let ask = |client: Arc<Client>| async move { client.call(request).await };
                let outcome = client.call(ask, |outcome| outcome.reply.as_ref().err()).await;
                let failed = |fault| Outcome { tokens: Tokens::default(), reply: Err(fault) };
                outcome.unwrap_or_else(failed)
            }
        };
        Ok(Input::ModelAnswered { thread: call.thread, tokens, reply })
    }
}
