//! A fleet on one machine: the real binary, PostgreSQL, Temporal and MinIO, and a scripted model.
//!
//! `cargo bench -p donegate --bench fleet -- [MEASURE=SIZE ...] [workers=4] [binary=PATH]`
//!
//! With no measure named, it runs all of [`MEASURES`]. It fails if a run is lost or ends twice.

#![allow(clippy::unwrap_used)]

#[path = "../tests/fleet/cluster.rs"]
mod cluster;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use cluster::{Cluster, Node, place_of, wait_until};
use donegate_core::settings::Api;
use donegate_testkit::{Part, Parts, ScriptedModel, Turn};
use rustix::process::Signal;
use serde_json::json;

type Measure = fn(&Bench, usize);

const MEASURES: [(&str, usize, Measure); 6] = [
    ("runs", 1000, runs),
    ("waiting", 10_000, waiting),
    ("takeover", 5, takeover),
    ("list", 100_000, list),
    ("steps", 200, steps),
    ("held", 100, held),
];
/// Of the waiting runs, how many are answered, unless `answer=N` says otherwise.
const ANSWERED: usize = 200;
const SLOTS: usize = 4;

struct Bench {
    cluster: Cluster,
    model: ScriptedModel,
    arguments: BTreeMap<String, String>,
}

fn main() {
    let mut arguments = BTreeMap::new();
    for word in std::env::args().skip(1).filter(|word| word != "--bench") {
        let (name, value) = word.split_once('=').expect("arguments look like runs=1000");
        let is_option = ["binary", "workers", "answer"].contains(&name);
        assert!(is_option || MEASURES.iter().any(|it| it.0 == name), "nothing is called {name}");
        arguments.insert(name.to_owned(), value.to_owned());
    }
    let is_chosen = |name| arguments.contains_key(name);
    let all = !MEASURES.iter().any(|it| is_chosen(it.0));
    for (name, usual, measure) in MEASURES.into_iter().filter(|it| all || is_chosen(it.0)) {
        let bench = Bench::new(arguments.clone());
        let size = bench.number(name, usual);
        println!("{name}={size}");
        measure(&bench, size);
    }
}

