//! Running commands and jobs.

use std::time::Duration;

use donegate_sandbox::{Command, Ending, NotStarted, Sandbox};

use crate::support::{PATIENCE, Project, eventually, run, running, sh, sleep};

#[tokio::test]
async fn a_command_starts_in_the_workspace_with_empty_input_and_its_streams_apart() {
    let project = Project::new(&[("a.txt", "hello\n")]);
    let sandbox = project.start().await;
    let command = Command::shell("cat; pwd; cat a.txt; echo $WORD >/dev/stderr; exit 3");
    let output = sandbox.run(command.env("WORD", "数据")).await.unwrap();
    assert_eq!(output.ending, Ending::Exited(3));
    assert_eq!(output.stdout.text(), format!("{}\nhello\n", project.source().display()));
    assert_eq!(output.stderr.text(), "数据\n");
    assert_eq!(sh(&sandbox, "echo 1; echo 2 >&2; echo 3").await, "1\n2\n3\n");
    assert_eq!(run(&sandbox, "kill -TERM $$").await.ending, Ending::Signalled(15));
    assert_eq!(sh(&sandbox, "yes | head -1").await, "y\n");
}

#[tokio::test]
async fn a_program_that_cannot_start_is_no_failure_of_the_sandbox() {
    let project = Project::new(&[("notes.txt", "text")]);
    let sandbox = project.start().await;
    let ending = async |argv: &[&str]| {
        let command = Command::argv(argv.iter().map(|word| word.to_string()).collect());
        sandbox.run(command).await.unwrap().ending
    };
    assert_eq!(ending(&["no-such-runner"]).await, Ending::NotStarted(NotStarted::NotFound));
    assert_eq!(ending(&[]).await, Ending::NotStarted(NotStarted::NotFound));
    assert_eq!(ending(&["./notes.txt"]).await, Ending::NotStarted(NotStarted::NotExecutable));
    for argument in ["a\0b".to_owned(), "x".repeat(4 << 20)] {
        let ending = ending(&["true", &argument]).await;
        assert!(matches!(ending, Ending::NotStarted(NotStarted::Other(_))), "{ending:?}");
    }
    assert_eq!(ending(&["true"]).await, Ending::Exited(0));
}

#[tokio::test]
async fn a_time_out_ends_the_whole_tree_and_spares_other_commands() {
    let project = Project::new(&[]);
    let sandbox = project.start().await;
    let (bystander, victim) = (sleep(1), sleep(2));
    assert_eq!(sh(&sandbox, &format!("setsid {bystander} & echo ok")).await, "ok\n");
    let script = format!(
        "echo partial; trap '' TERM; (setsid {victim} &); env -i setsid {victim} & {victim}"
    );
    let command = sandbox.run(Command::shell(&script).timeout(Duration::from_secs(3)));
    let (output, ()) = tokio::join!(command, eventually(|| running(&victim) == 3));
    let output = output.unwrap();
    assert_eq!((output.ending, output.stdout.text().as_str()), (Ending::TimedOut, "partial\n"));
    assert_eq!((running(&victim), running(&bystander)), (0, 1));
    sandbox.end_processes().await.unwrap();
    assert_eq!(running(&bystander), 0);
    assert_eq!(sh(&sandbox, "echo alive").await, "alive\n");
}

#[tokio::test]
async fn dropping_a_run_ends_its_tree() {
    let project = Project::new(&[]);
    let sandbox = project.start().await;
    let victim = sleep(3);
    tokio::select! {
        _ = sandbox.run(Command::shell(&format!("setsid {victim} & {victim}"))) => panic!("it ended"),
        () = eventually(|| running(&victim) == 2) => {}
    }
    eventually(|| running(&victim) == 0).await;
}

#[tokio::test]
async fn a_server_started_by_one_command_answers_the_next_however_much_it_logs() {
    let project = Project::new(&[]);
    let sandbox = project.start().await;
    let server =
        "while read n <ask; do head -c 1000000 /dev/zero || exit; echo $((n * 2)) >answer; done";
    sh(&sandbox, &format!("mkfifo ask answer; ({server}) &")).await;
    assert_eq!(sh(&sandbox, "echo 21 >ask; cat answer").await, "42\n");
}

#[tokio::test]
async fn long_output_keeps_its_head_and_its_tail() {
    let project = Project::new(&[]);
    let mut spec = project.spec();
    spec.limits.output = 10;
    let sandbox = Sandbox::start(spec).await.unwrap();
    let output =
        run(&sandbox, "printf start; head -c 200000000 /dev/zero; printf 'end\\377.'").await;
    assert_eq!(output.stdout.total, 200_000_010);
    assert_eq!(output.stdout.bytes(), b"start\n[... 200000000 bytes left out ...]\nend\xff.");
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_run_side_by_side_and_each_gets_its_own_answer() {
    let project = Project::new(&[]);
    let sandbox = std::sync::Arc::new(project.start().await);
    let tasks: Vec<_> = (0..40)
        .map(|number| {
            let sandbox = sandbox.clone();
            tokio::spawn(
                async move { run(&sandbox, &format!("echo {number}; exit {number}")).await },
            )
        })
        .collect();
    for (number, task) in (0..).zip(tasks) {
        let output = task.await.unwrap();
        assert_eq!(output.ending, Ending::Exited(number));
        assert_eq!(output.stdout.text(), format!("{number}\n"));
    }
}

#[tokio::test]
async fn a_job_gives_each_piece_of_output_once() {
    let project = Project::new(&[]);
    let sandbox = project.start().await;
    sh(&sandbox, "mkfifo go").await;
    let job =
        sandbox.spawn(Command::shell("echo one; cat go; echo two >&2; exit 7")).await.unwrap();
    eventually(|| job.take_output().0.text() == "one\n").await;
    assert_eq!(job.wait(Duration::from_millis(10)).await, None);
    sh(&sandbox, ": >go").await;
    assert_eq!(job.wait(PATIENCE).await, Some(Ending::Exited(7)));
    let (stdout, stderr) = job.take_output();
    assert_eq!((stdout.text().as_str(), stderr.text().as_str()), ("", "two\n"));
}

#[tokio::test]
async fn killing_or_dropping_a_job_ends_what_it_left_running() {
    let project = Project::new(&[]);
    let sandbox = project.start().await;
    let (left, dropped) = (sleep(4), sleep(5));
    let job = sandbox.spawn(Command::shell(&format!("setsid {left} &"))).await.unwrap();
    assert_eq!(job.wait(PATIENCE).await, Some(Ending::Exited(0)));
    eventually(|| running(&left) == 1).await;
    job.kill().await;
    assert_eq!(running(&left), 0);

    let job = sandbox.spawn(Command::shell(&dropped)).await.unwrap();
    eventually(|| running(&dropped) == 1).await;
    drop(job);
    eventually(|| running(&dropped) == 0).await;
}
