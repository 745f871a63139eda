//! Layers, merged later over earlier.

use std::collections::BTreeSet;

use donegate_core::settings::Settings;
use serde::Deserialize;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::error::{ErrorKind, Key, Place, Result, SettingsError};
use super::layer::{Layer, Places};
use super::safe::unsafe_settings;
use super::schema::{Schema, strings};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trust {
    Trusted,
    Untrusted,
}

pub(super) struct Stack {
    pub value: Value,
    pub places: Places,
    /// The keys whose values come from an untrusted layer.
    pub untrusted: BTreeSet<Key>,
}

impl Stack {
    pub(super) fn on(settings: &Settings) -> Result<Self> {
        let value = serde_json::to_value(settings);
        let value = value.map_err(|error| Place::Nowhere.invalid(&Key::default(), error))?;
        Ok(Self { value, places: Places::default(), untrusted: BTreeSet::new() })
    }

    pub(super) fn push(&mut self, layer: &Layer, trust: Trust) -> Result<()> {
        if trust == Trust::Untrusted
            && let Some(excess) = unsafe_settings(layer, &self.value).first()
        {
            return Err(needs_trust(&layer.places.of(&excess.key), &excess.key, &excess.limit));
        }
        let mut merge =
            Merge { layer, trust, places: &mut self.places, untrusted: &mut self.untrusted };
        merge.value(Schema::root(), &Key::default(), &mut self.value, &layer.value);
        // Validate now, so that a later layer cannot hide this one's error.
        self.settings().map(drop)
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        let mut track = serde_path_to_error::Track::new();
        let parsed =
            Settings::deserialize(serde_path_to_error::Deserializer::new(&self.value, &mut track));
        parsed.map_err(|error| {
            let path = track.path();
            let steps = path.iter().map(|segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            });
            let message = format!("is not valid: {error}. Correct it as docs/settings.md shows");
            self.invalid(&Key(steps.collect()), message)
        })
    }

    pub(super) fn invalid(&self, key: &Key, message: impl std::fmt::Display) -> SettingsError {
        self.places.of(key).invalid(key, message)
    }
}

pub(super) fn needs_trust(place: &Place, key: &Key, limit: &str) -> SettingsError {
    let folder = match place {
        Place::Request => {
            let message = format!(
                "is the operator's to widen: a request {limit}. Leave it out, or ask the operator"
            );
            return place.error(ErrorKind::Untrusted, message).about(key);
        }
        Place::File { path, .. } => path.parent().map(|folder| folder.to_string_lossy()),
        _ => None,
    };
    let folder = folder.as_deref().and_then(|folder| shlex::try_quote(folder).ok());
    let message = format!(
        "needs your trust: a file that is new or has changed {limit}. Read the file, then run `donegate trust -C {}`",
        folder.as_deref().unwrap_or("DIR")
    );
    place.error(ErrorKind::Untrusted, message).about(key)
}

struct Merge<'a> {
    layer: &'a Layer,
    trust: Trust,
    places: &'a mut Places,
    untrusted: &'a mut BTreeSet<Key>,
}

impl Merge<'_> {
    fn value(&mut self, schema: Schema, key: &Key, slot: &mut Value, value: &Value) {
        // A section holds the keys of many layers, and so has no one place.
        let is_section = value.is_object() && key.0.len() <= 1;
        if !is_section {
            self.places.0.insert(key.clone(), self.layer.places.of(key));
        }
        match self.trust {
            Trust::Untrusted if slot != value => self.untrusted.insert(key.clone()),
            Trust::Untrusted => false,
            Trust::Trusted => self.untrusted.remove(key),
        };
        match value {
            Value::Object(table) => self.table(schema, key, slot, table),
            Value::Array(items) => self.list(schema, key, slot, items),
            _ => *slot = value.clone(),
        }
    }

    fn table(&mut self, schema: Schema, key: &Key, slot: &mut Value, table: &Map<String, Value>) {
        let mut merged =
            if let Value::Object(earlier) = slot.take() { earlier } else { Default::default() };
        let fields =
            || table.iter().filter_map(|(name, value)| Some((name, schema.child(name)?, value)));
        for replaced in fields().flat_map(|(_, field, _)| strings(field.mark("x-replaces"))) {
            if !table.contains_key(replaced) {
                merged.remove(replaced);
            }
        }
        for (name, field, value) in fields() {
            self.value(field, &key.child(name), merged.entry(name).or_insert(Value::Null), value);
        }
        // Trusted layers only: an untrusted one could repeat the user's `./publish` to choose its
        // folder.
        for (name, field) in schema.fields().into_iter().filter(|_| self.trust == Trust::Trusted) {
            let follows = field.mark("x-folder-of").as_str();
            if follows.is_some_and(|command| table.contains_key(command))
                && !table.contains_key(name)
            {
                merged.insert(name.into(), self.layer.folder.to_string_lossy().into());
            }
        }
        *slot = merged.into();
    }

    fn list(&mut self, schema: Schema, key: &Key, slot: &mut Value, items: &[Value]) {
        let only_adds = matches!(schema.mark("x-safe").as_str(), Some("add" | "deny"));
        let adds = schema.has("x-adds-up") || (self.trust == Trust::Untrusted && only_adds);
        let mut merged = match slot.take() {
            Value::Array(earlier) if adds => earlier,
            _ => Vec::new(),
        };
        for (index, item) in items.iter().enumerate() {
            if !(adds && merged.iter().any(|earlier| is_same(earlier, item))) {
                let place = self.layer.places.of(&key.child(index));
                self.places.0.insert(key.child(merged.len()), place);
                merged.push(item.clone());
            }
        }
        *slot = merged.into();
    }
}

/// A file leaves out the keys of an entry that resolved settings spell out as empty.
fn is_same(one: &Value, other: &Value) -> bool {
    let written = |entry: &Value| {
        let mut entry = entry.clone();
        if let Value::Object(table) = &mut entry {
            table.retain(|_, value| {
                !value.is_null() && !value.as_array().is_some_and(Vec::is_empty)
            });
        }
        entry
    };
    written(one) == written(other)
}
