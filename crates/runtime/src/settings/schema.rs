//! The schema of the settings, with the annotations that `donegate_core::settings` describes.

use std::sync::LazyLock;

use donegate_core::settings::Settings;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::error::{Key, nearest, quoted};

static ROOT: LazyLock<Value> = LazyLock::new(|| {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Settings>().to_value()
});

/// The JSON Schema of a settings file, for editors.
pub fn json_schema() -> &'static Value {
    &ROOT
}

#[derive(Clone, Copy)]
pub(super) struct Schema(&'static Value);

impl Schema {
    pub(super) fn root() -> Self {
        Self(&ROOT)
    }

    pub(super) fn at(key: &Key) -> Option<Self> {
        key.0.iter().try_fold(Self::root(), |schema, name| schema.child(name).or(schema.item()))
    }

    pub(super) fn mark(self, name: &str) -> &'static Value {
        &self.0[name]
    }

    pub(super) fn has(self, mark: &str) -> bool {
        !self.mark(mark).is_null()
    }

    /// The schema and its alternatives, as an `Option` or an enum has them.
    fn forms(self) -> Vec<&'static Value> {
        let alternatives = ["anyOf", "oneOf"].iter().filter_map(|name| self.0[name].as_array());
        let nested = alternatives.flatten().flat_map(|form| Self(form).forms());
        [self.0].into_iter().chain(nested).collect()
    }

    /// The keys of a table whose keys are fixed.
    pub(super) fn fields(self) -> Vec<(&'static str, Self)> {
        let tables = self.forms().into_iter().filter_map(|form| form["properties"].as_object());
        tables.flatten().map(|(name, field)| (name.as_str(), Self(field))).collect()
    }

    /// The values of a table whose keys the user chooses.
    pub(super) fn entry(self) -> Option<Self> {
        // A schema of `true` admits anything, to any depth.
        let mut open = self.forms().into_iter().map(|form| &form["additionalProperties"]);
        let entry = open.find(|entry| entry.is_object() || **entry == true).map(Self);
        entry.or_else(|| (self.types().is_empty()).then_some(Self(&Value::Bool(true))))
    }

    pub(super) fn child(self, name: &str) -> Option<Self> {
        let field = self.fields().into_iter().find(|(field, _)| *field == name);
        field.map(|(_, schema)| schema).or_else(|| self.entry())
    }

    pub(super) fn item(self) -> Option<Self> {
        self.forms().into_iter().find_map(|form| form.get("items")).map(Self)
    }

    pub(super) fn types(self) -> Vec<&'static str> {
        let types = self.forms().into_iter().flat_map(|form| strings(&form["type"]));
        types.filter(|name| *name != "null").collect()
    }

    /// The variants of an enum, in the order of its declaration.
    pub(super) fn variants(self) -> Vec<&'static str> {
        let forms = self.forms().into_iter();
        forms.flat_map(|form| [strings(&form["enum"]), strings(&form["const"])].concat()).collect()
    }

    pub(super) fn admits_type_of(self, value: &Value) -> bool {
        let types = self.types();
        let fitting: &[&str] = match value {
            Value::Null => &[],
            Value::Bool(_) => &["boolean"],
            Value::Number(number) if number.is_f64() => &["number"],
            Value::Number(_) => &["integer", "number"],
            Value::String(_) => &["string"],
            Value::Array(_) => &["array"],
            Value::Object(_) => &["object"],
        };
        types.is_empty() || fitting.iter().any(|name| types.contains(name))
    }

    /// What to write here, in words.
    pub(super) fn expected(self) -> String {
        match (self.mark("x-unit").as_str(), self.variants()) {
            (Some("time"), _) => {
                return r#"a time with its unit, such as "90s", "30m" or "2h""#.into();
            }
            (Some("size"), _) => return r#"a size with its unit, such as "512 MiB""#.into(),
            (_, variants) if !variants.is_empty() => return format!("one of {}", quoted(variants)),
            _ => {}
        }
        let of_tables = self.item().is_some_and(|item| item.types() == ["object"]);
        let described = self.types().into_iter().map(|name| match name {
            "boolean" => "true or false, without quotes",
            "integer" => "a whole number, without quotes",
            "number" => "a number, without quotes",
            "string" => "text in quotes",
            "array" if of_tables => "a list of tables, such as [{ … }, { … }]",
            "array" => r#"a list, such as ["a", "b"]"#,
            _ => "a table",
        });
        described.collect::<Vec<_>>().join(", or ")
    }

    /// Every key below this one, with `NAME` where the user chooses.
    fn keys(self, at: &Key, found: &mut Vec<Key>) {
        let entry = self.entry().filter(|entry| entry.0.is_object()).map(|entry| ("NAME", entry));
        for (name, field) in self.fields().into_iter().chain(entry) {
            found.push(at.child(name));
            field.keys(&at.child(name), found);
        }
    }

    /// What the user may have meant by a key that this table does not have.
    pub(super) fn advice(self, name: &str) -> String {
        let fields: Vec<&str> = self.fields().into_iter().map(|(name, _)| name).collect();
        let mut keys = Vec::new();
        Self::root().keys(&Key::default(), &mut keys);
        keys.retain(|key| key.0.last().is_some_and(|last| last.eq_ignore_ascii_case(name)));
        let homes = keys.iter().filter_map(Key::parent).map(|table| match table.0.as_slice() {
            [] => "at the top of the file, before any table".to_owned(),
            _ => format!("under [{table}]"),
        });
        let homes = homes.collect::<Vec<_>>().join(" or ");
        match nearest(name, fields.iter().copied()) {
            Some(near) if homes.is_empty() || near.eq_ignore_ascii_case(name) => {
                format!("Did you mean `{near}`?")
            }
            Some(near) => format!("Put it {homes}, or did you mean `{near}`?"),
            None if homes.is_empty() => format!("Use one of {}", quoted(fields)),
            None => format!("Put it {homes}"),
        }
    }
}

/// The text of a string, or the strings of a list.
pub(super) fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

/// A number, or a time or size in seconds or bytes.
pub(super) fn quantity(schema: Schema, value: &Value) -> Option<f64> {
    match (schema.mark("x-unit").as_str(), value.as_str()) {
        (Some("time"), Some(text)) => humantime::parse_duration(text).ok().map(|t| t.as_secs_f64()),
        (Some("size"), Some(text)) => text.parse::<bytesize::ByteSize>().ok().map(|s| s.0 as f64),
        _ => value.as_f64(),
    }
}

/// Calls `visit` on the value and all that it holds, outermost first.
pub(super) fn walk<E>(
    schema: Schema,
    key: &Key,
    value: &mut Value,
    visit: &mut impl FnMut(Schema, &Key, &mut Value) -> Result<(), E>,
) -> Result<(), E> {
    visit(schema, key, value)?;
    let children: Vec<(Key, Option<Schema>, &mut Value)> = match value {
        Value::Object(table) => {
            table.iter_mut().map(|(name, v)| (key.child(name), schema.child(name), v)).collect()
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().map(|(i, v)| (key.child(i), schema.item(), v)).collect()
        }
        _ => Vec::new(),
    };
    for (key, schema, value) in children {
        schema.map_or(Ok(()), |schema| walk(schema, &key, value, visit))?;
    }
    Ok(())
}
