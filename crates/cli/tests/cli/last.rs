//! Which run `last` means.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::server::ADMIN;
use crate::support::{Ended, Machine, shell_agent, shop};

impl Machine {
    fn donegate_in(&self, folder: &str, args: &[&str]) -> Ended {
        Ended::of(self.command(args).current_dir(self.path(folder)))
    }

    #[track_caller]
    fn last_in(&self, folder: &str, more: &[&str]) -> String {
        let shown = self.donegate_in(folder, &[&["show", "last", "--json"], more].concat());
        shown.exits(0).json()["run_id"].as_str().unwrap().into()
    }
}

#[test]
fn inside_a_repository_it_is_that_repositorys_run_and_never_anothers() {
    let machine = Machine::with_shop(&[("docs/deep/a.md", "")]);
    machine.git(&["worktree", "add", "-q", "../linked"]);
    machine.git(&["clone", "-q", ".", "../fresh"]);
    symlink(machine.path("repo/docs"), machine.path("shortcut")).unwrap();
    let own = machine.fix("repo");
    machine.git(&["clone", "-q", ".", "nested"]);
    let (linked, nested) = (machine.fix("linked"), machine.fix("repo/nested"));

    for folder in ["repo", "repo/docs/deep", "shortcut"] {
        assert_eq!(machine.last_in(folder, &[]), own, "{folder}");
        assert_eq!(machine.last_in("linked", &["-C", &format!("../{folder}")]), own, "{folder}");
    }
    assert_eq!(machine.last_in("linked/docs", &[]), linked);
    assert_eq!(
        [machine.last_in("repo/nested", &[]), machine.last_in("", &[])],
        [nested.as_str(); 2]
    );

    let acting: [&[&str]; 7] = [
        &["deliver", "last", "--to", "branch", "--yes"],
        &["apply", "last"],
        &["resume", "last"],
        &["continue", "last", "More."],
        &["fork", "last", "--at", "0"],
        &["cancel", "last"],
        &["approve", "last-1"],
    ];
    for command in acting {
        machine.donegate_in("fresh", command).exits(2).says("no run of its own");
        machine.donegate_in("", command).exits(2).says("several have runs").says(&nested);
    }
    machine.donegate_in("fresh", &["diff", "last"]).exits(2).says("no run of its own");
    assert_eq!(machine.json(&["apply", "last", "-C", "linked"])["run_id"], linked);

    std::fs::remove_dir_all(machine.path("repo/nested")).unwrap();
    let agent = json!({"agent": shell_agent(shop::FIX)});
    machine.suite_task("0", agent);
    machine.json(&["eval", "suite"]);
    machine.donegate_in("shortcut", acting[0]).exits(0);
    assert_eq!(machine.git(&["branch", "--list", "donegate/*"]).trim(), format!("donegate/{own}"));
}

#[test]
fn against_a_server_it_is_the_run_of_the_folder_or_of_its_remote() {
    let mut machine = Machine::with_shop(&[]);
    machine.git(&["clone", "-q", ".", "../other"]);
    machine.git(&["clone", "-q", "--bare", ".", "../hosted.git"]);
    machine.git(&["clone", "-q", "../hosted.git", "../clone"]);
    let address = format!("file://{}", machine.path("hosted.git").display());
    let server = machine.serve(&["--allow-repo", ".", "--allow-repo", &address]);
    let [own, hosted, other] =
        [json!(machine.path("repo")), json!(address), json!(machine.path("other"))].map(|repo| {
            let task = machine.sent(json!({"repo": repo, "agent": shell_agent(shop::FIX)}));
            let id = server.admin.submit(task);
            server.admin.reaches(&id, "verified");
            id
        });
    machine.set("DONEGATE_SERVER", &server.url);
    machine.set("DONEGATE_TOKEN", ADMIN);
    assert_eq!(["repo", "clone", ""].map(|it| machine.last_in(it, &[])), [&*own, &hosted, &other]);
    assert_eq!(machine.last_in("other", &["-C", &address]), hosted);
    machine.donegate(&["continue", "last", "More."]).exits(2).says("several have runs");
    assert_eq!(machine.json(&["apply", "last", "-C", "clone"])["run_id"], hosted);
}
