//! How likely a file is to need a change, as far as its path tells. The classifier says which
//! files are tests.

use std::path::Path;

use donegate_ecosystems::{self as ecosystems, Hint, facts, has_fact};

/// Ordered from the likeliest place of a change to the least likely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Source,
    Test,
    /// Documents, settings, examples and benchmarks.
    Support,
    /// Generated and vendored files, data and media. They are never read.
    Other,
}

const SUPPORT: &str = "md rst txt adoc toml yaml yml json ini cfg conf xml gradle cmake mk";
const SUPPORT_FOLDERS: &str = "doc docs example examples bench benches benchmark benchmarks";
const OTHER_FOLDERS: &str = "vendor _vendor vendored third_party dist fixtures";
/// At the top of a project. Deeper down, such a folder may be a package that a rule hits by chance.
const OUTPUT_FOLDERS: &str = "build _build out coverage htmlcov site _site";

fn listed(list: &str, name: &str) -> bool {
    // The plain search is the quicker, and settles most names.
    list.contains(name) && list.split(' ').any(|entry| entry == name)
}

/// Whether an ignored file looks like source code, and not like the output of a build.
pub(crate) fn is_written_by_hand(path: &str) -> bool {
    let top = path.split_once('/').map_or("", |(top, _)| top);
    !listed(OUTPUT_FOLDERS, top) && matches!(Role::of(path), Role::Source | Role::Test)
}

impl Role {
    pub(super) fn of(path: &str) -> Self {
        let (written, path) = (Path::new(path), path.to_lowercase());
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let within = |list| folders.split('/').any(|folder| listed(list, folder));
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_test = || {
            ecosystems::role_by_path(written) != ecosystems::Role::Source
                || Hint::TestSupport.matches_folder(written)
        };
        let is_installed =
            folders.split('/').any(|folder| has_fact(|it| it.module_folders, folder));
        let is_generated = facts(|it| it.generated).any(|ending| name.ends_with(ending));
        if within(OTHER_FOLDERS) || is_installed || is_generated || Hint::TestData.matches(written)
        {
            Self::Other
        } else if !has_fact(|it| it.extensions, extension) {
            let is_text = extension.is_empty() || listed(SUPPORT, extension);
            if is_text { Self::Support } else { Self::Other }
        } else if is_test() {
            Self::Test
        } else if within(SUPPORT_FOLDERS) || name.ends_with(".d.ts") {
            Self::Support
        } else {
            Self::Source
        }
    }

    /// Failing tests and change logs repeat a goal's words more than the faulty code does.
    pub(super) fn weight(self) -> f64 {
        match self {
            Self::Source => 1.0,
            Self::Test => 0.4,
            Self::Support => 0.3,
            Self::Other => 0.1,
        }
    }
}
