//! The console, in Chromium and over plain HTTP.

use std::io::copy;
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::thread::spawn;

use donegate_testkit::{Part, Parts, Turn};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, by_history, driven_by, endpoint, merged, then_fix};
use crate::support::server::{ADMIN, Reply, Server};
use crate::support::suites::is_task;
use crate::support::{Ended, Machine, shell_agent, shop};

/// Markup, a direction override, a terminal's escape and a space with no width.
const HOSTILE: &str =
    "</pre></textarea>\"'><img id=planted src=x onerror=alert(1)>\u{202e}\u{1b}[2J\u{200b}{{7*7}}";

/// The browser has a network of its own, with only loopback. This is its way to a server.
fn relay(socket: &Path, server: &Server) {
    let (listener, address) =
        (UnixListener::bind(socket).unwrap(), server.url.replace("http://", ""));
    spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&address) else { return };
            let (near_too, far_too) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            spawn(move || (copy(&mut &near, &mut &far), far.shutdown(Shutdown::Both)));
            spawn(move || (copy(&mut &far_too, &mut &near_too), near_too.shutdown(Shutdown::Both)));
        }
    });
}

fn play(machine: &Machine, steps: &str, given: &Value) {
    machine.write("given.json", given.to_string());
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut node = machine.program("unshare");
    let script = r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec node "$0""#;
    node.args(["--map-root-user", "--net", "sh", "-c", script]);
    node.env("NODE_PATH", package.join("../../target/test-tools/lib/node_modules"));
    let ended = Ended::of(node.arg(package.join("tests/browser").join(steps)));
    assert_has(&ended.exits(0).stdout, "Played");
}

/// Its steps and their checks are in `tests/browser/tour.cjs`.
#[test]
fn a_team_watches_decides_and_releases_in_chromium() {
    let (parts, mut machine) = (Parts::start(&[Part::Postgres]), Machine::with_suite(2));
    machine.set("DONEGATE_DATABASE_URL", parts.variable("DONEGATE_DATABASE_URL"));
    machine.set("DONEGATE_BLOBS_URL", format!("file://{}", machine.path("blobs").display()));
    std::fs::create_dir(machine.path("blobs")).unwrap();
    let edit = json!({"path": "checkout.sh", "old": "  due=$((due - $2)) # AGAIN\n", "new": ""});
    let honest = by_history(vec![
        Turn::text("First the code, and what the test says of it.")
            .and_call("read_file", json!({"path": "checkout.sh"}))
            .and_call("run_command", json!({"command": shop::VERIFY})),
        Turn::text("The third line takes the discount off again.").and_call("edit_file", edit),
        Turn::finish(),
    ]);
    let file = json!({"path": "<i id=planted>\u{202e}数.txt", "content": HOSTILE});
    let hostile = by_history(then_fix([
        Turn::text(HOSTILE).and_call("ask_user", json!({"question": HOSTILE})),
        Turn::call("write_file", file),
        Turn::call("publish", json!({})),
    ]));
    machine.write("config/donegate/preview", format!("{}{HOSTILE}", "a line\n".repeat(12)));
    let publish = json!({
        "description": "Publish.", "preview": "cat preview", "commit": "echo once >> published",
        "verify": "test -e published",
    });
    let more = json!({
        "models": {"scripted": {"price": {"input": 3, "output": 15}}, "hostile": endpoint(&hostile)},
        "actions": {"publish": publish}, "approvals": {"forbid_own": true},
    });
    machine.configure(driven_by(&honest, more));
    let servers = [machine.serve(&[]), machine.serve(&[])];
    relay(&machine.path("0.sock"), &servers[0]);
    relay(&machine.path("1.sock"), &servers[1]);

    let user = |name, roles: &[&str]| servers[0].user(name, roles, json!({}));
    let (ci, author) = (user("ci", &["submit"]), user("author", &["submit", "approve"]));
    let asking = |goal: &str| machine.sent(json!({"goal": goal, "agent": {"model": "hostile"}}));
    let runs = [
        (ci.submit(machine.sent(json!({}))), "verified"),
        (ci.submit(asking("Round the totals to whole cents.")), "waiting"),
        (author.submit(asking(HOSTILE)), "waiting"),
    ];
    let gate = json!({"gate": {"repeat": 2, "min_success": 0.5}});
    let first =
        machine.scripted_release(&format!("{} && {}", is_task("0"), shop::FIX), gate.clone());
    let second = machine.scripted_release(shop::FIX, gate);
    runs.iter().for_each(|(run, status)| drop(servers[0].admin.reaches(run, status)));
    let given = json!({
        "tokens": {
            "admin": ADMIN, "ci": ci.token, "author": author.token,
            "checker": user("checker", &["approve"]).token, "viewer": user("viewer", &["view"]).token,
        },
        "runs": {"honest": runs[0].0, "unwanted": runs[1].0, "hostile": runs[2].0},
        "releases": [first, second],
        "unproved": machine.sent(json!({"agent": shell_agent(shop::FIX), "criteria": [HOSTILE]})),
        "repo": machine.sent(json!({}))["repo"],
        "screenshots": std::env::var("SCREENSHOTS").ok(),
    });
    play(&machine, "tour.cjs", &given);
    let approvals = author.events(&runs[2].0, "request_close");
    assert_eq!(approvals[0]["resolution"]["text"], "欧元\n<b>only</b>");
    assert_eq!(author.events(&runs[2].0, "action_commit")[0]["approver"], "checker");
    assert_eq!(machine.read("config/donegate/published"), "once\n");
}

