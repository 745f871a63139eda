//! The differences between two releases.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Release;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub key: String,
    /// Null if the release does not have the key.
    pub old: Value,
    pub new: Value,
}

impl Release {
    pub fn diff(&self, new: &Self) -> Vec<Difference> {
        let mut found = Vec::new();
        collect("", &self.comparable(), &new.comparable(), &mut found);
        // Report a key that became fixed or unfixed only if its value is the same.
        let (old, new) = (&self.content.pins.fixed, &new.content.pins.fixed);
        for key in old.symmetric_difference(new) {
            let inside = format!("{key}.");
            if !found.iter().any(|it| it.key == *key || it.key.starts_with(&inside)) {
                let (old, new) = (json!(old.contains(key)), json!(new.contains(key)));
                found.push(Difference { key: format!("{key} is fixed"), old, new });
            }
        }
        found
    }

    fn comparable(&self) -> Value {
        let content = &self.content;
        let mut all = content.pins.settings.clone();
        all["name"] = json!(content.name);
        all["harness"] = json!(content.harness);
        all["suite"] = json!(content.suite.map(|digest| digest.short()));
        for (position, listing) in content.skills.iter().enumerate() {
            all[format!("skills[{position}]")] = json!(listing);
        }
        all
    }
}

fn collect(key: &str, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    let is_table = |value: &Value| value.is_object() || value.is_null();
    if old == new {
    } else if is_table(old) && is_table(new) {
        let tables = [old, new].into_iter().filter_map(Value::as_object);
        for name in tables.flat_map(|table| table.keys()).collect::<BTreeSet<_>>() {
            let key = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
            collect(&key, &old[name], &new[name], found);
        }
    } else {
        found.push(Difference { key: key.into(), old: old.clone(), new: new.clone() });
    }
}
