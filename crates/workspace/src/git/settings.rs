//! Git's settings for a repository, as the user's own git has them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Git, Repository, Result, read};
use crate::disk::paths;
use crate::error::IoContext;
use crate::listing::MAX_RULES_BYTES;

/// The variables that lead git to the system's and the user's settings.
pub(super) const VARIABLES: [&str; 5] =
    ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// The settings that say how to read a repository's data. None of them runs a program or holds
/// a credential.
const KEPT: [&str; 10] = [
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.repositoryformatversion",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "extensions.objectformat",
    REF_STORAGE,
    "index.sparse",
];
pub(super) const REF_STORAGE: &str = "extensions.refstorage";

/// A filter's command with one of these may hold a key.
const CREDENTIAL_SIGNS: [&str; 8] =
    ["://", "auth", "crypt", "key", "openssl", "pass", "secret", "token"];

/// The arguments of common filters, which hold no text of the user's.
const PLAIN_ARGUMENTS: [&str; 8] =
    ["clean", "smudge", "--clean", "--smudge", "-m", "nbstripout", "--", "%f"];

pub(super) struct GitConfig {
    values: BTreeMap<String, String>,
    /// The keys that the repository's own settings gave their values.
    own: BTreeSet<String>,
}

impl Git {
    /// The only git call on the real `.git`, since `includeIf` can depend on its path. It only
    /// reads.
    fn config(&self, git_folder: &Path, args: &[&str]) -> Result<Vec<u8>> {
        let mut command = self.command(git_folder)?;
        command.env_remove("GIT_CONFIG_GLOBAL").env_remove("GIT_CONFIG_NOSYSTEM").envs(&self.user);
        self.run(command, &[&["config", "-z"], args].concat(), b"")
    }

    pub(super) fn settings(&self, git_folder: &Path) -> Result<GitConfig> {
        let listed = self.config(git_folder, &["--list", "--show-scope"])?;
        let (listed, mut values, mut own) =
            (listed.to_str_lossy(), BTreeMap::new(), BTreeSet::new());
        let mut fields = listed.split('\0');
        while let (Some(scope), Some(entry)) = (fields.next(), fields.next()) {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            values.insert(key.to_owned(), value.to_owned());
            own.extend(matches!(scope, "local" | "worktree").then(|| key.to_owned()));
        }
        Ok(GitConfig { values, own })
    }
}

impl GitConfig {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn switch(&self, key: &str) -> Option<bool> {
        let value = self.get(key)?.to_ascii_lowercase();
        Some(!matches!(value.as_str(), "false" | "no" | "off" | "0"))
    }

    /// Those of the [`KEPT`] settings that are `wanted`, as the text of a `config` file.
    pub(super) fn text(&self, wanted: impl Fn(&str) -> bool) -> String {
        let line = |key: &str| {
            let value = self.get(key).filter(|it| it.chars().all(|c| c.is_ascii_alphanumeric()))?;
            Some(format!("[{} = {value}\n", key.replacen('.', "]\n\t", 1)))
        };
        KEPT.into_iter().filter(|key| wanted(key)).filter_map(line).collect()
    }

    /// The settings that have a name, as `branch.NAME.merge` has: section, name, key and value.
    fn named(&self) -> impl Iterator<Item = [&str; 4]> {
        self.values.iter().filter_map(|(key, value)| {
            let (section, rest) = key.split_once('.')?;
            let (name, key) = rest.rsplit_once('.')?;
            Some([section, name, key, value.as_str()])
        })
    }

    /// Upstream branches and active submodules, as the text of a `config` file. A remote gets an
    /// address that leads nowhere, since tools ask for one and its own may hold a credential.
    pub(super) fn relations(&self) -> String {
        let is_remote =
            |name: &str| name == "." || self.get(&format!("remote.{name}.url")).is_some();
        let mut text = String::new();
        for [section, name, key, value] in self.named() {
            let (key, value) = match (section, key) {
                ("branch", "remote") if is_remote(value) => (key, value),
                ("branch", "merge") => (key, value),
                ("remote", "fetch" | "promisor") if !name.contains([':', '@']) => (key, value),
                ("remote", "url") if !name.contains([':', '@']) => (key, "/dev/null/no-remote"),
                ("submodule", "url") => ("active", "true"),
                _ => continue,
            };
            text += &setting([section, name, key, value]);
        }
        text
    }

    /// Each filter's name, with a `clean` or `smudge` command as the text of a `config` file. Git
    /// gives up when a `process` or a `required` filter cannot start, so those keys are left out.
    pub(super) fn filter_commands(&self) -> Vec<(&str, String)> {
        let is_kept = |[section, name, key, value]: &[&str; 4]| {
            // A filter for all repositories may spell out the secrets that it redacts in others.
            let is_plain = value.split_whitespace().skip(1).all(|it| PLAIN_ARGUMENTS.contains(&it));
            let command = value.to_ascii_lowercase();
            *section == "filter"
                && matches!(*key, "clean" | "smudge")
                && (is_plain || self.own.contains(&format!("filter.{name}.{key}")))
                && !CREDENTIAL_SIGNS.iter().any(|sign| command.contains(*sign))
        };
        self.named().filter(is_kept).map(|it| (it[1], setting(it))).collect()
    }
}

fn setting([section, name, key, value]: [&str; 4]) -> String {
    let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("[{section} \"{}\"]\n\t{key} = \"{}\"\n", quoted(name), quoted(value))
}

impl Repository<'_> {
    /// The ignore rules from outside the working tree. Later ones win.
    pub(crate) fn excludes(&self) -> Result<[Vec<u8>; 2]> {
        let own = read(&self.shared, "info/exclude").unwrap_or_default();
        Ok([self.users_file("core.excludesfile", "ignore")?, own])
    }

    pub(crate) fn ignores_case(&self) -> bool {
        self.settings.switch("core.ignorecase") == Some(true)
    }

    /// The file that the setting `key` names, or else git's default for it.
    pub(super) fn users_file(&self, key: &str, default: &str) -> Result<Vec<u8>> {
        let variable = |name: &str| self.git.user.get(OsStr::new(name));
        let file = match self.settings.get(key) {
            Some(_) => {
                let named = self.git.config(&self.own, &["--path", key])?;
                Some(self.top.join(paths::from_bytes(named.trim_end_with(|c| c == '\0'))))
            }
            None => variable("XDG_CONFIG_HOME")
                .map(PathBuf::from)
                .or_else(|| Some(Path::new(variable("HOME")?).join(".config")))
                .map(|config| config.join("git").join(default)),
        };
        let mut text = Vec::new();
        if let Some(file) = file.filter(|file| file.is_file()) {
            let read = |open: File| open.take(MAX_RULES_BYTES).read_to_end(&mut text);
            File::open(&file).and_then(read).doing("read", &file)?;
        }
        Ok(text)
    }
}
