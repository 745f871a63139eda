//! What a file is for, as far as its path tells.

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

const SOURCE: &str = "py pyi rs go js jsx mjs cjs ts tsx mts cts c h cc cpp cxx hpp java kt scala \
    cs swift m rb php pl lua r jl dart ex exs erl hs ml clj zig sh bash ps1 sql vue svelte css \
    scss html proto tf";
const SUPPORT: &str = "md rst txt adoc toml yaml yml json ini cfg conf xml gradle cmake mk";
const TEST_FOLDERS: &str = "test tests testing spec specs __tests__ e2e";
const SUPPORT_FOLDERS: &str = "doc docs example examples bench benches benchmark benchmarks";
const OTHER_FOLDERS: &str = "vendor _vendor vendored third_party node_modules dist testdata \
    fixtures __snapshots__";
/// At the top of a project. Deeper down, such a folder may be a package that a rule hits by chance.
const OUTPUT_FOLDERS: &str = "build _build out coverage htmlcov site _site";
const GENERATED: &str = ".min.js .min.css -lock.json -lock.yaml .pb.go _pb2.py";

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
        let path = path.to_lowercase();
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let within = |list| folders.split('/').any(|folder| listed(list, folder));
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let is_test =
            || stem.split(['_', '.', '-']).any(|word| listed("test tests spec conftest", word));
        if within(OTHER_FOLDERS) || GENERATED.split(' ').any(|ending| name.ends_with(ending)) {
            Self::Other
        } else if !listed(SOURCE, extension) {
            let is_text = extension.is_empty() || listed(SUPPORT, extension);
            if is_text { Self::Support } else { Self::Other }
        } else if within(TEST_FOLDERS) || is_test() {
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
