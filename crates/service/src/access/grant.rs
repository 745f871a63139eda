//! What a token allows its holder, and the runs that they submit.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use donegate_core::policy::ToolPolicy;
use donegate_core::settings::{Decision, Delivery, LeastLevel, PolicySettings, Settings};
use donegate_runtime::settings::{self, Flag};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Repos;
use crate::{Kind, Result};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Reads everyone's runs.
    View,
    /// Submits runs, and reads and steers their own.
    Submit,
    /// Reads everyone's runs, decides their requests, and accepts and rechecks them.
    Approve,
    /// All of that, and tokens, releases and evals.
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

// This is a stored format. A doc comment would show in the OpenAPI document.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub roles: BTreeSet<Role>,
    /// Folders or git URLs, with all below them. With none, all that the server allows.
    #[serde(default)]
    pub repos: Vec<String>,
    /// Globs that its runs add to `policy.hidden`. It sees only runs that have them all.
    #[serde(default)]
    pub hidden: Vec<String>,
    /// Globs that its runs add to `policy.read_only`.
    #[serde(default)]
    pub read_only: Vec<String>,
    /// The tools, by name or glob, that its runs are denied.
    #[serde(default)]
    pub denied_tools: Vec<String>,
    /// The only actions and steps of delivery that its runs get. Unless set, all.
    #[serde(default)]
    pub actions: Option<Vec<String>>,
    /// The least isolation of its runs. A run at a weaker level is raised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_level: Option<LeastLevel>,
}

impl Grant {
    /// An admin has every role.
    pub(crate) fn has(&self, role: Role) -> bool {
        self.roles.contains(&role) || self.roles.contains(&Role::Admin)
    }

    pub(super) fn narrows_no_run(&self) -> bool {
        let lists = [&self.hidden, &self.read_only, &self.denied_tools];
        lists.iter().all(|list| list.is_empty())
            && self.actions.is_none()
            && self.least_level.is_none()
    }

    pub(crate) fn is_operator(&self) -> bool {
        self.has(Role::Admin) && self.repos.is_empty() && self.narrows_no_run()
    }

    pub(crate) fn covers(&self, repo: &Path) -> bool {
        self.repos.is_empty() || self.repos.iter().any(|prefix| repo.starts_with(prefix))
    }

    /// Validates the grant and resolves its repositories, so that a later symlink cannot widen it.
    pub(super) fn checked(self) -> Result<Self> {
        if self.roles.is_empty() {
            return Err(Kind::Invalid.error("a token needs a role: view, submit, approve or admin"));
        }
        let as_settings = [
            Flag::new("hidden", "policy.hidden", json!(self.hidden)),
            Flag::new("read_only", "policy.read_only", json!(self.read_only)),
            Flag::new("denied_tools", "policy.tools", json!(self.denials().tools)),
        ];
        settings::amend(&Settings::default(), &as_settings, &Default::default())?;
        Ok(Self { repos: Repos::new(&self.repos)?.into_prefixes(), ..self })
    }

    fn denials(&self) -> PolicySettings {
        let tools = self.denied_tools.iter().map(|name| (name.clone(), Decision::Deny)).collect();
        PolicySettings { tools, ..PolicySettings::default() }
    }

    /// Whether the run has all of these limits already.
    pub(crate) fn admits(&self, run: &Settings) -> Result<bool> {
        let mut narrowed = run.clone();
        self.narrow(&mut narrowed).map(|()| narrowed == *run)
    }

    /// Adds the token's limits. It is applied after every layer of settings, so none can undo it.
    pub(crate) fn narrow(&self, settings: &mut Settings) -> Result<()> {
        let (policy, denials) = (&mut settings.policy, self.denials());
        add(&mut policy.hidden, &self.hidden);
        add(&mut policy.read_only, &self.read_only);
        let denied = ToolPolicy::new(&denials).map_err(|error| Kind::Invalid.error(error))?;
        let is_denied = |name: &str| denied.decision(name).is_some();
        // An entry with a tool's own name would win over the token's glob.
        policy.tools.retain(|name, decision| *decision == Decision::Deny || !is_denied(name));
        policy.tools.extend(denials.tools);
        let is_given =
            |name: &str| self.actions.as_ref().is_none_or(|it| it.iter().any(|a| a == name));
        settings.actions.retain(|name, _| is_given(name) && !is_denied(name));
        let may_take = |step: &Delivery| json!(step).as_str().is_some_and(is_given);
        settings.deliver.to.retain(may_take);
        settings.deliver.auto_approve.retain(may_take);
        settings.sandbox.raise_to(self.least_level);
        Ok(())
    }
}

fn add(globs: &mut Vec<String>, more: &[String]) {
    for glob in more {
        if !globs.contains(glob) {
            globs.push(glob.clone());
        }
    }
}
