use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// What becomes of a verified tree.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeliverSettings {
    /// The steps to take. A merge request includes its push.
    pub to: Vec<Delivery>,
    /// The steps that need no person.
    pub auto_approve: Vec<Delivery>,
    /// The branch to write. `{run}` stands for the run's id.
    #[default("donegate/{run}".into())]
    pub branch: String,
    /// The git remote to push to.
    #[default("origin".into())]
    pub remote: String,
    /// The branch that a merge request goes into. Unless set, the one that the run began on if the
    /// remote has it, and otherwise the default branch.
    pub target: Option<String>,
    /// The commit's subject and the merge request's title. The goal's first line unless set.
    pub title: Option<String>,
    /// Whether a merge request opens as a draft.
    #[schemars(extend("x-safe" = "stricter"))]
    pub draft: bool,
    /// The issue that a merge request closes, as its address or as `#7`.
    pub closes: Option<String>,
    /// Whether changes that were not committed when the run began are delivered too.
    pub include_uncommitted: bool,
    /// The time limit of each call of git.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("x-positive" = true, "x-unit" = "time"))]
    #[default(Duration::from_mins(10))]
    pub timeout: Duration,
}

/// In the order in which they are taken.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Branch,
    Push,
    MergeRequest,
    DefaultBranch,
}

impl DeliverSettings {
    pub fn steps(&self) -> Vec<Delivery> {
        let mut steps = self.to.clone();
        steps.retain(|step| *step != Delivery::Push || !self.to.contains(&Delivery::MergeRequest));
        steps.sort();
        steps.dedup();
        steps
    }
}

/// A site that hosts repositories, issues and merge requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForgeSettings {
    /// Which API it has.
    pub kind: ForgeKind,
    /// The variable that holds its token.
    #[schemars(extend("x-variable" = true))]
    pub token_env: String,
    /// The address of its web pages. `https://` and the host unless set.
    #[serde(default)]
    pub url: Option<String>,
    /// An HTTP proxy to reach it through. The usual variables apply unless set.
    #[serde(default)]
    pub proxy: Option<String>,
    /// A PEM file with more certificate authorities to trust.
    #[serde(default)]
    #[schemars(extend("x-path" = true))]
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ForgeKind {
    Github,
    Gitlab,
}

impl super::Settings {
    /// The user's forges by host, and the vendors' own hosts that those do not replace.
    pub fn known_forges(&self) -> Vec<(String, ForgeSettings)> {
        let vendors = [
            ("github.com", ForgeKind::Github, "GITHUB_TOKEN"),
            ("github.com", ForgeKind::Github, "GH_TOKEN"),
            ("gitlab.com", ForgeKind::Gitlab, "GITLAB_TOKEN"),
        ];
        let is_free = |host: &str| !self.forges.keys().any(|own| own.eq_ignore_ascii_case(host));
        let vendors = vendors.into_iter().filter(|it| is_free(it.0)).map(|(host, kind, name)| {
            let token_env = name.into();
            (host.into(), ForgeSettings { kind, token_env, url: None, proxy: None, ca_file: None })
        });
        self.forges.clone().into_iter().chain(vendors).collect()
    }
}
