//! What the gateway adds to a model call, the logging of that call included.
//!
//! `cargo bench -p donegate --bench gateway`

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use donegate_core::settings::Api;
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

const CALLS: usize = 300;
const SIZES: [usize; 2] = [1_000, 400_000];
/// An agent does some work between calls, in which the last call's charge reaches the disk.
const PAUSE: Duration = Duration::from_millis(5);

fn main() {
    // This program is its own agent, so that both sides are timed by the same client.
    if let Ok(size) = env::var("CALL_SIZE") {
        let (url, key) =
            (env::var("OPENAI_BASE_URL").unwrap(), env::var("OPENAI_API_KEY").unwrap());
        return println!("{}", median_call(&url, &key, size.parse().unwrap()));
    }
    for size in SIZES {
        let model = ScriptedModel::playing([Turn::text("A short reply.")]);
        let (direct, through) =
            (median_call(&model.url(), "", size), through_gateway(&model, size));
        println!(
            "{size:>7} bytes: direct {direct:.3} ms, through the gateway {through:.3} ms, added {:.3} ms",
            through - direct
        );
    }
}

fn through_gateway(model: &ScriptedModel, size: usize) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("repo")).unwrap();
    fs::copy(env::current_exe().unwrap(), folder.path().join("repo/agent")).unwrap();
    let task = format!(
        "goal = 'Call.'\nrepo = 'repo'\nverify.command = 'test -e done'\n\
         agent = {{ model = 'scripted', command = 'CALL_SIZE={size} ./agent' }}\n\
         budget = {{ attempts = 1, steps = {CALLS}, tokens = 1_000_000_000 }}\n{}",
        model.toml(Api::OpenaiChat)
    );
    fs::write(folder.path().join("task.toml"), task).unwrap();
    let donegate = |args: [&str; 3]| {
        let mut donegate = Command::new(env!("CARGO_BIN_EXE_donegate"));
        donegate.args(args).current_dir(&folder).env_clear().env("PATH", "/usr/bin:/bin");
        donegate.env("DONEGATE_HOME", folder.path().join("state")).output().unwrap().stdout
    };
    donegate(["run", "--task", "task.toml"]);
    let events: Vec<Value> =
        serde_json::from_slice(&donegate(["trace", "last", "--json"])).unwrap();
    let claim = events.iter().find(|event| event["type"] == "claim").unwrap();
    claim["summary"].as_str().unwrap().trim().parse().unwrap()
}

/// In milliseconds, from sending a request to the last event of its stream, on one connection.
fn median_call(url: &str, key: &str, size: usize) -> f64 {
    let address = url.trim_start_matches("http://").trim_end_matches("/v1");
    let messages = json!([{"role": "user", "content": "word ".repeat(size / 5)}]);
    let body = json!({"model": "scripted", "stream": true, "messages": messages}).to_string();
    let request = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {key}\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let stream = TcpStream::connect(address).unwrap();
    stream.set_nodelay(true).unwrap();
    let mut lines = BufReader::new(&stream).lines().map(Result::unwrap);
    let call = || {
        thread::sleep(PAUSE);
        let started = Instant::now();
        (&stream).write_all(request.as_bytes()).unwrap();
        assert!(lines.find(|line| line.starts_with("HTTP/")).unwrap().contains(" 200 "));
        lines.find(|line| line == "data: [DONE]").unwrap();
        started.elapsed()
    };
    let mut times: Vec<Duration> = std::iter::repeat_with(call).take(CALLS).collect();
    times.sort();
    times[CALLS / 2].as_secs_f64() * 1e3
}
