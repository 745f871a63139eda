//! The way out of a sandbox. Every server here is the test's own, on loopback.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::runs::on_shop;
use crate::support::site::Site;
use crate::support::{Ended, Machine, shell_agent, shop};

/// Without `--noproxy`, curl would look for loopback addresses inside the sandbox.
const THROUGH_PROXY: &str = "curl -sSm 20 --noproxy ''";

fn machine_and_site() -> (Machine, Site) {
    let machine = Machine::with_shop(&[]);
    let site = Site::serving(machine.path("site"));
    (machine, site)
}

fn exec(machine: &Machine, list: &[&str], script: &str) -> Ended {
    machine.task(json!({ "policy": { "network": list } }));
    machine.donegate(&["exec", "--task", "task.toml", "--", "sh", "-c", script])
}

#[test]
fn with_no_list_there_is_no_proxy_and_no_way_out() {
    let (machine, site) = machine_and_site();
    let ended = exec(&machine, &[], &format!("env | grep -i _proxy=; curl -s {}", site.address()));
    assert_eq!((ended.exits(7).stdout.as_str(), site.heads().len()), ("", 0));
}

#[test]
fn a_listed_server_is_reached_by_request_by_tunnel_and_directly() {
    let (machine, site) = machine_and_site();
    let at = site.address();
    let script = format!(
        "{THROUGH_PROXY} -H 'Host: other.example' '{at}/a?b=c' && {THROUGH_PROXY} -p {at}/tunnel && curl -sS {at}/direct"
    );
    assert_eq!(exec(&machine, &[&at], &script).exits(0).stdout, "hello\n".repeat(3));
    let heads = site.heads();
    assert!(heads[0].starts_with("get /a?b=c "), "{heads:?}");
    assert!(heads[0].contains(&format!("host: {at}")), "{heads:?}");
    assert!(!heads[0].contains("proxy-") && !heads[0].contains("other.example"), "{heads:?}");
}

#[test]
fn a_refusal_names_the_line_to_add_and_the_server_hears_nothing() {
    let (machine, site) = machine_and_site();
    let (other, name) = (Site::serving(machine.path("site")), format!("localhost:{}", site.port));
    let at = other.address();
    let script = format!("{THROUGH_PROXY} {at}; {THROUGH_PROXY} {name}; {THROUGH_PROXY} -p {at}");
    let ended = exec(&machine, &[&name], &script).exits(56);
    let advice = |entry: &str| format!("add \"{entry}\" to `policy.network`");
    assert!(ended.stdout.contains(&advice(&at)) && ended.stdout.contains("private"), "{ended:?}");
    ended.says(&advice(&at)).says(&advice(&site.address()));
    assert_eq!((site.heads().len(), other.heads().len()), (0, 0));

    let both = exec(&machine, &[&name, &site.address()], &format!("{THROUGH_PROXY} {name}"));
    assert_eq!(both.exits(0).stdout, "hello\n");
}

#[test]
fn a_server_on_the_sandboxs_own_loopback_keeps_working() {
    let (machine, site) = machine_and_site();
    let script = "python3 -m http.server -b 127.0.0.1 8000 2>/dev/null >&2 &
        curl -sf --retry 20 --retry-connrefused --retry-delay 1 localhost:8000/AGENTS.md
        env | grep -ciE '^(https?|no)_proxy='";
    assert_eq!(
        exec(&machine, &[&site.address()], script).exits(0).stdout,
        "Amounts are whole cents.\n6\n"
    );
}

#[test]
fn bad_requests_are_refused_and_the_proxy_goes_on() {
    let (machine, site) = machine_and_site();
    machine.write(
        "repo/bad.py",
        r#"
import os, socket
proxy = ("127.0.0.1", int(os.environ["http_proxy"].rsplit(":", 1)[1]))
stalled = [socket.create_connection(proxy) for _ in range(100)]
for request in [b"\x16\x03\x01 no", b"GET / HTTP/1.1", b"CONNECT localhost HTTP/1.1",
                b"TRACE http://localhost/ HTTP/1.1",
                b"GET http://localhost:99999/ HTTP/1.1", b"GET / HTTP/1.1" + b"\r\na: b" * 500]:
    line = socket.create_connection(proxy, 20)
    line.sendall(request + b"\r\n\r\n")
    print(line.recv(12).split()[1].decode())
"#,
    );
    let script = format!("python3 bad.py && {THROUGH_PROXY} {}", site.address());
    let ended = exec(&machine, &[&site.address()], &script).exits(0);
    assert_eq!(ended.stdout, "400\n400\n400\n400\n400\n431\nhello\n");
}

#[test]
fn the_companys_proxy_is_used_and_its_password_stays_outside() {
    let (mut machine, company) = machine_and_site();
    let site = Site::serving(machine.path("site"));
    for name in ["http_proxy", "HTTPS_PROXY"] {
        machine.set(name, format!("http://me:planted@{}", company.address()));
    }
    // Loopback never goes to that proxy. This address does, and still means this machine.
    let at = format!("0.0.0.0:{}", site.port);
    let script = format!("curl -sS {at}/a && curl -sSp {at}/b && ! env | grep planted");
    assert_eq!(exec(&machine, &[&at], &script).exits(0).stdout, "hello\nhello\n");
    let heads = company.heads();
    assert!(heads[0].starts_with(&format!("get http://{at}/a ")), "{heads:?}");
    assert!(heads[1].starts_with(&format!("connect {at} ")), "{heads:?}");
    let logins: Vec<bool> =
        heads.iter().map(|it| it.contains("proxy-authorization: basic")).collect();
    assert_eq!((logins, site.heads().len()), (vec![true, true, false], 0));
}

