//! Keeping known secrets out of everything that is stored or shown.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use donegate_core::settings::Settings;
use parking_lot::RwLock;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::environment::{BLOBS_URL, DATABASE_URL, Environment, variable};

/// A shorter value is a placeholder such as `ollama`, and removing it would damage ordinary text.
const SHORTEST: usize = 12;
const MARK: &str = "[secret]";

/// The secrets that a run knows of. Clones share them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Known>>);

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(MARK)
    }
}

#[derive(Default)]
struct Known {
    values: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

fn sounds_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL"].iter().any(|word| name.contains(word))
}

/// The variables with the secrets of a fleet's servers.
pub fn store_secrets(env: &Environment) -> impl Iterator<Item = &'static str> {
    let uses_s3 = variable(env, BLOBS_URL).is_some_and(|url| !url.starts_with("file:"));
    let of_s3 = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SSE_CUSTOMER_KEY_BASE64"];
    let of_database = variable(env, DATABASE_URL).map(|_| [DATABASE_URL, "PGPASSWORD"]);
    let of_s3 = of_s3.into_iter().filter(move |_| uses_s3);
    of_s3.chain(of_database.into_iter().flatten()).chain(["DONEGATE_TEMPORAL_API_KEY"])
}

impl Secrets {
    /// The models' keys, the forges' tokens, and the passed variables whose names say that they are secret.
    pub fn of(settings: &Settings, env: &Environment) -> Self {
        let keys = settings.models.values().filter_map(|model| model.api_key_env.as_ref());
        let forges = settings.known_forges();
        let tokens = forges.iter().map(|(_, forge)| &forge.token_env);
        let passed = settings.sandbox.pass_env.iter().filter(|name| sounds_secret(name));
        Self::named(keys.chain(tokens).chain(passed).map(String::as_str), env)
    }

    /// Every variable whose name suggests a secret, for a command that gets the whole environment.
    pub fn among(env: &Environment) -> Self {
        let names = env.keys().filter_map(|name| name.to_str());
        Self::named(names.filter(|name| sounds_secret(name)), env)
    }

