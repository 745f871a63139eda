//! Whatever fails, every run ends once, with the right tree and each outside effect once.

use std::fs::{self, File};

use donegate_testkit::{Part, Parts};
use rustix::process::Signal;

use crate::cluster::wait_until;
use crate::publisher::{Publisher, approve, count, request_of};

const OUTAGES: &str = r#"drives_total{ending="outage"}"#;

#[test]
fn a_killed_worker_is_replaced_and_the_commit_that_outlives_it_is_waited_for() {
    let it = Publisher::on(Parts::start(&Part::ALL));
    let (api, first) = (it.cluster.serve(), it.cluster.worker("first", 2));
    let (stalled, committing) = (it.submit_stalled(&api), it.submit_held(&api, "commit", "slow"));
    // With no API server either, Temporal alone has to notice.
    drop((first, api));
    fs::rename(it.cluster.path("repo"), it.cluster.path("gone")).unwrap();
    let _second = it.cluster.worker("second", 2);

    it.wait_for("missed-slow");
    wait_until(|| it.cluster.count("verified") == 1);
    it.release("commit", "slow");
    wait_until(|| it.cluster.count("verified") == 2);
    fs::rename(it.cluster.path("gone"), it.cluster.path("repo")).unwrap();
    let api = it.cluster.serve();
    it.assert_whole(&api, &stalled, "stalls", 1);
    it.assert_whole(&api, &committing, "slow", 1);
    assert_eq!(count(&api, &committing, "action_commit"), 1);
}

#[test]
fn a_worker_that_wakes_after_the_takeover_commits_nothing() {
    let it = Publisher::on(Parts::start(&Part::ALL));
    let (api, frozen) = (it.cluster.serve(), it.cluster.worker("frozen", 2));
    let stalled = it.submit_stalled(&api);
    it.configure("10s", "");
    let asking = it.submit(&api, "asks");
    let request = request_of(&api, &asking);
    // Holding the action's lock stops the worker between logging the commit and starting the
    // command.
    let latch = it.cluster.path(format!("frozen/state/locks/donegate-{asking}-1"));
    let latch = File::create(latch).unwrap();
    latch.lock().unwrap();
    approve(&api, &request);
    wait_until(|| count(&api, &asking, "action_commit") == 1);
    frozen.signal(Signal::STOP);
    drop(latch);

    let _heir = it.cluster.worker("heir", 2);
    let runs = [(&stalled, "stalls"), (&asking, "asks")];
    runs.iter().for_each(|(run, name)| it.assert_whole(&api, run, name, 1));
    assert_eq!(count(&api, &asking, "action_commit"), 2);
    let events = || it.cluster.parts.sql("SELECT count(*) FROM events");
    let before = events();

    frozen.signal(Signal::CONT);
    let dropped = [r#"drives_total{ending="owned_elsewhere"}"#, OUTAGES];
    wait_until(|| dropped.iter().map(|ending| frozen.metric(ending)).sum::<u64>() >= 2);
    wait_until(|| frozen.metric("busy_slots") == 0);
    assert_eq!(events(), before);
    runs.iter().for_each(|(run, name)| it.assert_whole(&api, run, name, 1));
}

#[test]
fn runs_outlast_the_database_and_the_object_store() {
    let it = Publisher::on(Parts::start(&Part::ALL));
    let (api, worker) = (it.cluster.serve(), it.cluster.worker("worker", 2));
    // The first cannot log that it has published, and the second cannot save its next write.
    for (part, name) in [(Part::Postgres, "rows"), (Part::S3, "blobs")] {
        let run = it.submit_held(&api, "commit", name);
        let before = worker.metric(OUTAGES);
        it.cluster.parts.kill(part);
        it.release("commit", name);
        wait_until(|| worker.metric(OUTAGES) > before);
        it.cluster.parts.revive(part);
        it.assert_whole(&api, &run, name, 1);
        assert!(count(&api, &run, "resume") > 1, "the outage cut nothing off");
    }
}

#[test]
fn runs_outlast_temporal_and_the_loss_of_its_data() {
    let it = Publisher::on(Parts::start(&Part::ALL));
    let (api, _worker) = (it.cluster.serve(), it.cluster.worker("worker", 2));
    let waiting = ["asks-early", "asks-late"].map(|name| it.submit(&api, name));
    let requests = waiting.each_ref().map(|run| request_of(&api, run));
    let under_way = it.submit_held(&api, "commit", "under-way");

    it.cluster.parts.kill(Part::Temporal);
    it.release("commit", "under-way");
    let meanwhile = it.submit(&api, "meanwhile");
    it.assert_whole(&api, &under_way, "under-way", 1);
    drop(api);
    it.cluster.parts.revive(Part::Temporal);
    let api = it.cluster.serve();
    approve(&api, &requests[0]);
    it.assert_whole(&api, &meanwhile, "meanwhile", 1);
    it.assert_whole(&api, &waiting[0], "asks-early", 1);

    it.cluster.parts.kill(Part::Temporal);
    fs::remove_dir_all(it.cluster.parts.folder().join("temporal")).unwrap();
    it.cluster.parts.revive(Part::Temporal);
    approve(&api, &requests[1]);
    it.assert_whole(&api, &waiting[1], "asks-late", 1);
}
