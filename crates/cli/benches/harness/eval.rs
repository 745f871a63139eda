//! How much sooner two jobs finish the example suite than one.

use std::fs;
use std::process::Stdio;

use crate::contender::Contender::Donegate;
use crate::project::Project;
use crate::{figure, judge, time, timed};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/evals");

pub(crate) fn two_jobs() {
    let project = Project::new(1);
    // A copy, so that the size of donegate's own repository plays no part.
    let example = project.repo().join("evals");
    timed(project.program("cp".into()).args(["-R", EXAMPLE]).arg(&example));
    let donegate = |words: &[&str]| {
        let mut command = project.program(Donegate.program());
        command.current_dir(&example).args(words);
        command
    };
    let mut create = donegate(&["release", "create", "mender", "--config", "agent.toml"]);
    let release =
        String::from_utf8(create.stdout(Stdio::piped()).output().unwrap().stdout).unwrap();
    let [one, two] = ["1", "2"].map(|jobs| {
        let mut eval = donegate(&["eval", "suite", "--release", release.trim(), "--fresh"]);
        project.flush();
        let before = busy_seconds();
        let took = timed(eval.args(["--repeat", "5", "--seed", "1", "--jobs", jobs]));
        time(&format!("80 runs with --jobs {jobs}"), took);
        // Two jobs can be no faster than the cores that one job leaves idle allow.
        figure("cores in use", (busy_seconds() - before) / took.as_secs_f64());
        took
    });
    let gain = one.div_duration_f64(two);
    judge("two jobs against one", gain, "at least 1.8", gain >= 1.8);
}

/// Of the whole machine, since the kernel's own threads take a sandbox down.
fn busy_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    let ticks = stat.split_whitespace().skip(1).take(7).map(|it| it.parse::<f64>().unwrap());
    // The fourth and fifth are idle time.
    let busy = ticks.enumerate().filter(|(field, _)| !matches!(field, 3 | 4));
    busy.map(|(_, ticks)| ticks).sum::<f64>() / 100.0
}
