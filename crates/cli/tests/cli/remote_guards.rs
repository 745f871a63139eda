//! `--server` against a scripted server on loopback that says what no real one would.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use donegate_core::digest::Digest;
use donegate_core::run::State;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, merged};
use crate::support::{Ended, Machine};

const TOKEN: &str = "planted-token-0123456789";

/// Gives each request the next reply. An empty one hangs up.
#[derive(Clone, Default)]
struct Scripted {
    port: u16,
    replies: Arc<Mutex<Vec<String>>>,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Scripted {
    fn start(tls: Option<rustls::ServerConfig>) -> Self {
        let (listener, tls) = (TcpListener::bind("127.0.0.1:0").unwrap(), tls.map(Arc::new));
        let scripted = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let own = scripted.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = match tls.clone().map(|it| rustls::ServerConnection::new(it).unwrap()) {
                    Some(tls) => own.answer(rustls::StreamOwned::new(tls, stream)),
                    None => own.answer(stream),
                };
            }
        });
        scripted
    }

    fn answer(&self, stream: impl Read + Write) -> io::Result<()> {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head)? > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        stream.read_exact(&mut vec![0; length.map_or(0, |it| it.parse().unwrap())])?;
        self.heads.lock().unwrap().push(head);
        let reply = self.replies.lock().unwrap().pop().unwrap_or_default();
        stream.get_mut().write_all(reply.as_bytes())?;
        stream.get_mut().flush()
    }

    /// Runs a command that gets these replies, and gives the heads of its requests too.
    fn meets(&self, machine: &Machine, args: &[&str], replies: &[String]) -> (Ended, Vec<String>) {
        *self.replies.lock().unwrap() = replies.iter().rev().cloned().collect();
        let ended = machine.donegate(args);
        let printed = ended.stdout.clone() + &ended.stderr;
        assert!(!printed.contains(TOKEN) && !printed.contains('\x1b'), "{printed:?}");
        (ended, std::mem::take(&mut self.heads.lock().unwrap()))
    }
}

