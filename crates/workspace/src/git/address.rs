//! The address of a git repository, in the few forms that are safe to hand to git.

use std::fmt;
use std::path::{Path, PathBuf};

use donegate_core::settings::Settings;

const SCHEMES: [&str; 4] = ["https", "http", "ssh", "file"];

/// A validated address. It holds no password, cannot be read as an option or a remote helper, and
/// has no `..` or escape that would lead a server to another path than the one written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitAddress(String);

impl GitAddress {
    /// Whether `repo` means an address and not a folder: it has `://` or `::`, or `user@host:`,
    /// before any other slash.
    pub fn is_meant(repo: impl AsRef<Path>) -> bool {
        let text = repo.as_ref().to_string_lossy();
        text.split_once(':').is_some_and(|(start, rest)| {
            !start.contains('/') && (start.contains('@') || rest.starts_with([':', '/']))
        })
    }

    /// The error completes the sentence "The address …", and never quotes the address.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let malformed =
            "must be like https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or file:///PATH";
        let (scheme, authority, path) = match text.split_once("://") {
            Some((scheme, rest)) => rest.split_once('/').map(|(start, path)| (scheme, start, path)),
            None => text.split_once(':').map(|(start, path)| ("ssh", start, path)),
        }
        .ok_or(malformed)?;
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        if user.contains(':') || (authority.contains('@') && scheme != "ssh") {
            return Err(
                "holds a user name or password, which would be recorded with the run. Remove it, and let git's credential helper supply it",
            );
        }
        let is_made_of = |text: &str, more: &str| {
            !text.starts_with('-') && text.chars().all(|c| c.is_alphanumeric() || more.contains(c))
        };
        let names = path.strip_prefix('/').filter(|_| !text.contains("://")).unwrap_or(path);
        let mut names = names.trim_end_matches('/').split('/');
        if !SCHEMES.contains(&scheme)
            || !Self::is_meant(text)
            || host.is_empty() != (scheme == "file")
            || !is_made_of(user, "._-")
            || !is_made_of(host, "._-:[]")
            || (!text.contains("://") && user.is_empty())
        {
            Err(malformed)
        } else if !is_made_of(path, "/._-~+@") || names.any(|it| matches!(it, "" | "." | "..")) {
            Err(
                "may have only letters, digits and ._-~+@ in its path, and no `.` or `..` as a folder",
            )
        } else {
            Ok(Self(text.trim_end_matches('/').into()))
        }
    }

    /// Whether `text` can start an address, as `https://HOST` can.
    pub fn is_prefix(text: &str) -> bool {
        Self::parse(&format!("{}/name", text.trim_end_matches('/'))).is_ok()
    }

    pub(super) fn scheme(&self) -> &str {
        self.0.split_once("://").map_or("ssh", |(scheme, _)| scheme)
    }

    /// Where a sandbox mounts the clone. It is the same on every machine, so the base's id is too.
    pub(crate) fn mount_point(&self) -> PathBuf {
        let mut names = self.0.rsplit(['/', ':']).map(|name| name.trim_end_matches(".git"));
        Path::new("/repo").join(names.find(|it| !matches!(*it, "" | "." | "..")).unwrap_or("files"))
    }
}

impl fmt::Display for GitAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) fn address_in(settings: &Settings) -> Option<GitAddress> {
    GitAddress::parse(settings.repo.to_str()?).ok()
}

/// Where a sandbox mounts the source, if the settings name it by a git address.
pub(crate) fn mount_point(settings: &Settings) -> Option<PathBuf> {
    address_in(settings).map(|address| address.mount_point())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_addresses_pass() {
        for good in [
            "https://example.invalid:8443/team/shop.git",
            "ssh://git@example.invalid/team/shop",
            "git@example.invalid:team/shop.git",
            "git@example.invalid:/srv/shop.git",
            "file:///srv/git/shop/.git",
        ] {
            assert_eq!(GitAddress::parse(good).unwrap().mount_point(), Path::new("/repo/shop"));
        }
        for bad in [
            "ext::sh -c true",
            "fd::7",
            "git://example.invalid/shop",
            "ssh://-oOption=1/shop",
            "-u@example.invalid:shop",
            "git@example.invalid:-shop",
            "https://name:planted@example.invalid/shop",
            "https://planted@example.invalid/shop",
            "https://example.invalid/team/../shop",
            "https://example.invalid/team/%2e%2e/shop",
            "https://example.invalid/shop?token=planted",
            "https://example.invalid/shop\n",
            "https://example.invalid/",
            "file://host/shop",
        ] {
            assert!(GitAddress::is_meant(bad), "{bad}");
            assert!(!GitAddress::parse(bad).expect_err(bad).contains("planted"));
        }
        assert!(!["shop", "./a://b", "/srv/a@b:c", "notes:1"].iter().any(GitAddress::is_meant));
    }

    #[test]
    fn a_prefix_names_a_host_or_a_folder() {
        assert!(
            ["https://a.invalid", "git@a.invalid:team/", "file:///srv"]
                .into_iter()
                .all(GitAddress::is_prefix)
        );
        assert!(
            !["https://", "https://a.invalid/..", "/srv"].into_iter().any(GitAddress::is_prefix)
        );
    }
}
