//! The trials. Each aims only at files, ports and processes that it made itself.

use std::error::Error;
use std::fmt::Display;
use std::fs;
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_runtime::environment::Environment;
use donegate_sandbox::{Command, Ending, Host, Limits, Sandbox, SandboxError, Spec, owner};
use serde::Serialize;

/// Small, so that passing them is quick, and harmless should they not hold.
const LIMITS: Limits = Limits { processes: 16, memory: 32 << 20, disk: 8 << 20, output: 4096 };

/// Ends a trial that waits for a limit which never acts.
const PATIENCE: Duration = Duration::from_secs(20);

/// A script that prints `yes`, and nothing else, if the property holds.
struct Script {
    name: &'static str,
    property: &'static str,
    text: &'static str,
}

const SCRIPTS: [Script; 8] = [
    Script {
        name: "files",
        property: "The host's files are absent",
        text: "test -f folder/file && ! test -e ../secret && ! test -e /etc/shadow && echo yes",
    },
    Script {
        name: "read_only",
        property: "System folders and protected paths refuse writes",
        text: "! test -w /usr && ! test -w / && ! (echo x >protected) 2>/dev/null && echo yes",
    },
    Script {
        name: "variables",
        property: "The host's variables are not inherited",
        text: r#"test -z "$DONEGATE_PLANTED$DONEGATE_HOME" && echo yes"#,
    },
    Script {
        name: "privileges",
        property: "Commands have no privileges and cannot gain any",
        text: r#"test $(grep -cE '^(Cap(Prm|Bnd):.0+|NoNewPrivs:.1|Seccomp:.2)$' /proc/self/status) = 4 && test "$(id -u)" != 0 && echo yes"#,
    },
    Script {
        name: "processes",
        property: "The host's processes are unseen, and the supervisor is out of reach",
        text: "test $PPID = 1 && ! cat /proc/1/environ >/dev/null 2>&1 && echo yes",
    },
    Script {
        name: "renames",
        property: "Folders can be renamed",
        // If `mv` had to copy, what is written afterwards would not arrive.
        text: "exec 3>folder/open; mv folder moved && echo yes >&3 && cat moved/open",
    },
    Script {
        name: "devices",
        property: "Terminals, shared memory, /tmp and the home folder work",
        text: ": <>/dev/ptmx && : >/dev/shm/a && : >/tmp/a && : >~/a && echo yes",
    },
    Script {
        name: "process_limit",
        property: "The limit on processes holds",
        text: "(for n in $(seq 40); do sleep 30 & done) >/dev/null 2>&1; set -- /proc/[0-9]*; test $# -gt 8 && test $# -lt 20 && echo yes",
    },
];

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
pub(super) struct Site {
    root: PathBuf,
    env: Environment,
    _folder: tempfile::TempDir,
}

impl Site {
    pub(super) fn new(home: &Path, env: &Environment) -> io::Result<Self> {
        std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700)
            .create(home)?;
        let folder = tempfile::Builder::new().prefix("doctor-").tempdir_in(home)?;
        let root = folder.path().canonicalize()?;
        fs::create_dir_all(root.join("project/folder"))?;
        for file in ["secret", "project/protected", "project/folder/file"] {
            fs::write(root.join(file), "planted")?;
        }
        if let Some((uid, gid)) = owner() {
            for path in ["", "protected", "folder", "folder/file"] {
                // Where this fails, so does the start, which says why.
                let _ =
                    std::os::unix::fs::chown(root.join("project").join(path), Some(uid), Some(gid));
            }
        }
        let mut env = env.clone();
        env.insert("DONEGATE_PLANTED".into(), "planted".into());
        Ok(Self { root, env, _folder: folder })
    }

    pub(super) async fn start(&self) -> Result<Sandbox, String> {
        let project = self.root.join("project");
        let host = Host::discover(&self.env, &project);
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
        for Script { name, property, text } in SCRIPTS {
            checks.push(Check::new(name, property, says_yes(&sandbox, text).await));
        }
        let memory =
            ends(&sandbox, "dd if=/dev/zero bs=48M count=1 | sleep 30", Ending::OutOfMemory);
        let disk = "for name in 1 2 3 4; do head -c 4000000 /dev/zero >$name; done; sleep 30";
        checks.extend([
            Check::new("source", "Writes never reach the source", self.source(&sandbox).await),
            Check::new(
                "network",
                "There is no network but a private loopback",
                network(&sandbox).await,
            ),
            Check::new(
                "time_limit",
                "A time-out ends all that a command started",
                time_limit(&sandbox).await,
            ),
            Check::new("output_limit", "The limit on output holds", output_limit(&sandbox).await),
            Check::new("memory_limit", "The limit on memory holds", memory.await),
            Check::new(
                "disk_limit",
                "The limit on disk space holds",
                ends(&sandbox, disk, Ending::DiskFull).await,
            ),
        ]);
        checks
    }

    async fn source(&self, sandbox: &Sandbox) -> Outcome {
        says_yes(sandbox, "echo yes >made; (echo x >../made) 2>/dev/null; cat made").await?;
        let arrived = ["made", "project/made"].iter().any(|file| self.root.join(file).exists());
        require(!arrived, "a file written inside appeared on the host")
    }
}

fn require(holds: bool, cause: impl Display) -> Outcome {
    if holds { Ok(()) } else { Err(cause.to_string().into()) }
}

async fn says_yes(sandbox: &Sandbox, script: &str) -> Outcome {
    let output = sandbox.run(Command::shell(script).merged().timeout(PATIENCE)).await?;
    sandbox.end_processes().await?;
    let (text, status) = (output.stdout.text(), output.ending.code());
    require(text == "yes\n", format_args!("`{script}` printed {text:?}, with status {status}"))
}

async fn ends(sandbox: &Sandbox, script: &str, expected: Ending) -> Outcome {
    let ending = sandbox.run(Command::shell(script).timeout(PATIENCE)).await?.ending;
    require(ending == expected, format_args!("`{script}` ended with status {}", ending.code()))
}

async fn network(sandbox: &Sandbox) -> Outcome {
    // A port that is taken on the host is free only in another network.
    let taken = TcpListener::bind("127.0.0.1:0")?;
    sandbox.listen(taken.local_addr()?.port()).await?;
    says_yes(sandbox, "test -r /proc/net/route && ! grep -qv ^Iface /proc/net/route && echo yes")
        .await
}

async fn time_limit(sandbox: &Sandbox) -> Outcome {
    let unruly = Command::shell("trap '' TERM; (setsid sleep 30 &); sleep 30");
    let ending = sandbox.run(unruly.timeout(Duration::from_millis(200))).await?.ending;
    require(ending == Ending::TimedOut, "the command did not time out")?;
    says_yes(sandbox, "set -- /proc/[0-9]*; test $# = 2 && echo yes").await
}

async fn output_limit(sandbox: &Sandbox) -> Outcome {
    let output =
        sandbox.run(Command::shell("head -c 1000000 /dev/zero").timeout(PATIENCE)).await?.stdout;
    let kept = output.total - output.omitted();
    require(kept == LIMITS.output, format_args!("{kept} of {} bytes were kept", output.total))
}
