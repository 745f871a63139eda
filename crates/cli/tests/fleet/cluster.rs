//! A fleet on one machine: the real parts, and donegate processes with a state folder each.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use donegate_testkit::Parts;
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const TOKEN: &str = "planted-admin-token-0123456789abcdef";

pub(crate) struct Cluster {
    pub(crate) parts: Parts,
    binary: PathBuf,
    folder: tempfile::TempDir,
}

/// A `serve` or a `worker`, killed when dropped.
pub(crate) struct Node {
    pub(crate) process: Child,
    url: String,
    log: PathBuf,
    repo: PathBuf,
    client: Client,
}

impl Cluster {
    /// With a project in `repo` whose test passes once the file `fixed` exists.
    pub(crate) fn new(binary: impl Into<PathBuf>, parts: Parts) -> Self {
        #[expect(deprecated, reason = "the client needs some provider, and makes no TLS call")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let cluster = Self { parts, binary: binary.into(), folder: tempfile::tempdir().unwrap() };
        cluster.write("repo/test.sh", "test -e fixed\n");
        cluster
    }

    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: &str) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
    }

    /// The operator's settings, for the built-in agent on the model that `more` defines.
    pub(crate) fn configure(&self, more: &str) {
        let usual = "agent.model = 'scripted'\nverify.command = 'sh test.sh'\n";
        self.write("config/donegate/config.toml", &format!("{usual}{more}"));
    }

    /// A command on the machine `name`, which shares no state folder with any other.
    pub(crate) fn command(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env_clear().envs(self.parts.variables()).env("PATH", "/usr/bin:/bin");
        command.env("HOME", self.path(name)).env("DONEGATE_HOME", self.path(name).join("state"));
        command.env("XDG_CONFIG_HOME", self.path("config"));
        command
    }

    pub(crate) fn serve(&self) -> Node {
        let listen = ["serve", "--json", "--listen", "127.0.0.1:0", "--allow-repo", "repo"];
        let mut serve = self.command("serve", &listen);
        serve.args(["--allow-repo", &format!("file://{}", self.path("repo").display())]);
        serve.args(["--queue", "1000000", "--rate", "1000000"]).env("DONEGATE_TOKEN", TOKEN);
        self.start("serve", serve)
    }

    pub(crate) fn worker(&self, name: &str, slots: usize) -> Node {
        let mut worker = self.command(name, &["worker", "--json", "--listen", "127.0.0.1:0"]);
        worker.args(["--slots", &slots.to_string()]);
        self.start(name, worker)
    }

    fn start(&self, name: &str, mut command: Command) -> Node {
        let log = self.path(format!("{name}.log"));
        command.stderr(File::options().create(true).append(true).open(&log).unwrap());
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        let said = String::from_iter(lines.take_while(|line| line != "}")) + "}";
        let client = Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        let mut node = Node { process, url: String::new(), log, repo: self.path("repo"), client };
        let said: Value = serde_json::from_str(&said).unwrap();
        node.url = said["url"].as_str().unwrap_or_else(|| panic!("{said}")).into();
        node
    }

    /// How many runs the database has with this status.
    pub(crate) fn count(&self, status: &str) -> usize {
        let count = format!("SELECT count(*) FROM runs WHERE status = '{status}'");
        self.parts.sql(&count).parse().unwrap()
    }
}

impl Node {
    /// The status and the body.
    fn send(&self, request: RequestBuilder) -> (u16, String) {
        let response = request.bearer_auth(TOKEN).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        self.send(self.client.get(format!("{}{path}", self.url)))
    }

    #[track_caller]
    pub(crate) fn json(&self, path: &str) -> Value {
        succeeded(self.get(path))
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: Value) -> Value {
        succeeded(self.send(self.client.post(format!("{}{path}", self.url)).json(&body)))
    }

    /// Gives the run's id.
    #[track_caller]
    pub(crate) fn submit(&self, goal: &str) -> String {
        let run = self.post("/v1/runs", json!({"goal": goal, "repo": self.repo}));
        run["run_id"].as_str().unwrap().into()
    }

    /// The result of a run, once it has ended or waits.
    #[track_caller]
    pub(crate) fn settled(&self, run: &str) -> Value {
        let mut result = Value::Null;
        wait_until(|| {
            result = self.json(&format!("/v1/runs/{run}"));
            result["status"] != "running" && result["status"] != "interrupted"
        });
        result
    }

    /// One of a worker's metrics, without its prefix.
    pub(crate) fn metric(&self, name: &str) -> u64 {
        let (text, start) = (self.get("/metrics").1, format!("donegate_worker_{name} "));
        text.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let last = Vec::from_iter(log.lines().rev().take(30));
            eprintln!("{}, last line first:\n{}", self.log.display(), last.join("\n"));
        }
    }
}

#[track_caller]
fn succeeded((status, body): (u16, String)) -> Value {
    assert!(status < 300, "{status}: {body}");
    serde_json::from_str(&body).unwrap()
}

const PATIENCE: Duration = Duration::from_mins(2);

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// The one word of a goal that is written `Goal<word>`, and how many turns the model has had.
pub(crate) fn place_of(request: &donegate_testkit::Received) -> (String, usize) {
    let conversation = request.conversation();
    let word = conversation.split_once("Goal<").unwrap().1.split_once('>').unwrap().0;
    let messages = request.body["messages"].as_array().unwrap();
    (word.into(), messages.iter().filter(|message| message["role"] == "assistant").count())
}
