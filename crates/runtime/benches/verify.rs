//! What a verification costs, beside the bare test command.
//!
//! `cargo bench -p donegate-runtime --bench verify -- PROJECT FIX COMMAND [PROJECT FIX COMMAND …]`
//!
//! PROJECT is a folder with a failing test, and FIX a folder of the files that mend it. Both ways
//! start each round from the same files: the bare command runs in a fresh copy with the fix.

#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use donegate_core::policy::PathPolicy;
use donegate_core::settings::{CommandLine, Settings};
use donegate_core::verdict::Verdict;
use donegate_store::blobs::Blobs;
use donegate_verify::Verifier;
use donegate_workspace::{Change, ChangeSet, WorkspaceStore};

const ROUNDS: usize = 5;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let (projects @ [_, ..], []) = arguments.as_chunks() else {
        eprintln!("Give three arguments for each project: PROJECT FIX COMMAND");
        return ExitCode::from(2);
    };
    println!(
        "{:>10} {:>10} {:>10} {:>6}  project (median of {ROUNDS})",
        "baseline", "bare", "verified", "ratio"
    );
    for [project, fix, command] in projects {
        measure(&fs::canonicalize(project).unwrap(), fix.as_ref(), command).await;
    }
    ExitCode::SUCCESS
}

async fn measure(project: &Path, fix: &Path, command: &str) {
    let home = tempfile::tempdir().unwrap();
    let mut settings = Settings { repo: project.into(), ..Settings::default() };
    settings.verify.command = Some(CommandLine::Shell(command.into()));
    let workspaces =
        WorkspaceStore::new(home.path(), Blobs::open(home.path().join("blobs")).unwrap());
    let policy = PathPolicy::new(&settings.policy).unwrap();
    let base = workspaces.capture("bench", project, &policy, &[]).unwrap();
    let factory =
        workspaces.factory("bench", &settings, &std::env::vars_os().collect(), Vec::new()).unwrap();
    let verifier = Verifier::new(&workspaces, factory, &settings, home.path()).unwrap();
    let tree = tree_of(fix, workspaces.blobs());

    let started = Instant::now();
    let (base, baseline) = verifier.baseline(&base, &|_| {}).await.unwrap();
    let first = started.elapsed();
    let (mut bare, mut verified) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        bare.push(run_bare(project, fix, command));
        let started = Instant::now();
        let verification = verifier.verify(&base, &baseline, &tree, &[], &|_| {}).await.unwrap();
        verified.push(started.elapsed());
        assert_eq!(verification.verdict, Verdict::Pass, "{}", verification.feedback());
    }
    let (bare, verified) = (median(bare), median(verified));
    let ratio = verified.div_duration_f64(bare);
    println!("{first:>10.2?} {bare:>10.2?} {verified:>10.2?} {ratio:>6.2}  {}", project.display());
}

fn tree_of(fix: &Path, blobs: &Blobs) -> ChangeSet {
    let mut tree = ChangeSet::default();
    let entries = ignore::WalkBuilder::new(fix).standard_filters(false).build();
    for entry in entries.map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        let blob = blobs.put_from(File::open(entry.path()).unwrap()).unwrap();
        let path = entry.path().strip_prefix(fix).unwrap();
        tree.set(path.into(), Change::File { blob, executable: false });
    }
    tree
}

fn run_bare(project: &Path, fix: &Path, command: &str) -> Duration {
    let copy = tempfile::tempdir().unwrap();
    // The fix gets the time of now, as it would from an editor.
    for (options, from) in [("-a", project), ("-R", fix)] {
        assert!(
            Command::new("cp")
                .arg(options)
                .arg(from.join("."))
                .arg(copy.path())
                .status()
                .unwrap()
                .success()
        );
    }
    let mut shell = Command::new("sh");
    shell
        .args(["-c", command])
        .current_dir(copy.path())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let started = Instant::now();
    assert!(shell.status().unwrap().success(), "`{command}` fails with the fix");
    started.elapsed()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
