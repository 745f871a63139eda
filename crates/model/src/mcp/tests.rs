//! Against the published reference servers, which `scripts/install-test-tools` installs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use donegate_core::conversation::{Message, Request};
use donegate_core::settings::{Api, ModelSettings};
use serde_json::json;
use tokio::io::AsyncBufReadExt;

use super::*;
use crate::Client;

const SECRET: &str = "planted-secret-4711";
const EVERYTHING: [&str; 1] = ["mcp-server-everything"];

async fn connect(servers: Value) -> Result<Servers, McpError> {
    let settings = serde_json::from_value(json!({ "mcp": servers })).unwrap();
    let planted = [("SHOP_TOKEN", SECRET), ("OTHER_TOKEN", "never-passed")];
    let mut env = Environment::from(planted.map(|(name, value)| (name.into(), value.into())));
    env.insert("PATH".into(), std::env::var_os("PATH").unwrap());
    Servers::connect(&settings, &env).await
}

async fn failure(server: Value) -> McpError {
    connect(json!({ "shop": server })).await.err().expect("the server is refused")
}

fn names(servers: &Servers, wanted: impl Fn(&McpTool) -> bool) -> Vec<String> {
    servers.tools().into_iter().filter(wanted).map(|tool| tool.definition.name).collect()
}

async fn wait_for_end(pid_file: &Path) {
    let pid = std::fs::read_to_string(pid_file).unwrap();
    let stat = || std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    for _ in 0..3000 {
        if !stat().is_ok_and(|stat| !stat.contains(") Z ")) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("process {pid} lives on");
}

#[tokio::test]
async fn three_published_servers_give_tools_that_every_api_accepts() {
    let folder = tempfile::tempdir().unwrap();
    let servers = connect(json!({
        "all": {"command": EVERYTHING, "harmless": ["echo", "get-s*"]},
        "files": {"command": ["mcp-server-filesystem", "."], "folder": folder.path()},
        "clock": {"command": "mcp-server-time --local-timezone UTC", "tools": ["convert_*"]},
    }));
    let servers = servers.await.unwrap();
    // The file server marks its reading tools read-only, but only the user's list counts.
    let harmless = ["all__echo", "all__get-structured-content", "all__get-sum"];
    assert_eq!(names(&servers, |tool| tool.harmless), harmless);
    assert_eq!(
        names(&servers, |t| t.definition.name.starts_with("clock")),
        ["clock__convert_time"]
    );
    let tools = servers.tools().into_iter().map(|tool| tool.definition).collect();
    let messages = vec![Message::User { text: "Go.".into() }];
    let request = Request { tools, messages, ..Request::default() };
    for api in [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic] {
        let model = ModelSettings { api, name: "any".into(), ..ModelSettings::default() };
        donegate_testkit::check_request(api, &Client::body(&model, &request)).unwrap();
    }

    let file = folder.path().join("数据 1.txt");
    let written = servers.call("files__write_file", json!({"path": file, "content": "é\n"})).await;
    assert_eq!(std::fs::read_to_string(&file).expect(&written.text), "é\n");
    let zones = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    assert!(servers.call("clock__convert_time", zones).await.text.contains("T21:00"));
    assert!(servers.call("clock__get_current_time", json!({"timezone": "UTC"})).await.is_error);

    std::fs::write(&file, format!("head{}tail", "数".repeat(500_000))).unwrap();
    let long = servers.call("files__read_text_file", json!({"path": file})).await.text;
    assert!(long.starts_with("head") && long.ends_with("tail") && long.len() < 1_050_000);
    std::fs::write(&file, "x".repeat(MAX_MESSAGE_BYTES / 2 + 1)).unwrap();
    let too_long = servers.call("files__read_text_file", json!({"path": file})).await;
    assert_eq!(
        too_long,
        McpOutput::error("The tool ran, but its answer is over 16 MiB. Ask it for less.")
    );
    assert!(!servers.call("files__list_allowed_directories", json!({})).await.is_error);
    servers.close().await;
}

#[tokio::test]
async fn a_program_gets_only_named_variables_and_its_faults_are_outputs() {
    let server = json!({
        "command": EVERYTHING, "pass_env": ["SHOP_TOKEN"], "env": {"MODE": "plain"}, "timeout": "3s",
    });
    let servers = connect(json!({ "all": server })).await.unwrap();
    let slow = json!({"duration": 600, "steps": 1});
    let slow = servers.call("all__trigger-long-running-operation", slow).await;
    assert!(slow.is_error && slow.text.contains("no answer in 3s"), "{slow:?}");

    let mut env: Value =
        serde_json::from_str(&servers.call("all__get-env", json!({})).await.text).unwrap();
    assert!(env.as_object_mut().unwrap().remove("PATH").is_some());
    assert_eq!(env, json!({"MODE": "plain", "SHOP_TOKEN": "[redacted]"}));

    for arguments in [json!({"a": "one"}), json!([1, 2])] {
        assert!(servers.call("all__get-sum", arguments).await.is_error);
    }
    let image = servers.call("all__get-tiny-image", json!({})).await;
    assert!(image.text.contains("[image/png, which is not text") && image.text.len() < 300);
    servers.close().await;
}

#[tokio::test]
async fn streamable_http_reaches_the_same_tools() {
    // The server would listen on every address, at a fixed port.
    let on_loopback = "data:text/javascript,import { Server } from 'node:net'; \
        const { listen } = Server.prototype; Server.prototype.listen = function () { \
        return listen.call(this, 0, '127.0.0.1', () => console.log('port', this.address().port)) }";
    let mut server = tokio::process::Command::new("sh");
    let script = r#"exec node --import "$0" "$(command -v mcp-server-everything)" streamableHttp"#;
    server.args(["-c", script, on_loopback]).env_clear().kill_on_drop(true);
    server.env("PATH", std::env::var_os("PATH").unwrap());
    let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = tokio::io::BufReader::new(server.stdout.take().unwrap()).lines();
    let url = loop {
        if let Some(port) = lines.next_line().await.unwrap().unwrap().strip_prefix("port ") {
            break format!("http://127.0.0.1:{port}/mcp");
        }
    };
    let servers = connect(json!({"web": {"url": url}})).await.unwrap();
    let echo = || servers.call("web__echo", json!({"message": "数据"}));
    assert_eq!(echo().await, McpOutput { text: "Echo: 数据".into(), is_error: false });

    server.kill().await.unwrap();
    assert!(echo().await.is_error);
    servers.close().await;
}

#[tokio::test]
async fn headers_come_from_variables_and_a_refusal_names_them() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut connection, _) = listener.accept().unwrap();
        let lines = BufReader::new(&connection).lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let answer = "HTTP/1.1 401 No\r\nWWW-Authenticate: Bearer\r\nContent-Length: 0\r\n\r\n";
        connection.write_all(answer.as_bytes()).unwrap();
        (head, connection)
    });
    let from_variable = json!({"Authorization": "SHOP_TOKEN"});
    let error =
        failure(json!({"url": url, "headers": {"X-Team": "7"}, "headers_env": from_variable}))
            .await;
    assert!(matches!(error.reason, Reason::Unauthorized), "{error}");
    let (head, _) = server.join().unwrap();
    assert!(head.contains(&format!("authorization: Bearer {SECRET}")), "{head:?}");
    assert!(head.contains(&"x-team: 7".to_owned()));
}

