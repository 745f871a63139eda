//! A mock model server, which plays a script and records the requests that it gets.

pub(crate) mod request;
pub(crate) mod turn;
mod wire;

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use donegate_core::settings::{Api, ModelSettings};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use crate::http::{self, Incoming, Outgoing};
use request::{Received, check_request, tokens_in};
use turn::Turn;

type Script = Box<dyn FnMut(&Received) -> Turn + Send>;

/// Stops listening when dropped.
pub struct ScriptedModel {
    address: SocketAddr,
    state: Option<Arc<ServerState>>,
}

struct ServerState {
    script: Mutex<Script>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    window: u64,
    requests: Vec<Received>,
    refusals: Vec<String>,
    overflows: usize,
    drops_bodies: bool,
}

fn in_order(
    turns: impl IntoIterator<Item = Turn>,
) -> impl FnMut(&Received) -> Turn + Send + 'static {
    let turns = Vec::from_iter(turns);
    let last = turns.last().expect("a script has at least one turn").clone();
    let mut turns = turns.into_iter();
    move |_| turns.next().unwrap_or_else(|| last.clone())
}

impl ScriptedModel {
    /// Plays the turns in order, and then the last one again and again.
    pub fn playing(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::answering(in_order(turns))
    }

    /// Asks `script` for each turn, one request at a time.
    pub fn answering(script: impl FnMut(&Received) -> Turn + Send + 'static) -> Self {
        let (listener, address) = http::listen();
        let record = Record { window: 1_000_000, ..Record::default() };
        let state =
            Arc::new(ServerState { script: Mutex::new(Box::new(script)), record: record.into() });
        let (alive, weak) = (Arc::downgrade(&state), Arc::downgrade(&state));
        let answer = move |incoming: Incoming| Some(weak.upgrade()?.answer(incoming));
        http::serve(listener, move || alive.strong_count() > 0, answer);
        Self { address, state: Some(state) }
    }

    /// Replaces the script, and keeps the record.
    pub fn play(&self, turns: impl IntoIterator<Item = Turn>) {
        *self.state().script.lock() = Box::new(in_order(turns));
    }

    /// Requests of more tokens than this, at four bytes each, get the API's overflow error.
    pub fn with_window(self, tokens: u64) -> Self {
        self.record().window = tokens;
        self
    }

    /// Keeps no bodies, which over thousands of steps would fill the memory.
    pub fn forgetful(self) -> Self {
        self.record().drops_bodies = true;
        self
    }

    /// The base URL, for any of the APIs.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub fn settings(&self, api: Api) -> ModelSettings {
        ModelSettings {
            api,
            base_url: Some(self.url()),
            name: "scripted".to_owned(),
            context_window: Some(self.record().window),
            ..ModelSettings::default()
        }
    }

    /// [`ScriptedModel::settings`] as the table `[models.scripted]`, open for more keys.
    pub fn toml(&self, api: Api) -> String {
        let (api, url, window) = (serde_json::json!(api), self.url(), self.record().window);
        format!(
            "[models.scripted]\napi = {api}\nbase_url = \"{url}\"\nname = \"scripted\"\n\
             context_window = {window}\n"
        )
    }

    /// The requests that reached the script: not those that were refused or overflowed.
    pub fn requests(&self) -> Vec<Received> {
        self.record().requests.clone()
    }

    pub fn request_count(&self) -> usize {
        self.record().requests.len()
    }

    /// Why each malformed request was refused. A sound client leaves this empty.
    pub fn refusals(&self) -> Vec<String> {
        self.record().refusals.clone()
    }

    pub fn overflows(&self) -> usize {
        self.record().overflows
    }

    /// The time from each answer to the next request.
    pub fn gaps(&self) -> Vec<Duration> {
        let gap = |pair: &[Received]| pair[1].arrived.saturating_duration_since(pair[0].answered);
        self.record().requests.windows(2).map(gap).collect()
    }

    fn state(&self) -> &ServerState {
        self.state.as_ref().expect("only the drop takes it")
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.state().record.lock()
    }
}

impl Drop for ScriptedModel {
    fn drop(&mut self) {
        self.state = None;
        // Wakes the listener, which then sees that the state is gone.
        let _ = TcpStream::connect(self.address);
    }
}

impl ServerState {
    fn answer(&self, Incoming { path, headers, body, .. }: Incoming) -> Outgoing {
        let arrived = Instant::now();
        let api = match path.split('?').next().unwrap_or_default() {
            route if route.ends_with("/chat/completions") => Api::OpenaiChat,
            route if route.ends_with("/responses") => Api::OpenaiResponses,
            route if route.ends_with("/v1/messages") => Api::Anthropic,
            route if route.ends_with("enerateContent") => Api::Gemini,
            _ => return self.refuse(Api::OpenaiChat, 404, format!("no route {path}")),
        };
        if api == Api::Anthropic && !headers.contains_key("anthropic-version") {
            return self.refuse(api, 400, "the anthropic-version header is required".to_owned());
        }
        let body = serde_json::from_slice(&body).unwrap_or(Value::Null);
        if let Err(reason) = check_request(api, &body) {
            return self.refuse(api, 400, reason);
        }
        let tokens = tokens_in(&body);
        let request = Received { api, path, headers, body, arrived, answered: arrived };
        let mut script = self.script.lock();
        let number = {
            let mut record = self.record.lock();
            if tokens > record.window {
                record.overflows += 1;
                return wire::overflow(api, tokens, record.window);
            }
            let kept = match record.drops_bodies {
                true => Received {
                    body: Value::Null,
                    path: String::new(),
                    headers: BTreeMap::new(),
                    ..request
                },
                false => request.clone(),
            };
            record.requests.push(kept);
            record.requests.len()
        };
        let turn = script(&request);
        drop(script);
        thread::sleep(turn.delay);
        let answer = wire::answer(&request, number, tokens, turn);
        // Freeing a long conversation takes time, which must not count as the client's overhead.
        drop(request);
        self.record.lock().requests[number - 1].answered = Instant::now();
        answer
    }

    fn refuse(&self, api: Api, status: u16, reason: String) -> Outgoing {
        let answer = wire::error(api, status, &reason, None);
        self.record.lock().refusals.push(reason);
        answer
    }
}