#[test]
fn an_entry_that_is_no_host_is_a_wrong_call() {
    let (machine, _) = machine_and_site();
    exec(&machine, &["https://example.com/"], "true")
        .exits(2)
        .says("policy.network")
        .says("`example.com:443`");
}

/// Puts a package `greeting` on the site, as an index lays it out.
fn publish_wheel(machine: &Machine) {
    let wheel = "greeting-1.0-py3-none-any.whl";
    machine.write("site/simple/greeting/index.html", format!("<a href=\"/{wheel}\">{wheel}</a>"));
    for (name, text) in [
        ("greeting.py", "print('installed')\n"),
        (
            "greeting-1.0.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        ),
        ("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
        ("greeting-1.0.dist-info/RECORD", ""),
    ] {
        machine.write(format!("wheel/{name}"), text);
    }
    let mut zip = machine.program("python3");
    zip.args(["-m", "zipfile", "-c", &format!("site/{wheel}")]);
    Ended::of(zip.args(["wheel/greeting.py", "wheel/greeting-1.0.dist-info"])).exits(0);
}

const PIP_INSTALL: &str =
    "python3 -m pip install -q --disable-pip-version-check --retries 0 --target build greeting";

#[test]
fn pip_installs_through_the_proxy_and_never_reaches_an_unlisted_index() {
    let (machine, site) = machine_and_site();
    let unlisted = Site::serving(machine.path("site"));
    publish_wheel(&machine);
    let (at, other) = (site.address(), unlisted.address());
    let script = format!(
        "unset no_proxy NO_PROXY; {PIP_INSTALL} -i http://{at}/simple --extra-index-url http://{other}/simple && python3 build/greeting.py"
    );
    let ended = exec(&machine, &[&at], &script).exits(0).says(&format!("{other} is not listed"));
    assert_eq!((ended.stdout.as_str(), unlisted.heads().len()), ("installed\n", 0));
}

#[test]
fn a_group_leads_pip_to_the_users_own_mirror() {
    let (machine, site) = machine_and_site();
    publish_wheel(&machine);
    machine.write(
        "config/pip/pip.conf",
        format!("[global]\nindex-url = http://localhost:{}/simple\n", site.port),
    );
    // The first test keeps pip off the real index, should the mirror not have been found.
    let script = format!("[ -n \"$PIP_INDEX_URL\" ] && {PIP_INSTALL} && python3 build/greeting.py");
    assert_eq!(exec(&machine, &["@pypi"], &script).exits(0).stdout, "installed\n");
}

#[test]
fn a_run_logs_each_decision_and_a_failed_one_says_what_to_add() {
    let (machine, site) = machine_and_site();
    let other = Site::serving(machine.path("site"));
    let (at, unlisted) = (site.address(), other.address());
    let agent = shell_agent(&format!(
        "{THROUGH_PROXY} {at}; for n in $(seq 30); do {THROUGH_PROXY} {unlisted}; done"
    ));
    let task = json!({"agent": agent, "policy": {"network": [at]}, "budget": {"attempts": 1}});
    let advice = format!("add \"{unlisted}\" to `policy.network`");
    let result = machine.run(on_shop(task)).exits(1).says(&advice).json();
    assert!(
        result["remaining"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it.as_str().unwrap().contains(&advice))
    );
    let logged = machine.events("connection");
    assert_eq!((&logged[0]["target"], &logged[0]["admitted"]), (&json!(at), &json!(true)));
    assert_eq!((logged.len(), &logged[20]["admitted"]), (21, &json!(false)));
}

#[test]
fn the_agent_the_tests_and_the_set_up_each_reach_only_their_own_hosts() {
    let (machine, agents) = machine_and_site();
    let [tests, setups] = [(); 2].map(|()| Site::serving(machine.path("site")));
    let call_all = |caller: &str| {
        let calls = [&agents, &tests, &setups].map(|site| {
            let at = site.address();
            format!("{THROUGH_PROXY} {at}/{caller}; curl -s {at}/{caller}; ")
        });
        calls.concat()
    };
    // A changed manifest makes set-up run again, in the sandbox where the tests then run.
    let agent =
        shell_agent(&format!("{}echo > requirements.txt; {}", call_all("agent"), shop::FIX));
    let verify = json!({
        "command": call_all("tests") + shop::VERIFY, "network": [tests.address()],
        "setup": call_all("setup") + "true", "setup_network": [setups.address()],
    });
    machine
        .run(json!({"agent": agent, "verify": verify, "policy": {"network": [agents.address()]}}))
        .exits(0);
    let callers =
        |site: &Site| BTreeSet::from_iter(site.heads().iter().map(|head| head[5..10].to_owned()));
    assert_eq!(Vec::from_iter(callers(&agents)), ["agent", "setup"]);
    assert_eq!(Vec::from_iter(callers(&tests)), ["setup", "tests"]);
    assert_eq!(Vec::from_iter(callers(&setups)), ["setup"]);
    assert!(setups.heads().len() >= 4, "{:?}", setups.heads());
}
