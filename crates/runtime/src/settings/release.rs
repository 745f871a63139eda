//! A release as layers of settings.
//!
//! A release's resolved settings lie below the repository's file, in place of the user's. So
//! neither a later edit nor a new default changes them, while a repository can still add its
//! denials. The keys that the release fixes lie above the repository's file.

use std::collections::BTreeSet;

use donegate_core::run::SettingChange;
use donegate_core::settings::{ReleaseMark, Settings};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::{Key, Place, Result};
use super::layer::{Layer, Places};
use super::ready::require_agent;
use super::schema::Schema;
use super::stack::{Stack, Trust};
use super::{Sources, checks};

/// The settings in a release. They stay JSON, since the release's id rests on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    /// The pinned sections in full, and the fixed keys of the others.
    pub settings: Value,
    /// The keys, as `section.key`, that no repository changes and no task may.
    pub fixed: BTreeSet<String>,
}

/// A release, for one run.
#[derive(Clone, Debug)]
pub struct Pinned {
    pub id: String,
    /// The harness version that made the release, if it differs from this one.
    pub harness: Option<String>,
    pub pins: Pins,
}

impl Pins {
    /// What the task file and the flags of `sources` pin, on top of their release or else of the
    /// user's file.
    pub fn of(sources: &Sources) -> Result<Self> {
        let mut stack = sources.stack_below_repo()?;
        let mut fixed = BTreeSet::new();
        if let Some(parent) = &sources.release {
            // The user's denials are added to every run. They are no part of the new release.
            for key in keys(&parent.pins.settings).filter(|key| adds_up(key)) {
                *at_mut(&mut stack.value, &key) = json!([]);
                stack.push(&layer(only(&parent.pins.settings, [&key])), Trust::Trusted)?;
            }
            parent.fix(&mut stack)?;
            fixed.clone_from(&parent.pins.fixed);
        }
        let below = normal(&stack)?;
        for (layer, trust) in sources.layers_above_release()? {
            stack.push(&layer, trust)?;
            fixed.extend(keys(&layer.value));
        }
        fixed.extend(changed(&below, &normal(&stack)?));
        let finished = checks::finish(stack, &sources.env)?;
        let mut resolved = Stack::on(&finished)?.value;
        let in_use = checks::models_in_use(&mut resolved);
        if let Some(models) = resolved["models"].as_object_mut() {
            let is_wanted = |name: &String| {
                in_use.iter().any(|(_, used)| used == name)
                    || fixed.contains(&format!("models.{name}"))
            };
            models.retain(|name, _| is_wanted(name));
        }
        // A release that chooses no agent leaves the choice to the repository or the task.
        let has_agent = require_agent(&finished).is_ok();
        let chooses = |key: &String| schema_of(key).is_some_and(|it| it.has("x-replaces"));
        let is_open = |key: &String| !has_agent && key.starts_with("agent.") && chooses(key);
        let pinned: BTreeSet<String> =
            keys(&resolved).filter(|key| is_pinned(key) && !is_open(key)).collect();
        fixed.extend(pinned.iter().filter(|key| section(key).is_some_and(is_whole)).cloned());
        Ok(Self { settings: only(&resolved, pinned.iter().chain(&fixed)), fixed })
    }

    /// Fails if a newer harness made the release, with keys that this one does not know.
    pub fn read(&self) -> Result<Settings> {
        Settings::deserialize(&self.settings).map_err(|error| {
            let message = format!("this donegate cannot use the release: {error}. Upgrade it");
            place().invalid(&Key::default(), message)
        })
    }
}

impl Pinned {
    /// Pushes the release in place of the user's pinned sections. The user's denials still apply.
    pub(super) fn lay_over(&self, user: Option<Layer>, stack: &mut Stack) -> Result<()> {
        self.pins.read()?;
        if let Some(mut user) = user {
            let stays = |key: &String| {
                !is_pinned(key) || section(key).is_some_and(is_whole) || adds_up(key)
            };
            user.value = only(&user.value, &Vec::from_iter(keys(&user.value).filter(stays)));
            if let Some(Value::Array(rules)) = user.value.pointer_mut("/policy/rules") {
                rules.retain(|rule| rule["decision"] != "allow");
            }
            stack.push(&user, Trust::Trusted)?;
        }
        stack.push(&layer(self.pins.settings.clone()), Trust::Trusted)
    }

    pub(super) fn fixed_layer(&self) -> Layer {
        layer(only(&self.pins.settings, &self.pins.fixed))
    }

