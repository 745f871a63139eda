//! What every level promises. Every secret, server and process here is the test's own.

use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::Duration;

use donegate_sandbox::{
    Command, Ending, FileError, Isolation, Limits, NotStarted, Sandbox, SandboxError, Spec,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Level, SHARED_STORE, has_mounts, this_test};
use crate::support::{PATIENCE, Project, eventually, refused, run, sh, sleep, write_files};

/// Counted inside, since the host cannot see the processes of gVisor or a microVM.
async fn running(sandbox: &Sandbox, command: &str) -> usize {
    sh(sandbox, "busybox ps -o args").await.lines().filter(|line| *line == command).count()
}

async fn until_running(sandbox: &Sandbox, command: &str, count: usize) {
    let reached = async { while running(sandbox, command).await != count {} };
    tokio::time::timeout(PATIENCE, reached).await.unwrap();
}

pub(super) async fn commands_and_jobs_keep_their_streams_and_endings(level: &Level) {
    let project = Project::new(&[("a", "hello\n")]);
    let mut spec = level.spec(&project);
    spec.limits.output = 1000;
    let sandbox = Sandbox::start(spec).await.unwrap();
    assert_eq!(sandbox.workspace() == project.source(), has_mounts(&sandbox));
    let command = Command::shell("cat; pwd; cat a; echo $WORD >&2; exit 3").env("WORD", "数据");
    let output = sandbox.run(command).await.unwrap();
    assert_eq!(output.stdout.text(), format!("{}\nhello\n", sandbox.workspace().display()));
    assert_eq!((output.ending, output.stderr.text()), (Ending::Exited(3), "数据\n".into()));
    assert_eq!(sh(&sandbox, "echo 1; echo 2 >&2; yes | head -1").await, "1\n2\ny\n");
    assert_eq!(run(&sandbox, "kill -TERM $$").await.ending, Ending::Signalled(15));
    let missing = sandbox.run(Command::argv(vec!["no-such-runner".into()])).await.unwrap();
    assert_eq!(missing.ending, Ending::NotStarted(NotStarted::NotFound));

    let long = run(&sandbox, "dd if=/dev/zero bs=1M count=20 2>/dev/null; printf end").await.stdout;
    assert!(long.total == (20 << 20) + 3 && long.bytes().ends_with(b"\0end"));
    let sandbox = std::sync::Arc::new(sandbox);
    let mut side_by_side = tokio::task::JoinSet::new();
    for number in 0..20 {
        let (sandbox, word) = (sandbox.clone(), format!("{number}\n"));
        side_by_side
            .spawn(async move { assert_eq!(sh(&sandbox, &format!("echo {word}")).await, word) });
    }
    side_by_side.join_all().await;

    let script = "echo one; until test -e go; do sleep 0.05; done; echo two >&2; exit 7";
    let job = sandbox.spawn(Command::shell(script)).await.unwrap();
    eventually(|| job.take_output().0.text() == "one\n").await;
    sandbox.write("go".as_ref(), b"").await.unwrap();
    assert_eq!(job.wait(PATIENCE).await, Some(Ending::Exited(7)));
    assert_eq!(job.take_output().1.text(), "two\n");
}

pub(super) async fn a_time_out_or_a_hang_up_ends_the_whole_tree(level: &Level) {
    let project = Project::new(&[]);
    let sandbox = level.start(&project).await;
    // Under Landlock the other levels' processes are seen too.
    let number = if has_mounts(&sandbox) { 10 } else { 12 };
    let (bystander, victim) = (sleep(number), sleep(number + 1));
    sh(&sandbox, &format!("setsid {bystander} &")).await;
    let unruly = Command::shell(&format!("trap '' TERM; (setsid {victim} &); {victim}; true"));

    let job = sandbox.spawn(unruly.clone()).await.unwrap();
    until_running(&sandbox, &victim, 2).await;
    job.kill().await;
    assert_eq!(running(&sandbox, &victim).await, 0);
    tokio::select! {
        _ = sandbox.run(unruly.clone()) => panic!("it ended"),
        () = until_running(&sandbox, &victim, 2) => {}
    }
    until_running(&sandbox, &victim, 0).await;
    let timed = sandbox.run(unruly.timeout(Duration::from_secs(1))).await.unwrap();
    assert_eq!((timed.ending, running(&sandbox, &victim).await), (Ending::TimedOut, 0));

    assert_eq!(running(&sandbox, &bystander).await, 1);
    sandbox.end_processes().await.unwrap();
    assert_eq!(running(&sandbox, &bystander).await, 0);
}

