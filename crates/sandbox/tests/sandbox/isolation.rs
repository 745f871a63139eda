//! What a command cannot reach. Every secret and server here is the test's own.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener};

use donegate_sandbox::{Sandbox, SandboxError};
use tokio::io::AsyncWriteExt;

use crate::support::{Project, refused, sh, variables, write_files};

#[tokio::test]
async fn the_host_is_absent_and_cannot_be_written() {
    let project = Project::new(&[("a", "base")]);
    write_files(&project.root, &[("secret", "planted")]);
    let env = variables(&[("PATH", "/usr/bin:/bin".as_ref()), ("SHOP_TOKEN", "planted".as_ref())]);
    let sandbox = Sandbox::start(project.spec_for(&env)).await.unwrap();
    refused(&sandbox, "cat ../secret").await;
    assert!(!sh(&sandbox, "env").await.contains("planted"));
    assert_eq!(sh(&sandbox, "ls -A ~; test ! -e /run; test ! -e /etc/shadow").await, "");
    for path in ["/x", "/etc/x", "/usr/x", "/dev/x"] {
        assert!(refused(&sandbox, &format!("touch {path}")).await.contains("Read-only"));
    }
    sh(&sandbox, "echo x >a; echo x >../escape; echo x >~/x; echo x >/tmp/x; echo x >/var/tmp/x")
        .await;
    assert!(!project.root.join("escape").exists());
    for folder in ["source", "base"] {
        assert_eq!(std::fs::read_to_string(project.root.join(folder).join("a")).unwrap(), "base");
    }
}

#[tokio::test]
async fn a_command_has_no_privilege_and_cannot_gain_one() {
    let project = Project::new(&[]);
    let spec = project.spec();
    let upper = spec.scratch.join("upper");
    let sandbox = Sandbox::start(spec).await.unwrap();
    let status = sh(&sandbox, "touch made; cat /proc/self/status").await;
    for line in
        ["CapPrm:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"]
    {
        assert!(status.contains(line), "{line} is not in {status}");
    }
    assert_ne!(upper.join("made").metadata().unwrap().uid(), 0);
    assert!(refused(&sandbox, "unshare --user true").await.contains("not permitted"));
    let threads = sh(&sandbox, "grep -h CapPrm /proc/1/task/*/status | sort -u").await;
    assert_eq!(threads, "CapPrm:\t0000000000000000\n");
}

#[tokio::test]
async fn the_first_process_is_out_of_reach() {
    let project = Project::new(&[]);
    let sandbox = project.start().await;
    for script in ["ls /proc/1/fd/", "cat /proc/1/environ", ": </proc/1/mem", "cat /proc/1/exe"] {
        assert!(refused(&sandbox, script).await.contains("Permission denied"), "{script}");
    }
    assert_eq!(sh(&sandbox, "ls /proc/$$/fd; true").await, "0\n1\n2\n");
    // PID 1 here is the sandbox's own, and not the host's.
    sh(&sandbox, "grep -q donegate-box /proc/1/comm; kill -STOP 1; kill -KILL 1; kill -TERM 1")
        .await;
    assert_eq!(sh(&sandbox, "echo alive").await, "alive\n");
}

#[tokio::test]
async fn the_only_network_is_a_loopback_of_its_own() {
    let project = Project::new(&[]);
    let sandbox = project.start().await;
    let outside = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = outside.local_addr().unwrap().port();
    let connect = format!("bash -c 'head -1 </dev/tcp/localhost/{port}'");
    assert!(refused(&sandbox, &connect).await.contains("Connection refused"));
    assert_eq!(sh(&sandbox, "sed 1d /proc/net/route").await, "");

    let name = format!("donegate-test-{port}");
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    assert!(std::fs::read_to_string("/proc/net/unix").unwrap().contains(&name));
    assert!(!sh(&sandbox, "cat /proc/net/unix").await.contains(&name));

    let served = sandbox.listen(port).await.unwrap();
    tokio::spawn(async move { served.accept().await?.write_all(b"from the harness\n").await });
    assert_eq!(sh(&sandbox, &connect).await, "from the harness\n");
}

#[tokio::test]
async fn a_shown_folder_is_read_only_and_a_masked_path_stays_absent() {
    let project = Project::new(&[("a", "")]);
    let files = [("data/open", "open\n"), ("data/state/log", "planted"), ("data/key", "planted")];
    write_files(&project.root, &files);
    let data = project.root.join("data");
    std::fs::set_permissions(&data, std::fs::Permissions::from_mode(0o700)).unwrap();
    std::os::unix::fs::symlink("data", project.root.join("alias")).unwrap();

    // The second shows a folder above the workspace and its layers.
    for shown in [project.root.join("alias"), project.root.clone()] {
        let mut spec = project.spec();
        spec.shown = vec![shown, data.join("state/log")];
        spec.masked =
            vec![project.root.join("alias/state"), data.join("key"), data.join("missing")];
        let sandbox = Sandbox::start(spec).await.unwrap();
        assert_eq!(
            sh(&sandbox, "echo x >a; cat ../alias/open ../data/key; ls -A ../data/state").await,
            "open\n"
        );
        for path in ["open", "key", "state/new"] {
            assert!(
                refused(&sandbox, &format!("echo x >../data/{path}")).await.contains("Read-only")
            );
        }
        refused(&sandbox, "cat ../base/a").await;
    }
}

#[tokio::test]
async fn a_sandbox_that_cannot_be_built_says_which_step_failed() {
    let project = Project::new(&[]);
    let missing = project.root.join("no-such-folder");
    let (mut shown, mut lower) = (project.spec(), project.spec());
    shown.shown.push(missing.clone());
    lower.lower.push(missing);
    for spec in [shown, lower] {
        let Err(SandboxError::Start { step, cause }) = Sandbox::start(spec).await else {
            panic!("it started")
        };
        assert!(step.contains("no-such-folder"), "{step}");
        assert_eq!(cause.kind(), std::io::ErrorKind::NotFound);
    }
}
