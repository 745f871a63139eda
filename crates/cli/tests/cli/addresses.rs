//! A repository that is named by its git address.

use std::fs;

use serde_json::json;

use crate::support::runs::{assert_has, on_shop};
use crate::support::site::Site;
use crate::support::{Machine, shell_agent, shop};

fn address(machine: &Machine) -> String {
    format!("file://{}", machine.path("repo").display())
}

#[test]
fn a_run_is_pinned_to_a_commit_and_sees_nothing_later() {
    let file = format!("verify.command = '{}'\n", shop::VERIFY);
    let machine = Machine::with_shop(&[("donegate.toml", &file)]);
    let commit = machine.git(&["rev-parse", "HEAD"]);
    machine.git(&["tag", "-a", "-m", "One", "v1"]);
    machine.write("repo/answer", "later\n");
    machine.git(&["add", "answer"]);
    machine.git(&["commit", "-qm", "Later"]);
    machine.write("repo/uncommitted", "");
    let script = format!(
        "{}; (pwd; ls; git cat-file --batch-all-objects --batch-check | grep -c commit) > /tmp/seen; mv /tmp/seen .",
        shop::FIX
    );
    let task = |revision: &str| json!({"repo": address(&machine), "revision": revision, "agent": shell_agent(&script)});

    // The first fills the mirror with the later commit.
    machine.run(task("main")).exits(0);
    assert_has(&machine.patch(), "+answer\n+checkout.sh\n+donegate.toml\n+test.sh\n+2\n");
    let result = machine.run(task("v1")).exits(0).json();
    assert_eq!(result["repo"], address(&machine));
    assert_eq!(machine.events("run_start")[0]["settings"]["revision"], commit.trim());
    assert_has(
        &machine.patch(),
        "+/repo/repo\n+AGENTS.md\n+checkout.sh\n+donegate.toml\n+test.sh\n+1\n",
    );

    machine.donegate(&["apply", "last"]).exits(2).says("Name your clone of it with -C");
    machine.json(&["apply", "last", "-C", "repo"]);
    assert!(!machine.read("repo/checkout.sh").contains("AGAIN"));

    // Both the copy and the clone can be made again.
    machine.json(&["gc"]);
    fs::remove_dir_all(machine.path("state/clones")).unwrap();
    let pushed = ["deliver", "last", "--to", "push", "--set", "deliver.auto_approve=['push']"];
    machine.json(&pushed);
    let branch = format!("donegate/{}^", result["run_id"].as_str().unwrap());
    assert_eq!(machine.git(&["rev-parse", &branch]), commit);
    machine.json(&["fork", "last", "--at", "0"]);
}

#[test]
fn an_address_is_fetched_only_if_it_is_plain_and_the_user_chose_it() {
    let machine = Machine::with_shop(&[]);
    let refused = |more, words| {
        let ended = machine.run(on_shop(more)).exits(2);
        assert_has(&ended.stdout, words);
        assert!(!format!("{ended:?}").contains("planted"), "{ended:?}");
    };
    let site = Site::serving(machine.path("home"));
    let served = format!("http://{}/shop.git", site.address());
    refused(json!({"repo": "ext::touch ran"}), "must be like https://");
    refused(json!({"repo": served.replace("//", "//name:planted@")}), "credential helper");
    refused(
        json!({"repo": address(&machine), "revision": "--upload-pack=touch ran"}),
        "no branch, tag or commit",
    );
    refused(json!({"repo": address(&machine), "revision": "absent"}), "cannot fetch absent");
    refused(json!({"repo": address(&machine), "deliver": {"to": ["branch"]}}), "no local branches");
    refused(json!({"revision": "main"}), "named by its address");

    machine.suite_task("0", json!({"repo": served}));
    machine.write("release.toml", "agent.command = ['true']\ngate.suite = 'suite'\n");
    let create = ["release", "create", "fixer", "--config", "release.toml"];
    machine.donegate(&create).exits(2).says("may not name an address");
    machine.write("repo/donegate.toml", format!("repo = '{served}'\n"));
    refused(json!({}), "cannot name another folder");
    assert_eq!(site.heads(), [""; 0]);
}

#[test]
fn a_service_fetches_only_below_the_prefixes_that_it_allows() {
    let machine = Machine::with_shop(&[]);
    let commit = machine.git(&["rev-parse", "HEAD"]);
    machine.git(&["clone", "-q", "--bare", ".", "../team/shop.git"]);
    machine.git(&["clone", "-q", "--bare", ".", "../teammate/shop.git"]);
    let team = format!("file://{}", machine.path("team").display());
    let server = machine.serve(&["--allow-repo", &team]);
    let task = |rest: &str| {
        let repo = format!("{team}{rest}");
        machine.sent(json!({"repo": repo, "revision": "main", "agent": shell_agent(shop::FIX)}))
    };
    server.admin.post("/v1/runs", task("mate/shop.git")).is(403);
    server.admin.post("/v1/runs", task("/../teammate/shop.git")).says("`..`");
    assert!(!machine.path("state/clones").exists());
    server.admin.reaches(&server.admin.submit(task("/shop.git")), "verified");
    assert_eq!(machine.events("run_start")[0]["settings"]["revision"], commit.trim());
}
