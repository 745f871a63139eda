//! `donegate serve` on a free port of loopback, and a client for it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::runs::{Started, assert_has, merged, on_shop};
use super::{Machine, shell_agent, shop, wait_until};

pub(crate) const ADMIN: &str = "planted-admin-0123456789abcdef0123456789";

/// Killed with SIGKILL when dropped.
pub(crate) struct Server {
    pub(crate) process: Started,
    pub(crate) url: String,
    /// A client with the token [`ADMIN`].
    pub(crate) admin: Api,
}

/// A client with one token.
#[derive(Clone)]
pub(crate) struct Api {
    client: Client,
    url: String,
    pub(crate) token: String,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Machine {
    /// It allows all of this machine's folder, unless `more` has `--allow-repo`, and adds its log
    /// to `server.log`.
    pub(crate) fn serve(&self, more: &[&str]) -> Server {
        self.serve_by(self.command(&["serve"]), more)
    }

    /// The same for a command that leads to `donegate serve`.
    pub(crate) fn serve_by(&self, mut command: Command, more: &[&str]) -> Server {
        for (flag, usual) in
            [("--listen", "127.0.0.1:0"), ("--allow-repo", "."), ("--rate", "100000")]
        {
            command.args([flag, usual].iter().filter(|_| !more.contains(&flag)));
        }
        let log = File::options().create(true).append(true).open(self.path("server.log")).unwrap();
        command.args(more).env("DONEGATE_TOKEN", ADMIN).stdout(Stdio::piped()).stderr(log);
        let (mut process, mut line) = (Started(command.spawn().unwrap()), String::new());
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url = line.trim().strip_prefix("Listening on ");
        let url =
            url.unwrap_or_else(|| panic!("no server:\n{}", self.read("server.log"))).to_owned();
        #[expect(deprecated, reason = "the client needs some provider, and makes no TLS call")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let admin = Api { client: client.build().unwrap(), url: url.clone(), token: ADMIN.into() };
        Server { process, url, admin }
    }

    /// Writes the operator's own settings.
    pub(crate) fn configure(&self, settings: Value) {
        self.write("config/donegate/config.toml", toml::to_string(&settings).unwrap());
    }

    /// A task on the shop for the operator's agent, with `more` on top.
    pub(crate) fn sent(&self, more: Value) -> Value {
        let repo = fs::canonicalize(self.path("repo")).unwrap();
        merged(on_shop(json!({"goal": shop::GOAL, "repo": repo})), more)
    }

    /// The same for a shell script.
    pub(crate) fn sent_script(&self, script: &str) -> Value {
        self.sent(json!({"agent": shell_agent(script)}))
    }
}

impl Server {
    /// A client with a new token, made by `POST /v1/tokens` with these roles and `more`.
    pub(crate) fn user(&self, name: &str, roles: &[&str], more: Value) -> Api {
        let minted =
            self.admin.post("/v1/tokens", merged(json!({"name": name, "roles": roles}), more));
        self.with_token(minted.is(201).json()["secret"].as_str().unwrap())
    }

    pub(crate) fn with_token(&self, token: &str) -> Api {
        Api { token: token.into(), ..self.admin.clone() }
    }

    pub(crate) fn terminate(&self) {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM).unwrap();
    }
}

impl Api {
    pub(crate) fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.url));
        request.bearer_auth(&self.token)
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        Reply::to(self.request("GET", path))
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request("POST", path).json(&body))
    }

    /// Gives the new run's id.
    #[track_caller]
    pub(crate) fn submit(&self, task: Value) -> String {
        self.post("/v1/runs", task).is(201).json()["run_id"].as_str().unwrap().into()
    }

    /// Waits until the run has ended or waits, and gives its result, which must have this status.
    #[track_caller]
    pub(crate) fn reaches(&self, run: &str, status: &str) -> Value {
        let mut result = Value::Null;
        wait_until(|| {
            result = self.get(&format!("/v1/runs/{run}")).is(200).json();
            result["status"] != "running" && result["status"] != "interrupted"
        });
        assert_eq!(result["status"], status, "{result:#}");
        result
    }

    /// The items of every page of a list.
    #[track_caller]
    pub(crate) fn items(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let page = Reply::to(self.request("GET", path).query(&[("cursor", cursor)]));
            let page = page.is(200).json();
            items.extend_from_slice(page["items"].as_array().unwrap());
            cursor = page["next"].as_str().map(Into::into);
            if cursor.is_none() {
                return items;
            }
        }
    }

    /// A run's events of one type.
    #[track_caller]
    pub(crate) fn events(&self, run: &str, kind: &str) -> Vec<Value> {
        let all = self.items(&format!("/v1/runs/{run}/events"));
        all.into_iter().filter(|event| event["type"] == kind).collect()
    }
}

impl Reply {
    pub(crate) fn to(request: RequestBuilder) -> Self {
        let reply = request.send().unwrap();
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        Self { status, headers, text: reply.text().unwrap() }
    }

    #[track_caller]
    pub(crate) fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert_has(&self.text, words);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
