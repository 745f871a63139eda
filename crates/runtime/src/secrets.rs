//! Keeping known secrets out of everything that is stored or shown.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::{Arc, PoisonError, RwLock};

use aho_corasick::{AhoCorasick, MatchKind};
use donegate_core::settings::Settings;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::environment::Environment;

/// A shorter value is a placeholder such as `ollama`, and removing it would damage ordinary text.
const SHORTEST: usize = 12;
const MARK: &str = "[secret]";

/// The secrets that a run knows of. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<RwLock<Known>>);

#[derive(Default)]
struct Known {
    values: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

fn sounds_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL"].iter().any(|word| name.contains(word))
}

impl Secrets {
    /// The models' keys, the forges' tokens, and the passed variables whose names say that they are secret.
    pub(crate) fn of(settings: &Settings, env: &Environment) -> Self {
        let keys = settings.models.values().filter_map(|model| model.api_key_env.as_ref());
        let forges = settings.known_forges();
        let tokens = forges.iter().map(|(_, forge)| &forge.token_env);
        let passed = settings.sandbox.pass_env.iter().filter(|name| sounds_secret(name));
        Self::named(keys.chain(tokens).chain(passed).map(String::as_str), env)
    }

    /// Every variable whose name says that it is secret, for the output of a command that gets all.
    pub(crate) fn among(env: &Environment) -> Self {
        Self::named(
            env.keys().filter_map(|name| name.to_str()).filter(|name| sounds_secret(name)),
            env,
        )
    }

    fn named<'a>(names: impl Iterator<Item = &'a str>, env: &Environment) -> Self {
        let secrets = Self::default();
        secrets.learn(names.filter_map(|name| Some(env.get(OsStr::new(name))?.to_str()?.into())));
        secrets
    }

    pub(crate) fn learn(&self, secrets: impl IntoIterator<Item = SecretString>) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let values = secrets.into_iter().map(|secret| secret.expose_secret().trim().to_owned());
        known.values.extend(values.filter(|value| value.len() >= SHORTEST));
        if !known.values.is_empty() {
            let finder =
                AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&known.values);
            known.finder = Some(finder.expect("a few short patterns are within its limits"));
        }
    }

    /// Call this on whole text, before clipping can cut a secret in two.
    pub(crate) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        match known.finder.as_ref().filter(|finder| finder.is_match(text)) {
            Some(finder) => finder.replace_all(text, &vec![MARK; finder.patterns_len()]).into(),
            None => text.into(),
        }
    }

    /// Redacts every string inside `value`.
    pub(crate) fn redact_in<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
    ) -> serde_json::Result<T> {
        if self.0.read().unwrap_or_else(PoisonError::into_inner).finder.is_none() {
            return Ok(value);
        }
        let mut json = serde_json::to_value(&value)?;
        if self.redact_json(&mut json) { serde_json::from_value(json) } else { Ok(value) }
    }

    fn redact_json(&self, json: &mut Value) -> bool {
        let each = |found, inner| self.redact_json(inner) | found;
        match json {
            Value::Array(items) => items.iter_mut().fold(false, each),
            Value::Object(fields) => fields.values_mut().fold(false, each),
            Value::String(text) => match self.redact(text) {
                Cow::Owned(redacted) => {
                    *text = redacted;
                    true
                }
                Cow::Borrowed(_) => false,
            },
            _ => false,
        }
    }
}
