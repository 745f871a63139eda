//! `--server` from a machine that shares nothing with a real `donegate serve`.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use donegate_testkit::{ScriptedModel, Turn};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::runs::{
    Started, assert_has, by_history, driven_by, on_shop, replies_in, then_fix,
};
use crate::support::server::{ADMIN, Server};
use crate::support::suites::is_task;
use crate::support::{Ended, Machine, shell_agent, shop, wait_until};

/// With a copy of the shop of its own, and a `task.toml` on the server's.
fn client_of(server: &Server, host: &Machine) -> Machine {
    let mut client = Machine::with_shop(&[]);
    client.set("DONEGATE_SERVER", &server.url);
    client.set("DONEGATE_TOKEN", ADMIN);
    client.task(host.sent(json!({})));
    client
}

#[track_caller]
fn assert_same(client: &Machine, host: &Machine, commands: &[&[&str]]) {
    for args in
        commands.iter().copied().flat_map(|args| [args.to_vec(), [args, &["--json"][..]].concat()])
    {
        let (there, here) = (client.donegate(&args), host.donegate(&args));
        assert_eq!((there.exit, &there.stdout), (here.exit, &here.stdout), "{args:?} {there:?}");
    }
}

/// In the background, with its standard error in `NAME.err` and its output in `NAME.out`.
fn start(machine: &Machine, name: &str, args: &[&str]) -> Started {
    let file = |end| File::create(machine.path(format!("{name}.{end}"))).unwrap();
    Started(machine.command(args).stdout(file("out")).stderr(file("err")).spawn().unwrap())
}

fn interrupt(started: &Started) {
    kill_process(Pid::from_child(&started.0), Signal::INT).unwrap();
}

#[track_caller]
fn ended(machine: &Machine, name: &str, mut started: Started) -> Ended {
    wait_until(|| started.0.try_wait().unwrap().is_some());
    let [stdout, stderr] = ["out", "err"].map(|end| machine.read(format!("{name}.{end}")));
    Ended { exit: started.0.wait().unwrap().code(), stdout, stderr }
}

#[test]
fn a_run_reads_as_it_does_on_the_server_and_its_change_comes_home() {
    let make = r"printf '\0\377' > data; chmod +x data; ln -s data link; rm AGENTS.md";
    let model = by_history(then_fix([Turn::sh(make)]));
    let host = Machine::with_shop(&[("secrets/key", "planted-key")]);
    host.configure(driven_by(&model, json!({"policy": {"hidden": ["secrets/**"]}})));
    let server = host.serve(&[]);
    let mut client = client_of(&server, &host);
    let run = |more: &[&str]| client.donegate(&[&["run", "--task", "task.toml"], more].concat());
    run(&["--set", "budget.steps=100000"]).exits(2).says("operator");
    run(&["--set", "budget.stpes=1"]).exits(2).says("--set");
    let ran = run(&["Once, please.", "--set", "budget.attempts=2", "--json"]).exits(0);
    let ran = ran.says("Attempt 1 of 2").says("Verdict: pass");
    assert!(!ran.stderr.contains("Resuming"), "{}", ran.stderr);
    let result = ran.json();
    assert_eq!(result, host.json(&["show", "last"]));
    assert_eq!(result["goal"], "Once, please.");
    let id = result["run_id"].as_str().unwrap();
    let reads: [&[&str]; 11] = [
        &["list"],
        &["show", &id[..5]],
        &["show", "nothing"],
        &["diff", id],
        &["trace", id],
        &["trace", id, "--atif"],
        &["context", id, "2"],
        &["context", id, "2", "--request"],
        &["context", id, "9"],
        &["resume", id],
        &["cancel", id],
    ];
    assert_same(&client, &host, &reads);

    client.donegate(&["apply", id]).exits(2).says("with -C");
    let (apply, mine) = (["apply", id, "-C", "repo"], format!("{}# mine\n", shop::FILES[0].1));
    client.write("repo/checkout.sh", &mine);
    client.donegate(&apply).exits(1).says("checkout.sh");
    assert_eq!(client.git(&["status", "--porcelain"]), " M checkout.sh\n");
    assert_eq!(client.read("repo/checkout.sh"), mine);
    client.git(&["checkout", "."]);
    assert_eq!(client.json(&apply)["changed_files"], result["changed_files"]);
    assert_eq!(client.json(&apply)["already"], result["changed_files"]);
    assert_eq!(fs::read(client.path("repo/link")).unwrap(), [0, 255]);
    assert_ne!(client.path("repo/data").metadata().unwrap().permissions().mode() & 0o100, 0);
    for command in ["checkout", "export"] {
        [&client, &host].iter().for_each(|it| drop(it.donegate(&[command, id, command]).exits(0)));
        let mut diff = client.program("diff");
        Ended::of(diff.args(["-r", "--no-dereference", command]).arg(host.path(command))).exits(0);
        client.donegate(&[command, id, command]).exits(2).says("not empty");
    }
    assert!(client.path("checkout/test.sh").exists() && !client.path("checkout/secrets").exists());

    let again = client.donegate(&["continue", id, "Check it again.", "--json"]).exits(0);
    assert!(!again.stderr.contains("Attempt 1 "), "{}", again.stderr);
    assert_eq!(again.says("Check it again.").json()["attempts"], 2);
    assert_eq!(client.json(&["fork", id, "--at", "1"])["forked_from"], id);
    client.donegate(&["fork", id, "--at", "1", "--set", "budget.steps=9"]).exits(2).says("--set");

    let minted = client.json(&["token", "create", "reader", "--role", "view"]);
    assert_same(&client, &host, &[&["token", "list"]]);
    client.set("DONEGATE_TOKEN", minted["secret"].as_str().unwrap());
    client.donegate(&["diff", id]).exits(0);
    client.donegate(&["checkout", id, "all"]).exits(2).says("may not");
    Ended::of(client.command(&["token", "revoke", "reader"]).env("DONEGATE_TOKEN", ADMIN)).exits(0);
    client.donegate(&["list"]).exits(2).says("revoked");
    assert_eq!(client.json(&["list", "--server", ""]), json!([]));
}

