//! What is particular to a microVM. Each test boots as few as it can, since emulation is slow.

use std::fs;
use std::path::Path;

use donegate_sandbox::{Command, Host, Limits, MicrovmOptions, Sandbox, SandboxError, Spec};
use donegate_testkit::guest_kernel;

use super::{Level, emulated};
use crate::support::{PATIENCE, Project, eventually, refused, sh, variables, write_files};

/// The host's processes that have something of this test's folder mounted, each with its name.
pub(super) fn around(folder: &Path) -> Vec<(String, String)> {
    let processes = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        let read = |name| fs::read_to_string(entry.path().join(name)).ok();
        let is_ours = read("mountinfo")?.contains(folder.to_str()?);
        Some((entry.file_name().into_string().ok()?, read("comm")?)).filter(|_| is_ours)
    });
    processes.collect()
}

fn processes(project: &Project, program: &str) -> Vec<String> {
    let named = around(&project.root).into_iter().filter(|(_, name)| name.starts_with(program));
    named.map(|(id, _)| id).collect()
}

async fn failure_to_start(options: MicrovmOptions, project: &Project) -> Option<String> {
    let failure = Sandbox::start(Level::Microvm(options).spec(project)).await.err();
    assert_eq!(around(&project.root), []);
    failure.map(|failure| failure.to_string())
}

#[tokio::test]
async fn a_microvm_has_its_own_kernel_and_hard_limits_and_its_monitor_is_confined() {
    let project = Project::new(&[("a", "")]);
    let limits = Limits { memory: 256 << 20, ..Limits::default() };
    let spec = Spec { limits, ..Level::Microvm(emulated()).spec(&project) };
    let sandbox = Sandbox::start(spec).await.unwrap();
    let release = sh(&sandbox, "uname -r").await;
    assert!(guest_kernel().to_str().unwrap().ends_with(release.trim()), "{release}");
    let boot = "/proc/sys/kernel/random/boot_id";
    assert_ne!(sh(&sandbox, &format!("cat {boot}")).await, fs::read_to_string(boot).unwrap());
    let devices = "ls /sys/class/net; cat /sys/devices/system/cpu/possible; ls /dev/hypervisor";
    assert_eq!(sh(&sandbox, devices).await, "lo\n0\n");
    let memory = sh(&sandbox, "set -- $(grep MemTotal /proc/meminfo); echo $2").await;
    assert!((256 << 10..520 << 10).contains(&memory.trim().parse().unwrap()), "{memory}");
    sh(&sandbox, ": <>/dev/ptmx; : >/dev/shm/a; test ! -w /; test $PPID = 1").await;
    refused(&sandbox, "mkdir /.donegate/a").await;

    let of = |id: &str, file: &str| fs::read_to_string(format!("/proc/{id}/{file}")).unwrap();
    let (monitor, servers) = (&processes(&project, "qemu")[0], processes(&project, "virtiofsd"));
    assert!(of(monitor, "status").contains("CapPrm:\t0000000000000000"));
    let serving = servers.iter().find(|id| of(id, "status").contains("Seccomp:\t2")).unwrap();
    assert!(fs::read_dir(format!("/proc/{serving}/root/proc")).unwrap().next().is_none());
    for id in [monitor, serving] {
        let status = of(id, "status");
        assert!(status.contains("Seccomp:\t2") && !status.contains("Uid:\t0\t"), "{status}");
        let network = |id: &str| fs::read_link(format!("/proc/{id}/ns/net")).unwrap();
        assert_ne!(network(id), network("self"));
        let root = format!("/proc/{id}/root{}", project.root.display());
        assert_eq!(fs::read_dir(root).unwrap().count(), 1);
    }
    drop(sandbox);
    assert_eq!(around(&project.root), []);
}

/// Sends a signal to parts of this test's own sandbox, during a command that would succeed.
async fn ends_with_an_error(signal: &str, programs: &[&str]) {
    let project = Project::new(&[]);
    let sandbox = Level::Microvm(emulated()).start(&project).await;
    let interfere = async {
        eventually(|| sandbox.host_view().open("begun".as_ref()).is_ok()).await;
        let mut kill = std::process::Command::new("sh");
        let ids = programs.iter().flat_map(|program| processes(&project, program));
        kill.args(["-c", r#"kill "$@""#, "kill", signal]).args(ids);
        kill.status().unwrap();
    };
    let command = sandbox.run(Command::shell(": >begun; sleep 30"));
    let (outcome, ()) = tokio::join!(tokio::time::timeout(PATIENCE, command), interfere);
    assert!(matches!(outcome.unwrap(), Err(SandboxError::Ended)));
    eventually(|| around(&project.root).is_empty()).await;
}

#[tokio::test]
async fn a_guest_that_hangs_is_an_error() {
    // The jail would notice that its child has stopped. Without it, only the silence tells.
    ends_with_an_error("-STOP", &["donegate-box", "qemu"]).await;
}

#[tokio::test]
async fn a_guest_that_loses_its_file_server_is_an_error() {
    ends_with_an_error("-KILL", &["virtiofsd"]).await;
}

#[tokio::test]
async fn a_kernel_that_cannot_serve_is_an_error_that_says_why() {
    let project = Project::new(&[]);
    let kernel = project.root.join("vmlinuz");
    let options = MicrovmOptions { kernel: Some(kernel.clone()), ..emulated() };
    let missing = Host::default().in_microvm(&variables(&[]), &project.source(), &options);
    assert!(missing.unwrap_err().to_string().contains("Install the package `qemu-system-x86`"));
    let missing = project.spec().host.in_microvm(&variables(&[]), &project.source(), &options);
    assert!(missing.unwrap_err().to_string().contains("`sandbox.kernel`"));

    fs::write(&kernel, "no kernel").unwrap();
    let said = failure_to_start(options.clone(), &project).await.unwrap();
    assert!(said.contains("could not boot the microVM") && said.contains("qemu"), "{said}");
    // The nearest folder of modules counts, and this one has none.
    fs::copy(guest_kernel(), &kernel).unwrap();
    let release = guest_kernel().to_str().unwrap().rsplit_once("vmlinuz-").unwrap().1.to_owned();
    write_files(&project.root, &[(&format!("lib/modules/{release}/modules.order"), "")]);
    let said = failure_to_start(options, &project).await.unwrap();
    assert!(said.contains("needs virtio_mmio"), "{said}");
}

#[test]
fn the_monitor_never_comes_from_the_project() {
    let project = Project::new(&[("bin/qemu-system-x86_64", "#!/bin/sh\n")]);
    let (source, bin) = (project.source(), project.source().join("bin"));
    let env = variables(&[("PATH", &bin)]);
    let host = project.spec_for(&env).host.in_microvm(&env, &source, &emulated()).unwrap();
    assert!(!format!("{:?}", host.isolation()).contains(bin.to_str().unwrap()));
}

/// Machines differ: KVM may work, be missing, or hang.
#[tokio::test]
async fn without_leave_to_emulate_it_is_kvm_or_an_error() {
    let (project, options) = (Project::new(&[]), MicrovmOptions { emulate: false, ..emulated() });
    let started = match project.spec().host.in_microvm(&variables(&[]), &project.source(), &options)
    {
        Ok(host) => Sandbox::start(Spec { host, ..project.spec() }).await,
        Err(error) => Err(error),
    };
    match started {
        Ok(sandbox) => {
            drop(sh(&sandbox, "grep kvm-clock /sys/devices/system/clocksource/*/avail*").await)
        }
        Err(error) => assert!(error.to_string().contains("`sandbox.emulate = true`"), "{error}"),
    }
    assert_eq!(around(&project.root), []);
}
