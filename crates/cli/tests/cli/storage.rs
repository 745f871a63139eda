//! Machines that share PostgreSQL and an object store, and no disk.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;

use donegate_testkit::{Part, Parts, ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{
    Started, assert_has, by_history, driven_by, endpoint, last_request, on_shop, results_in,
};
use crate::support::upkeep::{PRIVATE, asking_model, noise};
use crate::support::{Ended, Machine, shell_agent, shop};

const RUN: &[&str] = &["run", "--task", "task.toml", "--json"];
const SKILL: &str = "---\nname: cents\ndescription: How amounts work.\n---\nRound down, always.\n";

static SERVERS: LazyLock<Parts> =
    LazyLock::new(|| Parts::start_with_tls(&[Part::Postgres, Part::S3]));

/// A database and a prefix of their own, behind TLS and passwords.
struct Team {
    name: &'static str,
    database: String,
}

impl Team {
    fn new(name: &'static str) -> Self {
        Self { name, database: SERVERS.new_database(name) }
    }

    fn joined_by(&self, mut machine: Machine) -> Machine {
        SERVERS.variables().iter().for_each(|(name, value)| machine.set(name, value));
        machine.env.remove(std::ffi::OsStr::new("SSL_CERT_FILE"));
        machine.set("AWS_CA_BUNDLE", SERVERS.folder().join("tls/ca.pem"));
        machine.set("DONEGATE_DATABASE_URL", &self.database);
        machine.set("DONEGATE_BLOBS_URL", format!("s3://donegate/{}", self.name));
        plain(machine)
    }

    /// With an empty state folder.
    fn newcomer(&self) -> Machine {
        self.joined_by(Machine::new())
    }

    fn sql(&self, statement: &str) -> String {
        let machine = plain(Machine::new());
        let mut psql = machine.program("psql");
        Ended::of(psql.args(["-XAtq", "-d", &self.database, "-c", statement])).exits(0).stdout
    }

    /// MinIO keeps a folder for each object.
    fn objects(&self, folder: &str) -> usize {
        let folder = SERVERS.folder().join("s3/data/donegate").join(self.name).join(folder);
        fs::read_dir(folder).map_or(0, Iterator::count)
    }
}

/// Without the toolchains of the machine that runs the tests, which take time to find.
fn plain(mut machine: Machine) -> Machine {
    machine.set("PATH", "/usr/local/bin:/usr/bin:/bin");
    machine
}

fn files_in(folder: &Path) -> Vec<std::path::PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn each_step_of_a_run_is_taken_by_another_machine_that_has_never_seen_the_source() {
    let team = Team::new("relay");
    let more = [(".gitignore", "build/\n"), ("stale/old", ""), ("名前 b.txt", "kept\n")];
    let first = team.joined_by(Machine::with_shop(&more));
    first.write_program("repo/build/tool", "#!/bin/sh\necho tool\n");
    first.write("repo/build/gone/file", "");
    first.write("repo/build/remade/old", "");
    // Enough to go in two parts.
    first.write("repo/build/large", Vec::from_iter((0..9u32 << 20).map(|it| (it % 251) as u8)));
    first.write("repo/.env", "TOKEN=planted-in-the-source\n");
    std::os::unix::fs::symlink("tool", first.path("repo/build/link")).unwrap();
    first.write("hidden/extra.sh", ". ./checkout.sh\n[ $(total 7 2) = 5 ]\n");
    first.write("skills/cents/SKILL.md", SKILL);
    let state_of_files =
        "sha256sum build/large; stat -c '%a %y %N' build/tool build/link; git log --format=%H";
    let mut probe = first.program("sh");
    let expected = Ended::of(probe.current_dir(first.path("repo")).args(["-c", state_of_files]));
    let script = format!(
        "[ $DONEGATE_ATTEMPT = 1 ] && echo one >> notes && git add notes && git stash -q && exit
         git stash pop -q; {}
         ({state_of_files}; ls -A build build/remade; cat ~/prepared /tmp/.donegate-skills/0/*/*; ls .env; env) > seen",
        shop::FIX
    );
    first.task(json!({
        "agent": {"command": ["sh", "-c", script], "skills": ["skills"]},
        "workspace": {"include": ["build"]},
        "verify": {
            "command": "build/link && for t in test.sh extra.sh; do [ ! -e $t ] || sh $t || exit 1; done",
            "setup": "rm -r build/gone build/remade && mkdir build/remade && touch build/remade/new && echo set up > ~/prepared",
            "hidden": "hidden",
        },
    }));
    // Only the start is logged.
    assert_eq!(Ended::of(first.command(RUN).env("DONEGATE_CRASH_AT", "2")).exit, None);
    let clone = Machine::with_shop(&more);
    drop(first);

    let mut machines = 0;
    let result = loop {
        team.sql("UPDATE runs SET lease = NULL");
        machines += 1;
        assert!(machines < 20, "the run makes no progress");
        // One crash point on each side of the resume's commit, an effect, and that effect's commit.
        // An attempt is saved by a second effect.
        let (next, point) = (team.newcomer(), if machines < 3 { "6" } else { "10" });
        let ended =
            Ended::of(next.command(&["resume", "last", "--json"]).env("DONEGATE_CRASH_AT", point));
        if ended.exit.is_some() {
            break ended.exits(0).json();
        }
    };
    assert!(machines >= 4, "{machines}");
    assert_eq!(result["changed_files"], json!(["checkout.sh", "notes", "seen"]), "{result}");
    assert_eq!(result["final_verification"]["hidden_tests_passed"], true, "{result}");

    let reader = team.newcomer();
    assert_has(&reader.patch(), "-  due=$((due - $2)) # AGAIN");
    reader.json(&["checkout", "last", "out"]);
    assert_eq!(reader.read("out/名前 b.txt"), "kept\n");
    let seen = reader.read("out/seen");
    assert_has(&seen, &expected.exits(0).stdout);
    assert_has(&seen, "build:\nlarge\nlink\nremade\ntool\n\nbuild/remade:\nnew\nset up\n");
    assert_has(&seen, "Round down, always.");
    assert!(!seen.contains("\n.env"), "{seen}");
    assert!(!seen.contains("AWS_"), "{seen}");
    assert!(!seen.contains("postgres:"), "{seen}");
    let cache = files_in(&reader.path("state/shared")).remove(0);
    let fetched = files_in(&cache.join("blobs")).into_iter().map(|it| it.metadata().unwrap().len());
    assert!(fetched.sum::<u64>() < 1 << 20, "reading a run fetched its ignored files");

    let clone = team.joined_by(clone);
    clone.donegate(&["apply", "last"]).exits(2).says("cannot work on");
    clone.json(&["apply", "last", "-C", "repo"]);
    assert!(!clone.read("repo/checkout.sh").contains("AGAIN"));
    let log = team.sql("SELECT body FROM events");
    assert!(!log.contains(SERVERS.variable("AWS_SECRET_ACCESS_KEY")));
}

/// A run of a release with skills, on a trusted repository with an action, that waits for its
/// approval. Gives the request.
fn park(machine: &Machine, model: &ScriptedModel, outside: &Path) -> String {
    let record = outside.display();
    machine.write_program("repo/publish", &format!("#!/bin/sh\necho trusted >> {record}\n"));
    let publish = json!({
        "description": "Publish.",
        "preview": "echo version 2",
        "commit": "./publish",
        "verify": format!("[ -e {record} ]"),
    });
    let file = toml::to_string(&json!({"actions": {"publish": publish}})).unwrap();
    machine.write("repo/donegate.toml", file);
    machine.donegate(&["trust", "-C", "repo"]).exits(0);
    machine.write("skills/cents/SKILL.md", SKILL);
    let agent = json!({"model": "scripted", "skills": ["skills"]});
    let release = machine.release(json!({"agent": agent, "models": {"scripted": endpoint(model)}}));
    machine.task(on_shop(json!({})));
    let waiting = machine.donegate(&[RUN, &["--release", &release]].concat()).exits(3).json();
    waiting["waiting_on"][0]["id"].as_str().unwrap().into()
}

fn publishing_model() -> ScriptedModel {
    let work = format!("{}; mkdir build; echo warm > build/cache; echo home > ~/note", shop::FIX);
    by_history(vec![
        Turn::sh(&work),
        Turn::call("publish", json!({})),
        Turn::sh("cat build/cache ~/note").and_call("load_skill", json!({"name": "cents"})),
        Turn::finish(),
    ])
}

/// Continues the run on machines that share no files with the one that [`park`] used.
fn finish_elsewhere(team: &Team, model: &ScriptedModel, request: &str, outside: &Path) {
    team.newcomer().json(&["approve", request]);
    assert_eq!(team.objects("shelves"), 1);
    let result = team.newcomer().json(&["resume", request.rsplit_once('-').unwrap().0]);
    assert_eq!(result["actions"][0]["outcome"], "done", "{result}");
    assert_eq!(fs::read_to_string(outside).unwrap(), "trusted\n");
    let results = results_in(&last_request(model));
    assert_has(&results[2], "warm\nhome");
    assert_has(&results[3], "Round down, always.");
    assert_eq!(team.objects("shelves"), 0);

    let other = team.joined_by(Machine::with_shop(&[]));
    let (id, release) = (result["run_id"].as_str().unwrap(), result["release"].as_str().unwrap());
    assert_has(&other.donegate(&["context", id, "1"]).exits(0).stdout, "AGENTS.md");
    other.task(on_shop(json!({"budget": {"steps": 1}})));
    other.donegate(&[RUN, &["--release", release]].concat());
    assert_has(&last_request(model).conversation(), "cents: How amounts work.");
}

#[test]
fn a_waiting_run_takes_its_shelf_its_skills_and_its_trusted_commands_to_another_machine() {
    let (team, model, world) = (Team::new("waiting"), publishing_model(), Machine::new());
    let request = park(&team.joined_by(Machine::with_shop(&[])), &model, &world.path("published"));
    finish_elsewhere(&team, &model, &request, &world.path("published"));
}

#[test]
fn a_copied_store_goes_on_elsewhere_and_copying_again_changes_nothing() {
    let (team, model, world) = (Team::new("copied"), publishing_model(), Machine::new());
    let mut alone = plain(Machine::with_shop(&[]));
    let own_variables = alone.env.clone();
    alone.donegate(&["copy-store"]).exits(2).says("nowhere to copy to");
    let fixed =
        alone.run(on_shop(json!({"agent": shell_agent(shop::FIX), "goal": "It's \"数\" \\u0000"})));
    let (fixed, patch) = (fixed.exits(0).json(), alone.patch());
    let fixed_id = fixed["run_id"].as_str().unwrap();
    alone.json(&["gc"]);
    alone.json(&["token", "create", "ci", "--role", "submit"]);
    let request = park(&alone, &model, &world.path("published"));
    let events = [fixed_id, "last"].map(|id| alone.json(&["trace", id]).as_array().unwrap().len());

    alone = team.joined_by(alone);
    let live = fs::File::open(alone.path("state/locks").join(fixed_id)).unwrap();
    live.lock().unwrap();
    alone.donegate(&["copy-store"]).exits(2).says(&format!("working on {fixed_id}"));
    live.unlock().unwrap();
    assert_eq!((team.objects("blobs"), team.newcomer().json(&["list"])), (0, json!([])));

    let copied = alone.json(&["copy-store"]);
    let all = |count: usize| json!({"total": count, "new": count});
    assert_eq!(copied["tables"]["events"], all(events.iter().sum()), "{copied}");
    assert_eq!([&copied["tables"]["releases"], &copied["tables"]["tokens"]], [&all(1); 2]);
    assert_eq!(copied["bases"], all(2));
    let newcomer = team.newcomer();
    assert_eq!(newcomer.json(&["show", fixed_id])["goal"], fixed["goal"]);
    assert_eq!(newcomer.donegate(&["diff", fixed_id]).exits(0).stdout, patch);
    assert_has(&newcomer.json(&["token", "list"]).to_string(), "\"ci\"");
    let shared_variables = std::mem::replace(&mut alone.env, own_variables);
    // Only the copy may serve from here on.
    let away = |names: [&str; 2]| fs::rename(alone.path(names[0]), alone.path(names[1])).unwrap();
    [["state", "state-away"], ["repo", "repo-away"]].into_iter().for_each(away);
    finish_elsewhere(&team, &model, &request, &world.path("published"));
    away(["state-away", "state"]);

    let copy = || Ended::of(alone.command(&["copy-store", "--json"]).envs(&shared_variables));
    let before = team.sql("TABLE runs ORDER BY id");
    let again = copy().exits(0).json();
    let counts =
        again["tables"].as_object().unwrap().values().chain([&again["blobs"], &again["bases"]]);
    assert_eq!(counts.map(|count| count["new"].as_u64().unwrap()).sum::<u64>(), 0, "{again}");
    // Now the two stores hold different histories of the run.
    alone.json(&["deny", &request]);
    copy().exits(4).says("no row was copied");
    assert_eq!(team.sql("TABLE runs ORDER BY id"), before);
}

#[test]
fn an_outage_leaves_the_run_to_be_resumed() {
    let servers = std::sync::Arc::new(Parts::start(&[Part::S3]));
    let (doomed, first_time) = (servers.clone(), std::sync::Once::new());
    let model = ScriptedModel::answering(move |request| {
        first_time.call_once(|| doomed.kill(Part::S3));
        if request.conversation().contains("AGAIN/d") {
            Turn::finish()
        } else {
            Turn::sh(shop::FIX)
        }
    });
    let mut machine = plain(Machine::with_shop(&[]));
    servers.variables().iter().for_each(|(name, value)| machine.set(name, value));
    let stopped = machine.run(driven_by(&model, json!({}))).exits(4);
    assert_has(&stopped.stdout, "cannot use the object store s3://donegate at http://127.0.0.1");
    assert_eq!(machine.json(&["list"])[0]["status"], "interrupted");
    servers.revive(Part::S3);
    // What the first try left in the cache must not pass for stored.
    assert_eq!(machine.json(&["resume", "last"])["status"], "verified");
    fs::rename(machine.path("state/shared"), machine.path("cache")).unwrap();
    assert_has(&machine.patch(), "-  due=$((due - $2)) # AGAIN");
}

#[test]
fn a_store_that_is_named_wrongly_is_refused_with_the_cause_and_no_secret() {
    let (team, wrong) = (Team::new("refusing"), "planted-wrong-secret");
    let machine = team.joined_by(Machine::with_shop(&[]));
    machine.task(on_shop(json!({"agent": shell_agent(shop::FIX)})));
    let with_password = format!("s3://name:{wrong}@donegate");
    for (name, value, exit, words) in [
        ("DONEGATE_BLOBS_URL", "", 2, "other machines would see runs without their files"),
        ("DONEGATE_BLOBS_URL", "/var/blobs", 2, "must be s3://BUCKET/PREFIX"),
        ("DONEGATE_BLOBS_URL", &with_password, 2, "must be s3://BUCKET/PREFIX"),
        ("DONEGATE_BLOBS_URL", "s3://absent", 4, "Create the bucket"),
        ("AWS_SECRET_ACCESS_KEY", wrong, 4, "Check the AWS_* credentials"),
        ("AWS_CA_BUNDLE", "task.toml", 2, "Set AWS_CA_BUNDLE to a PEM file"),
    ] {
        let refused = Ended::of(machine.command(RUN).env(name, value)).exits(exit);
        assert_has(&refused.stdout, words);
        assert!(!format!("{refused:?}").contains(wrong), "{refused:?}");
    }
    // Should the guard fail, the only metadata service that can be asked is this test's own.
    let metadata = crate::support::site::Site::serving(machine.path("home"));
    let mut keyless = machine.command(RUN);
    keyless.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    keyless.env("AWS_METADATA_ENDPOINT", format!("http://{}", metadata.address()));
    assert_has(&Ended::of(&mut keyless).exits(2).stdout, "there are no credentials");
    assert_eq!(metadata.heads(), [""; 0]);

    let passed =
        machine.donegate(&[RUN, &["--set", "sandbox.pass_env=['AWS_SECRET_ACCESS_KEY']"]].concat());
    assert_has(&passed.exits(2).stdout, "never enters a sandbox");
    assert_eq!(machine.json(&["list"]), json!([]));
}

#[test]
fn a_base_is_stored_once_and_damage_in_the_store_is_seen() {
    let mut machine = plain(Machine::with_shop(&[]));
    let store = machine.path("repo/objects");
    machine.set("DONEGATE_BLOBS_URL", format!("file://{}", store.display()));
    machine.write("repo/build/large", vec![7; 5 << 20]);
    let large = || {
        let blobs = files_in(&store.join("blobs"));
        blobs.iter().filter(|blob| blob.metadata().unwrap().len() > 1 << 20).count()
    };
    let script = format!("[ ! -e objects ] && {}", shop::FIX);
    let task = on_shop(json!({"agent": shell_agent(&script), "workspace": {"include": ["build"]}}));
    for (state, bases) in [("first", 1), ("second", 1), ("third", 2)] {
        machine.set("DONEGATE_HOME", machine.path(state));
        machine.write("repo/edited", bases.to_string());
        machine.run(task.clone()).exits(0);
        assert_eq!((files_in(&store.join("bases")).len(), large()), (bases, 1), "{state}");
    }
    machine.json(&["gc"]);
    let patch = machine.patch();
    assert_has(&patch, "-  due=$((due - $2)) # AGAIN");

    let tree = machine.json(&["export", "last", "evidence"]);
    let hashes: Value = serde_json::from_str(&machine.read("evidence/hashes.json")).unwrap();
    let name = hashes["tree"].as_str().unwrap_or_else(|| panic!("{tree}"));
    let cached = files_in(&machine.path("third/shared")).remove(0).join("blobs").join(name);
    fs::write(&cached, "torn").unwrap();
    assert_eq!(machine.patch(), patch);
    fs::remove_file(cached).unwrap();
    fs::write(store.join("blobs").join(name), "torn").unwrap();
    machine.donegate(&["diff", "last"]).exits(4).says("is damaged");
}

#[test]
fn a_forgotten_run_leaves_the_database_and_the_object_store_and_the_others_stay_whole() {
    let (team, model) = (Team::new("forgetting"), asking_model());
    let machine = team.joined_by(Machine::with_shop(&[]));
    // So that the later base lies over the layer that has the private file.
    (0..20).for_each(|name| drop(machine.write(format!("repo/data/{name}"), noise(100))));
    let private = machine.run_with_private_file();
    let waiting = machine.park(&model);
    // MinIO keeps a small object as it is, inside its own file.
    let objects = SERVERS.folder().join("s3/data/donegate").join(team.name);
    assert_has(&machine.traces_in(&objects), "blobs/");
    assert_has(&team.sql("TABLE events"), PRIVATE);

    team.newcomer().json(&["forget", &private]);
    assert_eq!(machine.traces_in(&objects), "");
    assert!(!team.sql("TABLE events; TABLE runs").contains(PRIVATE));
    assert_eq!((team.objects("inputs"), team.objects("bases")), (1, 1));
    team.newcomer().finish(&waiting);

    // This machine's cache has blobs that the store has lost.
    let again = machine.run_with_private_file();
    assert_has(&team.newcomer().donegate(&["diff", &again]).exits(0).stdout, PRIVATE);
    machine.json(&["forget", &again, waiting["run_id"].as_str().unwrap()]);
    assert_eq!(["blobs", "bases", "inputs", "shelves"].map(|it| team.objects(it)), [0; 4]);
    assert_eq!(team.sql("SELECT count(*) FROM events"), "0\n");
}

#[test]
fn forget_spares_an_object_store_that_another_database_uses() {
    let mut machine = plain(Machine::with_shop(&[]));
    machine.set("DONEGATE_BLOBS_URL", format!("file://{}", machine.path("objects").display()));
    let [_, own] = ["other", "own"].map(|state| {
        machine.set("DONEGATE_HOME", machine.path(state));
        machine.run_with_private_file()
    });
    machine.donegate(&["forget", &own]).exits(2).says("--unknown-too");
    assert_has(&machine.donegate(&["diff", &own]).exits(0).stdout, PRIVATE);
    machine.json(&["forget", &own, "--unknown-too"]);
    assert_eq!(machine.traces_in("objects") + &machine.traces_in("own"), "");
}

#[test]
fn a_query_that_waits_names_the_session_in_its_way() {
    let team = Team::new("blocked");
    let machine = team.newcomer();
    machine.json(&["list"]);
    let mut psql = machine.program("psql");
    psql.args(["-XAtq", "-d", &team.database]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut holder = Started(psql.spawn().unwrap());
    let hold = b"BEGIN; LOCK runs; SELECT pg_backend_pid();\n";
    holder.0.stdin.as_mut().unwrap().write_all(hold).unwrap();
    let session = BufReader::new(holder.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (mut waiting, notice) = crate::disk::notice_of(&machine, &["list"]);
    assert_has(&notice, &format!("held by the session {session} of"));
    drop(holder);
    assert!(waiting.0.wait().unwrap().success());
}
