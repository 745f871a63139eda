//! A repository of a given size, with a scratch home, and a contender at work in it.

use std::fs;
use std::io::{BufWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use donegate_core::settings::Api;
use donegate_testkit::ScriptedModel;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::contender::Contender;

static ALL_PROJECTS: OnceLock<PathBuf> = OnceLock::new();

/// The folder for every project. It is removed at the end, so that no measure runs while the disk
/// frees the files of the one before.
pub(crate) fn make_room() -> TempDir {
    // Beside the build, which is on a real disk, where `/tmp` may be memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    ALL_PROJECTS.set(folder.path().into()).unwrap();
    folder
}

pub(crate) struct Project {
    folder: PathBuf,
    /// How many state folders it has left behind.
    fresh_starts: usize,
}

/// Killed when dropped, with all that it started.
pub(crate) struct Running(Child);

impl Project {
    /// The files are committed, ten to a folder, and git has them in one pack as after a clone.
    pub(crate) fn new(files: usize) -> Self {
        let folder = tempfile::tempdir_in(ALL_PROJECTS.get().unwrap()).unwrap().keep();
        let project = Self { folder, fresh_starts: 0 };
        fs::create_dir(project.path("home")).unwrap();
        fs::create_dir(project.repo()).unwrap();
        let script = "git init -qb main && git fast-import --quiet --depth=0 && \
            git -c checkout.workers=0 reset -q --hard";
        let mut git = project.program("sh".into());
        let mut git = git.args(["-c", script]).stdin(Stdio::piped()).spawn().unwrap();
        let mut commit = BufWriter::new(git.stdin.take().unwrap());
        let committer = "committer bench <bench@example.invalid> 946684800 +0000";
        writeln!(commit, "commit refs/heads/main\n{committer}\ndata 5\nStart").unwrap();
        for number in 0..files {
            let path = format!("part{}/sub{}/file{number}.py", number / 1000, number / 10);
            let text = format!("VALUE = {number}\n");
            writeln!(commit, "M 100644 inline {path}\ndata {}\n{text}", text.len()).unwrap();
        }
        drop(commit);
        assert!(git.wait().unwrap().success());
        project.flush();
        project
    }

    /// A Rust project with a `target` of this size, in files of 1 MiB.
    pub(crate) fn with_target(mebibytes: usize) -> Self {
        let project = Self::new(1);
        let (repo, mut content) = (project.repo(), vec![b'x'; 1 << 20]);
        fs::write(repo.join("Cargo.toml"), "[package]\nname = 'built'\n").unwrap();
        fs::write(repo.join(".gitignore"), "/target\n").unwrap();
        fs::create_dir_all(repo.join("target/debug/deps")).unwrap();
        for number in 0..mebibytes {
            content[..8].copy_from_slice(&(number as u64).to_le_bytes());
            fs::write(repo.join(format!("target/debug/deps/lib{number}.rlib")), &content).unwrap();
        }
        project.flush();
        project
    }

    /// From now on donegate has never seen this project.
    pub(crate) fn start_afresh(&mut self) {
        self.fresh_starts += 1;
    }

    /// Waits for the disk, so that what is timed next does not pay for earlier writes.
    pub(crate) fn flush(&self) {
        rustix::fs::syncfs(fs::File::open(&self.folder).unwrap()).unwrap();
    }

    /// Drops the content of the repository's files from the page cache.
    pub(crate) fn evict(&self) {
        let mut folders = vec![self.repo()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                if entry.file_type().unwrap().is_dir() {
                    folders.push(entry.path());
                } else {
                    let file = fs::File::open(entry.path()).unwrap();
                    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
                }
            }
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn repo(&self) -> PathBuf {
        self.path("repo")
    }

    pub(crate) fn program(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        let node = std::env::var("DONEGATE_BENCH_NODE").map(|it| format!(":{it}"));
        command.current_dir(self.repo()).env_clear().env("HOME", self.path("home"));
        command.env("PATH", format!("/usr/bin:/bin{}", node.unwrap_or_default()));
        let state = self.path(&format!("state{}", self.fresh_starts));
        command.env("DONEGATE_HOME", state).env("OPENAI_API_KEY", "none");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        command
    }

    pub(crate) fn command(&self, contender: Contender, model: &ScriptedModel) -> Command {
        let task = format!(
            "goal = 'Count.'\nrepo = 'repo'\nagent.model = 'scripted'\nverify.command = 'test -e done'\n\
             budget = {{ steps = 9000, tool_calls = 9000, tokens = 9_000_000_000 }}\n{}",
            model.toml(Api::OpenaiChat)
        );
        fs::write(self.path("task.toml"), task).unwrap();
        let mut command = self.program(contender.program());
        contender.instruct(&mut command, &model.url());
        command
    }

    pub(crate) fn start(&self, contender: Contender, model: &ScriptedModel) -> Running {
        Running(self.command(contender, model).spawn().unwrap())
    }

    pub(crate) fn resume(&self, model: &ScriptedModel) -> Running {
        let endpoint = format!("models.scripted.base_url={}", model.url());
        let mut resume = self.program(Contender::Donegate.program());
        Running(resume.args(["resume", "last", "--set", &endpoint]).spawn().unwrap())
    }
}

impl Running {
    pub(crate) fn wait_for(&mut self, model: &ScriptedModel, requests: usize) {
        let deadline = Instant::now() + Duration::from_mins(15);
        while model.request_count() < requests {
            assert_eq!(model.refusals(), [""; 0]);
            assert_eq!(self.0.try_wait().unwrap(), None, "it ended before request {requests}");
            assert!(Instant::now() < deadline, "it stopped at request {}", model.request_count());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The peaks of its process and all below it, added up: with the pages of its own program
    /// counted once, and in each process that runs it.
    pub(crate) fn peak_mebibytes(&self) -> [f64; 2] {
        let (own, mut kib) = (self.0.id(), [0; 2]);
        let program = |process: u32| fs::read_link(format!("/proc/{process}/exe")).ok();
        for process in family(own) {
            let peak = status_kib(process, "VmHWM:");
            let is_twin = process != own && program(process) == program(own);
            kib[0] += peak - if is_twin { status_kib(process, "RssFile:").min(peak) } else { 0 };
            kib[1] += peak;
        }
        kib.map(|it| it as f64 / 1024.0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        self.0.wait().unwrap();
    }
}

fn status_kib(process: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let size = |line: &str| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse().ok();
    status.lines().find_map(size).unwrap_or(0)
}

fn family(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok()).collect();
    let below = children.split_whitespace().flat_map(|child| family(child.parse().unwrap()));
    below.chain([process]).collect()
}
