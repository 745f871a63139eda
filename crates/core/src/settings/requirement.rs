//! The least isolation that an operator demands of a run.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Level, SandboxSettings, Settings};

// A container shares the host's kernel, and so counts as `native`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum LeastLevel {
    Native,
    Microvm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The least level. A container counts as `native`.
    pub level: LeastLevel,
    /// Only for this folder or git address, with all below it.
    #[schemars(extend("x-path" = true))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repo: Option<PathBuf>,
    /// Only for runs whose goal came from outside, as `goal_is_outside_text` says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outside_text: bool,
}

impl Requirement {
    fn covers(&self, run: &Settings) -> bool {
        // A run on a folder that holds the repository has its code too.
        let overlaps = |repo: &PathBuf| {
            names_in(repo).iter().zip(&names_in(&run.repo)).all(|(one, other)| one == other)
        };
        self.repo.as_ref().is_none_or(overlaps) && (run.goal_is_outside_text || !self.outside_text)
    }
}

/// The host, if any, and the folders. Every spelling of one address gives the same names, so that
/// none gets round a requirement.
fn names_in(repo: &Path) -> Vec<String> {
    let text = repo.to_string_lossy().to_lowercase();
    let (authority, path) = match text.split_once("://") {
        _ if text.starts_with('/') => ("", text.as_str()),
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => text.split_once(':').unwrap_or((text.as_str(), "")),
    };
    let host = authority.rsplit('@').next().and_then(|it| it.split(':').next()).unwrap_or_default();
    let folders = path.split('/').map(|it| it.trim_end_matches(".git")).filter(|it| !it.is_empty());
    [host.trim_end_matches('.')].into_iter().chain(folders).map(str::to_owned).collect()
}

impl Level {
    pub fn meets(self, least: LeastLevel) -> bool {
        match least {
            LeastLevel::Native => self != Self::Landlock,
            LeastLevel::Microvm => self == Self::Microvm,
        }
    }
}

impl SandboxSettings {
    /// The highest level that these settings require of `run`.
    pub fn required_of(&self, run: &Settings) -> Option<LeastLevel> {
        self.require.iter().filter(|it| it.covers(run)).map(|it| it.level).max()
    }

    /// Takes this level in place of a weaker one.
    pub fn raise_to(&mut self, least: Option<LeastLevel>) {
        self.isolation = match least.filter(|least| !self.isolation.meets(*least)) {
            None => return,
            Some(LeastLevel::Native) => Level::Native,
            Some(LeastLevel::Microvm) => Level::Microvm,
        };
        (self.image, self.runtime) = (None, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_covers_every_spelling_of_its_repository_and_no_other() {
        let (address, folder) = ("https://forge.invalid/team/shop", "/srv/team/shop");
        for (required, repo, covered) in [
            (address, "https://Forge.invalid:443/Team/shop.git", true),
            (address, "git@forge.invalid:team/shop.git", true),
            (address, "ssh://git@forge.invalid:22/team/shop", true),
            ("https://forge.invalid", address, true),
            (address, "https://forge.invalid/team/shop-two", false),
            (address, "https://other.invalid/team/shop", false),
            (folder, "file:///srv/team/shop/.git", true),
            (folder, "/srv/team/shop/package", true),
            (folder, "/srv/team", true),
            (folder, "/srv/team/shop-two", false),
        ] {
            let (level, required) = (LeastLevel::Microvm, Some(required.into()));
            let requirement = Requirement { level, repo: required, outside_text: false };
            let run = Settings { repo: repo.into(), ..Settings::default() };
            assert_eq!(requirement.covers(&run), covered, "{repo}");
        }
    }
}
