//! The promised API, used as another program would use it.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::sync::Arc;

use donegate_runtime::{Agent, Attempt, Claim, ErrorKind, Harness, Status, StopReason, Task};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::Notify;

type Outcome = Result<Claim, Box<dyn std::error::Error + Send + Sync>>;

const GOAL: &str = "Spell the greeting right.";

/// A project with a misspelt greeting, and a secret beside it.
async fn project() -> (TempDir, Harness, Task) {
    let top = tempfile::tempdir().unwrap();
    let repo = top.path().join("repo");
    fs::create_dir(&repo).unwrap();
    fs::write(repo.join("greeting"), "Helo\n").unwrap();
    fs::write(repo.join("AGENTS.md"), "Be polite.\n").unwrap();
    fs::write(top.path().join("secret"), "planted").unwrap();
    let env = [("PATH", "/usr/bin:/bin"), ("SHOP_TOKEN", "planted")];
    let env = env.map(|(name, value)| (name.into(), value.into()));
    let harness = Harness::open_at(&top.path().join("state"), env).await.unwrap();
    let verify = "grep -qx Hello greeting || { cat greeting; echo wrong >&2; exit 3; }";
    (top, harness, Task::new(GOAL, repo).verify(verify))
}

async fn mend(attempt: &Attempt) -> Outcome {
    attempt.write("greeting", "Hello\n").await?;
    Ok(Claim::Finished("Done.".into()))
}

async fn count(harness: &Harness, run: &str, kind: &str) -> usize {
    harness.events(run).await.unwrap().iter().filter(|event| event.kind == kind).count()
}

#[tokio::test]
async fn every_type_can_be_shared_and_shown_and_a_harness_shows_no_variable() {
    fn promised<T: Send + Sync + Unpin + std::fmt::Debug + 'static>() {}
    use donegate_runtime::{Error, Event, Feedback, Output, RunResult};
    promised::<(Harness, Task, Attempt, Claim, Feedback, Output)>();
    promised::<(RunResult, Event, Status, StopReason, Error, ErrorKind)>();
    let shown = format!("{:?}", project().await.1);
    assert!(shown.contains("state") && !shown.contains("planted"), "{shown}");
}

struct NeedsFeedback;

