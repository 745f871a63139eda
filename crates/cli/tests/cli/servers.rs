//! `[services.NAME]`, with the real servers.

use serde_json::{Value, json};

use crate::support::runs::{assert_has, on_shop};
use crate::support::{Machine, shell_agent, shop};

/// `once` fails if it has run against the same data before.
fn task(once: &str, service: &Value) -> Value {
    json!({
        "verify": {"command": format!("{once} && {}", shop::VERIFY)},
        "agent": shell_agent(&format!("{once} && ! {once} && {}", shop::FIX)),
        "services": {"db": service},
        "budget": {"attempts": 1},
    })
}

fn with_servers() -> Machine {
    let mut machine = Machine::with_shop(&[]);
    let servers = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/test-tools/servers/bin");
    let servers = std::fs::canonicalize(servers).unwrap();
    machine.set("PATH", format!("{}:/usr/bin:/bin", servers.display()));
    machine
}

#[test]
fn three_runs_at_once_and_each_of_their_sandboxes_have_their_own_postgres() {
    let machine = Machine::with_shop(&[]);
    let once = "psql $DATABASE_URL -qv ON_ERROR_STOP=1 -c 'create table orders (id int)'";
    machine.task(task(once, &json!({"preset": "postgres", "user": "shop", "database": "shop"})));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| machine.donegate(&["run", "--task", "task.toml"]).exits(0));
        }
    });
}

#[test]
fn mysql_starts_afresh() {
    let once = "mysql -u$MYSQL_USER -e 'create table orders (id int)' $MYSQL_DATABASE";
    with_servers().run(task(once, &json!({"preset": "mysql"}))).exits(0);
}

#[test]
fn redis_starts_afresh() {
    let once = "test $(redis-cli -u $REDIS_URL incr orders) = 1";
    with_servers().run(task(once, &json!({"preset": "redis", "port": 6400}))).exits(0);
}

#[test]
fn a_service_that_does_not_start_stops_the_run_or_fails_the_change() {
    let machine = Machine::with_shop(&[("serve.sh", "sleep 0.2; touch /tmp/up; sleep 600\n")]);
    let run = |command: &str, script: &str| {
        let services = json!({"api": {"command": command, "ready": "test -e /tmp/up"}});
        let agent = shell_agent(&format!("test -e /tmp/up && {}; {script}", shop::FIX));
        machine
            .run(on_shop(json!({"services": services, "agent": agent, "budget": {"attempts": 1}})))
    };
    run("sh serve.sh", ":").exits(0);
    let broken = run("sh serve.sh", "echo 'exit 3' > serve.sh").exits(1).json();
    assert_eq!(broken["final_verification"]["findings"][0]["kind"], "service_failed");
    let stopped = run("echo no licence; exit 3", ":").exits(4).json();
    assert_has(stopped["stop_message"].as_str().unwrap(), "no licence");
}

#[test]
fn a_projects_own_server_starts_from_a_build_of_the_tree() {
    let machine = Machine::with_shop(&[("serve.sh", "echo old > /tmp/up\n")]);
    let task = json!({
        "verify": {"build": "mkdir -p build; cp serve.sh build", "command": "grep new /tmp/up"},
        "services": {"api": {"command": "sh build/serve.sh", "ready": "test -s /tmp/up"}},
        "agent": shell_agent("sed -i s/old/new/ serve.sh"),
    });
    machine.run(task).exits(0);
}

#[test]
fn a_service_that_is_half_described_is_refused() {
    let machine = Machine::with_shop(&[]);
    for (services, words) in [
        (json!({"a": {"port": 5000}}), "either `preset` or `command`"),
        (json!({"a": {"command": "serve"}}), "needs `ready`"),
        (json!({"a": {"preset": "postgres", "database": "a; drop"}}), "only ASCII"),
        (json!({"a": {"preset": "redis"}, "b": {"preset": "redis"}}), "`port` of its own"),
    ] {
        let task = on_shop(json!({"services": services, "agent": shell_agent(":")}));
        machine.run(task).exits(2).says(words);
    }
}