/// Whole runs: two writing steps, a baseline and a verification each.
fn runs(bench: &Bench, size: usize) {
    let (api, workers) = (bench.cluster.serve(), bench.workers());
    let (began, before) = (Instant::now(), bench.cpu(&api, &workers));
    in_lanes(size, |number| drop(api.submit(&format!("Goal<fixes-{number}>"))));
    report("all submitted, s", began.elapsed().as_secs());
    bench.until("verified", size);
    report("all verified, s", began.elapsed().as_secs());
    report("runs a minute", (60.0 * size as f64 / began.elapsed().as_secs_f64()).round());
    let shares = workers.iter().map(|it| it.metric(r#"drives_total{ending="verified"}"#));
    report("runs by worker", format!("{:?}", Vec::from_iter(shares)));
    report_cpu("a run", before, bench.cpu(&api, &workers), size as f64);
    bench.assert_finished_once(size);
}

/// Each is a real run that has asked a question. Then everything crashes, and some are answered.
fn waiting(bench: &Bench, size: usize) {
    let Bench { cluster, .. } = bench;
    let (api, workers) = (cluster.serve(), bench.workers());
    let began = Instant::now();
    in_lanes(size, |number| drop(api.submit(&format!("Goal<asks-{number}>"))));
    bench.until("waiting", size);
    report("all waiting, s", began.elapsed().as_secs());
    wait_until(|| workers.iter().all(|it| it.metric("busy_slots") == 0));
    sleep(Duration::from_secs(5));
    let before = bench.cpu(&api, &workers);
    sleep(Duration::from_secs(10));
    report_cpu("a second, while all wait", before, bench.cpu(&api, &workers), 10.0);
    let drives = workers.iter().map(|it| it.metric(r#"drives_total{ending="waiting"}"#));
    report("drives a run", format!("{:.2}", drives.sum::<u64>() as f64 / size as f64));
    report("memory of a worker, MiB", memory_kib(workers[0].process.id()) / 1024);

    drop((api, workers));
    Part::ALL.into_iter().for_each(|part| cluster.parts.restart(part));
    let (api, _workers) = (cluster.serve(), bench.workers());
    let open = ["workflow", "count", "--query", "ExecutionStatus = 'Running'"];
    wait_until(|| cluster.parts.temporal(&open).trim() == format!("Total: {size}"));
    assert_eq!(cluster.count("waiting"), size);
    report("runs and workflows left after a crash of all", size);
    let answered = bench.number("answer", ANSWERED).min(size);
    let chosen = cluster.parts.sql(&format!("SELECT id FROM runs ORDER BY id LIMIT {answered}"));
    let (chosen, began) = (Vec::from_iter(chosen.lines()), Instant::now());
    in_lanes(answered, |number| {
        api.post(&format!("/v1/approvals/{}-1/answer", chosen[number]), json!({"text": "Yes."}));
    });
    bench.until("verified", answered);
    report(&format!("{answered} answered and verified, s"), began.elapsed().as_secs());
    assert_eq!(cluster.count("waiting"), size - answered);
    bench.assert_finished_once(answered);
}

/// From the signal to the next model request, which an idle worker with an empty disk makes.
fn takeover(bench: &Bench, rounds: usize) {
    let api = bench.cluster.serve();
    for (fault, signal) in [("kill", Signal::KILL), ("freeze", Signal::STOP)] {
        let mut times = Vec::new();
        for round in 0..rounds {
            let before = bench.model.request_count();
            let victim = bench.cluster.worker(&format!("victim-{fault}-{round}"), SLOTS);
            let run = api.submit(&format!("Goal<stalls-{fault}-{round}>"));
            wait_until(|| bench.model.request_count() == before + 2);
            let _heir = bench.cluster.worker(&format!("heir-{fault}-{round}"), SLOTS);
            // Each round strikes at another point between two heartbeats.
            sleep(Duration::from_secs(4) + Duration::from_secs(3) * round as u32 / rounds as u32);
            let struck = Instant::now();
            victim.signal(signal);
            assert_eq!(api.settled(&run)["status"], "verified");
            times.push(bench.model.requests()[before + 2].arrived - struck);
        }
        report_times(&format!("takeover after a {fault}"), times);
    }
    bench.assert_finished_once(2 * rounds);
}

/// The rows are copies of one real run's, spread over submitters and repositories. They have no
/// events, which a list does not read.
fn list(bench: &Bench, size: usize) {
    let (api, parts) = (bench.cluster.serve(), &bench.cluster.parts);
    let worker = bench.cluster.worker("worker", 1);
    assert_eq!(api.settled(&api.submit("Goal<fixes>"))["status"], "verified");
    drop(worker);
    parts.sql(&format!(
        "INSERT INTO runs (id, created, repo, submitter, epoch, seq, status, queued, result)
         SELECT new_id, created - n, new_repo, who, epoch, seq, new_status, 0,
                result::jsonb || jsonb_build_object(
                    'run_id', new_id, 'repo', new_repo, 'submitter', who, 'status', new_status)
         FROM runs, generate_series(2, {size}) n, LATERAL (
             SELECT left(md5(n::text), 12), repo || '/' || n % 50, 'team' || n % 20,
                    CASE WHEN n % 100 = 0 THEN 'failed' ELSE status END
         ) copy (new_id, new_repo, who, new_status)"
    ));
    parts.sql("VACUUM ANALYZE runs");
    let last = "SELECT created || '-' || id FROM runs ORDER BY created OFFSET 60 LIMIT 1";
    let repo = bench.cluster.path("repo");
    for (what, query, has_runs) in [
        ("first page", String::new(), true),
        ("last page", format!("cursor={}", parts.sql(last)), true),
        ("by status", "status=failed".into(), true),
        ("by submitter", "submitter=team7".into(), true),
        ("by repository", format!("repo={}/7", repo.display()), true),
        (
            "a filter that nothing matches",
            format!("submitter=team7&repo={}/8", repo.display()),
            false,
        ),
    ] {
        let path = format!("/v1/runs?limit=50&{query}");
        assert_eq!(api.json(&path)["items"][0].is_object(), has_runs, "{path}");
        let time = |_| {
            let began = Instant::now();
            assert_eq!(api.get(&path).0, 200);
            began.elapsed()
        };
        report_times(what, (0..50).map(time).collect());
    }
}

/// A step is a model call and a command that changes one file. The figures are the difference
/// between a short run and one that is `size` steps longer.
fn steps(bench: &Bench, size: usize) {
    let Bench { cluster, .. } = bench;
    bench.log_statements();
    let (api, workers) = (cluster.serve(), [cluster.worker("worker", 1)]);
    let mut marks = Vec::new();
    for (name, steps) in [("warm", 1), ("short", 1), ("long", 1 + size)] {
        api.submit(&format!("Goal<writes-{steps}-{name}>"));
        bench.until("verified", marks.len() + 1);
        let log = bench.statements();
        let count = |words: &str| log.iter().filter(|it| it.contains(words)).count() as f64;
        let sql = |query| cluster.parts.sql(query).parse::<f64>().unwrap();
        let figures = [
            (
                "statements, with BEGIN and COMMIT",
                ["BEGIN", "COMMIT", "INSERT INTO events", "UPDATE runs SET seq"]
                    .map(count)
                    .iter()
                    .sum(),
            ),
            ("commits", count("COMMIT")),
            ("bytes of events", sql("SELECT sum(octet_length(body)) FROM events")),
            ("bytes of write-ahead log", sql("SELECT pg_current_wal_lsn() - '0/0'")),
            ("object puts", objects_in(&cluster.parts.folder().join("s3/data/donegate")) as f64),
        ];
        marks.push((figures, bench.cpu(&api, &workers)));
    }
    let [(warm, cpu_warm), (short, cpu_short), (long, cpu_long)] = marks[..] else {
        unreachable!()
    };
    for ((name, warm), ((_, short), (_, long))) in warm.iter().zip(short.iter().zip(long)) {
        let step = (long - 2.0 * short + warm) / size as f64;
        report(name, format!("{step:.1} a step, {:.0} a run of one", short - warm));
    }
    let expected = std::array::from_fn(|it| 2.0 * cpu_short[it] - cpu_warm[it]);
    report_cpu("a step", expected, cpu_long, size as f64);
}

/// What a run costs while it holds a slot and a sandbox, and its model thinks.
fn held(bench: &Bench, size: usize) {
    const SECONDS: f64 = 20.0;
    let (api, workers) = (bench.cluster.serve(), [bench.cluster.worker("worker", size)]);
    bench.log_statements();
    let watch = || {
        sleep(Duration::from_secs(5));
        let (cpu, statements) = (bench.cpu(&api, &workers), bench.statements().len());
        sleep(Duration::from_secs_f64(SECONDS));
        let (after, log) = (bench.cpu(&api, &workers), bench.statements().split_off(statements));
        let writes = log.iter().filter(|it| it.contains("UPDATE")).count();
        let cpu: [f64; 5] = std::array::from_fn(|it| after[it] - cpu[it]);
        (cpu, [log.len() - writes, writes], memory_kib(workers[0].process.id()))
    };
    let idle = watch();
    in_lanes(size, |number| drop(api.submit(&format!("Goal<stalls-{number}>"))));
    wait_until(|| bench.model.request_count() == 2 * size);
    let (busy, each) = (watch(), size as f64 * SECONDS);
    for (kind, name) in ["reads", "writes"].into_iter().enumerate() {
        let rate = (busy.1[kind] as f64 - idle.1[kind] as f64) / each;
        report(&format!("database {name} a run and second"), format!("{rate:.2}"));
    }
    report_cpu("a run and second", idle.0, busy.0, each);
    report("memory a run, KiB", (busy.2 - idle.2) / size as u64);
}

impl Bench {
    fn new(arguments: BTreeMap<String, String>) -> Self {
        let own = env!("CARGO_BIN_EXE_donegate");
        let binary = PathBuf::from(arguments.get("binary").map_or(own, String::as_str));
        let binary = binary.canonicalize().expect("binary= takes an absolute path");
        let cluster = Cluster::new(binary, Parts::start(&Part::ALL));
        let mut stalled = BTreeSet::new();
        let model = ScriptedModel::answering(move |request| {
            let (name, turn) = place_of(request);
            let steps =
                name.strip_prefix("writes-").and_then(|it| it.split('-').next()?.parse().ok());
            match turn {
                0 if name.starts_with("asks") => {
                    Turn::call("ask_user", json!({"question": "Now?"}))
                }
                1 if name.starts_with("stalls") && stalled.insert(name.clone()) => Turn::silence(),
                _ if turn < steps.unwrap_or(2) => Turn::sh(&format!("echo {name} {turn} > fixed")),
                _ => Turn::finish(),
            }
        });
        let budget = "budget = { steps = 100000, tool_calls = 100000, tokens = 10000000000 }\n";
        cluster.configure(&format!("{budget}{}", model.toml(Api::OpenaiChat)));
        Self { cluster, model, arguments }
    }

    fn number(&self, name: &str, usual: usize) -> usize {
        self.arguments.get(name).map_or(usual, |it| it.parse().expect("a whole number"))
    }

    fn workers(&self) -> Vec<Node> {
        let worker = |number| self.cluster.worker(&format!("worker-{number}"), SLOTS);
        (0..self.number("workers", 4)).map(worker).collect()
    }

    /// Fails once the count has stood still for a while.
    fn until(&self, status: &str, wanted: usize) {
        let mut reached = self.cluster.count(status);
        while reached < wanted {
            let before = reached;
            wait_until(|| {
                sleep(Duration::from_millis(900));
                reached = self.cluster.count(status);
                reached > before
            });
        }
    }

    fn assert_finished_once(&self, runs: usize) {
        let ends = "SELECT count(*), count(DISTINCT run) FROM events WHERE body::json->>'type' = 'run_finish'";
        assert_eq!(self.cluster.parts.sql(ends), format!("{runs}|{runs}"));
    }

    fn log_statements(&self) {
        self.cluster.parts.sql("ALTER SYSTEM SET log_statement = 'all'");
        self.cluster.parts.sql("SELECT pg_reload_conf()");
    }

    fn statements(&self) -> Vec<String> {
        let log = fs::read_to_string(self.cluster.parts.folder().join("postgres.log")).unwrap();
        let is_statement =
            |it: &&str| it.contains("LOG:  statement") || it.contains("LOG:  execute");
        log.lines().filter(is_statement).map(Into::into).collect()
    }

    /// Seconds so far, in the order of [`report_cpu`].
    fn cpu(&self, api: &Node, workers: &[Node]) -> [f64; 5] {
        let part = |name: &str| {
            let known = fs::read_to_string(self.cluster.parts.folder().join(name)).unwrap();
            cpu_seconds(known.split(' ').next().unwrap().parse().unwrap())
        };
        let workers = workers.iter().map(|it| cpu_seconds(it.process.id())).sum();
        let [postgres, temporal, s3] = ["postgres.pid", "temporal.pid", "s3.pid"].map(part);
        [workers, cpu_seconds(api.process.id()), postgres, temporal, s3]
    }
}

fn in_lanes(count: usize, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    let lane = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        numbers.take_while(|number| *number < count).for_each(&work);
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(lane))));
}

/// Adds up a figure from one of the `/proc` files of a process and all below it.
fn of_family(process: u32, file: &str, figure: fn(&str) -> Option<u64>) -> u64 {
    let own = fs::read_to_string(format!("/proc/{process}/{file}")).ok();
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    let children = String::from_iter(children);
    let below = children.split_whitespace().map(|it| of_family(it.parse().unwrap(), file, figure));
    own.and_then(|text| figure(&text)).unwrap_or(0) + below.sum::<u64>()
}

/// With that of the children that have ended.
fn cpu_seconds(process: u32) -> f64 {
    let ticks = of_family(process, "stat", |stat| {
        stat.rsplit_once(") ")?.1.split(' ').skip(11).take(4).map(|it| it.parse::<u64>().ok()).sum()
    });
    ticks as f64 / 100.0
}

fn memory_kib(process: u32) -> u64 {
    of_family(process, "smaps_rollup", |sizes| {
        sizes
            .lines()
            .find_map(|it| it.strip_prefix("Pss:")?.split_whitespace().next()?.parse().ok())
    })
}

/// MinIO keeps one such file for each.
fn objects_in(path: &Path) -> usize {
    let below = fs::read_dir(path).into_iter().flatten().flatten();
    usize::from(path.ends_with("xl.meta")) + below.map(|it| objects_in(&it.path())).sum::<usize>()
}

fn report_cpu(unit: &str, before: [f64; 5], after: [f64; 5], count: f64) {
    let names = ["workers", "serve", "PostgreSQL", "Temporal", "MinIO"].iter().enumerate();
    let each =
        names.map(|(it, name)| format!("{name} {:.2}", 1000.0 * (after[it] - before[it]) / count));
    report(&format!("CPU ms {unit}"), Vec::from_iter(each).join(", "));
}

fn report_times(measure: &str, mut times: Vec<Duration>) {
    times.sort();
    report(
        measure,
        format!("median {:.1?}, most {:.1?}", times[times.len() / 2], times[times.len() - 1]),
    );
}

fn report(measure: &str, figure: impl Display) {
    println!("  {measure:<48}{figure}");
}
