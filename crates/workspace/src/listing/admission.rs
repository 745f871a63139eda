//! Which ignored paths come into a base. All others are absent, as they are from a fresh clone:
//! people ignore their private files, under any name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use donegate_core::policy::Globs;
use ignore::gitignore::Gitignore;

use super::ignore::compile;
use super::{Item, Kind, Listing};
use crate::disk::{Folder, PathMap, paths};

/// What comes in from any folder of the project, written as in a `.gitignore`.
const BY_NAME: &[&[&str]] = &[
    // Installed dependencies.
    &["node_modules", "bower_components", "jspm_packages", "__pypackages__", ".eggs"],
    // Package metadata and generated version files.
    &["*.egg-info", "*.dist-info", "*.egg-link", "PKG-INFO"],
    &["version", "!version/", "version.*", "_version.*", "_*version*.py", "__about__.py"],
    // Built extensions, and bytecode, which `drop_orphaned_bytecode` holds to its source.
    &["*.so", "*.so.[0-9]*", "*.pyd", "*.node", "__pycache__/"],
    // The versions of dependencies and toolchains.
    &["Cargo.lock", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock"],
    &["package-lock.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb"],
    &["go.sum", "go.work", "go.work.sum", "Gemfile.lock", "composer.lock", "pubspec.lock"],
    &[".python-version", ".nvmrc", ".node-version", ".ruby-version", ".tool-versions"],
    &["rust-toolchain", "rust-toolchain.toml"],
    // Rules that were written for an agent.
    &["AGENTS.md", "CLAUDE.md"],
];

/// What comes in from a folder that holds a manifest. Cargo's `target` is the only build output,
/// since cargo checks it against the source.
const BESIDE_MANIFEST: &[(&str, &[&str])] = &[
    ("Cargo.toml", &["target", "vendor"]),
    ("go.mod", &["vendor"]),
    ("composer.json", &["vendor"]),
    ("Gemfile", &["vendor/bundle", "vendor/cache", BUNDLER_SETTINGS]),
    ("package.json", &[".pnp.cjs", ".pnp.js", ".pnp.loader.mjs", ".pnp.data.json", ".pnpm-store"]),
    ("package.json", &[".yarn/cache", ".yarn/unplugged", ".yarn/install-state.gz"]),
    ("package.json", &[".yarn/releases", ".yarn/plugins"]),
    ("binding.gyp", &["build/Release"]),
    ("gradlew", &["gradle/wrapper"]),
    ("mvnw", &[".mvn/wrapper"]),
    ("mix.exs", &["deps"]),
    ("pubspec.yaml", &[".dart_tool"]),
    ("Package.swift", &[".build/checkouts", ".build/repositories", ".build/workspace-state.json"]),
];

/// A folder with one of these is a Python or conda environment, whatever it is called.
const ENVIRONMENT_MARKS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
/// Its logs stay out: tox writes the host's variables there.
const ENVIRONMENT_PARTS: &[&[&str]] = &[
    &["bin", "sbin", "lib", "lib64", "libexec", "include", "share", "etc", "ssl", "src"],
    &["pyvenv.cfg", "conda-meta", ".tox-info.json", ".gitignore"],
];
const ENVIRONMENT_LINKS: [&str; 2] = [".venv", "venv"];
/// How far into an ignored folder environments are looked for, as in `.pixi/envs/default`.
pub(crate) const ENVIRONMENT_DEPTH: usize = 3;

/// It says where the gems are, and may also hold the passwords of gem servers.
const BUNDLER_SETTINGS: &str = ".bundle/config";
const HARMLESS_BUNDLER_LINES: &[&[&str]] = &[
    &["---", "BUNDLE_PATH", "BUNDLE_WITH", "BUNDLE_BIN", "BUNDLE_CLEAN", "BUNDLE_CACHE_"],
    &["BUNDLE_DEPLOYMENT", "BUNDLE_FROZEN", "BUNDLE_JOBS", "BUNDLE_RETRY", "BUNDLE_DISABLE_"],
];

/// Decides as a walk goes down the source.
pub(crate) struct Admission {
    /// The user's `workspace.include`.
    include: Globs,
    /// Those of the globs that end in more than stars.
    particular: Globs,
    /// What the manifests and environments seen so far vouch for.
    vouched: PathMap<()>,
}

impl Admission {
    pub(crate) fn new(include: &[String]) -> Result<Self, globset::Error> {
        let is_particular = |glob: &&String| {
            glob.rsplit('/').next().is_some_and(|name| !name.trim_matches(['*', '.']).is_empty())
        };
        Ok(Self {
            include: Globs::new(include)?,
            particular: Globs::new(&Vec::from_iter(include.iter().filter(is_particular).cloned()))?,
            vouched: [(".claude/CLAUDE.md".into(), ())].into_iter().collect(),
        })
    }

    pub(crate) fn included(&self) -> &[String] {
        self.include.written()
    }

    /// Takes note of a name in the folder `path`. A manifest in an ignored folder belongs to some
    /// copy or download, and vouches for nothing.
    pub(crate) fn learn(&mut self, folder: &Folder, path: &Path, name: &OsStr, in_project: bool) {
        let manifests = BESIDE_MANIFEST.iter().filter(|(it, _)| in_project && name == *it);
        let is_environment = ENVIRONMENT_MARKS.iter().any(|mark| name == *mark);
        let environment = ENVIRONMENT_PARTS.iter().filter(|_| is_environment);
        for part in manifests.map(|(_, parts)| parts).chain(environment).copied().flatten() {
            if *part != BUNDLER_SETTINGS || has_harmless_bundler_settings(folder) {
                self.vouched.insert(path.join(part), ());
            }
        }
    }

    /// Whether an ignored path comes in, with all that it holds.
    pub(crate) fn admits(&self, path: &Path, item: &Item, in_project: bool) -> bool {
        static NAMES: LazyLock<Gitignore> =
            LazyLock::new(|| compile(&BY_NAME.concat().join("\n"), true));
        let by_name = || {
            let is_link = matches!(item.kind, Kind::Link(_));
            NAMES.matched(path, item.kind == Kind::Folder).is_ignore()
                || (is_link && ENVIRONMENT_LINKS.iter().any(|name| path.ends_with(name)))
        };
        self.vouched.contains_key(path)
            || self.include.matching(path).is_some()
            || (in_project && by_name())
    }

    /// Whether something inside this ignored folder may come in.
    pub(crate) fn leads_into(&self, folder: &Path) -> bool {
        let may_match_inside = |glob: &String| {
            let names = glob.split('/').filter(|name| !matches!(*name, "" | "."));
            let fixed = names.take_while(|name| !name.contains(['*', '?', '[', '{', '\\']));
            fixed.zip(folder).all(|(wanted, name)| name == wanted)
        };
        self.vouched.has_under(folder) || self.included().iter().any(may_match_inside)
    }

    /// Whether the user has named this very file, and not only a folder above it.
    pub(crate) fn is_named(&self, file: &Path) -> bool {
        let matches = |path: &Path| self.particular.matching(path).is_some();
        matches(file) && (!paths::parents(file).any(matches) || self.is_written_out(file))
    }

    fn is_written_out(&self, file: &Path) -> bool {
        self.included().iter().any(|glob| Path::new(glob.trim_start_matches("./")) == file)
    }
}

fn has_harmless_bundler_settings(project: &Folder) -> bool {
    let starts = HARMLESS_BUNDLER_LINES.concat();
    let is_harmless =
        |line: &[u8]| line.is_empty() || starts.iter().any(|start| line.starts_with_str(start));
    project.read(BUNDLER_SETTINGS.as_ref(), 1 << 16).is_ok_and(|text| text.lines().all(is_harmless))
}

/// Bytecode holds every constant of its source, so it stays only beside that source.
pub(crate) fn drop_orphaned_bytecode(listing: &mut Listing) {
    let is_orphan = |(path, item): &(&PathBuf, &Item)| {
        let Some((above, name)) = paths::bytes(path).split_once_str("__pycache__/") else {
            return false;
        };
        let stem = name.split_str(".").next().unwrap_or(name);
        let source = [above, stem, b".py"].concat();
        let has_source =
            || !name.contains(&b'/') && listing.contains_key(paths::from_bytes(&source));
        !(item.counts || has_source() || listing.under(path).any(|(_, below)| below.counts))
    };
    for path in Vec::from_iter(listing.iter().filter(is_orphan).map(|(path, _)| path.clone())) {
        listing.remove(&path);
    }
}
