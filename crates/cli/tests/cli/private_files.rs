//! What of the user's folder and git data reaches a sandbox.

use serde_json::json;

use crate::support::runs::{assert_has, on_shop};
use crate::support::{Machine, shell_agent, shop};

/// Prints every planted word in the files and in git's objects.
const SEARCH: &str = "{ grep -rha PLANTED .; git cat-file --batch-all-objects --batch; } \
                      | grep -oa 'PLANTED-[a-z]*' | sort -u";

fn inside(machine: &Machine, folder: &str, flags: &[&str], script: &str) -> String {
    let args = [&["exec", "-C", folder], flags, &["--", "sh", "-c", script]].concat();
    machine.donegate(&args).exits(0).stdout
}

fn commit(machine: &Machine, file: &str, content: &str) {
    machine.write(format!("repo/{file}"), content);
    machine.git(&["add", "-A"]);
    machine.git(&["commit", "-qm", "Work"]);
}

#[test]
fn an_ignored_file_is_absent_unless_it_is_a_dependency_or_generated_metadata() {
    let private = [
        "local.yaml",
        "config/settings.local.json",
        "backup/dump.sql",
        "backup/Cargo.toml",
        "backup/target/notes",
        "backup/version.txt",
        "build/old.sh",
        "заметки.txt",
        "app/local_settings.py",
        "app/__pycache__/local_settings.cpython-311.pyc",
        "app/__pycache__/main.local.cpython-311.pyc",
        "app/_conversion_keys.py",
        "app/version.py.bak",
        "app/version.local.json",
        ".tox/py/log/1.log",
        "my env/conda-meta/state",
        "my env/etc/conda/activate.d/env_vars.sh",
        "my env/bin/postactivate",
        "node_modules/.cache/bundle.js",
        "target/dump.sql",
    ];
    let needed = [
        "node_modules/tax/index.js",
        "app/_version.py",
        "app/fast.cpython-311-x86_64-linux-gnu.so",
        "app/__pycache__/main.cpython-311.pyc",
        "app.egg-info/PKG-INFO",
        "my env/pyvenv.cfg",
        "my env/lib/tax.py",
        ".tox/py/pyvenv.cfg",
        "target/debug/app",
    ];
    let rules = "\u{feff}local*\r\n*.local.json\r\nbackup/\r\nbuild/\r\n*.txt\r\n_*.py\r\n*.bak\r\n*.so\r\nmy env\r\n";
    let machine =
        Machine::with_shop(&[(".gitignore", rules), ("Cargo.toml", ""), ("app/main.py", "")]);
    for name in private {
        machine.write(format!("repo/{name}"), "PLANTED-private");
    }
    for name in needed {
        machine.write(format!("repo/{name}"), "needed\n");
    }
    assert_eq!(inside(&machine, "repo", &[], SEARCH), "");
    let found = inside(&machine, "repo", &[], &format!("cat '{}'", needed.join("' '")));
    assert_eq!(found, "needed\n".repeat(needed.len()));
}

#[test]
fn including_a_folder_does_not_bring_in_the_keys_in_it() {
    let machine = Machine::with_shop(&[(".gitignore", "data/\n")]);
    machine.write("repo/data/rates.csv", "PLANTED-rates\n");
    machine.write("repo/data/.env", "PLANTED-key\n");
    let with = |globs: &str| {
        inside(&machine, "repo", &["--set", &format!("workspace.include={globs}")], SEARCH)
    };
    assert_eq!(with(r#"["data"]"#), "PLANTED-rates\n");
    assert_eq!(with(r#"["data/.env"]"#), "PLANTED-key\n");
}

#[test]
fn a_repository_cannot_bring_in_ignored_files_until_it_is_trusted() {
    let machine = Machine::with_shop(&[("donegate.toml", "workspace.include = ['build']\n")]);
    machine.write("repo/build/notes", "PLANTED-notes\n");
    machine.donegate(&["exec", "-C", "repo", "--", "true"]).exits(2).says("workspace.include");
}

#[test]
fn a_baseline_that_misses_an_ignored_file_gives_the_line_that_brings_it_in() {
    let machine = Machine::with_shop(&[]);
    machine.write("repo/build/rates", "");
    let run = |include: &[&str]| {
        machine.run(on_shop(json!({
            "agent": shell_agent(shop::FIX),
            "verify": {"command": "cat build/rates && sh test.sh"},
            "workspace": {"include": include},
            "budget": {"attempts": 1},
        })))
    };
    run(&[]).exits(1).says(r#"--set 'workspace.include=["build"]'"#);
    run(&["build"]).exits(0);
}

#[test]
fn history_holds_what_branches_tags_and_the_index_reach_and_no_more() {
    let machine = Machine::with_shop(&[]);
    machine.git(&["checkout", "-qb", "other"]);
    commit(&machine, "a", "PLANTED-branch\n");
    machine.git(&["checkout", "-q", "--detach", "main"]);
    commit(&machine, "a", "PLANTED-tag\n");
    machine.git(&["tag", "v1"]);
    machine.git(&["checkout", "-q", "main"]);
    commit(&machine, "a", "PLANTED-dropped\n");
    let kept = "PLANTED-branch\nPLANTED-tag\n";
    assert_has(&inside(&machine, "repo", &[], SEARCH), "PLANTED-dropped");
    machine.git(&["reset", "-q", "--hard", "HEAD~"]);
    assert_eq!(inside(&machine, "repo", &[], SEARCH), kept);

    machine.write("repo/test.sh", "PLANTED-stash\n");
    machine.git(&["stash", "-q"]);
    machine.git(&["notes", "add", "-m", "PLANTED-note"]);
    machine.write("repo/b", "PLANTED-unstaged\n");
    machine.git(&["add", "b"]);
    machine.write("repo/b", "staged\n");
    machine.git(&["add", "b"]);
    machine.git(&["repack", "-adkq"]);
    assert_eq!(inside(&machine, "repo", &[], SEARCH), kept);
    let git =
        "git fsck --no-dangling 2>&1; git show :b; git status --short; git describe --tags v1";
    assert_eq!(inside(&machine, "repo", &[], git), "staged\nA  b\nv1\n");
}

#[test]
fn worktrees_and_shallow_and_partial_clones_keep_their_history() {
    let machine = Machine::with_shop(&[]);
    commit(&machine, "a", "one\n");
    commit(&machine, "a", "two\n");
    machine.git(&["config", "uploadpack.allowFilter", "true"]);
    let origin = format!("file://{}", machine.path("repo").display());
    machine.git(&["worktree", "add", "-qb", "side", "../linked", "HEAD~"]);
    machine.git(&["clone", "-q", "--depth=2", &origin, "../shallow"]);
    machine.git(&["clone", "-q", "--filter=blob:none", &origin, "../partial"]);
    let look =
        "git status --short --branch | cut -d. -f1; git rev-list --count HEAD; git show HEAD:a";
    for (folder, expected) in [
        ("linked", "## side\n2\none\n"),
        ("shallow", "## main\n2\ntwo\n"),
        ("partial", "## main\n3\ntwo\n"),
    ] {
        assert_eq!(inside(&machine, folder, &[], look), expected, "{folder}");
    }
}
