//! The real servers of a fleet, run by `scripts/fleet` in a scratch folder.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/fleet");
const TEMPORAL: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/test-tools/conda/bin/temporal");

/// Cleans up once its input closes, which also happens when the test is killed.
const WATCHDOG: &str = r#"read -r _; "$0" kill "$1"; rm -rf "$1""#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// PostgreSQL, with the database `donegate`.
    Postgres,
    /// Temporal, with the namespace `default`.
    Temporal,
    /// MinIO, with the bucket `donegate`.
    S3,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Postgres, Self::Temporal, Self::S3];

    fn name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Temporal => "temporal",
            Self::S3 => "s3",
        }
    }
}

/// Running servers. They end when this is dropped or the process ends, so one may be a `static`.
pub struct Parts {
    folder: PathBuf,
    variables: Vec<(String, String)>,
    watchdog: Child,
}

impl Parts {
    /// Starts these parts, and waits until they answer.
    pub fn start(parts: &[Part]) -> Self {
        Self::launch(parts, &[])
    }

    /// The same, with every part insisting on TLS.
    pub fn start_with_tls(parts: &[Part]) -> Self {
        Self::launch(parts, &["--tls"])
    }

    fn launch(parts: &[Part], flags: &[&str]) -> Self {
        assert!(!parts.is_empty(), "name a part");
        // Under root, PostgreSQL runs as another user, who must be able to reach the folder.
        let folder = tempfile::tempdir_in("/tmp").expect("a scratch folder").keep();
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", WATCHDOG, SCRIPT]).arg(&folder).process_group(0);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut started =
            Self { folder, variables: vec![], watchdog: watchdog.spawn().expect("sh") };
        let words = flags.iter().copied().chain(parts.iter().map(|part| part.name()));
        let printed = started.script("start", words);
        let pairs = printed.lines().filter_map(|l| l.strip_prefix("export ")?.split_once('='));
        started.variables = pairs.map(|(k, v)| (k.into(), v.trim_matches('\'').into())).collect();
        started
    }

    /// The variables that lead donegate to the parts.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.variables.clone()
    }

    /// The value of one of them, such as `DONEGATE_DATABASE_URL`.
    pub fn variable(&self, name: &str) -> &str {
        let found = self.variables.iter().find(|(key, _)| key == name);
        &found.unwrap_or_else(|| panic!("no part that was started sets {name}")).1
    }

    /// Makes an empty database in PostgreSQL, and gives its URL.
    pub fn new_database(&self, name: &str) -> String {
        self.sql(&format!("CREATE DATABASE {name}"));
        self.variable("DONEGATE_DATABASE_URL").replace("/donegate?", &format!("/{name}?"))
    }

    /// What `psql` prints for a statement in the database `donegate`, without headings.
    pub fn sql(&self, statement: &str) -> String {
        let url = self.variable("DONEGATE_DATABASE_URL");
        output(Command::new("psql").args(["-XAtq", "-d", url, "-c", statement])).trim().into()
    }

    /// What Temporal's own command prints. The parts must be without TLS.
    pub fn temporal(&self, arguments: &[&str]) -> String {
        let mut temporal = Command::new(TEMPORAL);
        temporal.args(arguments).args(["--address", self.variable("DONEGATE_TEMPORAL")]);
        output(temporal.args(["--disable-config-file", "--env-file", "/dev/null"]))
    }

    /// The folder with the servers' data and logs.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Ends a part as a crash would.
    pub fn kill(&self, part: Part) {
        self.script("kill", [part.name()]);
    }

    /// Starts a part that was killed, with its data and on its port.
    pub fn revive(&self, part: Part) {
        self.script("start", [part.name()]);
    }

    /// Kills a part and starts it again.
    pub fn restart(&self, part: Part) {
        self.kill(part);
        self.revive(part);
    }

    fn script<'a>(&self, verb: &str, words: impl IntoIterator<Item = &'a str>) -> String {
        output(Command::new(SCRIPT).arg(verb).arg(&self.folder).args(words))
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        // Waiting closes the watchdog's input.
        let _ = self.watchdog.wait();
    }
}

fn output(command: &mut Command) -> String {
    command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    let output = command.output().expect("a program from scripts/install-test-tools");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}
