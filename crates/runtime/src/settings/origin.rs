//! Where the files come from: a folder, or a commit at an address.

use std::path::{Path, PathBuf};

use donegate_core::settings::{Delivery, Settings};
use donegate_workspace::{GitAddress, clone};

use super::error::{ErrorKind, Key, Place, Result};
use super::layer::Layer;
use super::stack::{Trust, needs_trust};
use super::{Pinned, Sources, repo};

pub(super) struct Origin {
    pub folder: PathBuf,
    /// The address and the commit, if the folder is a clone.
    fetched: Option<(GitAddress, String)>,
}

impl Sources {
    /// Fetches an address, since the repository's own file is among the layers.
    pub(super) fn origin_under(&self, above: &[(Layer, Trust)]) -> Result<Origin> {
        let below = [self.user_layer()?, self.release.as_ref().map(Pinned::fixed_layer)];
        let last = |name: &str| {
            let below = below.iter().flatten().map(|layer| (layer, Trust::Trusted));
            let layers = below.chain(above.iter().map(|(layer, trust)| (layer, *trust)));
            let mut set = layers.filter_map(|(layer, trust)| {
                Some((layer.value[name].as_str()?, layer.places.of(&Key::of(name)), trust))
            });
            set.next_back()
        };
        let local = |folder| Origin { folder, fetched: None };
        let (named, place, trust) = match (&self.repo, last("repo")) {
            (Some(named), _) => (named.as_path(), Place::Flag("-C".into()), Trust::Trusted),
            (None, Some((named, place, trust))) => (Path::new(named), place, trust),
            (None, None) => return repo::around(&self.cwd, self.user_home()).map(local),
        };
        if !GitAddress::is_meant(named) {
            return repo::named(&self.cwd.join(named), &place).map(local);
        }
        let key = Key::of("repo");
        if trust == Trust::Untrusted {
            return Err(needs_trust(&place, &key, "may not name an address"));
        }
        let address = GitAddress::parse(&named.to_string_lossy());
        let address = address.map_err(|fault| place.invalid(&key, fault))?;
        let revision = last("revision").map(|(revision, ..)| revision);
        let clone::Checkout { folder, commit } =
            clone::checkout(&self.home, &self.env, &address, revision)
                .map_err(|error| place.error(ErrorKind::Unreadable, error.to_string()))?;
        Ok(Origin { folder: repo::named(&folder, &place)?, fetched: Some((address, commit)) })
    }
}

impl Origin {
    /// Writes the origin into `repo` and `revision`.
    pub(super) fn settle(self, settings: Settings) -> Result<Settings> {
        let refuse = |key, message| Err(Place::Nowhere.invalid(&Key::of(key), message));
        match self.fetched {
            None if settings.revision.is_some() => refuse(
                "revision",
                "is for a repository that is named by its address. Remove it, or write `repo` as file:///PATH",
            ),
            None => Ok(Settings { repo: self.folder, ..settings }),
            Some(_) if settings.deliver.to.contains(&Delivery::Branch) => refuse(
                "deliver.to",
                "has `branch`, and an address has no local branches. Use `push` or `merge_request`",
            ),
            Some((url, commit)) => {
                Ok(Settings { repo: url.to_string().into(), revision: Some(commit), ..settings })
            }
        }
    }
}
