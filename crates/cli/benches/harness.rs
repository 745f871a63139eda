//! What the harness itself costs, on the real binary and a scripted model.
//!
//! `cargo bench -p donegate --bench harness`

#![allow(clippy::unwrap_used)]

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use donegate_core::settings::Api;
use donegate_testkit::{ScriptedModel, Turn};
use tempfile::TempDir;

fn main() {
    steps_and_resume();
    memory();
    large_repository();
}

fn steps_and_resume() {
    let (project, model) = (Project::new(0), writing_steps(1000));
    let started = Instant::now();
    let mut run = project.start(&model, &["run", "--task", "task.toml"]);
    wait_for(&model, 1001);
    run.kill().and(run.wait()).unwrap();
    report("start to first request", model.requests()[0].arrived - started);
    let gaps = model.gaps();
    report("writing step, around the 50th", median(&gaps[25..75]));
    report("writing step, around the 500th", median(&gaps[475..525]));
    let started = Instant::now();
    let mut run = project.start(&model, &["resume", "last"]);
    wait_for(&model, 1002);
    report("resume after 1,000 steps, to first request", model.requests()[1001].arrived - started);
    run.kill().and(run.wait()).unwrap();
}

fn memory() {
    let model = ScriptedModel::playing([Turn::sh("yes | head -c 200000000"), Turn::silence()]);
    let project = Project::new(0);
    let mut run = project.start(&model, &["run", "--task", "task.toml"]);
    wait_for(&model, 2);
    println!(
        "{:<48}{:>8.1} MiB",
        "peak memory while a command prints 200 MB",
        peak_kib(run.id()) as f64 / 1024.0
    );
    run.kill().and(run.wait()).unwrap();
}

fn large_repository() {
    let project = Project::new(50_000);
    for state in ["cold", "warm"] {
        let (model, started) = (writing_steps(75), Instant::now());
        let mut run = project.start(&model, &["run", "--task", "task.toml"]);
        wait_for(&model, 76);
        run.kill().and(run.wait()).unwrap();
        report(
            &format!("50,000 files, {state}: start to first request"),
            model.requests()[0].arrived - started,
        );
        report(&format!("50,000 files, {state}: writing step"), median(&model.gaps()[25..75]));
    }
}

/// After the steps the model falls silent, and the run stays as it is.
fn writing_steps(count: u32) -> ScriptedModel {
    ScriptedModel::playing(
        (0..count).map(|n| Turn::sh(&format!("echo {n} > n"))).chain([Turn::silence()]),
    )
}

struct Project(TempDir);

impl Project {
    fn new(files: u32) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("repo")).unwrap();
        for number in 0..files {
            let parent = folder.path().join(format!("repo/part{}", number / 100));
            fs::create_dir_all(&parent).unwrap();
            fs::write(parent.join(format!("file{number}.py")), format!("VALUE = {number}\n"))
                .unwrap();
        }
        Self(folder)
    }

    fn start(&self, model: &ScriptedModel, args: &[&str]) -> Child {
        let task = format!(
            "goal = 'Count.'\nrepo = 'repo'\nagent.model = 'scripted'\nverify.command = 'test -e done'\n\
             budget = {{ steps = 2000, tool_calls = 2000, tokens = 1_000_000_000 }}\n{}",
            model.toml(Api::OpenaiChat)
        );
        fs::write(self.0.path().join("task.toml"), task).unwrap();
        let mut donegate = Command::new(env!("CARGO_BIN_EXE_donegate"));
        donegate.args(args).current_dir(&self.0).env_clear();
        donegate.env("PATH", "/usr/bin:/bin").env("DONEGATE_HOME", self.0.path().join("state"));
        donegate.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }
}

fn wait_for(model: &ScriptedModel, requests: usize) {
    let started = Instant::now();
    while model.request_count() < requests {
        assert!(
            started.elapsed() < Duration::from_mins(5),
            "the run stopped at {}",
            model.request_count()
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The peaks of a process and all below it, added up.
fn peak_kib(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let own = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let children: String =
        threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok()).collect();
    own.unwrap_or(0)
        + children.split_whitespace().map(|child| peak_kib(child.parse().unwrap())).sum::<u64>()
}

fn median(times: &[Duration]) -> Duration {
    let mut times = times.to_vec();
    times.sort();
    times[times.len() / 2]
}

fn report(measure: &str, time: Duration) {
    println!("{measure:<48}{:>8.1} ms", time.as_secs_f64() * 1000.0);
}
