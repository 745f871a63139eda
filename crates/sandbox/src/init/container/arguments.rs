//! The engine's command line.

use std::io;
use std::path::Path;

use super::binds::{self, Bind};
use crate::init::program::Program;
use crate::protocol::{GUEST, MARKER, Plan};
use crate::{Container, Engine};

/// Even defaults are spelt out, since an engine's configuration may change them.
const ALWAYS: &[&str] = &[
    "--rm",
    "--interactive",
    "--pull=never",
    "--network=none",
    "--ipc=private",
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    // Otherwise SELinux refuses the mounts, unless the user's own folders are relabelled.
    "--security-opt=label=disable",
    "--init=false",
    "--no-healthcheck",
    // The container's streams carry files and tokens, which must not be logged.
    "--log-driver=none",
    "--hostname=sandbox",
    "--workdir=/",
    "--label=donegate",
    // Libraries that the image names here would be loaded into PID 1.
    "--env=LD_PRELOAD=",
    "--env=LD_AUDIT=",
];

const FOR_PODMAN: &[&str] = &[
    "--pid=private",
    "--uts=private",
    "--http-proxy=false",
    "--env-host=false",
    "--image-volume=ignore",
    "--read-only-tmpfs=false",
    "--systemd=false",
    // The tunnel's binary data could contain the detach sequence.
    "--detach-keys=",
];

/// Docker fills these from the user's settings, passwords included, and gVisor lets commands read
/// the variables of PID 1.
const PROXIES: [&str; 4] = ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy"];

pub(super) fn to_run(plan: &Plan, container: &Container, name: &str) -> io::Result<Vec<String>> {
    let mut words = vec!["run".to_owned(), format!("--name={name}")];
    words.extend(ALWAYS.iter().map(ToString::to_string));
    words.extend(container.runtime.iter().map(|runtime| format!("--runtime={runtime}")));
    if container.engine == Engine::Podman {
        words.extend(FOR_PODMAN.iter().map(ToString::to_string));
        words.extend(container.rootless.then(|| "--userns=keep-id".into()));
        // Podman makes no network namespace for a container with none, and gVisor looks for one.
        if container.runtime.as_ref().is_some_and(|name| Path::new(name).ends_with("runsc")) {
            words.push("--runtime-flag=network=none".into());
        }
    }
    for name in PROXIES {
        words.extend([format!("--env={name}="), format!("--env={}=", name.to_uppercase())]);
    }
    words.extend(limits(plan));
    words.push(format!("--user={}:{}", plan.user.0, plan.user.1));
    words.push(format!("--env={MARKER}={GUEST}"));
    let Program { files, command: entry } = Program::running()?;
    let program = Vec::from_iter(files.into_iter().map(|(from, to)| Bind::read_only(from, to)));
    for bind in binds::prepare(plan)?.iter().chain(&program) {
        words.push(format!("--mount={}", mount(bind)?));
    }
    words.extend([format!("--entrypoint={}", entry[0]), container.image_id.clone()]);
    words.extend(entry.into_iter().skip(1));
    Ok(words)
}

/// PID 1 enforces the limits, and names the command that passed one. These hard bounds are a
/// backstop, with headroom for the runtime's own memory and threads.
fn limits(plan: &Plan) -> [String; 4] {
    let memory = plan.limits.memory.saturating_add(plan.limits.memory / 2 + (1 << 30));
    let memory = memory.min(i64::MAX as u64);
    [
        format!("--memory={memory}"),
        format!("--memory-swap={memory}"),
        format!("--shm-size={}", (plan.limits.memory / 2).max(1)),
        format!("--pids-limit={}", (u64::from(plan.limits.processes) * 4 + 1024).min(1 << 22)),
    ]
}

/// Both engines read this as a line of CSV.
fn mount(Bind { from, to, writable }: &Bind) -> io::Result<String> {
    let field = |name: &str, path: &Path| match path.to_str() {
        Some(text) if !text.contains('\r') => {
            Ok(format!("\"{name}={}\"", text.replace('"', "\"\"")))
        }
        _ => Err(io::Error::other(format!("no engine can be given the path {path:?}"))),
    };
    let access = if *writable { "" } else { ",readonly" };
    Ok(format!("type=bind,{},{}{access}", field("src", from)?, field("dst", to)?))
}
