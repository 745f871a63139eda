//! What the state folder takes of a disk, and the locks on it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::runs::{Started, assert_has, on_shop};
use crate::support::upkeep::{asking_model, noise};
use crate::support::{Ended, Machine, shell_agent, shop};

const MEGABYTE: usize = 1 << 20;
const NODE: &[(&str, &str)] = &[("package.json", "{}"), (".gitignore", "node_modules/\n")];

fn megabytes(machine: &Machine, folder: &str) -> usize {
    let used = Ended::of(machine.program("du").args(["-sk", folder])).exits(0).stdout;
    used.split('\t').next().unwrap().parse::<usize>().unwrap() / 1024
}

fn exec(machine: &Machine, flags: &[&str], script: &str) -> String {
    machine.donegate(&[&["exec"], flags, &["--", "sh", "-ec", script]].concat()).exits(0).stdout
}

#[test]
fn what_has_not_changed_is_stored_once() {
    let machine = Machine::with_shop(NODE);
    let install = |names: &[u64]| {
        for name in names {
            machine.write(format!("repo/node_modules/a/{name}.js"), noise(MEGABYTE));
        }
    };
    let look = |flags: &[&str]| {
        let script = "sha256sum node_modules/a/*; stat -c '%a %y %n' node_modules/a/*";
        let mut host = machine.program("sh");
        let expected = Ended::of(host.current_dir(machine.path("repo")).args(["-c", script]));
        assert_eq!(exec(&machine, &[&["-C", "repo"], flags].concat(), script), expected.stdout);
        megabytes(&machine, "state")
    };
    install(&[1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(look(&[]), 8);
    install(&[1, 2]);
    for edit in ["one", "two", "three"] {
        machine.write("repo/note", edit);
        assert_eq!(look(&[]), 10, "after the edit {edit}");
    }
    // So much has changed that the layer below is made again.
    install(&[3, 4, 5, 6]);
    assert_eq!(look(&[]), 14);
    assert_eq!(look(&["--set", "policy.hidden=['note']"]), 14);
    // Modification times must match too, since build tools compare them.
    let touched = File::open(machine.path("repo/node_modules/a/8.js")).unwrap();
    touched.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(look(&[]) >= 15);
}

#[test]
fn a_shared_file_behaves_as_the_sandboxs_own() {
    let machine = Machine::with_shop(NODE);
    machine.write("repo/node_modules/a", "same\n");
    Ended::of(machine.program("cp").args(["-p", "repo/node_modules/a", "repo/node_modules/b"]));
    exec(&machine, &["-C", "repo"], "true");
    let script = "cd node_modules; [ $(stat -c %h a) = 2 ]; [ ! a -ef b ]
        echo more >> a; chmod 700 b; mv b c; cat a c; gzip ../checkout.sh";
    let hiding = ["-C", "repo", "--set", "policy.hidden=['other']"];
    assert_eq!(exec(&machine, &hiding, script), "same\nmore\nsame\n");
    let untouched = "cd node_modules; cat a b; [ ! -x b ]";
    assert_eq!(exec(&machine, &["-C", "repo"], untouched), "same\nsame\n");
}

#[test]
fn the_worktrees_of_a_repository_share_its_history() {
    let machine = Machine::with_shop(&[]);
    machine.write("repo/old", noise(6 * MEGABYTE));
    machine.git(&["add", "old"]);
    machine.git(&["commit", "-qm", "Add"]);
    machine.git(&["rm", "-q", "old"]);
    machine.git(&["commit", "-qm", "Remove"]);
    for name in ["one", "two"] {
        machine.git(&["worktree", "add", "-q", &format!("../{name}")]);
    }
    for name in ["repo", "one", "two"] {
        let size = exec(&machine, &["-C", name], "git show HEAD~:old | wc -c");
        assert_eq!(size.trim(), (6 * MEGABYTE).to_string());
    }
    assert_eq!(megabytes(&machine, "state"), 6);
    // Deleting a run empties the caches, and must not cost a second copy.
    let runs = [machine.fix("repo"), machine.fix("repo")];
    machine.json(&["forget", &runs[0]]);
    exec(&machine, &["-C", "one"], "git show HEAD~:old >/dev/null");
    assert_eq!(megabytes(&machine, "state"), 6);
    machine.json(&["gc"]);
    assert_eq!(megabytes(&machine, "state"), 0);
}

#[test]
fn a_sub_folders_one_commit_is_not_stored_again_for_each_edit() {
    let machine = Machine::with_shop(&[]);
    machine.write("repo/part/large", noise(4 * MEGABYTE));
    (0..128).for_each(|name| drop(machine.write(format!("repo/part/{name}"), noise(64 << 10))));
    machine.git(&["add", "part"]);
    let sizes = ["one", "two", "three", "four"].map(|edit| {
        machine.write("repo/part/note", edit);
        let script = "git fsck 2>/dev/null; git status --short; git show HEAD:./note";
        let withheld = ["-C", "repo/part", "--set", r#"policy.hidden=["test.sh"]"#];
        assert_eq!(exec(&machine, &withheld, script), edit);
        megabytes(&machine, "state/workspaces/layers")
    });
    // Each edit rewrites one of the eight packs.
    assert!(sizes[3] - sizes[0] <= 5, "{sizes:?}");
}

#[test]
fn copies_are_freed_past_the_limit_and_no_run_loses_anything() {
    let (mut machine, model) = (Machine::with_shop(NODE), asking_model());
    machine.set("DONEGATE_CACHE_SIZE", "plenty");
    machine.donegate(&["list"]).exits(2).says("DONEGATE_CACHE_SIZE is not a size");
    machine.set("DONEGATE_CACHE_SIZE", "8MiB");
    let rebuild = |note: &str| {
        machine.write("repo/node_modules/built", noise(2 * MEGABYTE));
        machine.write("repo/note", note);
    };
    rebuild("waiting");
    let waiting = machine.park(&model);
    let notes = ["a", "b", "c", "d", "e", "f"];
    let runs = notes.map(|note| {
        rebuild(note);
        let id = machine.fix("repo");
        assert!(megabytes(&machine, "state/workspaces") < 8, "after {note}");
        id
    });
    for (id, note) in runs.iter().zip(notes) {
        machine.json(&["checkout", id, note]);
        assert_eq!(machine.read(format!("{note}/note")), note);
        assert_has(&machine.donegate(&["diff", id]).exits(0).stdout, "# AGAIN");
    }
    // The latest copy is left for the next run.
    let layers = || fs::read_dir(machine.path("state/workspaces/layers")).unwrap().count();
    let before = layers();
    machine.fix("repo");
    assert_eq!(layers(), before);
    machine.finish(&waiting);
    machine.json(&["apply", &runs[0]]);
}

#[test]
fn gc_and_forget_make_room_on_a_disk_that_has_none() {
    let machine = Machine::with_shop(NODE);
    machine.write("repo/node_modules/built", noise(2 * MEGABYTE));
    machine.write("repo/data", noise(4 * MEGABYTE));
    machine.task(on_shop(json!({"agent": shell_agent(shop::FIX)})));
    let script = r#"mkdir disk && mount -t tmpfs -o size=12m tmpfs disk || exit 9
        export DONEGATE_HOME=$PWD/disk/state
        fill() { cat /dev/zero >> disk/filler; }
        room() { echo $(($(stat -f -c '%a * %S' disk) >> 20)); }
        "$0" run --task task.toml >&2 || exit 8
        fill; "$0" gc >&2; echo "gc: $? $(room)"
        "$0" checkout last out >&2 && cmp out/data repo/data || exit 7
        fill; "$0" gc >&2; echo "again: $?"
        truncate -s -200k disk/filler; "$0" gc >&2; echo "nearly full: $?"
        rm -f disk/state/runs.db-shm; fill; "$0" forget last >&2; echo "forget: $? $(room)""#;
    let ended = machine.in_mount_namespace(script).exits(0);
    let expected = "gc: 0 2\nagain: 4\nnearly full: 4\nforget: 0 4\n";
    assert_eq!(ended.stdout, expected, "{}", ended.stderr);
    ended.says("the disk is still full");
}

#[test]
fn gc_keeps_a_copy_that_it_cannot_put_on_record_and_fails() {
    let machine = Machine::with_shop(&[]);
    machine.fix("repo");
    let layers = || fs::read_dir(machine.path("state/workspaces/layers")).unwrap();
    fs::write(layers().next().unwrap().unwrap().path().join("files/test.sh"), "damaged").unwrap();
    let failed = machine.donegate(&["gc", "--json"]).exits(4).json();
    assert_eq!((&failed["success"], layers().count()), (&Value::Bool(false), 1));
    machine.json(&["forget", "last"]);
    assert_eq!((machine.json(&["gc"])["success"].as_bool(), layers().count()), (Some(true), 0));
}

/// Starts a command that has to wait, and gives its first line about that.
pub(crate) fn notice_of(machine: &Machine, args: &[&str]) -> (Started, String) {
    let mut command = machine.command(args);
    let mut started =
        Started(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(started.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let notice = lines.find(|line| line.contains("Waiting for"));
    (started, notice.expect("it did not wait"))
}

#[test]
fn a_command_that_waits_for_a_lock_says_who_holds_it() {
    let machine = Machine::with_shop(&[]);
    machine.fix("repo");
    let applies = fs::read_dir(machine.path("state/workspaces/applies")).unwrap();
    let apply = applies.map(|source| source.unwrap().path().join("lock")).next().unwrap();
    for (lock, args) in [
        (machine.path("state/workspaces/lock"), &["gc"][..]),
        (machine.path("state/locks/.runs"), &["list"]),
        (apply, &["apply", "last"]),
    ] {
        let held = File::open(&lock).unwrap();
        held.lock().unwrap();
        let (mut waiting, notice) = notice_of(&machine, args);
        assert_has(&notice, &format!("{}, which is held by", lock.display()));
        assert_has(&notice, &format!("process {} (", std::process::id()));
        held.unlock().unwrap();
        assert!(waiting.0.wait().unwrap().success());
    }

    let hold = "import sqlite3, sys; held = sqlite3.connect('state/runs.db'); \
                held.execute('BEGIN IMMEDIATE'); print(flush=True); sys.stdin.read()";
    let mut python = machine.program("python3");
    python.args(["-c", hold]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut holder = Started(python.spawn().unwrap());
    BufReader::new(holder.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let (mut waiting, notice) = notice_of(&machine, &["resume", "last"]);
    assert_has(&notice, &format!("runs.db, which is held by process {} (python", holder.0.id()));
    drop(holder);
    assert!(waiting.0.wait().unwrap().success());
}
