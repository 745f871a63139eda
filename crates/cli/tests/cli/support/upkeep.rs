//! Runs to keep and runs to delete, and a search for what is left of them.

use std::io::Read;

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use super::runs::{by_history, driven_by, on_shop, then_fix};
use super::{Ended, Machine, shell_agent, shop};

pub(crate) const PRIVATE: &str = "planted-private-words";

/// Data that neither compresses nor repeats.
pub(crate) fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    std::fs::File::open("/dev/urandom").unwrap().read_exact(&mut noise).unwrap();
    noise
}

/// It writes `notes`, asks a question, and then fixes the shop.
pub(crate) fn asking_model() -> ScriptedModel {
    let ask = Turn::call("ask_user", json!({"question": "Which discount?"}));
    by_history(then_fix([Turn::sh("echo kept > notes"), ask]))
}

impl Machine {
    /// The result of a run of [`asking_model`] that waits.
    pub(crate) fn park(&self, model: &ScriptedModel) -> Value {
        self.run(driven_by(model, json!({}))).exits(3).json()
    }

    #[track_caller]
    pub(crate) fn finish(&self, parked: &Value) {
        self.json(&["answer", parked["waiting_on"][0]["id"].as_str().unwrap(), "The second."]);
        let result = self.json(&["resume", parked["run_id"].as_str().unwrap()]);
        assert_eq!(result["changed_files"], json!(["checkout.sh", "notes"]));
    }

    /// The id of a run that has [`PRIVATE`] in its base, its patch, its tests' output and its log.
    /// The file is gone from the source afterwards.
    pub(crate) fn run_with_private_file(&self) -> String {
        let file = self.write("repo/private.txt", PRIVATE);
        let script = format!("cat private.txt test.sh | tee copy; {}", shop::FIX);
        let verify = json!({"command": format!("cat private.txt; {}", shop::VERIFY)});
        let result = self.run(on_shop(json!({"agent": shell_agent(&script), "verify": verify})));
        std::fs::remove_file(file).unwrap();
        result.exits(0).json()["run_id"].as_str().unwrap().into()
    }

    /// The files below a folder that have [`PRIVATE`], one a line.
    pub(crate) fn traces_in(&self, folder: impl AsRef<std::ffi::OsStr>) -> String {
        let found = Ended::of(self.program("grep").args(["-rlaF", PRIVATE]).arg(folder));
        assert_eq!(found.stderr, "");
        found.stdout
    }
}
