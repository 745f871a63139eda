//! The repository around the working folder, and which runs belong to it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use donegate_workspace::{FOREIGN_GIT_VARIABLES, GitAddress, git_program};

use super::detect::has_manifest;
use super::{Env, Result, Sources, is_project_top};

pub struct Project {
    /// A canonical folder, or the name that a repository has on another machine.
    pub top: PathBuf,
    /// False for a plain folder, which counts as a repository only once it has had a run.
    pub is_marked: bool,
    /// Its address, or those of its remotes, as [`place_of`] gives them.
    addresses: Vec<String>,
}

impl Project {
    /// Finds the project around `-C`, or else around the working folder. This blocks.
    pub fn of(sources: &Sources) -> Result<Self> {
        let named = sources.repo.as_deref().unwrap_or(Path::new("."));
        let cwd = sources.cwd.join(named);
        if !cwd.is_dir() {
            let addresses = Vec::from_iter(place_of(&named.to_string_lossy()));
            return Ok(Self { top: named.into(), is_marked: true, addresses });
        }
        let top = Sources { cwd, ..sources.clone() }.project_around()?;
        let is_marked = is_project_top(&top) || has_manifest(&top);
        let addresses =
            if top.join(".git").exists() { remotes(&top, &sources.env) } else { Vec::new() };
        Ok(Self { top, is_marked, addresses })
    }

    /// Whether a run on `repo` is of this repository. A submodule, a linked worktree and a clone
    /// inside it are others, since their runs are applied and delivered elsewhere.
    pub fn holds(&self, repo: &Path) -> bool {
        let is_part_of = |inner: &Path, outer: &Path| {
            let mut between = inner.ancestors().take_while(|folder| *folder != outer);
            inner.starts_with(outer)
                && between.all(|folder| folder.is_dir() && !folder.join(".git").exists())
        };
        match place_of(&repo.to_string_lossy()) {
            Some(place) => self.addresses.contains(&place),
            None => is_part_of(&self.top, repo) || (self.is_marked && is_part_of(repo, &self.top)),
        }
    }
}

/// Empty without git. `git config` only reads settings, and starts no program that they name.
pub(super) fn remotes(top: &Path, env: &Env) -> Vec<String> {
    let path = env.get(std::ffi::OsStr::new("PATH"));
    let Some(git) = git_program(path.map(AsRef::as_ref), top) else { return Vec::new() };
    let mut git = Command::new(git);
    git.env_clear().envs(env).current_dir(top).stdin(Stdio::null());
    for name in FOREIGN_GIT_VARIABLES {
        git.env_remove(name);
    }
    let listed = git.args(["config", "--get-regexp", r"^remote\..*\.url$"]).output();
    let listed = listed.map(|it| String::from_utf8_lossy(&it.stdout).into_owned());
    let listed = listed.unwrap_or_default();
    let urls = listed.lines().filter_map(|line| Some(line.split_once(' ')?.1));
    let of_folder =
        |path| place_of(&format!("file://{}", top.join(path).canonicalize().ok()?.display()));
    urls.filter_map(|url| place_of(url).or_else(|| of_folder(url))).collect()
}

/// The host and the path of an address, which are the same by every transport.
fn place_of(address: &str) -> Option<String> {
    if !GitAddress::is_meant(address) {
        return None;
    }
    let (login, path) = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => address.split_once(':')?,
    };
    let host = login.rsplit('@').next()?.split(':').next()?.to_lowercase();
    let path = path.trim_matches('/');
    Some(format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_names_one_place_by_every_transport() {
        for address in [
            "git@Git.example.com:team/shop.git",
            "ssh://git@git.example.com:22/team/shop",
            "https://me:pw@git.example.com/team/shop.git/",
        ] {
            assert_eq!(place_of(address).as_deref(), Some("git.example.com/team/shop"));
        }
        assert_eq!(place_of("/srv/team/shop"), None);
    }
}
