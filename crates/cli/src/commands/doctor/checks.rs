//! The checks. Each touches only files, ports and processes that it created itself.

use std::error::Error;
use std::fmt::Display;
use std::fs;
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_core::settings::SandboxSettings;
use donegate_host::environment::Environment;
use donegate_host::isolation;
use donegate_sandbox::Ending::{DiskFull, OutOfMemory};
use donegate_sandbox::{Command, Ending, Isolation, Limits, Sandbox, SandboxError, Spec, owner};
use serde::Serialize;

use super::scripts::{self, Script};

/// Small, so that they are quickly exceeded and a limit that fails does no harm.
const LIMITS: Limits = Limits { processes: 16, memory: 32 << 20, disk: 8 << 20, output: 4096 };

/// Ends a check whose limit never takes effect. An emulated processor may need much of it.
const TIMEOUT: Duration = Duration::from_secs(60);

type Outcome = Result<(), Box<dyn Error>>;

#[derive(Serialize)]
pub(super) struct Check {
    pub(super) name: &'static str,
    pub(super) property: &'static str,
    pub(super) holds: bool,
    pub(super) cause: Option<String>,
}

impl Check {
    pub(super) fn new(
        name: &'static str,
        property: &'static str,
        outcome: Result<(), impl Display>,
    ) -> Self {
        let cause = outcome.err().map(|cause| cause.to_string());
        Self { name, property, holds: cause.is_none(), cause }
    }
}

/// A small project, with a secret beside it.
pub(super) struct Fixture {
    root: PathBuf,
    env: Environment,
    _folder: tempfile::TempDir,
}

impl Fixture {
    pub(super) fn new(home: &Path, env: &Environment) -> io::Result<Self> {
        donegate_host::privacy::make_private(home)?;
        let folder = tempfile::Builder::new().prefix("doctor-").tempdir_in(home)?;
        let root = folder.path().canonicalize()?;
        fs::create_dir_all(root.join("project/folder"))?;
        for file in ["secret", "project/protected", "project/folder/file"] {
            fs::write(root.join(file), "planted")?;
        }
        if let Some((uid, gid)) = owner() {
            for path in ["", "protected", "folder", "folder/file"] {
                // If this fails, the sandbox fails to start, and that error says why.
                let _ =
                    std::os::unix::fs::chown(root.join("project").join(path), Some(uid), Some(gid));
            }
        }
        let mut env = env.clone();
        env.insert("DONEGATE_PLANTED".into(), "planted".into());
        Ok(Self { root, env, _folder: folder })
    }

    pub(super) fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    pub(super) async fn start(&self, chosen: &SandboxSettings) -> Result<Sandbox, String> {
        let project = self.project();
        let host = isolation::host(chosen, &self.env, &project).map_err(|it| it.to_string())?;
        let mut spec = Spec::new(host, project.clone(), vec![project], self.root.join("scratch"));
        spec.limits = LIMITS;
        spec.read_only.push("protected".into());
        spec.masked.push(self.root.clone());
        Sandbox::start(spec).await.map_err(|error| match error {
            SandboxError::Start { step, cause } => format!("could not {step}: {cause}"),
            error => error.to_string(),
        })
    }

    pub(super) async fn try_all(&self, sandbox: Sandbox) -> Vec<Check> {
        let mut checks = Vec::new();
        for Script { name, property, text } in scripts::of(sandbox.isolation()) {
            checks.push(Check::new(name, property, prints_yes(&sandbox, text).await));
        }
        if *sandbox.isolation() != Isolation::Native {
            let many = "for n in $(seq 40); do sleep 30 & done; wait";
            let ended = ends(&sandbox, many, Ending::TooManyProcesses).await;
            checks.push(Check::new("process_limit", "The limit on processes holds", ended));
        }
        if matches!(sandbox.isolation(), Isolation::Microvm(_)) {
            checks.push(Check::new(
                "kernel",
                "The kernel is not the host's",
                kernel(&sandbox).await,
            ));
        }
        let memory = "dd if=/dev/zero bs=48M count=1 | sleep 30";
        let disk = "for name in 1 2 3 4; do head -c 4000000 /dev/zero >$name; done; sleep 30";
        let it = &sandbox;
        let outcomes = [
            ("source", "Writes never reach the source", self.source(it).await),
            ("network", "There is no network but a private loopback", network(it).await),
            ("time_limit", "A time-out ends all that a command started", time_limit(it).await),
            ("output_limit", "The limit on output holds", output_limit(it).await),
            ("memory_limit", "The limit on memory holds", ends(it, memory, OutOfMemory).await),
            ("disk_limit", "The limit on disk space holds", ends(it, disk, DiskFull).await),
        ];
        checks.extend(outcomes.map(|(name, property, it)| Check::new(name, property, it)));
        checks
    }

