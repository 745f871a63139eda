//! One layer of settings, from a file or from flags, with the place of every value.
//!
//! A layer is a JSON value, so a new source of settings only has to build one.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{ErrorKind, Key, Place, Result};
use super::schema::Schema;
use super::shape::{self, Oversize};

pub(crate) const MAX_FILE_BYTES: usize = 1024 * 1024;

pub(super) struct Layer {
    pub value: Value,
    pub places: Places,
    /// The folder that the layer's paths are relative to.
    pub folder: PathBuf,
}

#[derive(Clone, Default)]
pub(super) struct Places(pub BTreeMap<Key, Place>);

impl Places {
    /// The place of the key, or of the nearest table that holds it.
    pub(super) fn of(&self, key: &Key) -> Place {
        let mut keys = std::iter::successors(Some(key.clone()), Key::parent);
        keys.find_map(|key| self.0.get(&key)).cloned().unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Flag {
    name: String,
    key: Key,
    value: Value,
}

impl Flag {
    /// The flag `name`, which sets the dotted `key` to exactly `value`.
    pub fn new(name: &str, key: &str, value: impl Into<Value>) -> Self {
        Self { name: name.into(), key: Key::of(key), value: value.into() }
    }

    /// The argument of `--set`. The value is TOML, except that text needs no quotes.
    pub fn parse(assignment: &str) -> Result<Self> {
        let name = "--set".to_owned();
        let parts = assignment.split_once('=');
        let Some((Ok(key), text)) = parts.map(|(key, text)| (toml_edit::Key::parse(key), text))
        else {
            let message = "needs KEY=VALUE. Write it like `--set budget.attempts=5`";
            return Err(Place::Flag(name).error(ErrorKind::Syntax, message));
        };
        let key = Key(key.iter().map(|name| name.get().to_owned()).collect());
        let typed = Some(text.trim())
            .filter(|text| shape::too_deep_at(text).is_none())
            .and_then(|text| DeValue::parse(text).ok())
            .and_then(|value| to_json(&value, &key, &mut |_, _| ()).ok());
        let fits = |value: &Value| {
            Schema::at(&key)
                .is_none_or(|s| s.admits_type_of(value) || !s.admits_type_of(&text.into()))
        };
        let value = typed.filter(fits).unwrap_or_else(|| text.into());
        Ok(Self { name, key, value })
    }
}

impl Layer {
    pub(super) fn of_flags(flags: &[Flag], cwd: &Path) -> Self {
        let mut layer = Self { value: json!({}), places: Places::default(), folder: cwd.into() };
        for flag in flags {
            let (mut slot, mut key) = (&mut layer.value, Key::default());
            for name in &flag.key.0 {
                if !slot.is_object() {
                    *slot = json!({});
                }
                (slot, key) = (&mut slot[name], key.child(name));
                layer.places.0.insert(key.clone(), Place::Flag(flag.name.clone()));
            }
            let adds_up = Schema::at(&key).is_some_and(|schema| schema.has("x-adds-up"));
            match (slot, &flag.value) {
                (Value::Array(earlier), Value::Array(more)) if adds_up => {
                    earlier.extend_from_slice(more)
                }
                (Value::Object(earlier), Value::Object(more)) => earlier.extend(more.clone()),
                (slot, value) => *slot = value.clone(),
            }
        }
        layer
    }

    /// With no repository, the layer gets a folder that cannot exist, so every path is refused.
    pub(super) fn of_request(value: Value, repo: Option<&Path>) -> Self {
        let places = Places([(Key::default(), Place::Request)].into());
        Self { value, places, folder: repo.unwrap_or(Path::new("/dev/null/none")).into() }
    }

    /// `path` is absolute.
    pub(super) fn of_toml(path: &Path, content: &[u8]) -> Result<Self> {
        let text = decode(path, content)?;
        let starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let line = |offset: usize| starts.partition_point(|start| *start <= offset) + 1;
        let place = |offset| Place::File { path: path.into(), line: Some(line(offset)) };
        if let Some(offset) = shape::too_deep_at(&text) {
            return Err(place(offset).invalid(&Key::default(), Oversize::Depth));
        }
        let table = DeTable::parse(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let advice = syntax_advice(text.lines().nth(line(offset) - 1).unwrap_or_default());
            place(offset)
                .error(ErrorKind::Syntax, format!("not valid TOML: {}. {advice}", error.message()))
        })?;
        let table = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        shape::check_toml(table.get_ref())
            .map_err(|excess| Place::file(path).invalid(&Key::default(), excess))?;
        let mut places = Places([(Key::default(), Place::file(path))].into());
        let mut record = |key: &Key, offset| drop(places.0.insert(key.clone(), place(offset)));
        let value = to_json(&table, &Key::default(), &mut record).map_err(|key| {
            let message = "is not a finite number that fits in 64 bits. Write a smaller one";
            places.of(&key).invalid(&key, message)
        })?;
        Ok(Self { value, places, folder: path.parent().unwrap_or(path).into() })
    }
}

/// Reads one byte past the limit at most, so that an endless file is refused like a large one.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let file = std::fs::File::open(path).map(|file| file.take(MAX_FILE_BYTES as u64 + 1));
    file.and_then(|mut file| file.read_to_end(&mut content)).map_err(|error| {
        let message = format!("cannot be read: {error}. Check the path and its permissions");
        Place::file(path).error(ErrorKind::Unreadable, message)
    })?;
    Ok(content)
}