#[test]
fn a_servers_run_is_judged_again_on_a_copy_that_has_moved() {
    let host = Machine::with_shop(&[]);
    host.configure(on_shop(json!({"agent": shell_agent(shop::FIX)})));
    let server = host.serve(&[]);
    let client = client_of(&server, &host);
    client.json(&["run", "--task", "task.toml"]);
    let apply = ["apply", "last", "-C", "repo"];
    let test = client.read("repo/test.sh");
    client.write("repo/test.sh", test.replace("90", "80"));
    client.donegate(&apply).exits(1).says("no test command");
    client.configure(on_shop(json!({})));
    client.donegate(&apply).exits(1).says("does not pass with yours");
    assert_has(&client.read("repo/checkout.sh"), "AGAIN");
    assert_eq!(host.json(&["show", "last"])["applied"], false);

    client.write("repo/test.sh", format!("{test}# mine\n"));
    assert_eq!(client.json(&apply)["verification"]["verdict"], "pass");
    assert!(!client.read("repo/checkout.sh").contains("AGAIN"));
    assert_eq!(client.json(&apply)["already"], json!(["checkout.sh"]));
    assert_eq!(host.json(&["show", "last"])["applied"], true);
    assert_eq!(host.events("apply").len(), 1);
}

#[test]
fn requests_are_answered_by_command_or_in_place_and_a_budget_is_raised() {
    let question = Turn::call("ask_user", json!({"question": "Which currency?"}));
    let model = by_history(then_fix([Turn::sh("touch no"), question, Turn::sh("touch yes")]));
    let host = Machine::with_shop(&[]);
    let rules = json!([{"command": "touch", "decision": "ask"}]);
    host.configure(driven_by(&model, json!({"policy": {"rules": rules}})));
    let server = host.serve(&[]);
    let client = client_of(&server, &host);
    let request = client.run(host.sent(json!({"budget": {"steps": 4}}))).waits_for("command");
    assert_same(&client, &host, &[&["approvals"]]);
    let denied = client.json(&["deny", &request.id, "Not on a Friday."]);
    assert_has(&denied["resolution"].to_string(), r#""by":"admin""#);
    let request = client.resume().waits_for("question");
    client.donegate(&["approve", &request.id]).exits(2).says("donegate answer");
    client.donegate(&["answer", &request.id, "欧元"]).exits(0);
    let terminal = client.at_terminal(&["resume", "last"]);
    terminal.shows("Approve?");
    terminal.press("yes\n");
    terminal.shows("--set budget.steps=");
    assert_eq!(terminal.exit(), Some(1));
    let conversation = model.requests().pop().unwrap().conversation();
    ["Not on a Friday.", "欧元"].iter().for_each(|words| assert_has(&conversation, words));

    client.donegate(&["resume", "last", "--follow"]).exits(1);
    client.donegate(&["apply", "last", "-C", "repo"]).exits(1).says("not verified");
    assert_eq!(client.git(&["status", "--porcelain"]), "");
    let applied = client.json(&["apply", "last", "-C", "repo", "--unverified"]);
    assert_eq!(applied["changed_files"], json!(["checkout.sh", "yes"]));
    client.donegate(&["resume", "last", "--set", "goal=Other"]).exits(2).says("[budget]");
    assert_eq!(client.json(&["resume", "last", "--set", "budget.steps=9"])["status"], "verified");
}

#[test]
fn a_run_is_followed_across_a_crash_and_waits_for_room_in_the_queue() {
    let may_finish = Arc::new(AtomicBool::new(false));
    let finish = may_finish.clone();
    let model = ScriptedModel::answering(move |request| match replies_in(request) {
        0 => Turn::sh(shop::FIX),
        _ if finish.load(SeqCst) => Turn::finish(),
        _ => Turn::silence(),
    });
    let host = Machine::with_shop(&[]);
    host.configure(driven_by(&model, json!({})));
    let small = ["--workers", "1", "--queue", "1"];
    let server = host.serve(&small);
    let (client, run) = (client_of(&server, &host), ["run", "--task", "task.toml", "--json"]);
    let first = start(&client, "first", &run);
    wait_until(|| model.request_count() == 2 && client.read("first.err").contains("sed -i"));
    let queued = client.donegate(&["run", "--task", "task.toml", "--detach"]).exits(0).stdout;
    let mut hasty = client.command(&run);
    Ended::of(hasty.env("DONEGATE_SERVER_PATIENCE", "0s")).exits(4).says("queue");
    client.write("endless.toml", toml::to_string(&host.sent_script("sleep 600")).unwrap());
    let third = start(&client, "third", &["run", "--task", "endless.toml", "--json"]);
    wait_until(|| client.read("third.err").contains("queue is at its limit"));
    assert_eq!(client.json(&["cancel", queued.trim()])["status"], "cancelled");

    let address = server.url.trim_start_matches("http://").to_owned();
    drop(server);
    wait_until(|| client.read("first.err").contains("cannot reach"));
    may_finish.store(true, SeqCst);
    let _server = host.serve(&[&small[..], &["--listen", &address]].concat());
    let first = ended(&client, "first", first).exits(0);
    for once in ["Attempt 1", "sed -i", "Verdict: pass"] {
        assert_eq!(first.stderr.matches(once).count(), 1, "{once}: {}", first.stderr);
    }
    wait_until(|| client.read("third.err").contains("Attempt 1"));
    assert_has(&client.donegate(&["continue", "last", "Hurry."]).exits(0).stdout, "Sent.");
    interrupt(&third);
    assert_eq!(ended(&client, "third", third).exits(1).json()["status"], "cancelled");
    assert_eq!(host.json(&["list"]).as_array().unwrap().len(), 3);
    assert!(!client.path("state").exists());
}

#[test]
fn releases_and_evals_are_the_servers() {
    let host = Machine::with_suite(2);
    let server = host.serve(&["--workers", "2"]);
    let client = client_of(&server, &host);
    let create = |script: &str| {
        let gate = json!({"suite": host.path("suite"), "min_success": 0.1, "repeat": 1});
        client
            .release(json!({"agent": shell_agent(script), "budget": {"attempts": 1}, "gate": gate}))
    };
    let good = create(shop::FIX);
    let slow = create(&format!("{} && sleep 600; {}", is_task("1"), shop::FIX));
    client.donegate(&["release", "promote", &good]).exits(1).says("gate");
    let gated = client.json(&["release", "gate", &good[..8], "--html", "page.html"]);
    assert_eq!((&gated["passed"], &gated["release"]), (&json!(true), &json!(good)));
    assert_has(&client.read("page.html"), gated["eval_id"].as_str().unwrap());
    assert_eq!(client.json(&["release", "promote", &good])["serving"], good);
    let reads: [&[&str]; 6] = [
        &["release", "list"],
        &["release", "show", "fixer"],
        &["release", "show", "nothing"],
        &["release", "diff", "fixer", &slow],
        &["release", "canary", "fixer"],
        &["release", "rollback", "fixer"],
    ];
    assert_same(&client, &host, &reads);
    client.task(on_shop(json!({"repo": host.path("repo")})));
    assert_eq!(client.json(&["run", "--task", "task.toml", "--release", "fixer"])["release"], good);

    let suite = host.path("suite").display().to_string();
    let eval = start(&client, "eval", &["eval", &suite, "--release", &slow, "--json"]);
    wait_until(|| {
        client.read("eval.err").contains("1/2") || client.read("eval.err").contains("1 of")
    });
    let address = server.url.trim_start_matches("http://").to_owned();
    drop(server);
    let _server = host.serve(&["--workers", "2", "--listen", &address]);
    wait_until(|| client.read("eval.err").matches("val ").count() == 2);
    interrupt(&eval);
    let report: Value = ended(&client, "eval", eval).exits(1).says("Resuming eval").json();
    let figures = json!([report["stopped"], report["runs_left"], report["candidate"]["verified"]]);
    assert_eq!(figures, json!(["cancelled", 1, 1]));
    assert!(!client.path("state").exists());
}
