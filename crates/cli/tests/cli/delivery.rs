//! A verified tree goes to a branch or a remote, and nothing else does.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::requests::outcomes;
use crate::support::runs::{assert_has, on_shop};
use crate::support::{Ended, Machine, shell_agent, shop, wait_until};

const RUN: [&str; 4] = ["run", "--task", "task.toml", "--json"];

impl Machine {
    /// The shop, pushed to the bare `origin.git`.
    pub(crate) fn with_origin(more: &[(&str, &str)]) -> Self {
        let machine = Self::with_shop(more);
        machine.git(&["init", "-q", "--bare", "-b", "main", "../origin.git"]);
        machine.git(&["remote", "add", "origin", "../origin.git"]);
        machine.git(&["push", "-q", "origin", "main"]);
        machine
    }

    pub(crate) fn origin(&self, args: &[&str]) -> String {
        self.git(&[&["--git-dir=../origin.git"], args].concat())
    }

    fn script(&self, path: &str, script: &str) {
        let path = self.write(path, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Somebody else adds a commit to a branch of the remote.
    fn push_from_elsewhere(&self, branch: &str, onto: &str) {
        let commit = self.origin(&[
            "commit-tree",
            "-m",
            "Elsewhere",
            "-p",
            onto,
            &format!("{onto}^{{tree}}"),
        ]);
        self.origin(&["update-ref", &format!("refs/heads/{branch}"), commit.trim()]);
    }
}

/// An agent that fixes the shop and runs `more`. A rule approves the step.
fn delivering(step: &str, more: &str) -> Value {
    let deliver = json!({"to": [step], "auto_approve": [step], "branch": "fix"});
    on_shop(json!({"agent": shell_agent(&format!("{}; {more}", shop::FIX)), "deliver": deliver}))
}

fn asked(mut settings: Value) -> Value {
    settings["deliver"]["auto_approve"] = json!([]);
    settings
}

#[test]
fn a_branch_gets_the_change_and_the_rest_of_the_repository_is_untouched() {
    let files = [
        ("secrets/key", "k"),
        ("old", "o"),
        ("dos.txt", "a\r\n"),
        (".gitattributes", "*.txt text eol=crlf"),
    ];
    let machine = Machine::with_shop(&files);
    machine.write(
        "home/.gitconfig",
        "[user]\nname = Owner\nemail = o@example.invalid\n[commit]\ngpgSign = true\n",
    );
    machine.write("config/git/ignore", ".idea\n");
    machine.write("repo/.idea/notes", "private");
    machine.write("repo/.env", "KEY=private");
    machine.script("repo/.git/hooks/reference-transaction", "touch ../hooked");
    let change = r"rm old; printf 'b\r\n' >> dos.txt; echo 1 > ':- 新 名'; ln -s checkout.sh link; chmod +x checkout.sh";
    let mut settings = asked(delivering("branch", change));
    settings["policy"] = json!({"hidden": ["secrets/**"]});
    let untouched =
        || ["index", "HEAD"].map(|name| fs::read(machine.path("repo/.git").join(name)).unwrap());
    let (before, objects) = (untouched(), machine.git(&["count-objects"]));
    let request = machine.run(settings).waits_for("action");
    assert_has(&request.preview, "the local branch fix");
    assert_has(&request.preview, "-  due=$((due - $2)) # AGAIN");
    assert_eq!(machine.git(&["count-objects"]), objects);

    assert_eq!(outcomes(&machine.decide("approve", &request).exits(0).json()), ["done"]);
    assert!(untouched() == before && !machine.path("hooked").exists());
    assert_has(&machine.read("repo/checkout.sh"), "AGAIN");
    assert_has(&request.preview, machine.git(&["rev-parse", "fix"]).trim());
    let changed =
        machine.git(&["-c", "core.quotePath=false", "diff", "--name-status", "main", "fix"]);
    assert_eq!(changed, "A\t:- 新 名\nM\tcheckout.sh\nM\tdos.txt\nA\tlink\nD\told\n");
    assert_eq!(
        machine.git(&["ls-tree", "--format=%(objectmode)", "fix", "checkout.sh", "link"]),
        "100755\n120000\n"
    );
    assert_eq!(machine.git(&["show", "fix:dos.txt"]), "a\nb\n");
    assert_eq!(
        machine.git(&["log", "--format=%an: %s", "main..fix"]),
        format!("Owner: {}\n", shop::GOAL.trim_end_matches('.'))
    );
    machine.git(&["fsck", "--strict"]);
}

#[test]
fn uncommitted_work_is_refused_or_else_announced_and_kept_apart() {
    let machine = Machine::with_origin(&[]);
    machine.git(&["commit", "-q", "--allow-empty", "-m", "Not yet pushed"]);
    machine.write("repo/diary", "private");
    let mut settings = asked(delivering("push", "true"));
    machine.run(settings.clone()).exits(2).says("not committed: diary.");
    assert_eq!(machine.json(&["list"]), json!([]));
    settings["deliver"]["include_uncommitted"] = true.into();
    let request = machine.run(settings).waits_for("action");
    assert_has(
        &request.preview,
        "Not yet pushed\nYour uncommitted changes to these go with it, in a commit of their own:\n  diary\n",
    );
    machine.decide("approve", &request).exits(0);
    assert_eq!(
        machine.origin(&["log", "--format=", "--name-only", "main..fix"]),
        "checkout.sh\ndiary\n"
    );
}

#[test]
fn a_verified_run_is_delivered_later_from_where_it_began() {
    let machine = Machine::with_origin(&[]);
    machine.write("repo/notes", "mine");
    let id =
        machine.run(on_shop(json!({"agent": shell_agent(shop::FIX)}))).exits(0).json()["run_id"]
            .clone();
    machine.donegate(&["deliver", "last"]).exits(2).says("--to");
    machine.donegate(&["deliver", "last", "--to", "brunch"]).exits(2).says("`branch`");
    let deliver = ["deliver", "last", "--to", "branch,push", "--yes", "--json"];
    assert_has(
        &machine.donegate(&deliver).waits_for("action_trouble").preview,
        "not committed: notes",
    );
    machine.git(&["add", "notes"]);
    machine.git(&["commit", "-qm", "Notes"]);
    let result = machine.donegate(&deliver).exits(0).json();
    assert_eq!((outcomes(&result), &result["remaining"]), (vec!["done", "done"], &json!([])));
    let branch = format!("donegate/{}", id.as_str().unwrap());
    assert_eq!(machine.git(&["rev-parse", &branch]), machine.origin(&["rev-parse", &branch]));
    assert_eq!(
        machine.git(&["rev-parse", &format!("{branch}^")]),
        machine.git(&["rev-parse", "main"])
    );
    assert_eq!(outcomes(&machine.donegate(&deliver).exits(0).json()).len(), 2);

    machine.run(on_shop(json!({"agent": shell_agent(shop::FIX)}))).exits(0);
    let began = machine.git(&["rev-parse", "main"]);
    machine.write("repo/notes", "changed");
    machine.git(&["commit", "-qam", "Later"]);
    machine.json(&["gc"]);
    machine.json(&["deliver", "last", "--to", "branch", "--yes", "--set", "deliver.branch=second"]);
    assert_eq!(machine.git(&["rev-parse", "second^"]), began);
}

#[test]
fn asking_for_more_work_withdraws_the_delivery_that_waits() {
    let machine = Machine::with_origin(&[]);
    let mut settings = asked(delivering("push", "echo $DONEGATE_ATTEMPT > turn"));
    settings["budget"] = json!({"attempts": 1});
    let first = machine.run(settings).waits_for("action");
    let second =
        machine.donegate(&["continue", "last", "Once more.", "--json"]).waits_for("action");
    machine.donegate(&["approve", &first.id]).exits(2);
    let result = machine.decide("deny", &second).exits(0).says("donegate deliver").json();
    assert_eq!(outcomes(&result), ["denied"]);
    let terminal = machine.at_terminal(&["deliver", "last"]);
    terminal.shows("Approve?");
    terminal.press("no\n");
    assert_eq!(terminal.exit(), Some(1));
    assert_eq!(machine.json(&["deliver", "last", "--yes"])["remaining"], json!([]));
    assert_eq!(machine.origin(&["show", "fix:turn"]), "2\n");
}

#[test]
fn only_a_verified_tree_is_delivered() {
    let machine = Machine::with_origin(&[]);
    let mut settings = delivering("push", "git checkout checkout.sh; touch new");
    settings["budget"] = json!({"attempts": 1});
    machine.run(settings).exits(1);
    machine.donegate(&["deliver", "last", "--yes"]).exits(2).says("not verified");
    assert_eq!(machine.origin(&["branch", "--format=%(refname:short)"]), "main\n");
}

#[test]
fn a_push_replaces_only_its_own_runs_work() {
    let machine = Machine::with_origin(&[]);
    machine.script("repo/.git/hooks/pre-push", "exit 1");
    machine.run(delivering("push", "echo $DONEGATE_ATTEMPT > turn")).exits(0);
    machine.json(&["continue", "last", "Once more."]);
    assert_eq!(machine.origin(&["show", "fix:turn"]), "2\n");
    machine.push_from_elsewhere("fix", "fix");
    let request =
        machine.donegate(&["continue", "last", "And again.", "--json"]).waits_for("action_trouble");
    assert_has(&request.preview, "did not put there");
    let result = machine.decide("deny", &request).exits(0).json();
    assert_eq!(result["remaining"], json!(["`push` did not happen: failed."]));
    assert_eq!(machine.origin(&["log", "-1", "--format=%s", "fix"]), "Elsewhere\n");
    assert_eq!(machine.git(&["branch", "-r", "--format=%(refname:short)"]), "origin/main\n");
}

#[test]
fn the_lease_stops_a_push_that_races_with_another() {
    let machine = Machine::with_origin(&[]);
    let request = machine.run(asked(delivering("push", "true"))).waits_for("action");
    // The branch appears after donegate's last look, as its push begins.
    let path = std::env::var("PATH").unwrap();
    let race = "git --git-dir=../origin.git branch fix main";
    machine.script(
        "bin/git",
        &format!("PATH='{path}'; case \"$*\" in *' push '*) {race};; esac; exec git \"$@\""),
    );
    let mut machine = machine;
    machine.set("PATH", format!("{}:{path}", machine.path("bin").display()));
    assert_has(
        &machine.decide("approve", &request).waits_for("action_trouble").preview,
        "stale info",
    );
    assert_eq!(machine.origin(&["rev-parse", "fix"]), machine.origin(&["rev-parse", "main"]));
}

#[test]
fn a_push_that_a_kill_cut_off_is_found_even_under_later_commits() {
    let machine = Machine::with_origin(&[]);
    machine.script(
        "origin.git/hooks/post-receive",
        "echo push >> ../pushes; until [ -e ../go ]; do sleep 0.02; done",
    );
    machine.task(delivering("default_branch", "true"));
    let started = machine.start(&RUN);
    wait_until(|| machine.path("pushes").exists());
    drop(started);
    machine.push_from_elsewhere("main", "main");
    machine.write("go", "");
    assert_eq!(outcomes(&machine.resume().exits(0).json()), ["done"]);
    assert_eq!(
        (machine.read("pushes"), machine.events("action_commit").len()),
        ("push\n".into(), 1)
    );
    assert!(!machine.origin(&["show", "main:checkout.sh"]).contains("AGAIN"));
}

#[test]
fn the_default_branch_is_an_action_of_its_own_and_only_moves_forward() {
    let machine = Machine::with_origin(&[]);
    let mut settings = delivering("push", "true");
    settings["deliver"]["branch"] = "main".into();
    machine.run(settings.clone()).exits(2).says("an action of its own");
    settings["deliver"]["to"] = json!(["default_branch"]);
    let request = machine.run(settings).waits_for("action");
    assert_has(&request.preview, "DEFAULT BRANCH");
    machine.push_from_elsewhere("main", "main");
    let again = machine.decide("approve", &request).waits_for("action");
    assert_has(&again.preview, "has moved since the run began");
    assert_eq!(machine.origin(&["log", "-1", "--format=%s"]), "Elsewhere\n");
    machine.decide("approve", &again).exits(0);
    assert_eq!(machine.origin(&["log", "-1", "--format=%s", "main^"]), "Elsewhere\n");
    assert_eq!(machine.events("merge_verification").len(), 1);
}

#[test]
fn a_default_branch_that_has_moved_gets_only_a_merge_that_passes() {
    let machine = Machine::with_origin(&[("gone", ""), (".gitattributes", "*.txt text eol=crlf")]);
    let script = format!(r"sed -i '/^[<=>|]\{{7\}}/d' checkout.sh; {}", shop::FIX);
    machine.run(on_shop(json!({"agent": shell_agent(&script)}))).exits(0);
    machine.git(&["clone", "-q", "../origin.git", "../theirs"]);
    let push = |script: &str| {
        let mut edit = machine.program("sh");
        Ended::of(edit.args(["-c", script]).current_dir(machine.path("theirs"))).exits(0);
        for args in [&["add", "-A"][..], &["commit", "-qm", "Theirs"], &["push", "-q"]] {
            machine.git(&[&["-C", "../theirs"], args].concat());
        }
    };
    let deliver = ["deliver", "last", "--to", "default_branch", "--yes", "--json"];
    let trouble = || machine.donegate(&deliver).waits_for("action_trouble").preview;
    push("sed -i s/90/85/g test.sh");
    assert_has(&trouble(), "the merged tree does not pass");
    push("sed -i s/85/90/g test.sh; sed -i 's/AGAIN/AGAIN, twice/' checkout.sh");
    assert_has(&trouble(), "conflicts with it: checkout.sh");
    assert_eq!(machine.origin(&["log", "-1", "--format=%s"]), "Theirs\n");

    machine.git(&["pull", "-q", "origin", "main"]);
    push("rm gone; echo a > new.txt; ln -s new.txt link; printf '\\n# Theirs.\\n' >> checkout.sh");
    let request = machine.donegate(&["rebase", "last", "--json"]).waits_for("action");
    machine.decide("approve", &request).exits(0);
    assert_eq!(machine.origin(&["diff", "--name-only", "main^", "main"]), "checkout.sh\n");
    let delivered = machine.origin(&["show", "main:checkout.sh"]);
    assert!(delivered.ends_with("# Theirs.\n") && !delivered.contains("AGAIN"), "{delivered}");
    machine.origin(&["fsck", "--strict"]);
}

#[test]
fn a_refusal_by_the_remote_goes_to_a_person_and_can_be_tried_again() {
    let machine = Machine::with_origin(&[]);
    machine.script("origin.git/hooks/pre-receive", "echo frozen until Monday; exit 1");
    let request = machine.run(delivering("push", "true")).waits_for("action_trouble");
    assert_has(&request.preview, "frozen until Monday");
    fs::remove_file(machine.path("origin.git/hooks/pre-receive")).unwrap();
    assert_eq!(outcomes(&machine.decide("approve", &request).exits(0).json()), ["done"]);
}

#[test]
fn a_sub_folder_of_a_sparse_linked_worktree_keeps_all_that_the_run_never_saw() {
    let inside = |(name, content): &(&str, &'static str)| (format!("app/{name}"), *content);
    let files: Vec<_> = shop::FILES.iter().chain(&[("far/away", "x")]).map(inside).collect();
    let machine = Machine::with_shop(
        &files.iter().map(|(name, content)| (&**name, *content)).collect::<Vec<_>>(),
    );
    let head = machine.git(&["rev-parse", "HEAD"]);
    machine.git(&[
        "update-index",
        "--add",
        "--cacheinfo",
        &format!("160000,{},app/lib", head.trim()),
    ]);
    machine.git(&["commit", "-qm", "Add a submodule"]);
    machine.git(&["worktree", "add", "-q", "--detach", "../linked"]);
    machine.git(&["-C", "../linked", "sparse-checkout", "set", "--no-cone", "/*", "!/app/far/"]);
    let mut settings = delivering("branch", "[ $DONEGATE_ATTEMPT = 1 ] || touch more");
    settings["repo"] = "linked/app".into();
    machine.run(settings).exits(0);
    assert_eq!(machine.git(&["diff", "--name-status", "main", "fix"]), "M\tapp/checkout.sh\n");
    machine.git(&["switch", "-q", "fix"]);
    let more = machine.donegate(&["continue", "last", "Once more.", "--json"]);
    assert_has(&more.waits_for("action_trouble").preview, "is checked out");
}

#[test]
fn a_file_under_a_filter_is_never_committed_around_it() {
    let machine = Machine::with_shop(&[]);
    machine.git(&["config", "filter.seal.clean", "tr a-z n-za-m"]);
    machine.repo(&[(".gitattributes", "vault filter=seal"), ("vault", "plain")]);
    machine.run(delivering("branch", "true")).exits(0);
    assert_eq!(machine.git(&["show", "fix:vault"]), "cynva");
    machine.git(&["branch", "-D", "fix"]);
    let request = machine
        .run(delivering("branch", "rm .gitattributes; echo more >> vault"))
        .waits_for("action_trouble");
    assert_has(&request.preview, "handles vault");
}

#[test]
fn what_would_stop_a_delivery_is_refused_before_the_run() {
    let machine = Machine::with_origin(&[]);
    machine.git(&["remote", "add", "gone", "../gone.git"]);
    machine.task(delivering("push", "true"));
    machine.write("plain/test.sh", "false");
    for (changes, cause) in [
        (&["deliver.remote=upstream"][..], "no remote \"upstream\""),
        (&["deliver.remote=gone"], "does not appear to be a git repository"),
        (&["deliver.branch=a..b"], "cannot name a branch"),
        (&["deliver.branch=main", "deliver.to=['branch']"], "did not put there"),
        (&["deliver.to=['merge_request']"], "names no project"),
        (&["repo=plain"], "needs a git repository"),
    ] {
        let set = changes.iter().flat_map(|change| ["--set", change]);
        machine.donegate(&RUN.into_iter().chain(set).collect::<Vec<_>>()).exits(2).says(cause);
    }
    assert_eq!(machine.json(&["list"]), json!([]));
}

#[test]
fn an_approved_step_that_is_dropped_from_the_settings_is_not_taken() {
    let machine = Machine::with_origin(&[]);
    let before = machine.origin(&["rev-parse", "main"]);
    let request = machine.run(asked(delivering("default_branch", "true"))).waits_for("action");
    machine.json(&["approve", &request.id]);
    machine.json(&["deliver", "last", "--to", "branch", "--yes"]);
    assert_eq!(machine.origin(&["rev-parse", "main"]), before);
}

#[test]
fn no_rule_approves_what_an_outside_agent_made_with_network() {
    let machine = Machine::with_origin(&[]);
    let mut settings = delivering("push", "true");
    settings["policy"] = json!({"network": ["packages.invalid"]});
    machine.run(settings).waits_for("action");
}

#[test]
fn a_mode_is_delivered_although_git_is_set_to_ignore_modes() {
    let machine = Machine::with_origin(&[]);
    machine.git(&["config", "core.fileMode", "false"]);
    machine.run(delivering("branch", "chmod +x checkout.sh")).exits(0);
    assert_has(&machine.git(&["ls-tree", "fix", "checkout.sh"]), "100755");
}