    /// A fixed table replaces the earlier one, where an ordinary layer's would merge with it.
    pub(super) fn fix(&self, stack: &mut Stack) -> Result<()> {
        for key in self.pins.fixed.iter().filter(|key| !adds_up(key)) {
            if let Some((section, name)) = key.split_once('.')
                && let Some(table) = stack.value[section].as_object_mut()
            {
                table.remove(name);
            }
        }
        stack.push(&self.fixed_layer(), Trust::Trusted)
    }

    /// Pushes the release, the task and the flags. A task, like a repository, may tighten what
    /// is pinned but not fixed.
    pub(super) fn push_under(
        &self,
        above: &[(Layer, Trust)],
        stack: &mut Stack,
    ) -> Result<ReleaseMark> {
        self.fix(stack)?;
        let released = normal(stack)?;
        let mut before_flags = Value::Null;
        for (layer, trust) in above {
            before_flags = normal(stack)?;
            stack.push(layer, *trust)?;
        }
        let run = normal(stack)?;
        let by_anyone = changed(&released, &run).into_iter();
        // Sandbox settings, such as the image, are needs of the task's project and no override.
        let loosens = |key: &String| {
            let is_limit = is_pinned(key) && !key.starts_with("sandbox.");
            is_limit
                && !super::safe::unsafe_settings(&layer(only(&run, [key])), &released).is_empty()
        };
        // A task may protect more files, such as the fixtures of one from Harbor.
        let only_protects = |key: &String| {
            let [before, now] = [&released, &run].map(|it| super::schema::strings(at(it, key)));
            key == "policy.read_only" && before.iter().all(|glob| now.contains(glob))
        };
        let by_anyone = by_anyone.filter(|key| {
            !adds_up(key) && !only_protects(key) && (self.pins.fixed.contains(key) || loosens(key))
        });
        let overrides = by_anyone.chain(pinned_changes(&before_flags, &run)).collect();
        Ok(ReleaseMark { id: self.id.clone(), overrides, harness: self.harness.clone() })
    }
}

pub(super) fn pinned_changes(old: &Value, new: &Value) -> impl Iterator<Item = String> + use<> {
    changed(old, new).into_iter().filter(|key| is_pinned(key))
}

/// The keys whose values differ, two levels deep.
pub(crate) fn differences(old: &Settings, new: &Settings) -> Result<Vec<SettingChange>> {
    let (old, new) = (Stack::on(old)?.value, Stack::on(new)?.value);
    let keys = changed(&old, &new).into_iter().filter(|key| !key.starts_with("release"));
    let change = |key: String| SettingChange {
        from: at(&old, &key).clone(),
        to: at(&new, &key).clone(),
        key,
    };
    Ok(keys.map(change).collect())
}

/// Normalises every value's spelling, so that `60s` is no change from `1m`.
pub(super) fn normal(stack: &Stack) -> Result<Value> {
    Ok(Stack::on(&stack.settings()?)?.value)
}

fn place() -> Place {
    Place::Flag("--release".into())
}

fn layer(value: Value) -> Layer {
    Layer { value, places: Places([(Key::default(), place())].into()), folder: "/".into() }
}

/// The keys of each section, and the top-level values.
fn keys(settings: &Value) -> impl Iterator<Item = String> {
    settings.as_object().into_iter().flatten().flat_map(|(section, value)| match value {
        Value::Object(table) => table.keys().map(|key| format!("{section}.{key}")).collect(),
        _ => vec![section.clone()],
    })
}

fn at<'a>(settings: &'a Value, key: &str) -> &'a Value {
    key.splitn(2, '.').fold(settings, |value, name| &value[name])
}

fn at_mut<'a>(settings: &'a mut Value, key: &str) -> &'a mut Value {
    key.splitn(2, '.').fold(settings, |value, name| &mut value[name])
}

fn changed(old: &Value, new: &Value) -> BTreeSet<String> {
    keys(old).chain(keys(new)).filter(|key| at(old, key) != at(new, key)).collect()
}

fn only<'a>(settings: &Value, keys: impl IntoIterator<Item = &'a String>) -> Value {
    let mut part = json!({});
    for key in keys {
        *at_mut(&mut part, key) = at(settings, key).clone();
    }
    part
}

fn section(key: &str) -> Option<Schema> {
    Schema::root().child(key.split('.').next()?)
}

fn schema_of(key: &str) -> Option<Schema> {
    Schema::at(&Key(key.splitn(2, '.').map(Into::into).collect()))
}

fn is_pinned(key: &str) -> bool {
    section(key).is_some_and(|section| section.mark("x-release") != "open")
}

fn is_whole(section: Schema) -> bool {
    section.mark("x-release") == "whole"
}

fn adds_up(key: &str) -> bool {
    schema_of(key).is_some_and(|schema| schema.has("x-adds-up"))
}
