//! The repositories that may be worked on.

use std::path::{Path, PathBuf};

use donegate_core::text::one_line;
use donegate_runtime::settings::is_project_top;
use donegate_workspace::GitAddress;
use walkdir::WalkDir;

use crate::{Caller, Error, Kind, Result};

/// Prefixes that match whole path components. Folders are canonical paths.
#[derive(Clone)]
pub struct Repos(Vec<String>);

impl Repos {
    /// From absolute folders and git URLs.
    pub fn new(prefixes: &[String]) -> Result<Self> {
        let resolved = prefixes.iter().map(|prefix| {
            if GitAddress::is_prefix(prefix) {
                return Ok(prefix.trim_end_matches('/').into());
            }
            let real = resolve(prefix).and_then(|real| real.into_os_string().into_string().ok());
            real.ok_or_else(|| {
                Kind::Invalid.error(format!(
                    "`{}` is no folder on the server and no git URL. Give the whole path of a \
                     folder that exists",
                    one_line(prefix, 200)
                ))
            })
        });
        resolved.collect::<Result<_>>().map(Self)
    }

    pub(super) fn into_prefixes(self) -> Vec<String> {
        self.0
    }

    pub(crate) fn prefixes(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn cover(&self, real: &Path) -> bool {
        self.0.iter().any(|prefix| real.starts_with(prefix))
    }

    /// The canonical form of a folder or address that the server and the token both allow. A
    /// missing folder gets the same error as a forbidden one, so that callers cannot map the disk.
    pub(crate) fn admit(&self, named: &str, caller: &Caller) -> Result<PathBuf> {
        let is_allowed = |real: &PathBuf| self.cover(real) && caller.grant.covers(real);
        let real = match GitAddress::is_meant(named).then(|| GitAddress::parse(named)) {
            Some(Ok(address)) => Some(address.to_string().into()),
            Some(Err(fault)) => return Err(Kind::Invalid.error(format!("`repo` {fault}"))),
            None => resolve(named),
        };
        real.filter(is_allowed).ok_or_else(|| not_allowed(named, caller))
    }

    /// As [`Self::admit`], but only for the top of a project. Globs and the settings file are
    /// relative to the top, so a task on `shop/secrets` would escape all that `shop` hides.
    pub(crate) fn admit_project(&self, named: &str, caller: &Caller) -> Result<PathBuf> {
        let real = self.admit(named, caller)?;
        if GitAddress::is_meant(&real) {
            return Ok(real);
        }
        let is_prefix = |folder: &Path| {
            self.0.iter().chain(&caller.grant.repos).any(|it| folder == Path::new(it))
        };
        let depth = real.ancestors().position(is_prefix).unwrap_or_default();
        let is_inside_another = real.ancestors().skip(1).take(depth).any(is_project_top);
        let holds_projects = || {
            let below = WalkDir::new(&real).min_depth(1).into_iter().flatten();
            below.filter(|it| it.file_type().is_dir()).any(|it| is_project_top(it.path()))
        };
        let is_project = match is_project_top(&real) {
            true => !is_inside_another,
            false => depth == 0 && !holds_projects(),
        };
        if !is_project {
            return Err(Kind::Forbidden.error(format!(
                "{} is not the top of one repository. Name the top, or have the operator allow \
                 this very folder",
                real.display()
            )));
        }
        Ok(real)
    }
}

fn resolve(named: &str) -> Option<PathBuf> {
    let path = Some(Path::new(named)).filter(|path| path.is_absolute())?;
    path.canonicalize().ok().filter(|real| real.is_dir())
}

fn not_allowed(named: &str, caller: &Caller) -> Error {
    Kind::Forbidden.error(format!(
        "`{}` is nothing that `{}` may work on. Give the whole path of a folder on the server, or \
         a git URL, within `serve --allow-repo` and the token's repositories",
        one_line(named, 200),
        caller.name
    ))
}