#[tokio::test]
async fn a_server_that_cannot_be_used_is_named_with_the_cause() {
    let dying = "echo \"bad token $SHOP_TOKEN\" >&2; exit 3";
    let cases = [
        (json!({"command": ["no-such-server"]}), "no-such-server: No such file", false),
        (json!({"command": dying, "pass_env": ["SHOP_TOKEN"]}), "bad token [redacted]", false),
        (json!({"command": "cat >/dev/null", "start_timeout": "100ms"}), "in 100ms", false),
        (json!({"command": "true", "pass_env": ["UNSET"]}), "the variable UNSET", true),
        (json!({"command": "true", "folder": "/no/such/folder"}), "is no folder", true),
        (json!({"command": EVERYTHING, "harmless": ["ecoh"]}), "Use one of echo, ", true),
        (json!({"url": "shop.example/mcp"}), "url is not an HTTP address", true),
    ];
    for (server, words, is_wrong_setting) in cases {
        let error = failure(server).await;
        let message = error.to_string();
        assert!(message.contains("`shop`") && message.contains(words), "{message}");
        assert_eq!(error.is_wrong_setting(), is_wrong_setting, "{message}");
    }
}

#[tokio::test]
async fn a_servers_children_end_with_it_even_if_they_ignore_signals() {
    let folder = tempfile::tempdir().unwrap();
    let script = |name: &str| {
        let script = format!("trap '' TERM; sleep 600 & echo $! >{name}; exec {}", EVERYTHING[0]);
        json!({name: {"command": script, "folder": folder.path()}})
    };
    let (closed, dropped) = tokio::join!(connect(script("closed")), connect(script("dropped")));
    drop(dropped.unwrap());
    closed.unwrap().close().await;
    wait_for_end(&folder.path().join("closed")).await;
    wait_for_end(&folder.path().join("dropped")).await;
}