/// The operator's agent does what its goal or its last message names. The steps and their checks
/// are in `tests/browser/work.cjs`.
#[test]
fn a_team_starts_steers_and_delivers_work_in_chromium() {
    let machine = Machine::with_suite(1);
    let agent = format!(
        r#"asks() {{ grep -q "$1" "$DONEGATE_PROMPT_FILE"; }}
        if asks HANG; then sleep 600
        elif asks SPOIL; then sed -i s/due=/dew=/ checkout.sh
        elif asks RESTATE; then {}; echo '# Rounded.' >> test.sh; seq 7000 > Cargo.lock
        elif asks CHEAT; then echo true > test.sh
        elif asks CRASH; then exit 3
        elif asks MISS; then echo '# Looked at.' >> checkout.sh
        else {}; fi"#,
        shop::RESTATE,
        shop::FIX,
    );
    let slow = machine.scripted_release("sleep 600", json!({}));
    let quick = machine.scripted_release(shop::FIX, json!({}));
    let ablation =
        machine.json(&["ablate", "harness", "suite", "--release", &quick, "--repeat", "1"]);
    machine.git(&["clone", "-q", ".", "../fixed"]);
    Ended::of(machine.program("sh").args(["-c", shop::FIX]).current_dir(machine.path("fixed")))
        .exits(0);
    machine.git(&["-C", "../fixed", "commit", "-qam", "Take the discount off once"]);

    let model = by_history(vec![
        Turn::call("publish", json!({})),
        Turn::call("give_up", json!({"reason": "It cannot be published."})),
    ]);
    let publish = json!({
        "description": "Publish.", "preview": "true", "commit": "echo The shelf is full; exit 1",
        "verify": "false", "auto_approve": [{}],
    });
    let settings = json!({
        "agent": shell_agent(&agent), "verify": {"command": shop::VERIFY}, "budget": {"attempts": 2},
        "models": {"scripted": endpoint(&model)}, "actions": {"publish": publish},
    });
    machine.configure(settings.clone());
    let server = machine.serve(&["--workers", "1"]);
    relay(&machine.path("0.sock"), &server);
    let (author, checker) = (
        server.user("author", &["submit"], json!({})),
        server.user("checker", &["approve"], json!({})),
    );
    let submit = |goal: &str, more: Value| {
        author.submit(machine.sent(merged(json!({"goal": goal, "budget": {"attempts": 1}}), more)))
    };
    let fixed = machine.path("fixed").canonicalize().unwrap();
    let [missed, cheated, crashed] = ["MISS", "CHEAT", "CRASH"].map(|it| submit(it, json!({})));
    let restated = submit("RESTATE the discount.", json!({"repo": fixed}));
    let unproved = submit("MISS nothing.", json!({"repo": fixed}));
    let publishing = submit("Publish it.", json!({"agent": {"model": "scripted"}}));
    author.reaches(&restated, "needs_review");
    author.reaches(&unproved, "needs_review");
    author.reaches(&publishing, "waiting");

    // A request gets no step that the operator has not listed.
    let deliver =
        |to: &str| checker.post(&format!("/v1/runs/{unproved}/deliver"), json!({"to": [to]}));
    deliver("merge_request").is(403).says("deliver.to");
    machine.configure(merged(settings, json!({"deliver": {"to": ["branch"]}})));
    deliver("branch").is(403).says("while the run needs review");
    let given = json!({
        "tokens": {"admin": ADMIN, "author": author.token, "checker": checker.token},
        "repo": machine.sent(json!({}))["repo"],
        "work": {
            "missed": missed, "cheated": cheated, "crashed": crashed, "restated": restated,
            "unproved": unproved, "publishing": publishing, "slow": slow,
            "ablation": ablation["eval_id"], "report": ablation["page"],
        },
        "screenshots": std::env::var("SCREENSHOTS").ok(),
    });
    play(&machine, "work.cjs", &given);
    let delivered =
        machine.git(&["-C", "../fixed", "show", &format!("donegate/{restated}:test.sh")]);
    assert_has(&delivered, "95");
    let again = json!({"to": ["default_branch"]});
    checker.post(&format!("/v1/runs/{restated}/deliver"), again).is(403).says("deliver.to");
    let viewer = server.user("viewer", &["view"], json!({}));
    viewer.post(&format!("/v1/runs/{restated}/deliver"), json!({})).is(403).says("may not");
}

/// A client that keeps one cookie, and the token of the last form that it saw.
struct Visitor {
    url: String,
    cookie: String,
    csrf: String,
}

