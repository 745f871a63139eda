//! What is particular to a container.

use donegate_sandbox::{Sandbox, SandboxError, Spec, owner};

use super::{Level, container};
use crate::support::{Project, hand_over, sh, write_files};

#[tokio::test]
async fn the_image_gives_the_programs_the_variables_and_the_fingerprint() {
    let (level, project) = (container(None), Project::new(&[]));
    let Level::Container(podman, _) = &level else { panic!("no container") };
    let spec = level.spec(&project);
    podman.build("second");
    assert_ne!(spec.host.fingerprint(), level.spec(&project).host.fingerprint());

    let odd = project.root.join("我的 \"shop\", a:b\\c");
    write_files(&odd, &[("base/a", "odd ")]);
    hand_over(&odd, owner());
    let (lower, scratch) = (vec![odd.join("base")], odd.join("scratch"));
    let spec = Spec { workspace: "/root/a, \"b\"".into(), lower, scratch, ..spec };
    let sandbox = Sandbox::start(spec).await.unwrap();
    let found =
        sh(&sandbox, "cat a; echo $EDITION $(id -un); test ! -e /lib; test ! -e /usr").await;
    assert_eq!(found, "odd first donegate\n");
    assert_eq!(podman.containers(), 1);
    drop(sandbox);
    assert_eq!(podman.containers(), 0);
}

#[tokio::test]
async fn a_runtime_that_is_missing_is_never_replaced() {
    let project = Project::new(&[]);
    let level = container(Some("no-such-runtime"));
    let Err(SandboxError::Start { cause, .. }) = Sandbox::start(level.spec(&project)).await else {
        panic!("it started")
    };
    assert!(cause.to_string().contains("no-such-runtime"), "{cause}");
}

#[tokio::test]
async fn under_gvisor_the_kernel_is_not_the_hosts() {
    let (level, project) = (container(Some("runsc")), Project::new(&[]));
    let release = sh(&level.start(&project).await, "uname -r").await;
    assert_ne!(release, std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap());
}
