//! Decisions by tool.

use std::collections::BTreeMap;

use globset::{Glob, GlobSet};

use crate::settings::{Decision, PolicySettings};

/// Says whether a tool, built in or not, may be called.
#[derive(Clone, Debug)]
pub struct ToolPolicy {
    written: BTreeMap<String, Decision>,
    /// In the order of `written`.
    globs: GlobSet,
}

impl ToolPolicy {
    pub fn new(settings: &PolicySettings) -> Result<Self, globset::Error> {
        let globs: Vec<Glob> =
            settings.tools.keys().map(|name| Glob::new(name)).collect::<Result<_, _>>()?;
        Ok(Self { written: settings.tools.clone(), globs: GlobSet::new(globs)? })
    }

    /// The entry with the tool's own name, or else the strictest glob that matches it.
    /// `None` leaves the tool its default.
    pub fn decision(&self, tool: &str) -> Option<Decision> {
        let by_glob = || {
            let matches = self.globs.matches(tool).into_iter();
            matches.filter_map(|index| self.written.values().nth(index)).max()
        };
        self.written.get(tool).or_else(by_glob).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Decision::{Allow, Ask, Deny};

    #[test]
    fn a_name_wins_over_globs_and_the_strictest_glob_over_the_rest() {
        let tools = [("db_*", Ask), ("*_drop", Deny), ("db_read", Allow)];
        let tools = tools.map(|(name, decision)| (name.to_owned(), decision)).into();
        let policy = ToolPolicy::new(&PolicySettings { tools, ..Default::default() }).unwrap();
        let decisions = ["db_read", "db_write", "db_drop", "finish"].map(|t| policy.decision(t));
        assert_eq!(decisions, [Some(Allow), Some(Ask), Some(Deny), None]);
    }
}