pub(super) async fn file_operations_have_the_rights_of_a_command(level: &Level) {
    let project = Project::new(&[("folder/a", "base"), ("rules", "rules")]);
    write_files(&project.root, &[("outside/secret", "planted")]);
    let outside = project.root.join("outside");
    let spec = Spec { read_only: vec!["rules".into()], ..level.spec(&project) };
    let sandbox = Sandbox::start(spec).await.unwrap();
    let bytes: Vec<u8> = (0..3_000_000u32).map(|number| (number % 251) as u8).collect();
    sandbox.write("deep/big".as_ref(), &bytes).await.unwrap();
    sh(&sandbox, "mv deep moved; mv folder renamed; mkfifo pipe; echo 'echo ran' >tool").await;
    let part = sandbox.read("moved/big".as_ref(), 7, u64::MAX).await.unwrap();
    assert!(part.bytes == bytes[7..] && part.size == 3_000_000);
    sandbox.set_executable("tool".as_ref(), true).await.unwrap();
    sandbox.remove("moved".as_ref()).await.unwrap();
    assert_eq!(sh(&sandbox, "./tool; ls").await, "ran\npipe\nrenamed\nrules\ntool\n");
    assert_eq!(sandbox.list("renamed".as_ref()).await.unwrap()[0].size, 4);
    let mut text = String::new();
    sandbox.host_view().open("tool".as_ref()).unwrap().read_to_string(&mut text).unwrap();
    assert_eq!(text, "echo ran\n");

    let read = async |path: &str| sandbox.read(path.as_ref(), 0, 99).await.unwrap_err();
    assert!(matches!(read("missing").await, FileError::NotFound));
    assert!(matches!(read("pipe").await, FileError::NotRegular));
    assert!(matches!(read("renamed").await, FileError::IsFolder));
    sandbox.symlink("out".as_ref(), &outside).await.unwrap();
    assert_eq!(sandbox.resolve("out/secret".as_ref()).await.unwrap(), outside.join("secret"));
    assert!(matches!(read("out/secret").await, FileError::NotFound | FileError::Denied));
    for path in ["/proc/self/maps", "/proc/self/environ", "/proc/self/fd/0"] {
        read(path).await;
    }
    // With mounts this makes a file in the sandbox's own /tmp.
    assert_eq!(sandbox.write("out/secret".as_ref(), b"x").await.is_ok(), has_mounts(&sandbox));
    assert_eq!(sandbox.write("rules".as_ref(), b"x").await.is_err(), has_mounts(&sandbox));
    assert_eq!(std::fs::read_to_string(outside.join("secret")).unwrap(), "planted");
    assert!(["source", "base"].iter().all(|it| project.root.join(it).join("folder/a").exists()));
}

pub(super) async fn the_host_is_closed_but_for_what_is_shown(level: &Level) {
    let project = Project::new(&[("a", "base")]);
    let planted = ["secret", "data/state/log", "data/key"].map(|name| (name, "planted"));
    write_files(&project.root, &[&planted[..], &[("data/open", "open\n")]].concat());
    std::os::unix::fs::symlink("data", project.root.join("alias")).unwrap();
    let mut spec = level.spec(&project);
    spec.shown = vec![project.root.join("alias")];
    spec.masked = ["data/state", "data/key"].map(|name| project.root.join(name)).into();
    let sandbox = Sandbox::start(spec).await.unwrap();
    let root = format!("cd {}", project.root.display());
    assert_eq!(sh(&sandbox, &format!("{root}; cat data/open alias/open")).await, "open\nopen\n");
    let all = "cat secret */key */state/log /proc/$PPID/environ; env";
    assert!(!run(&sandbox, &format!("{root}; {all}")).await.stdout.text().contains("planted"));
    for script in ["cat base/a", "echo x >data/open", "echo x >data/new", "echo x >/bin/x"] {
        refused(&sandbox, &format!("{root}; {script}")).await;
    }
    sh(&sandbox, "echo x >a; echo x >~/x; echo x >${TMPDIR:-/tmp}/x; test $(id -u) != 0").await;
    assert_eq!(std::fs::read_to_string(project.source().join("a")).unwrap(), "base");
    assert_ne!(sandbox.host_view().open("a".as_ref()).unwrap().metadata().unwrap().uid(), 0);

    let status = sh(&sandbox, "cat /proc/self/status").await;
    assert!(status.contains("CapPrm:\t0000000000000000") && status.contains("Seccomp:\t2"));
    assert!(refused(&sandbox, "unshare -U true").await.contains("not permitted"));
    refused(&sandbox, "(: </proc/$PPID/mem)").await;
    // gVisor lets a command write to the tunnel. These zeros are three well-formed frames, except
    // that they lack their MACs.
    let forge = "head -c 39 /dev/zero >/proc/$PPID/fd/1 && sleep 30";
    match sandbox.run(Command::shell(forge)).await {
        Ok(output) => assert!(!output.ending.success()),
        Err(error) => assert!(matches!(error, SandboxError::Ended), "{error}"),
    }
}

