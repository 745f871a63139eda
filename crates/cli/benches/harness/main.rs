//! What the harness itself costs, beside its peers, on a scripted model. `scripts/bench` runs it.
//!
//! Arguments choose measures by name. `docs/performance.md` explains each.

#![allow(clippy::unwrap_used)]

mod contender;
mod copies;
mod eval;
mod project;

use std::process::{Command, ExitCode};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use contender::Contender::{self, Codex, Donegate, Mini};
use donegate_testkit::{ScriptedModel, Turn};
use project::Project;

const MEASURES: [(&str, fn()); 9] = [
    ("step", step),
    ("shell", shell),
    ("start", start),
    ("long", || long_run(500)),
    ("files", || copies::many_files(50_000)),
    ("target", || copies::large_target(3 << 10)),
    ("eval", eval::two_jobs),
    ("memory", || memory(200)),
    ("size", size),
];
/// Only when named, since they take long.
const TENFOLD: [(&str, fn()); 4] = [
    ("first-tenfold", || copies::growth(50_000)),
    ("long-tenfold", || long_run(5_000)),
    ("files-tenfold", || copies::many_files(500_000)),
    ("memory-tenfold", || memory(2_000)),
];

static HAS_MISSED: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    let named: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let all = MEASURES.iter().chain(&TENFOLD);
    let find = |name: &String| all.clone().find(|it| it.0 == name).expect("a measure's name");
    let chosen = named.iter().map(find).chain(MEASURES.iter().filter(|_| named.is_empty()));
    let chosen = Vec::from_iter(chosen);
    let _projects = project::make_room();
    for (name, measure) in chosen {
        println!("\n{name}");
        // One that fails does not keep the others from being taken.
        HAS_MISSED.fetch_or(std::panic::catch_unwind(*measure).is_err(), Relaxed);
    }
    ExitCode::from(u8::from(HAS_MISSED.load(Relaxed)))
}

fn step() {
    let [own, mini, codex] = [Donegate, Mini, Codex]
        .map(|it| time(&format!("a step: {it}"), around(&steps(it, &Project::new(1), 75), 50)));
    against("of the best peer", own.div_duration_f64(mini.min(codex)), 0.25);
}

/// The two take turns, so that both meet the same disk and the same load.
fn shell() {
    let (project, mut bare, mut own) = (Project::new(1), Vec::new(), Vec::new());
    for _ in 0..3 {
        let command = |number| {
            // As the sandbox starts it.
            let mut bash = project.program("/bin/bash".into());
            timed(bash.env("LANG", "C.UTF-8").args(["-c", &writing(number)]))
        };
        bare.push(median((0..50).map(command)));
        own.push(around(&steps(Donegate, &project, 75), 50));
    }
    let bare = time("a bare shell", median(bare.into_iter()));
    let own = time("a step", median(own.into_iter()));
    against("of a bare shell", own.div_duration_f64(bare), 2.0);
}

fn start() {
    let [own, _, codex] = [Donegate, Mini, Codex].map(|it| {
        let project = Project::new(1);
        time(
            &format!("to the first request: {it}"),
            median((0..7).map(|_| first_request(it, &project))),
        )
    });
    against("of Codex", own.div_duration_f64(codex), 0.2);
}

fn long_run(length: usize) {
    let project = Project::new(1);
    let gaps = steps(Donegate, &project, length + 25);
    let early = time("step 50", around(&gaps, 50));
    let late = time(&format!("step {length}"), around(&gaps, length));
    match late.div_duration_f64(early) {
        // Each request holds the whole conversation, so far out its size decides.
        ratio if length > 500 => figure("late against early", ratio),
        ratio => against("late against early", ratio, 1.5),
    }
    let (model, began) = (ScriptedModel::playing([Turn::silence()]), Instant::now());
    let mut run = project.resume(&model);
    run.wait_for(&model, 1);
    time("resuming, to the next request", model.requests()[0].arrived - began);
}

fn memory(megabytes: u64) {
    let [own, _] = [Donegate, Codex].map(|it| {
        let flood = it.shell(&format!("yes | head -c {megabytes}000000; echo $((6*7))done"));
        let (project, model) = (Project::new(1), ScriptedModel::playing([flood, Turn::silence()]));
        let mut run = project.start(it, &model);
        run.wait_for(&model, 2);
        assert!(model.requests()[1].body.to_string().contains("42done"), "{it} ran no command");
        let [peak, sum] = run.peak_mebibytes();
        println!("  {:<44}{peak:>9.1} MiB", format!("peak with {megabytes} MB of output: {it}"));
        println!("  {:<44}{sum:>9.1} MiB", "with shared pages counted in each process");
        peak
    });
    against("MiB", own, 50.0);
}

fn size() {
    let bytes = std::fs::metadata(Donegate.program()).unwrap().len();
    against("MiB installed", bytes as f64 / f64::from(1 << 20), 60.0);
}

fn writing(number: usize) -> String {
    format!("echo {number} > n && echo $(({number}+1))done")
}

/// The time from each reply to the next request.
fn steps(contender: Contender, project: &Project, count: usize) -> Vec<Duration> {
    let (mut turns, (sender, last)) = (0..count, std::sync::mpsc::channel());
    let model = ScriptedModel::answering(move |request| match turns.next() {
        Some(number) => contender.shell(&writing(number)),
        None => {
            let _ = sender.send(request.body.to_string());
            Turn::silence()
        }
    })
    .forgetful();
    let mut run = project.start(contender, &model);
    run.wait_for(&model, count + 1);
    assert!(last.recv().unwrap().contains(&format!("{count}done")), "{contender} ran no command");
    model.gaps()
}

fn first_request(contender: Contender, project: &Project) -> Duration {
    let (model, began) = (ScriptedModel::playing([Turn::silence()]), Instant::now());
    let mut run = project.start(contender, &model);
    run.wait_for(&model, 1);
    model.requests()[0].arrived - began
}

fn timed(command: &mut Command) -> Duration {
    let began = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?}");
    began.elapsed()
}

fn around(gaps: &[Duration], step: usize) -> Duration {
    median(gaps[step - 25..step + 25].iter().copied())
}

fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times = Vec::from_iter(times);
    times.sort();
    times[times.len() / 2]
}

fn time(measure: &str, time: Duration) -> Duration {
    println!("  {measure:<44}{:>9.1} ms", time.as_secs_f64() * 1000.0);
    time
}

fn figure(measure: &str, value: f64) {
    println!("  {measure:<44}{value:>9.2}");
}

fn against(measure: &str, value: f64, most: f64) {
    judge(measure, value, &format!("at most {most}"), value <= most);
}

fn judge(measure: &str, value: f64, target: &str, is_met: bool) {
    HAS_MISSED.fetch_or(!is_met, Relaxed);
    let outcome = if is_met { "met" } else { "MISSED" };
    println!("  {measure:<44}{value:>9.2}     {target}: {outcome}");
}