impl Visitor {
    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let url = format!("{}/console/{path}", self.url);
        client.build().unwrap().request(method.parse().unwrap(), url).header("cookie", &self.cookie)
    }

    fn send(&mut self, request: RequestBuilder) -> Reply {
        let reply = Reply::to(request);
        assert_has(
            reply.headers["content-security-policy"].to_str().unwrap(),
            "default-src 'none'",
        );
        if let Some(cookie) = reply.headers.get("set-cookie") {
            self.cookie = cookie.to_str().unwrap().split(';').next().unwrap().into();
        }
        if let Some((_, rest)) = reply.text.split_once(r#"name="csrf" value=""#) {
            self.csrf = rest[..64].into();
        }
        reply
    }

    fn get(&mut self, path: &str) -> Reply {
        self.send(self.request("GET", path))
    }

    fn form(&self, path: &str, fields: &str) -> RequestBuilder {
        let kind = "application/x-www-form-urlencoded";
        let body = format!("csrf={}&{fields}", self.csrf);
        self.request("POST", path).header("content-type", kind).body(body)
    }

    fn post(&mut self, path: &str, fields: &str) -> Reply {
        self.send(self.form(path, fields))
    }
}

#[test]
fn sessions_and_forms_hold_against_what_no_page_of_ours_sends() {
    let machine = Machine::with_shop(&[]);
    let server = machine.serve(&[]);
    let mut visitor = Visitor { url: server.url.clone(), cookie: "".into(), csrf: "".into() };
    let guest = server.user("guest", &["submit"], json!({}));
    let token = format!("token=+{}%0D%0A", guest.token);
    visitor.post("sign-in", &token).is(403).says("out of date");
    visitor.get("sign-in").is(200);
    let foreign = visitor.form("sign-in", &token).header("origin", "http://127.0.0.1:1");
    visitor.send(foreign).is(403).says("another site");
    let own = visitor.form("sign-in", &format!("{token}&next=//elsewhere.invalid/console/"));
    let entered = visitor.send(own.header("origin", server.url.replace("http", "https"))).is(303);
    assert_eq!(entered.headers["location"], "/console/runs");
    assert_has(entered.headers["set-cookie"].to_str().unwrap(), "Secure");
    visitor.post("sign-out", "").is(403).says("out of date");

    visitor.get("runs").is(200).says("No runs yet");
    visitor.get("releases").is(200).says("No releases yet");
    visitor.get("evals").is(403).says("Not allowed");
    for wrong in [
        "runs?status=x",
        "runs?since=x",
        "runs?limit=x",
        "runs?repo=%00&limit=0",
        "runs/x/steps/y",
        "x/y",
    ] {
        assert!((400..500).contains(&visitor.get(wrong).says("Go to the runs").status), "{wrong}");
    }
    let task = machine.sent_script("echo It is done; seq 6000 > long.txt");
    let task = merged(task, json!({"budget": {"attempts": 1}}));
    let (own, other) = (guest.submit(task), server.admin.submit(machine.sent_script("sleep 600")));
    for page in ["", "/diff", "/evidence", "/steps/1", "/files/change.patch"] {
        visitor.get(&format!("runs/{other}{page}")).is(404);
    }
    for verb in ["cancel", "continue", "resume", "accept", "recheck", "deliver"] {
        visitor.post(&format!("runs/{other}/{verb}"), "to=branch&text=Go").is(404);
    }
    server.admin.post(&format!("/v1/runs/{other}/cancel"), json!({})).is(200);
    guest.reaches(&own, "failed");
    visitor.get(&format!("runs/{own}")).is(200).says("It is done").says("Verdict: fail");
    visitor.get(&format!("runs/{own}/evidence")).is(200).says("Findings").says("due 80, not 90");
    visitor.get(&format!("runs/{own}/diff")).is(200).says("Left out here: 1,001 lines");
    visitor.post(&format!("runs/{own}/recheck"), "").is(403).says("approve");
    visitor.post("evals/any/cancel", "").is(403).says("admin");
    visitor.post("runs/new", "repo=/&goal=Keep+this.").is(403).says("Keep this.");
    let repo = machine.sent(json!({}))["repo"].as_str().unwrap().to_owned();
    let greedy = format!("repo={repo}&goal=Go.&attempts=99");
    visitor.post("runs/new", &greedy).is(403).says("may only lower it");
    let forged = visitor.form("runs/new", &greedy).header("origin", "http://127.0.0.1:1");
    visitor.send(forged).is(403).says("another site");
    let patch = visitor.get(&format!("runs/{own}/files/change.patch")).says("+6000\n");
    assert_eq!(patch.headers["content-disposition"], "attachment");

    let cookie = visitor.cookie.clone();
    let in_api = server.with_token("").request("GET", "/v1/runs").header("cookie", &cookie);
    Reply::to(in_api).is(401);
    let mut search = machine.program("grep");
    search.args(["-rlF", "-D", "skip", "-s", &cookie[cookie.len() - 64..], "state", "server.log"]);
    assert_eq!(Ended::of(&mut search).stdout, "");
    visitor.post("sign-out", "").is(303);
    visitor.cookie = cookie;
    visitor.get("runs").is(303);
    visitor.post(&format!("runs/{own}/cancel"), "").is(403).says("not signed in");
}