fn reply(head: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn ok(body: impl ToString) -> String {
    reply("200 OK", body)
}

fn result(more: Value) -> Value {
    let verified = json!({"status": "verified", "success": true});
    merged(merged(json!(State::new("abc".into()).result()), verified), more)
}

fn client(url: &str) -> Machine {
    let mut machine = Machine::with_shop(&[]);
    machine.set("DONEGATE_SERVER", url);
    machine.set("DONEGATE_TOKEN", format!("\u{feff}{TOKEN}\r\n"));
    machine
}

#[test]
fn the_token_goes_only_where_the_user_sent_it_and_text_stays_text() {
    let (server, elsewhere) = (Scripted::start(None), Scripted::start(None));
    let mut machine = client(&format!("http://127.0.0.1:{}/under/", server.port));
    let moved = format!("307 Moved\r\nlocation: http://127.0.0.1:{}/{TOKEN}", elsewhere.port);
    let (ended, heads) = server.meets(&machine, &["list"], &[reply(&moved, "")]);
    ended.exits(2).says("follows no redirect");
    assert_has(&heads[0], "GET /under/v1/runs?");
    assert_has(&heads[0], &format!("Bearer {TOKEN}\r\n"));
    assert!(elsewhere.heads.lock().unwrap().is_empty());

    let echo = reply("403 No", json!({"kind": "forbidden", "error": format!("\x1b[2J{TOKEN}")}));
    server.meets(&machine, &["list", "--json"], &[echo]).0.exits(2).says("[redacted]");
    server.meets(&machine, &["list"], &[ok("<html>")]).0.exits(4).says("cannot read the reply");
    let loud = result(json!({"run_id": "\x1b[2J", "goal": "\x1b[2J", "repo": "/\x1b[2J"}));
    let (ended, heads) = server.meets(&machine, &["show", "../tokens?a"], &[ok(&loud)]);
    assert_has(&ended.exits(0).stdout, "run \\u{1b}[2J");
    assert_has(&heads[0], "/v1/runs/..%2Ftokens%3Fa ");
    let page = |next: Value| ok(json!({"items": [loud], "next": next}));
    let (ended, heads) = server.meets(&machine, &["list"], &[page(json!("2")), page(json!(null))]);
    assert_eq!(ended.exits(0).stdout.lines().count(), 3);
    assert_has(&heads[1], "cursor=2");
    server.meets(&machine, &["list"], &[page(json!("2")), page(json!("2"))]).0.exits(4);

    // A submission whose reply is lost goes again under its key. A call without one does not.
    let detach = ["run", "Fix it.", "-C", "repo", "--detach"];
    let replies = [String::new(), reply("502 Bad", ""), ok(result(json!({})))];
    let (ended, heads) = server.meets(&machine, &detach, &replies);
    assert_eq!(ended.exits(0).stdout, "abc\n");
    assert_eq!(heads, [heads[0].as_str(); 3]);
    assert_has(&heads[0], "idempotency-key: ");
    let (ended, heads) = server.meets(&machine, &["release", "rollback", "fixer"], &[]);
    ended.exits(4).says("may have been done");
    assert_eq!(heads.len(), 1);

    let with_secret = format!("http://{TOKEN}@127.0.0.1:{}/shop", server.port);
    let refusals: [(&[&str], &str); 9] = [
        (&["gc"], "does not work against a server"),
        (&["check", "--base", "main"], "does not work against a server"),
        (&["deliver", "last"], "does not work against a server"),
        (&["run", "--issue", "1"], "--issue does not work"),
        (&["run", "--detach", "--server", ""], "needs a server"),
        (&["run", "-C", &with_secret], "password"),
        (&["show", ".."], "names nothing"),
        (&["list", "--server", &with_secret], "DONEGATE_TOKEN"),
        // This address reaches the scripted server, but is not loopback by name.
        (&["list", "--server", &format!("http://0.0.0.0:{}", server.port)], "in the clear"),
    ];
    for (args, words) in refusals {
        let (ended, heads) = server.meets(&machine, args, &[]);
        ended.exits(2).says(words);
        assert!(heads.is_empty() && !machine.path("state").exists(), "{args:?}");
    }
    machine.set("DONEGATE_SERVER_PLAIN_HTTP", "1");
    server.meets(&machine, refusals[8].0, &[page(json!(null))]).0.exits(0);
    machine.set("DONEGATE_TOKEN", "");
    machine.donegate(&["list"]).exits(2).says("no token");
}

#[test]
fn a_servers_files_land_inside_the_folder_or_not_at_all() {
    let server = Scripted::start(None);
    let machine = client(&format!("http://127.0.0.1:{}", server.port));
    machine.write("outside/kept", "");
    let (blob, link) = (Digest::of("new").to_string(), json!({"target": machine.path("outside")}));
    let file = json!({"file": {"blob": blob, "executable": false}});
    let replies = |status: &str, path: &str, content: &str| {
        let mut after = vec![json!(["away", {"link": link}]), json!([path, file])];
        after.push(json!(["harmless", file]));
        let listing = json!({"version": 1, "before": [], "after": after, "sizes": {&blob: 3}});
        let head = format!("200 OK\r\ndonegate-status: {status}");
        [ok(result(json!({}))), reply(&head, format!("{listing}\n{content}"))]
    };
    let apply = ["apply", "abc", "-C", "repo", "--unverified"];
    // A server that names no base has not shown that its verdict is about these files.
    for (status, words) in [("running", "not verified"), ("verified", "no test command")] {
        let (ended, _) = server.meets(&machine, &apply[..4], &replies(status, "new", "new"));
        ended.exits(1).says(words);
    }
    let absolute = machine.path("outside/new").display().to_string();
    for (status, path, content, words) in [
        ("verified", "../outside/new", "new", "may not touch"),
        ("verified", absolute.as_str(), "new", "may not touch"),
        ("verified", ".GIT/new", "new", "may not touch"),
        ("verified", "away/new", "new", "nothing was applied"),
        ("verified", "test.sh", "new", "nothing was applied"),
        ("verified", "new", "ne", "damaged"),
    ] {
        let (ended, _) = server.meets(&machine, &apply, &replies(status, path, content));
        assert_ne!(ended.says(words).exit, Some(0));
        assert_eq!(machine.git(&["status", "--porcelain"]), "", "{path}");
    }
    server.meets(&machine, &["checkout", "abc", "out"], &replies("verified", "away/new", "new"));
    assert_eq!(machine.read("out/away/new"), "new");
    let evidence = ok(json!({"run_id": "abc", "files": {"../outside/new": ""}}));
    let export =
        server.meets(&machine, &["export", "abc", "to"], &[ok(result(json!({}))), evidence]);
    export.0.exits(4).says("outside the folder");
    assert!(!machine.path("outside/new").exists());
    server.meets(&machine, &apply, &replies("verified", "new", "new")).0.exits(0);
    assert_eq!(machine.read("repo/new"), "new");
}

#[test]
#[expect(deprecated, reason = "the scripted server needs some provider, and ring builds quickly")]
fn a_private_authority_is_trusted_only_once_it_is_named() {
    let mut machine = client("");
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let script = format!(
        "{new} -subj /CN=authority -keyout ca.key -out ca.pem && \
         {new} -subj /CN=server -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    );
    Ended::of(machine.program("sh").args(["-c", &script])).exits(0);
    let _ = rustls::crypto::ring::default_provider().install_default();
    let chain = vec![CertificateDer::from_pem_file(machine.path("own.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(machine.path("own.key")).unwrap();
    let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);
    let server = Scripted::start(Some(tls.unwrap()));
    let list = ["list", "--server", &format!("https://127.0.0.1:{}", server.port)];
    let empty = [ok(json!({"items": [], "next": null}))];
    let (ended, heads) = server.meets(&machine, &list, &empty);
    ended.exits(4).says("DONEGATE_SERVER_CA");
    assert!(heads.is_empty());
    machine.set("DONEGATE_SERVER_CA", "own.key");
    server.meets(&machine, &list, &empty).0.exits(2).says("a PEM file");
    machine.set("DONEGATE_SERVER_CA", "ca.pem");
    server.meets(&machine, &list, &empty).0.exits(0).says("no runs yet");
}
