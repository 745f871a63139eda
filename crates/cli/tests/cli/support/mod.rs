//! A user's machine in a temporary folder, with a cleared environment.

pub(crate) mod requests;
pub(crate) mod runs;
pub(crate) mod server;
pub(crate) mod shop;
pub(crate) mod site;
pub(crate) mod suites;
pub(crate) mod upkeep;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub(crate) struct Machine {
    folder: tempfile::TempDir,
    pub(crate) env: BTreeMap<OsString, OsString>,
}

#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) exit: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Machine {
    pub(crate) fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("donegate-test-").tempdir().unwrap();
        let mut machine = Self { folder, env: BTreeMap::new() };
        let real_home = PathBuf::from(std::env::var_os("HOME").unwrap());
        for (name, usual) in
            [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")]
        {
            let toolchain = std::env::var_os(name).map_or(real_home.join(usual), PathBuf::from);
            if toolchain.is_dir() {
                machine.set(name, toolchain);
            }
        }
        for (name, folder) in [("HOME", "home"), ("XDG_CONFIG_HOME", "config")] {
            fs::create_dir(machine.path(folder)).unwrap();
            machine.set(name, machine.path(folder));
        }
        machine.set("DONEGATE_HOME", machine.path("state"));
        machine.set("PATH", std::env::var_os("PATH").unwrap());
        machine.set("LANG", "C.UTF-8");
        machine
    }

    pub(crate) fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().into());
    }

    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn write_program(&self, relative: &str, script: &str) {
        fs::set_permissions(self.write(relative, script), PermissionsExt::from_mode(0o755))
            .unwrap();
    }

    pub(crate) fn read(&self, relative: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// A git repository named `repo` with one commit. Of two files with one name, the later wins.
    pub(crate) fn repo(&self, files: &[(&str, &str)]) -> PathBuf {
        for (name, content) in files {
            self.write(Path::new("repo").join(name), content);
        }
        self.git(&["init", "-q", "-b", "main"]);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "Start"]);
        self.path("repo")
    }

    /// Runs git in `repo`.
    pub(crate) fn git(&self, args: &[&str]) -> String {
        let mut git = self.program("git");
        git.current_dir(self.path("repo")).env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
        Ended::of(git.args(["-c", "maintenance.auto=false"]).args(args)).exits(0).stdout
    }

    /// Any program, started in this machine's folder and environment.
    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_donegate"));
        command.args(args);
        command
    }

    /// Runs a script that may mount a small disk of its own. Its `$0` is donegate.
    pub(crate) fn in_mount_namespace(&self, script: &str) -> Ended {
        let as_root = rustix::process::getuid().is_root();
        let mut unshare = self.program("unshare");
        unshare.args(if as_root { &["-m"][..] } else { &["-Ucm", "--keep-caps"] });
        Ended::of(unshare.args(["sh", "-c", script, env!("CARGO_BIN_EXE_donegate")]))
    }

    pub(crate) fn donegate(&self, args: &[&str]) -> Ended {
        Ended::of(&mut self.command(args))
    }

    /// Writes `task.toml`: the shop's goal and `repo`, unless the settings say otherwise.
    pub(crate) fn task(&self, settings: Value) {
        let mut task = json!({ "goal": shop::GOAL, "repo": "repo" });
        task.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        self.write("task.toml", toml::to_string(&task).unwrap());
    }

    /// `donegate run --json` on a task with these settings.
    pub(crate) fn run(&self, settings: Value) -> Ended {
        self.task(settings);
        self.donegate(&["run", "--task", "task.toml", "--json"])
    }
}

impl Ended {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let exit = output.status.code();
        Self { exit, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.exit, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error has these words.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no `{words}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// The `agent` table for a shell script.
pub(crate) fn shell_agent(script: &str) -> Value {
    json!({ "command": ["sh", "-c", script] })
}

/// The commands that a help text lists, in all its groups.
pub(crate) fn commands_in(help: &str) -> Vec<&str> {
    let parts = help.split("\n\n").filter_map(|part| part.split_once('\n'));
    let lists = parts.filter(|(heading, _)| heading.to_lowercase().ends_with("commands:"));
    let lines = lists.flat_map(|(_, list)| list.lines());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !name.is_empty() && *name != "help").collect()
}

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(1);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(10));
    }
}
