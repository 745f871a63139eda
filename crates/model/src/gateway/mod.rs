//! The model gateway. An outside agent calls its model here, with a token that is good for one
//! attempt. The real key is added outside the sandbox, and each call is logged and charged.

mod call;
pub(crate) mod meter;
mod refusal;
mod request;
mod routes;
mod tools;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use donegate_core::run::Input;
use donegate_core::settings::Api;
use donegate_host::network::serve::{self, Answer, Serving, Slot};
use donegate_host::reporter::Reporter;
use donegate_sandbox::Listener;
use hyper::Request;
use hyper::body::Incoming;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::client::RefreshingClient;
use refusal::Refusal;

/// Further calls wait. This also bounds how far calls in flight can overshoot a budget.
const MAX_CALLS_AT_ONCE: u32 = 16;
/// The total size of all request bodies that are being read or sent.
const MAX_BYTES_AT_ONCE: usize = 256 << 20;

/// The gateway of one attempt. Dropping it cancels every call, and revokes its token.
pub struct Gateway {
    state: Arc<GatewayState>,
    origin: String,
    _serving: Serving,
    _closing: DropGuard,
}

/// What the requests of one attempt share.
struct GatewayState {
    token: String,
    /// By their names in the settings. The first is the agent's own.
    models: Vec<(String, Arc<RefreshingClient>)>,
    allows_provider_tools: bool,
    reporter: Reporter,
    calls: Arc<Semaphore>,
    memory: Arc<Semaphore>,
    token_counts: AtomicU32,
    has_answered: AtomicBool,
    closed: CancellationToken,
}

impl Gateway {
    pub fn open(
        listener: Listener,
        models: Vec<(String, Arc<RefreshingClient>)>,
        allows_provider_tools: bool,
        reporter: Reporter,
    ) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let state = Arc::new(GatewayState {
            token: format!("donegate-attempt-{}", hex::encode(random)),
            models,
            allows_provider_tools,
            reporter,
            calls: Arc::new(Semaphore::new(MAX_CALLS_AT_ONCE as usize)),
            memory: Arc::new(Semaphore::new(MAX_BYTES_AT_ONCE)),
            token_counts: AtomicU32::default(),
            has_answered: AtomicBool::default(),
            closed: CancellationToken::new(),
        });
        let (origin, shared) = (format!("http://{}", listener.local_addr()?), state.clone());
        let serving =
            serve::requests(listener, move |request, slot| shared.clone().answer(request, slot));
        Ok(Self { origin, _serving: serving, _closing: state.closed.clone().drop_guard(), state })
    }

    /// The usual variables of each API that the models serve, and which model to ask for.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let (origin, token, models) = (&self.origin, &self.state.token, &self.state.models);
        let versioned = format!("{origin}/v1");
        let usual = [
            (Api::OpenaiChat, "OPENAI_BASE_URL", &versioned),
            (Api::OpenaiChat, "OPENAI_API_BASE", &versioned),
            (Api::OpenaiChat, "OPENAI_API_KEY", token),
            (Api::Anthropic, "ANTHROPIC_BASE_URL", origin),
            (Api::Anthropic, "ANTHROPIC_API_KEY", token),
            (Api::Gemini, "GOOGLE_GEMINI_BASE_URL", origin),
            (Api::Gemini, "GEMINI_API_KEY", token),
        ];
        let served = usual
            .into_iter()
            .filter(|(api, ..)| models.iter().any(|(_, it)| it.settings.api.serves(*api)));
        let own = models.first().into_iter().flat_map(|(_, model)| {
            let model = &model.settings;
            [
                ("DONEGATE_MODEL", model.name.clone()),
                ("DONEGATE_MODEL_API", model.api.to_string()),
                ("DONEGATE_MODEL_WINDOW", model.window().to_string()),
                ("DONEGATE_MODEL_OUTPUT", model.output_room().to_string()),
            ]
        });
        let all = served.map(|(_, name, value)| (name, value.clone())).chain(own);
        all.map(|(name, value)| (name.into(), value)).collect()
    }

    /// Cuts off the calls that are under way, and waits until each has been charged. True if a
    /// model has answered.
    pub async fn close(self) -> bool {
        self.state.closed.cancel();
        let _all = self.state.calls.acquire_many(MAX_CALLS_AT_ONCE).await;
        self.state.has_answered.load(Ordering::Relaxed)
    }
}

impl GatewayState {
    async fn answer(self: Arc<Self>, request: Request<Incoming>, slot: Slot) -> Answer {
        match self.read(request, &slot).await {
            Ok(checked) => call::start(self, checked).await,
            Err(refusal) => self.refuse(refusal).await,
        }
    }

    async fn refuse(&self, refusal: Refusal) -> Answer {
        // Fails only if the run has ended, and then there is no log to write to.
        let _ = self.reporter.report(Input::GatewayRefused { reason: refusal.to_string() }).await;
        refusal.answer()
    }
}