fn decode(path: &Path, content: &[u8]) -> Result<String> {
    if content.len() > MAX_FILE_BYTES {
        let message = "is over the limit of 1 MiB for a settings file. Move long text to a file in the repository";
        return Err(Place::file(path).error(ErrorKind::Unreadable, message));
    }
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(content);
    if is_damaged {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
        let place = Place::File { path: path.into(), line: line.map(|index| index + 1) };
        return Err(place.error(ErrorKind::Syntax, "is not UTF-8 text. Save the file as UTF-8"));
    }
    // TOML keeps a CRLF inside a multi-line string, where it would break a shell script.
    Ok(text.replace("\r\n", "\n"))
}

/// The line itself is never quoted: it may hold a secret.
fn syntax_advice(line: &str) -> &'static str {
    if line.contains(['“', '”', '‘', '’']) {
        "Replace the curly quotes with straight ones"
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "Replace the no-break or wide spaces with plain ones"
    } else if line.starts_with("```") {
        "Remove the lines of backticks around the settings"
    } else if line.contains(['\0', '\r']) {
        "Save the file as UTF-8, with LF or CRLF line endings"
    } else if line.contains('\\') {
        "Put text that has backslashes in 'single quotes'"
    } else {
        "Write each setting once, as `key = value`, with text in \"quotes\""
    }
}

/// Fails with the key of a number that JSON cannot hold.
fn to_json(
    value: &Spanned<DeValue>,
    key: &Key,
    record: &mut dyn FnMut(&Key, usize),
) -> Result<Value, Key> {
    let mut child = |key: Key, offset, value| {
        record(&key, offset);
        to_json(value, &key, record)
    };
    let number = match value.get_ref() {
        DeValue::String(text) => return Ok(text.as_ref().into()),
        DeValue::Boolean(switch) => return Ok((*switch).into()),
        DeValue::Datetime(time) => return Ok(time.to_string().into()),
        DeValue::Array(items) => {
            let items = items.iter().enumerate();
            return items.map(|(n, item)| child(key.child(n), item.span().start, item)).collect();
        }
        DeValue::Table(table) => {
            let entries = table.iter().map(|(name, value)| {
                let value = child(key.child(name.get_ref()), name.span().start, value)?;
                Ok((name.get_ref().to_string(), value))
            });
            return entries.collect::<Result<_, _>>().map(Value::Object);
        }
        DeValue::Integer(whole) => {
            i64::from_str_radix(whole.as_str(), whole.radix()).ok().map(Into::into)
        }
        DeValue::Float(float) => float.as_str().parse().ok().and_then(serde_json::Number::from_f64),
    };
    number.map(Value::Number).ok_or_else(|| key.clone())
}