    fn named<'a>(names: impl Iterator<Item = &'a str>, env: &Environment) -> Self {
        let secrets = Self::default();
        let value = |name: &str| Some(env.get(OsStr::new(name))?.to_str()?.into());
        secrets.learn(names.filter_map(value).chain(store_secrets(env).filter_map(value)));
        let database = variable(env, DATABASE_URL).and_then(|it| url::Url::parse(it).ok());
        secrets.learn(database.as_ref().and_then(url::Url::password).map(Into::into));
        secrets
    }

    pub fn learn(&self, secrets: impl IntoIterator<Item = SecretString>) {
        let mut known = self.0.write();
        let values = secrets.into_iter().map(|secret| secret.expose_secret().trim().to_owned());
        for value in values.filter(|value| value.len() >= SHORTEST) {
            // Also match the JSON-escaped forms. Some writers escape a slash.
            let quoted = Value::from(value.as_str()).to_string();
            let escaped = &quoted[1..quoted.len() - 1];
            known.values.extend([escaped.replace('/', "\\/"), escaped.into(), value]);
        }
        if !known.values.is_empty() {
            let finder =
                AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&known.values);
            known.finder = Some(finder.expect("a few short patterns are within its limits"));
        }
    }

    /// Call this on whole text, before clipping can cut a secret in two.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.0.read();
        match known.finder.as_ref().filter(|finder| finder.is_match(text)) {
            Some(finder) => finder.replace_all(text, &vec![MARK; finder.patterns_len()]).into(),
            None => text.into(),
        }
    }

    pub fn redact_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.redactor().finish(bytes)
    }

    /// For output that comes in pieces.
    pub fn redactor(&self) -> Redactor {
        Redactor { secrets: self.clone(), held: Vec::new() }
    }

    /// Redacts every string inside `value`.
    pub fn redact_in<T: Serialize + DeserializeOwned>(&self, value: T) -> serde_json::Result<T> {
        if self.0.read().finder.is_none() {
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

/// Redacts a stream. It buffers only a tail that could be the start of a secret.
pub struct Redactor {
    secrets: Secrets,
    held: Vec<u8>,
}

impl Redactor {
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.take(piece, false)
    }

    /// As [`Redactor::push`] with the last piece.
    pub fn finish(&mut self, piece: &[u8]) -> Vec<u8> {
        self.take(piece, true)
    }

    pub fn take(&mut self, piece: &[u8], is_last: bool) -> Vec<u8> {
        let known = self.secrets.0.read();
        let Some(finder) = &known.finder else { return piece.to_vec() };
        let text = [&self.held, piece].concat();
        let may_go_on = |start: &usize| {
            let end = &text[*start..];
            !is_last
                && known
                    .values
                    .iter()
                    .any(|it| it.len() > end.len() && it.as_bytes().starts_with(end))
        };
        let near_end = text.len().saturating_sub(finder.max_pattern_len());
        let undecided =
            |from: usize| (from.max(near_end)..text.len()).find(may_go_on).unwrap_or(text.len());
        let (mut passed, mut done, mut hold_from) =
            (Vec::with_capacity(text.len()), 0, undecided(0));
        for found in finder.find_iter(&text) {
            if found.start() >= hold_from {
                break;
            }
            passed.extend_from_slice(&text[done..found.start()]);
            passed.extend_from_slice(MARK.as_bytes());
            done = found.end();
            if done > hold_from {
                hold_from = undecided(done);
            }
        }
        passed.extend_from_slice(&text[done..hold_from]);
        self.held = text[hold_from..].to_vec();
        passed
    }
}

#[cfg(test)]
mod tests {
    use donegate_testkit::damage::{in_pieces, json_damage, seeded};
    use proptest::prelude::*;

    use super::*;

    /// Secrets that overlap: as a prefix, as a suffix, end to start, and one with itself.
    const PLANTED: [&str; 5] = [
        "planted/secret-p",
        "planted/secret-p-longer",
        "secret-p-longer",
        "longer \"数据\" key",
        "abababababab",
    ];

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fuzzed_no_cut_lets_a_secret_through(
            words in prop::collection::vec(prop::sample::select(&PLANTED[..]), 1..6),
            edits in json_damage(0..4),
            sizes in prop::collection::vec(1..40_usize, 1..8),
        ) {
            let secrets = Secrets::default();
            secrets.learn(PLANTED.map(Into::into));
            let text = edits.of(words.concat());
            let mut redactor = secrets.redactor();
            let pieces = in_pieces(&text, &sizes);
            let mut passed = Vec::from_iter(pieces.iter().flat_map(|it| redactor.push(it)));
            passed.extend(redactor.finish(b""));
            prop_assert_eq!(&passed, &secrets.redact_bytes(&text));
            let passed = String::from_utf8_lossy(&passed);
            prop_assert!(PLANTED.iter().all(|secret| !passed.contains(secret)), "{passed}");
            prop_assert_eq!(passed, secrets.redact(&String::from_utf8_lossy(&text)).into_owned());
        }
    }

    #[test]
    fn a_stream_is_redacted_as_its_whole_text_is_wherever_it_is_cut() {
        let secrets = Secrets::default();
        secrets.learn(["planted/secret-p", "planted/secret-p-longer"].map(Into::into));
        let text = r"a planted/secret-p-longer, planted\/secret-pplanted/secret-p 数 planted/sec";
        let expected = "a [secret], [secret][secret] 数 planted/sec";
        assert_eq!(secrets.redact(text), expected);
        for size in 1..=text.len() {
            let mut redactor = secrets.redactor();
            let mut passed =
                Vec::from_iter(text.as_bytes().chunks(size).flat_map(|it| redactor.push(it)));
            passed.extend(redactor.finish(b""));
            assert_eq!(String::from_utf8(passed).unwrap(), expected, "pieces of {size}");
        }
        assert_eq!(secrets.redactor().push(b"data: planted\n\n"), b"data: planted\n\n");
    }
}
