//! Who is calling, and what they may see and do.

mod grant;
mod repos;
mod rights;
mod tokens;
mod withdrawn;

use donegate_core::run::RunResult;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Kind, Result};
pub use grant::{Grant, Role};
pub use repos::Repos;
pub(crate) use rights::Rights;
pub(crate) use tokens::random_secret;
pub use tokens::{Minted, NewToken, Token, Tokens};

/// The holder of a valid token. Only [`Tokens`] makes one.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Caller {
    /// Identifies the token. It is not the secret.
    pub(crate) token_id: String,
    /// Runs and decisions are recorded under it. Tokens with one name are one person.
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) grant: Grant,
}

impl Caller {
    pub(crate) fn has(&self, role: Role) -> bool {
        self.grant.has(role)
    }

    pub(crate) fn sees_others(&self) -> bool {
        self.has(Role::View) || self.has(Role::Approve)
    }

    pub(crate) fn sees_all_repos(&self) -> bool {
        self.sees_others() && self.grant.repos.is_empty()
    }

    /// An eval spans repositories, and its report quotes its runs.
    pub(crate) fn sees_evals(&self) -> bool {
        self.sees_all_repos() && self.grant.hidden.is_empty()
    }

    /// Tokens, releases and evals belong to no one repository.
    pub(crate) fn is_operator(&self) -> bool {
        self.grant.is_operator()
    }

    pub(crate) fn submitted(&self, run: &RunResult) -> bool {
        run.submitter.as_ref() == Some(&self.name)
    }

    /// Checks the run's submitter and repository only. `Service::sees` also checks hidden files.
    pub(crate) fn reaches(&self, run: &RunResult) -> bool {
        (self.sees_others() || self.submitted(run)) && self.grant.covers(&run.repo)
    }

    /// Whether the caller may cancel, resume, continue or fork the run. A run has its submitter's
    /// rights, so a caller with fewer rights must not control it.
    pub(crate) fn steers(&self, run: &RunResult) -> bool {
        let is_over_it = self.has(Role::Admin) && self.grant.narrows_no_run();
        self.reaches(run) && (is_over_it || (self.has(Role::Submit) && self.submitted(run)))
    }

    /// Whoever accepts a run may send it on, as its submitter may.
    pub(crate) fn delivers(&self, run: &RunResult) -> bool {
        self.steers(run) || (self.reaches(run) && self.has(Role::Approve))
    }

    pub(crate) fn require(&self, role: Role) -> Result<()> {
        self.only_if(self.has(role), &format!("the role `{role}`"))
    }

    pub(crate) fn require_overview(&self) -> Result<()> {
        self.only_if(self.sees_evals(), "the role `view` for all repositories and files")
    }

    pub(crate) fn require_operator(&self) -> Result<()> {
        self.only_if(self.is_operator(), "the role `admin` and no limits")
    }

    pub(crate) fn only_if(&self, allowed: bool, need: &str) -> Result<()> {
        allowed.then_some(()).ok_or_else(|| {
            let name = &self.name;
            Kind::Forbidden.error(format!(
                "`{name}` may not do this: it takes a token with {need}. Ask an admin"
            ))
        })
    }
}
