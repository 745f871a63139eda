//! The paths of a source that no sandbox sees and no patch touches.

use std::path::{Path, PathBuf};

use donegate_core::policy::{Globs, PathRefusal};
use donegate_ecosystems::has_fact;
use serde::{Deserialize, Serialize};

use crate::disk::PathMap;

const SECRET_NAMES: [&str; 11] = [
    ".env",
    ".envrc",
    ".git-credentials",
    ".netrc",
    ".pgpass",
    "credentials.json",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "terraform.tfstate",
];
/// Fixtures have these endings too, so they mark a secret only on a file that is ignored.
const SECRET_ENDINGS: [&str; 7] = [".env", ".jks", ".key", ".p12", ".pem", ".pfx", ".tfvars"];
const TEMPLATE_WORDS: [&str; 6] = ["defaults", "dist", "example", "sample", "schema", "template"];

/// Whether a file that git does not track is likely to hold a credential.
pub(crate) fn looks_secret(path: &Path, ignored: bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let secret = SECRET_NAMES.contains(&name.as_str())
        || has_fact(|it| it.secret_files, &name)
        || name.starts_with(".env.")
        || (ignored && SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)));
    // Installed packages ship certificates and the like, and break without them.
    let in_package = || path.iter().any(|part| has_fact(|it| it.package_folders, part));
    secret
        && !name.split('.').any(|word| TEMPLATE_WORDS.contains(&word))
        && !(ignored && in_package())
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub(crate) struct Hidden {
    globs: Globs,
    paths: PathMap<()>,
}

impl Hidden {
    pub(crate) fn new(globs: Globs) -> Self {
        Self { globs, paths: PathMap::default() }
    }

    pub(crate) fn add(&mut self, path: PathBuf) {
        self.paths.insert(path, ());
    }

    /// Adds globs that are written from `folder`.
    pub(crate) fn add_globs(
        &mut self,
        folder: &Path,
        globs: &[String],
    ) -> Result<(), globset::Error> {
        let Some(name) = folder.to_str() else {
            self.add(folder.into());
            return Ok(());
        };
        let from_top = |glob: &String| {
            let bare = glob.trim_start_matches("./").trim_matches('/');
            format!("{}/{}", globset::escape(name), if bare == "." { "" } else { bare })
        };
        let all = self.globs.written().iter().cloned().chain(globs.iter().map(from_top));
        self.globs = Globs::new(&Vec::from_iter(all))?;
        Ok(())
    }

    /// These rules of the package at `prefix`, for its whole repository. Each glob holds from the
    /// top as well.
    pub(crate) fn around(&self, prefix: &Path) -> Result<Self, globset::Error> {
        let paths = self.paths.keys().map(|path| (prefix.join(path), ())).collect();
        let mut whole = Self { globs: self.globs.clone(), paths };
        whole.add_globs(prefix, self.globs.written())?;
        Ok(whole)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.globs.written().is_empty() && self.paths.is_empty()
    }

    pub(crate) fn has_globs(&self, globs: &Globs) -> bool {
        globs.written().iter().all(|glob| self.globs.written().contains(glob))
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.refusal(path).is_some()
    }

    pub(crate) fn refusal(&self, path: &Path) -> Option<PathRefusal> {
        let by_name = || {
            let mut above = path.ancestors().take_while(|_| !self.paths.is_empty());
            Some(above.find(|named| self.paths.contains_key(*named))?.to_string_lossy().into())
        };
        let glob = self.globs.matching(path).map(str::to_owned).or_else(by_name)?;
        Some(PathRefusal::Hidden { path: path.into(), glob })
    }
}

#[derive(Serialize, Deserialize)]
struct Written(Vec<String>, PathMap<()>);

impl From<Hidden> for Written {
    fn from(hidden: Hidden) -> Self {
        Self(hidden.globs.written().to_vec(), hidden.paths)
    }
}

impl TryFrom<Written> for Hidden {
    type Error = globset::Error;

    fn try_from(Written(globs, paths): Written) -> Result<Self, Self::Error> {
        Ok(Self { globs: Globs::new(&globs)?, paths })
    }
}
