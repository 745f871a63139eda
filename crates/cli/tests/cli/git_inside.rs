//! Git in a sandbox answers as it does in the user's folder.

use serde_json::json;

use crate::support::{Ended, Machine, shell_agent, shop};

const IDENTITY: &str = "[user]\nname = test\nemail = test@example.invalid\n\
                        [protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n";

/// Runs a script as the user, in the machine's own folder.
#[track_caller]
fn outside(machine: &Machine, script: &str) -> String {
    machine.write("home/.gitconfig", IDENTITY);
    let mut shell = machine.program("sh");
    Ended::of(shell.env("GIT_CONFIG_NOSYSTEM", "1").args(["-ec", script])).exits(0).stdout
}

fn inside(machine: &Machine, folder: &str, script: &str) -> Ended {
    machine.donegate(&["exec", "-C", folder, "--", "sh", "-ec", script])
}

#[track_caller]
fn assert_same(machine: &Machine, folder: &str, script: &str) {
    let answer = inside(machine, folder, script).exits(0).stdout;
    assert_eq!(answer, outside(machine, &format!("cd {folder}; {script}")));
}

#[test]
fn submodules_answer_for_themselves_unless_their_history_holds_a_hidden_file() {
    let machine = Machine::with_shop(&[]);
    outside(
        &machine,
        "for name in inner lib; do
           git init -q $name; echo planted > $name/old; git -C $name add -A
           git -C $name commit -qm one; git -C $name tag -am tag $name-1
         done
         cd lib; git rm -q old; git submodule -q add ../inner; git commit -qm two
         cd ../repo; git submodule -q add ../lib; git submodule -q update --init --recursive
         git commit -qm lib",
    );
    let script = "git submodule status --recursive; git status -s; git -C lib describe";
    assert_same(&machine, "repo", script);
    machine.write("repo/donegate.toml", "policy.hidden = ['lib/old']\n");
    inside(&machine, "repo", "test -e lib/.gitmodules; test ! -e lib/.git").exits(0);
}

#[test]
fn a_filter_in_use_runs_inside_unless_it_may_hold_a_key() {
    let machine = Machine::with_shop(&[]);
    outside(
        &machine,
        r#"cd repo; printf '*.up filter=up\n*.shut filter=shut\n*.sh filter=all\n' > .gitattributes
           git config filter.up.clean 'tr "A-Z" a-z'; git config filter.up.smudge 'tr a-z A-Z'
           git config filter.shut.clean 'PASSWORD=planted cat'
           git config filter.unused.clean 'cat # planted'
           echo HI > a.up; echo x > a.shut; git add -A; git commit -qm filters"#,
    );
    let script = "touch a.up; git status -s; rm a.up; git checkout -q a.up; cat a.up";
    assert_same(&machine, "repo", script);
    machine.write("home/.gitconfig", "[filter \"all\"]\nclean = sed s/planted/x/\n");
    inside(&machine, "repo", "grep -rq planted .git").exits(1);
}

#[test]
fn a_sparse_partial_clone_is_whole_to_git_and_can_be_checked() {
    let machine = Machine::with_shop(&[("far/away", "never fetched")]);
    outside(
        &machine,
        "git -C repo config uploadpack.allowFilter true
         git clone -q --filter=blob:none --sparse file://$PWD/repo clone",
    );
    assert_same(&machine, "clone", "git status -sb; git fsck; git gc -q");
    machine.write("clone/note", "new");
    let check = ["check", "-C", "clone", "--base", "HEAD", "--verify", "test -e note", "--json"];
    assert_eq!(machine.donegate(&check).json()["changed_files"], json!(["note"]));
}

#[test]
fn environments_worktrees_and_coverage_stay_out_of_a_change() {
    let machine = Machine::with_shop(&[]);
    let script = format!(
        "mkdir -p any/bin; touch any/pyvenv.cfg any/bin/python .coverage.host.1 coverage.xml
         git worktree add -q --detach beside; {}",
        shop::FIX
    );
    let exec = ["exec", "-C", "repo", "--json", "--", "sh", "-ec", script.as_str()];
    assert_eq!(machine.donegate(&exec).exits(0).json()["changed_files"], json!(["checkout.sh"]));
    outside(&machine, &format!("cd repo; {script}"));
    let check = ["check", "-C", "repo", "--base", "HEAD", "--verify", "true", "--json"];
    assert_eq!(machine.donegate(&check).json()["changed_files"], json!(["checkout.sh"]));
}

const MONOREPO: &[(&str, &str)] = &[
    ("packages/app/word", "old\n"),
    ("packages/app/test.sh", "mkdir -p ../../build; [ $(cat word) = $(cat ../lib/word) ]\n"),
    ("packages/lib/word", "new\n"),
    (".gitignore", "build/\nprivate\n"),
];

#[test]
fn a_package_sees_its_repository_and_changes_only_itself() {
    let machine = Machine::new();
    machine.repo(MONOREPO);
    outside(&machine, "cd repo; git tag -am release v2; echo mine > packages/lib/note");
    let script = "git describe; git status -s; git rev-parse --show-prefix; ls ..
                  cat ../lib/note; cd ../..; git status -s";
    assert_same(&machine, "repo/packages/app", script);

    let run = |script: &str| {
        machine.run(json!({
            "repo": "repo/packages/app",
            "verify": {"command": "sh test.sh"},
            "agent": shell_agent(script),
            "budget": {"attempts": 1},
        }))
    };
    assert_eq!(run("cp word ../lib").exits(1).json()["changed_files"], json!([]));
    assert_eq!(run("cp ../lib/word .").exits(0).json()["changed_files"], json!(["word"]));
    let edit = inside(&machine, "repo/packages/app", "rm ../lib/word");
    edit.exits(0).says("packages/lib/word is outside this package");

    let check = |word: &str| {
        machine.write("repo/packages/app/word", word);
        machine.write("repo/packages/lib/word", word);
        machine.donegate(&[
            "check",
            "-C",
            "repo/packages/app",
            "--base",
            "HEAD",
            "--verify",
            "sh test.sh",
        ])
    };
    check("bent\n").exits(1);
    check("new\n").exits(0);
}

#[test]
fn what_is_ignored_or_hidden_around_a_package_is_absent() {
    let machine = Machine::new();
    let hidden = [
        ("donegate.toml", "policy.hidden = ['keys', '**/answers']\n"),
        ("packages/app/answers", "planted"),
        ("packages/lib/donegate.toml", "verify.hidden = '../../exam'\n"),
        ("keys/a", "planted"),
        ("exam/a", "planted"),
    ];
    machine.repo(&[MONOREPO, hidden.as_slice()].concat());
    machine.write("repo/private", "planted");
    machine.write("repo/packages/lib/.env", "planted");
    let script = "git cat-file --batch-all-objects --batch; grep -r -e planted -e new ../..";
    let seen = inside(&machine, "repo/packages/app", script).exits(0).stdout;
    assert!(seen.contains("lib/word:new") && !seen.contains("planted"), "{seen}");
    assert_eq!(inside(&machine, "repo/packages/app", "git status -s").exits(0).stdout, "");
    inside(&machine, "repo/packages/app", "test -e ../lib").exits(0);
    let alone = ["exec", "-C", "repo/packages/app", "--set", "workspace.alone=true", "--"];
    machine.donegate(&[&alone[..], &["test", "-e", "../lib"]].concat()).exits(1);
}
