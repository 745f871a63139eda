//! Package caches. Each is shown under a private layer, and named to its tool by a variable.

use std::path::PathBuf;

use super::search::Search;
use crate::protocol::Mount;

/// A tool's program, its variable for the cache, and the cache's usual place.
const CACHES: [(&str, &str, Place); 8] = [
    ("pip", "PIP_CACHE_DIR", Place::Caches("pip")),
    ("uv", "UV_CACHE_DIR", Place::Caches("uv")),
    ("poetry", "POETRY_CACHE_DIR", Place::Caches("pypoetry")),
    ("npm", "npm_config_cache", Place::Home(".npm")),
    ("yarn", "YARN_CACHE_FOLDER", Place::Caches("yarn")),
    ("pnpm", "npm_config_store_dir", Place::Home(".local/share/pnpm/store")),
    ("corepack", "COREPACK_HOME", Place::Caches("node/corepack")),
    ("go", "GOMODCACHE", Place::GoPath("pkg/mod")),
];

/// Tools that would wait for the network, or fail for want of it, where their cache would do.
const OFFLINE: [(&str, &str, &str); 4] = [
    ("uv", "UV_OFFLINE", "1"),
    ("npm", "npm_config_offline", "true"),
    ("npm", "npm_config_update_notifier", "false"),
    ("go", "GOPROXY", "off"),
];

enum Place {
    Home(&'static str),
    Caches(&'static str),
    GoPath(&'static str),
}

impl Place {
    fn find(&self, search: &Search) -> Option<PathBuf> {
        let below = |variable, usual, name| {
            Some(search.folder(variable).or_else(|| search.in_home(usual))?.join(name))
        };
        match self {
            Self::Home(name) => search.in_home(name),
            Self::Caches(name) => below("XDG_CACHE_HOME", ".cache", name),
            Self::GoPath(name) => below("GOPATH", "go", name),
        }
    }
}

pub(super) fn find(search: &mut Search) {
    for (program, variable, place) in CACHES {
        if search.which(program).is_some()
            && let Some(cache) = search.folder(variable).or_else(|| place.find(search))
            && search.mount(&cache, Mount::Cache)
        {
            // npm's logs hold the command lines of the user's other work.
            search.host.masked.extend((program == "npm").then(|| cache.join("_logs")));
            search.set(variable, cache);
        }
    }
    for (program, variable, value) in OFFLINE {
        if search.which(program).is_some() {
            search.set(variable, value);
        }
    }
    if search.which("java").is_some() {
        java(search);
    }
}

/// Maven and Gradle keep credentials beside their caches, so only the caches are shown.
fn java(search: &mut Search) {
    if let Some(cache) = search.in_home(".m2/repository")
        && search.mount(&cache, Mount::Cache)
    {
        search.set("MAVEN_OPTS", format!("-Dmaven.repo.local={}", cache.display()));
    }
    if let Some(home) = search.folder("GRADLE_USER_HOME").or_else(|| search.in_home(".gradle"))
        && search.mount(&home, Mount::Scratch("gradle".into()))
    {
        for cache in ["caches", "wrapper", "jdks"] {
            search.mount(&home.join(cache), Mount::Cache);
        }
        search.set("GRADLE_USER_HOME", home);
    }
}