impl Agent for NeedsFeedback {
    async fn attempt(&self, attempt: &Attempt) -> Outcome {
        assert!(attempt.goal() == GOAL && attempt.prompt().contains(GOAL));
        let Some(feedback) = attempt.feedback() else {
            attempt.run("echo first > notes").await?;
            return Ok(Claim::Finished("All tests pass.".into()));
        };
        assert_eq!((attempt.number(), attempt.read("notes").await?), (2, b"first\n".into()));
        assert_eq!(feedback.failure_type().as_deref(), Some("command_failed"));
        let told = (feedback.exit_code(), feedback.stdout().trim(), feedback.stderr().trim());
        assert_eq!(told, (Some(3), "Helo", "wrong"));
        mend(attempt).await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_claim_counts_for_nothing_and_the_run_can_be_read_afterwards() {
    let (top, harness, task) = project().await;
    let spawned = harness.clone();
    let run = tokio::spawn(async move { spawned.run_with(&task, NeedsFeedback).await });
    let id = run.await.unwrap().unwrap().run_id().to_owned();

    let result = harness.result(&id).await.unwrap();
    assert_eq!((result.status(), result.attempts()), (Status::Verified, 2), "{result:?}");
    assert_eq!(result.changed_files(), ["greeting", "notes"]);
    assert_eq!(json!(result)["final_verification"]["verdict"], "pass");
    assert!(String::from_utf8(harness.diff(&id).await.unwrap()).unwrap().contains("-Helo\n+Hello"));
    assert_eq!(fs::read_to_string(top.path().join("repo/greeting")).unwrap(), "Helo\n");
    let events = harness.events(&id).await.unwrap();
    assert!(events.iter().zip(1..).all(|(event, seq)| event.seq == seq));
    assert_eq!([&events[0].kind, &events.last().unwrap().kind], ["run_start", "run_finish"]);
}

struct Prying;

impl Agent for Prying {
    async fn attempt(&self, attempt: &Attempt) -> Outcome {
        let refused = [
            attempt.read("../secret").await.unwrap_err(),
            attempt.write("AGENTS.md", "").await.unwrap_err(),
            attempt.run("true && git push").await.unwrap_err(),
            attempt.run_program(&["git", "push"]).await.unwrap_err(),
        ];
        assert!(refused.iter().all(|error| error.kind() == ErrorKind::Refused), "{refused:?}");
        assert_eq!(attempt.read("missing").await.unwrap_err().kind(), ErrorKind::Failed);
        let seen = attempt.run("cat ../secret; echo \"[$SHOP_TOKEN]\"; sleep 600").await?;
        assert_eq!((seen.exit_code, seen.stdout), (124, b"[]\n".into()));
        mend(attempt).await
    }
}

#[tokio::test]
async fn operations_obey_the_policy_and_refusals_are_logged() {
    let (_top, harness, task) = project().await;
    let task = task.set("policy.rules", json!([{"command": "git push", "decision": "deny"}]));
    let result = harness.run_with(&task.set("policy.command_timeout", "3s"), Prying).await.unwrap();
    assert!(result.success(), "{result:?}");
    assert_eq!(count(&harness, result.run_id(), "refusal").await, 4);
}

enum Ending {
    Mends,
    GivesUp,
    Fails,
    Panics,
    Hangs(Arc<Notify>),
}

impl Agent for Ending {
    async fn attempt(&self, attempt: &Attempt) -> Outcome {
        match self {
            Self::Mends => mend(attempt).await,
            Self::GivesUp => Ok(Claim::GaveUp("no dictionary".into())),
            Self::Fails => Err("no model".into()),
            Self::Panics => panic!("on purpose"),
            Self::Hangs(begun) => {
                begun.notify_one();
                std::future::pending().await
            }
        }
    }
}

#[tokio::test]
async fn each_way_for_an_agent_to_end_has_its_stop_reason() {
    let (_top, harness, task) = project().await;
    for (agent, time, reason, words) in [
        (Ending::GivesUp, "1h", StopReason::GaveUp, "no dictionary"),
        (Ending::Fails, "1h", StopReason::Error, "the agent could not run: no model"),
        (Ending::Panics, "1h", StopReason::Error, "the agent could not run: it panicked"),
        (Ending::Hangs(Arc::default()), "2s", StopReason::Time, "`time`"),
    ] {
        let result = harness.run_with(&task.clone().set("budget.time", time), agent).await.unwrap();
        assert_eq!((result.stop_reason(), result.success()), (Some(reason), false));
        assert!(result.stop_message().unwrap().contains(words), "{result:?}");
    }
}

#[tokio::test]
async fn a_run_whose_future_was_dropped_goes_on_only_with_an_agent() {
    let ((_top, harness, task), begun) = (project().await, Arc::new(Notify::new()));
    tokio::select! {
        ended = harness.run_with(&task, Ending::Hangs(begun.clone())) => panic!("{ended:?}"),
        () = begun.notified() => {}
    }
    assert_eq!(harness.result("last").await.unwrap().status(), Status::Interrupted);
    assert_eq!(harness.resume("last").await.unwrap_err().kind(), ErrorKind::WrongCall);
    assert!(harness.resume_with("last", Ending::Mends).await.unwrap().success());
}

#[tokio::test]
async fn the_settings_can_name_the_agent_and_a_wrong_call_starts_nothing() {
    let (_top, harness, task) = project().await;
    let wrong = harness.run_with(&task.clone().set("budget.atempts", 1), Ending::Mends).await;
    let wrong = wrong.unwrap_err();
    assert!(wrong.kind() == ErrorKind::WrongCall && wrong.to_string().contains("`attempts`"));
    assert_eq!(harness.run(&task).await.unwrap_err().kind(), ErrorKind::WrongCall);
    assert_eq!(harness.result("last").await.unwrap_err().kind(), ErrorKind::WrongCall);
    let task = task.set("agent.command", "echo Hello > greeting");
    assert!(harness.run(&task).await.unwrap().success());
}
