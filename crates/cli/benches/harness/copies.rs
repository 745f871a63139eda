//! What a large repository costs: its first copy, and the runs that reuse that.

use std::process::Command;
use std::time::{Duration, Instant};

use donegate_testkit::{ScriptedModel, Turn};

use crate::contender::Contender::Donegate;
use crate::project::Project;
use crate::{against, around, figure, first_request, median, steps, time, timed};

pub(crate) fn many_files(count: usize) {
    let (tiny, mut large) = (Project::new(1), Project::new(count));
    let copy = first_run_beside_copy(&mut large, if count > 50_000 { 1 } else { 3 });
    let [few, many] = [&tiny, &large].map(|it| around(&steps(Donegate, it, 75), 50));
    time("a step in a tiny repository", few);
    time(&format!("a step in {count} files"), many);
    against("many against few", many.div_duration_f64(few), 1.5);
    let whole = median((0..5).map(|_| {
        let model = ScriptedModel::playing([Turn::sh("touch done"), Turn::finish()]);
        timed(&mut large.command(Donegate, &model))
    }));
    let whole = time("a whole warm run, verified", whole);
    against("of cp -a", whole.div_duration_f64(copy), 0.1);
}

pub(crate) fn large_target(mebibytes: usize) {
    first_run_beside_copy(&mut Project::with_target(mebibytes), 1);
}

/// A machine may keep the smaller repository in memory and not the larger. So both are read from
/// the disk.
pub(crate) fn growth(count: usize) {
    let from_disk = |project: &mut Project| {
        project.evict();
        first_run(project)
    };
    let mut usual = Project::new(count);
    let usual = median((0..3).map(|_| from_disk(&mut usual)));
    time(&format!("a first run on {count} files, from the disk"), usual);
    let tenfold = from_disk(&mut Project::new(10 * count));
    time(&format!("a first run on {} files, from the disk", 10 * count), tenfold);
    against("tenfold against usual", tenfold.div_duration_f64(usual), 11.0);
}

/// The two take turns. Returns the time of `cp -a`.
fn first_run_beside_copy(project: &mut Project, rounds: usize) -> Duration {
    let (mut firsts, mut copies, mut flushed) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..rounds {
        firsts.push(first_run(project));
        project.flush();
        let (to, began) = (project.path(&format!("copy{round}")), Instant::now());
        copies.push(timed(Command::new("cp").arg("-a").arg(project.repo()).arg(to)));
        project.flush();
        flushed.push(began.elapsed());
    }
    let first = time("a first run, to its first request", median(firsts.into_iter()));
    let copy = time("cp -a", median(copies.into_iter()));
    // A base is on the disk before a run uses it, which `cp` does not wait for.
    let flushed = time("cp -a, until it is on the disk", median(flushed.into_iter()));
    against("of cp -a", first.div_duration_f64(copy), 0.5);
    figure("of cp -a until it is on the disk", first.div_duration_f64(flushed));
    copy
}

fn first_run(project: &mut Project) -> Duration {
    project.start_afresh();
    project.flush();
    first_request(Donegate, project)
}
