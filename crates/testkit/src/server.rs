//! A mock model server, which plays a script and records the requests that it gets.

use std::collections::BTreeMap;
use std::io::{self, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use donegate_core::settings::{Api, ModelSettings};
use serde_json::Value;

use crate::socket::{self, Incoming, Outgoing};
use crate::{Turn, check_request, tokens_in, wire};

type Script = Box<dyn FnMut(&Received) -> Turn + Send>;

/// Stops listening when dropped.
pub struct ScriptedModel {
    address: SocketAddr,
    stage: Option<Arc<Stage>>,
}

/// A request that reached the script.
#[derive(Clone, Debug)]
pub struct Received {
    pub api: Api,
    /// With its query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub arrived: Instant,
    /// When the answer was ready to send; until then, `arrived`.
    pub answered: Instant,
}

impl Received {
    /// The system prompt or messages, as JSON text to search.
    pub fn conversation(&self) -> String {
        let parts =
            ["system", "instructions", "systemInstruction", "messages", "input", "contents"];
        parts.iter().filter_map(|part| self.body.get(part)).map(Value::to_string).collect()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        crate::refusals::tool_names(&self.body)
    }
}

struct Stage {
    script: Mutex<Script>,
    record: Mutex<Record>,
}

struct Record {
    window: u64,
    requests: Vec<Received>,
    refusals: Vec<String>,
    overflows: usize,
    is_forgetful: bool,
}

/// A script that panics fails its own test, and must not hide the record from it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let address = listener.local_addr().expect("a listener has an address");
        let record = Record {
            window: 1_000_000,
            requests: Vec::new(),
            refusals: Vec::new(),
            overflows: 0,
            is_forgetful: false,
        };
        let stage = Arc::new(Stage { script: Mutex::new(Box::new(script)), record: record.into() });
        let weak = Arc::downgrade(&stage);
        thread::spawn(move || {
            for connection in listener.incoming().flatten().take_while(|_| weak.strong_count() > 0)
            {
                let stage = weak.clone();
                // Tests kill clients on purpose, so a broken connection is not an error.
                thread::spawn(move || serve(connection, &stage));
            }
        });
        Self { address, stage: Some(stage) }
    }

    /// Replaces the script, and keeps the record.
    pub fn play(&self, turns: impl IntoIterator<Item = Turn>) {
        *lock(&self.stage().script) = Box::new(in_order(turns));
    }

    /// Requests of more [`tokens_in`] than this get the API's overflow error.
    pub fn with_window(self, tokens: u64) -> Self {
        self.record().window = tokens;
        self
    }

    /// Keeps no bodies, which over thousands of steps would fill the memory.
    pub fn forgetful(self) -> Self {
        self.record().is_forgetful = true;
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

    fn stage(&self) -> &Stage {
        self.stage.as_ref().expect("the stage is there until the drop")
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        lock(&self.stage().record)
    }
}

impl Drop for ScriptedModel {
    fn drop(&mut self) {
        self.stage = None;
        // Wakes the listener, which then sees that the stage is gone.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(connection: TcpStream, stage: &Weak<Stage>) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut connection = BufReader::new(connection);
    loop {
        let incoming = socket::read(&mut connection)?;
        let Some(answer) = stage.upgrade().map(|stage| stage.answer(incoming)) else {
            return Ok(());
        };
        socket::write(connection.get_ref(), answer)?;
    }
}

impl Stage {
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
        let mut script = lock(&self.script);
        let number = {
            let mut record = lock(&self.record);
            if tokens > record.window {
                record.overflows += 1;
                return wire::overflow(api, tokens, record.window);
            }
            let kept = match record.is_forgetful {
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
        lock(&self.record).requests[number - 1].answered = Instant::now();
        answer
    }

    fn refuse(&self, api: Api, status: u16, reason: String) -> Outgoing {
        let answer = wire::error(api, status, &reason, None);
        lock(&self.record).refusals.push(reason);
        answer
    }
}