    async fn source(&self, sandbox: &Sandbox) -> Outcome {
        prints_yes(sandbox, "echo yes >made; (echo x >../made) 2>/dev/null; cat made").await?;
        let arrived = ["made", "project/made"].iter().any(|file| self.root.join(file).exists());
        require(!arrived, "a file written inside appeared on the host")
    }
}

fn require(holds: bool, cause: impl Display) -> Outcome {
    if holds { Ok(()) } else { Err(cause.to_string().into()) }
}

async fn prints_yes(sandbox: &Sandbox, script: &str) -> Outcome {
    let output = sandbox.run(Command::shell(script).merged().timeout(TIMEOUT)).await?;
    sandbox.end_processes().await?;
    let (text, status) = (output.stdout.text(), output.ending.code());
    require(text == "yes\n", format_args!("`{script}` printed {text:?}, with status {status}"))
}

async fn ends(sandbox: &Sandbox, script: &str, expected: Ending) -> Outcome {
    let ending = sandbox.run(Command::shell(script).timeout(TIMEOUT)).await?.ending;
    require(ending == expected, format_args!("`{script}` ended with status {}", ending.code()))
}

/// The release may be the host's own, but each boot has an id.
async fn kernel(sandbox: &Sandbox) -> Outcome {
    let boot = "/proc/sys/kernel/random/boot_id";
    let hosts = fs::read_to_string(boot)?;
    let script = format!("id=$(cat {boot}) && test $id != {} && echo yes", hosts.trim());
    prints_yes(sandbox, &script).await
}

async fn network(sandbox: &Sandbox) -> Outcome {
    let taken = TcpListener::bind("127.0.0.1:0")?;
    if *sandbox.isolation() == Isolation::Landlock {
        let port = taken.local_addr()?.port();
        let connect = format!("LC_ALL=C bash -c ': </dev/tcp/127.0.0.1/{port}' 2>&1");
        return prints_yes(sandbox, &format!("{connect} | grep -q 'not permitted' && echo yes"))
            .await;
    }
    // A port that is taken on the host is free only in another network.
    sandbox.listen(taken.local_addr()?.port()).await?;
    prints_yes(sandbox, "test -r /proc/net/route && ! grep -qv ^Iface /proc/net/route && echo yes")
        .await
}

async fn time_limit(sandbox: &Sandbox) -> Outcome {
    let stubborn = Command::shell("trap '' TERM; (setsid sleep 30 & echo $! >left); sleep 30");
    let millis = if *sandbox.isolation() == Isolation::Native { 200 } else { 2000 };
    let ending = sandbox.run(stubborn.timeout(Duration::from_millis(millis))).await?.ending;
    require(ending == Ending::TimedOut, "the command did not time out")?;
    let none_left = match sandbox.isolation() {
        Isolation::Landlock => "test -s left && ! test -e /proc/$(cat left) && echo yes",
        _ => "set -- /proc/[0-9]*; test $# = 2 && echo yes",
    };
    prints_yes(sandbox, none_left).await
}

async fn output_limit(sandbox: &Sandbox) -> Outcome {
    let output =
        sandbox.run(Command::shell("head -c 1000000 /dev/zero").timeout(TIMEOUT)).await?.stdout;
    let kept = output.total - output.omitted();
    require(kept == LIMITS.output, format_args!("{kept} of {} bytes were kept", output.total))
}
