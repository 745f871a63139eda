//! The work that the faults strike: an agent writes, publishes through an action, and writes again.
//!
//! A run's name says how it behaves. One that begins with `stalls` gets no answer to its second
//! model call, once, and one with `asks` needs a person's approval.

use std::collections::BTreeSet;
use std::fs;

use donegate_core::settings::Api;
use donegate_testkit::{Parts, ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Node, place_of, wait_until};

/// `STEP NAME`: leaves a mark, and waits while the test holds it. `world` is the outside world.
const ACTION: &str = r#"cd world
name=$(cut -d '"' -f 4 "$DONEGATE_ARGS_FILE")
touch "began-$1-$name"
while [ -e "hold-$1-$name" ]; do sleep 0.05; done
case $1 in
  preview) echo "Publish $name." ;;
  commit) echo "$name" >> published ;;
  verify) grep -qsx "$name" published && exit; touch "missed-$name"; exit 1 ;;
esac
"#;

pub(crate) struct Publisher {
    pub(crate) cluster: Cluster,
    pub(crate) model: ScriptedModel,
}

impl Publisher {
    pub(crate) fn on(parts: Parts) -> Self {
        let cluster = Cluster::new(env!("CARGO_BIN_EXE_donegate"), parts);
        cluster.write("action.sh", ACTION);
        cluster.write("world/published", "");
        let mut stalled = BTreeSet::new();
        let model = ScriptedModel::answering(move |request| match place_of(request) {
            (name, 0) => Turn::sh(&format!("echo {name} before >> notes")),
            (name, 1) if name.starts_with("stalls") && stalled.insert(name.clone()) => {
                Turn::silence()
            }
            (name, 1) => Turn::call("publish", json!({"name": name})),
            (name, 2) => Turn::sh(&format!("echo {name} after >> notes; touch fixed")),
            _ => Turn::finish(),
        });
        let publisher = Self { cluster, model };
        publisher.configure("2m", "");
        publisher
    }

    /// `more` goes on in the model's table. The action is idempotent, so that nothing but the
    /// harness's own care keeps it from a second commit.
    pub(crate) fn configure(&self, timeout: &str, more: &str) {
        let (folder, model) = (self.cluster.path(""), self.model.toml(Api::OpenaiChat));
        self.cluster.configure(&format!(
            "{model}{more}\n[actions.publish]\ndescription = 'Publish.'\nfolder = {folder:?}\n\
             arguments.properties.name.type = 'string'\nauto_approve = [{{ name = '[!a]*' }}]\n\
             idempotent = true\ntimeout = '{timeout}'\npreview = 'sh action.sh preview'\n\
             commit = 'sh action.sh commit'\nverify = 'sh action.sh verify'\n"
        ));
    }

    pub(crate) fn submit(&self, api: &Node, name: &str) -> String {
        api.submit(&format!("Goal<{name}>"))
    }

    /// Returns once the run is inside this step of its action, where it stays until released.
    pub(crate) fn submit_held(&self, api: &Node, step: &str, name: &str) -> String {
        self.cluster.write(&format!("world/hold-{step}-{name}"), "");
        let run = self.submit(api, name);
        self.wait_for(&format!("began-{step}-{name}"));
        run
    }

    /// Returns once the run waits for a model that will never answer.
    pub(crate) fn submit_stalled(&self, api: &Node) -> String {
        let run = self.submit(api, "stalls");
        wait_until(|| self.model_calls("stalls") == 2);
        run
    }

    pub(crate) fn release(&self, step: &str, name: &str) {
        fs::remove_file(self.cluster.path(format!("world/hold-{step}-{name}"))).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, mark: &str) {
        wait_until(|| self.cluster.path("world").join(mark).exists());
    }

    pub(crate) fn model_calls(&self, name: &str) -> usize {
        self.model.requests().iter().filter(|request| place_of(request).0 == name).count()
    }

    pub(crate) fn published(&self, name: &str) -> usize {
        let published = fs::read_to_string(self.cluster.path("world/published")).unwrap();
        published.lines().filter(|line| *line == name).count()
    }

    /// The run has ended once, with each write in its tree once, and has published `times` times.
    #[track_caller]
    pub(crate) fn assert_whole(&self, api: &Node, run: &str, name: &str, times: usize) {
        let result = api.settled(run);
        assert_eq!(result["status"], "verified", "{result:#}");
        assert_eq!(result["changed_files"], json!(["fixed", "notes"]));
        let patch = api.get(&format!("/v1/runs/{run}/diff")).1;
        assert!(patch.ends_with(&format!(" @@\n+{name} before\n+{name} after\n")), "{patch}");
        assert_eq!((count(api, run, "run_finish"), self.published(name)), (1, times));
        assert_eq!(self.model.refusals(), [""; 0]);
    }
}

/// A run's events of one type.
pub(crate) fn count(api: &Node, run: &str, kind: &str) -> usize {
    let page = api.json(&format!("/v1/runs/{run}/events?limit=200"));
    assert_eq!(page["next"], Value::Null);
    page["items"].as_array().unwrap().iter().filter(|event| event["type"] == kind).count()
}

/// Waits for a run's request, and gives its id.
#[track_caller]
pub(crate) fn request_of(api: &Node, run: &str) -> String {
    let result = api.settled(run);
    result["waiting_on"][0]["id"].as_str().unwrap_or_else(|| panic!("{result:#}")).into()
}

pub(crate) fn approve(api: &Node, request: &str) {
    api.post(&format!("/v1/approvals/{request}/approve"), json!({}));
}