pub(super) async fn only_a_port_of_the_harness_can_be_reached(level: &Level) {
    let project = Project::new(&[]);
    let sandbox = level.start(&project).await;
    let outside = TcpListener::bind("127.0.0.1:0").unwrap();
    outside.set_nonblocking(true).unwrap();
    let port = outside.local_addr().unwrap().port();
    refused(&sandbox, &format!("busybox nc -w 5 127.0.0.1 {port}")).await;
    assert!(outside.accept().is_err());
    if !has_mounts(&sandbox) {
        assert!(matches!(sandbox.listen(0).await, Err(SandboxError::NoLoopback)));
        for attempt in ["socket S, 1, 1, 0", "socket S, 2, 2, 0", "socketpair A, B, 1, 2, 0"] {
            let said = refused(&sandbox, &format!("perl -e '{attempt} or die $!'")).await;
            assert!(said.contains("not permitted"), "{said}");
        }
        return;
    }
    assert_eq!(sh(&sandbox, "sed 1d /proc/net/route").await, "");
    let served = sandbox.listen(0).await.unwrap();
    let port = served.local_addr().unwrap().port();
    assert!(sandbox.listen(port).await.is_err());
    let serve = async {
        // One that is never read must hold up nothing else.
        let (_stalled, mut bytes) = (served.accept().await.unwrap(), Vec::new());
        let connect = format!("head -c 3000000 /dev/zero | busybox nc 127.0.0.1 {port}");
        let answer = async {
            let mut stream = served.accept().await.unwrap();
            stream.read_to_end(&mut bytes).await.unwrap();
            stream.write_all(bytes.len().to_string().as_bytes()).await.unwrap();
        };
        tokio::join!(sh(&sandbox, &connect), answer).0
    };
    sh(&sandbox, &format!("busybox nc 127.0.0.1 {port} </dev/zero &")).await;
    assert_eq!(serve.await, "3000000");
}

pub(super) async fn each_limit_ends_the_command_that_passes_it(level: &Level) {
    let project = Project::new(&[]);
    let limits = Limits { processes: 12, memory: 100 << 20, disk: 20 << 20, output: 1000 };
    let sandbox = Sandbox::start(Spec { limits, ..level.spec(&project) }).await.unwrap();
    let many = run(&sandbox, &format!("{} wait", "sleep 300 & ".repeat(30))).await;
    if *sandbox.isolation() == Isolation::Native {
        assert!(many.stdout.text().contains("fork"));
        sandbox.end_processes().await.unwrap();
    } else {
        assert_eq!(many.ending, Ending::TooManyProcesses);
    }
    let holder = "dd if=/dev/zero bs=130M count=1 | sleep 300";
    assert_eq!(run(&sandbox, holder).await.ending, Ending::OutOfMemory);
    let fill = "for f in a ~/b ${TMPDIR:-/tmp}/c; do dd if=/dev/zero of=$f bs=1M count=9; done";
    assert_eq!(run(&sandbox, &format!("{fill}; sleep 300")).await.ending, Ending::DiskFull);
    sh(&sandbox, "rm a ~/b").await;
}

/// This test starts itself again as the harness to be killed.
pub(super) async fn all_dies_with_a_harness_that_is_killed(level: &Level) {
    let beat =
        "trap '' TERM HUP; setsid sh -c 'while sleep 0.05; do echo >>beat; done' & sleep 300";
    if let Some(folder) = std::env::var_os("HARNESS_IN") {
        let project = Project::new(&[]);
        let sandbox = Sandbox::start(Spec { scratch: folder.into(), ..level.spec(&project) }).await;
        sh(&sandbox.unwrap(), beat).await;
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let scratch = folder.path().join("scratch");
    let mut harness = std::process::Command::new(std::env::current_exe().unwrap());
    harness
        .args(["--exact", &this_test()])
        .env("HARNESS_IN", &scratch)
        .env("TMPDIR", folder.path());
    if let Level::Container(podman, _) = level {
        harness.env(SHARED_STORE, podman.folder());
    }
    let mut harness = harness.stdout(Stdio::null()).spawn().unwrap();
    let beats = || {
        let files = ["upper/beat", "copy/beat"].map(|name| scratch.join(name).metadata());
        files.into_iter().flatten().map(|file| file.len()).sum::<u64>()
    };
    eventually(|| beats() > 1).await;
    harness.kill().unwrap();
    harness.wait().unwrap();
    if let Level::Container(podman, _) = level {
        eventually(|| podman.containers() == 0).await;
    }
    eventually(|| super::microvm::around(folder.path()).is_empty()).await;
    eventually(|| {
        let before = beats();
        std::thread::sleep(Duration::from_secs(1));
        beats() == before
    })
    .await;
}
