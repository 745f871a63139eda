//! What can be wrong with settings, and where.

use std::fmt;
use std::path::PathBuf;

use donegate_core::text::inert;

pub(super) type Result<T, E = SettingsError> = std::result::Result<T, E>;

/// The path from the top of the settings to one value. A list's entry is named by its index.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub Vec<String>);

impl Key {
    /// Splits at every dot, so no name in `dotted` may hold one.
    pub(super) fn of(dotted: &str) -> Self {
        Self(dotted.split('.').map(Into::into).collect())
    }

    pub(super) fn child(&self, name: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([name.to_string()]).collect())
    }

    pub(super) fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, parent)| Self(parent.to_vec()))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, name) in self.0.iter().enumerate() {
            match name.parse::<usize>() {
                Ok(index) if position > 0 => write!(f, "[{index}]")?,
                _ => {
                    let dot = if position > 0 { "." } else { "" };
                    write!(f, "{dot}{}", toml_edit::Key::new(name).display_repr())?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Place {
    /// The value is a default, or comes from a run's log.
    #[default]
    Nowhere,
    File {
        path: PathBuf,
        line: Option<usize>,
    },
    Flag(String),
    /// The body of a call to a server.
    Request,
}

impl Place {
    pub(super) fn file(path: impl Into<PathBuf>) -> Self {
        Self::File { path: path.into(), line: None }
    }

    pub(super) fn error(&self, kind: ErrorKind, message: impl Into<String>) -> SettingsError {
        SettingsError { kind, place: self.clone(), key: None, message: message.into() }
    }

    pub(super) fn invalid(&self, key: &Key, message: impl fmt::Display) -> SettingsError {
        self.error(ErrorKind::Invalid, message.to_string()).about(key)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A file or folder cannot be read, or is too large.
    Unreadable,
    Syntax,
    UnknownKey,
    Invalid,
    /// A file sets what only a trusted one may.
    Untrusted,
    /// A run needs a setting that no layer gives.
    Missing,
    /// A file could not be written. Every other kind is a wrong call or wrong settings.
    Unwritable,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SettingsError {
    pub kind: ErrorKind,
    pub place: Place,
    pub key: Option<String>,
    /// The cause, then what to do.
    pub message: String,
}

impl SettingsError {
    pub(super) fn about(self, key: &Key) -> Self {
        Self { key: (!key.0.is_empty()).then(|| key.to_string()), ..self }
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match &self.place {
            Place::Nowhere | Place::Request => String::new(),
            Place::File { path, line: None } => format!("{}: ", path.display()),
            Place::File { path, line: Some(line) } => format!("{}:{line}: ", path.display()),
            Place::Flag(name) => format!("{name}: "),
        };
        let key = self.key.as_ref().map(|key| format!("`{key}` ")).unwrap_or_default();
        // Keys, values and paths come from repositories.
        f.write_str(&inert(&format!("{place}{key}{}", self.message)))
    }
}

/// The candidate that `typed` is most likely a typo of.
pub(super) fn nearest<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed = typed.to_lowercase().replace(['-', ' '], "_");
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&typed, name), name));
    let near = scored.filter(|(score, _)| *score > 0.82);
    near.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

pub(super) fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
