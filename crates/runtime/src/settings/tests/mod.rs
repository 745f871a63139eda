mod detection;
mod layers;
mod mistakes;
mod required;
mod trust;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const USER_FILE: &str = "home/.config/donegate/config.toml";
const LOCAL_MODEL: &str = "[models.local]\nbase_url = 'http://127.0.0.1:1/v1'\n";

/// A home, a state folder and `repo`, which is the working folder.
struct Fixture {
    folder: TempDir,
    sources: Sources,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("repo/.git")).unwrap();
        let env = [("HOME".into(), root.join("home").into())].into();
        let (cwd, home) = (root.join("repo"), root.join("state"));
        Self { folder, sources: Sources { env, cwd, home, ..Sources::default() } }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(relative)
    }

    fn file(self, relative: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
        self
    }

    fn repo_file(self, content: &str) -> Self {
        self.file("repo/donegate.toml", content)
    }

    fn task(mut self, content: impl AsRef<[u8]>) -> Self {
        self.sources.task = Some("../tasks/task.toml".into());
        self.file("tasks/task.toml", content)
    }

    fn set(mut self, assignment: &str) -> Self {
        self.sources.flags.push(Flag::parse(assignment).unwrap());
        self
    }

    fn variable(mut self, name: &str) -> Self {
        self.sources.env.insert(name.into(), "planted".into());
        self
    }

    #[track_caller]
    fn settings(&self) -> Settings {
        load(&self.sources).unwrap()
    }

    #[track_caller]
    fn json(&self) -> Value {
        json!(self.settings())
    }

    #[track_caller]
    fn error(&self) -> SettingsError {
        load(&self.sources).unwrap_err()
    }
}
