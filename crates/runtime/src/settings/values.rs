//! Checks that one layer can pass or fail on its own: keys, types, ranges, globs and paths.

use std::path::{Component, Path, PathBuf};

use donegate_core::policy::{Globs, NetworkPolicy};
use donegate_core::text::one_line;
use donegate_workspace::GitAddress;
use serde_json::Value;

use super::error::{ErrorKind, Key, Result, nearest};
use super::layer::Layer;
use super::schema::{Schema, quantity, strings, walk};

/// A longer duration is a typo, and could overflow a clock.
const MAX_SECONDS: f64 = 366.0 * 24.0 * 3600.0;

/// Checks the layer, and makes its paths absolute. `user_home` is what `~` stands for.
pub(super) fn prepare(layer: &mut Layer, user_home: Option<&Path>) -> Result<()> {
    let Layer { value, places, folder } = layer;
    let top = Key::default();
    super::shape::check_json(value).map_err(|excess| places.of(&top).invalid(&top, excess))?;
    walk(Schema::root(), &top, value, &mut |schema, key, value| {
        let invalid = |message| places.of(key).invalid(key, message);
        check(schema, value).map_err(invalid)?;
        let mut names = value.as_object().into_iter().flat_map(|table| table.keys());
        if let Some(name) = names.find(|name| schema.child(name).is_none()) {
            let (key, message) =
                (key.child(name), format!("is not a setting. {}", schema.advice(name)));
            return Err(places.of(&key).error(ErrorKind::UnknownKey, message).about(&key));
        }
        if let Some(address) =
            value.as_str().filter(|it| key.0 == ["repo"] && GitAddress::is_meant(it))
        {
            GitAddress::parse(address).map_err(|fault| invalid(fault.into()))?;
        } else if let Some(start) =
            value.as_str().filter(|it| is_required_repo(key) && !it.starts_with(['/', '~']))
        {
            // Taken for a folder, `HOST/PATH` would cover no run, and nobody would be told.
            if !(GitAddress::is_meant(start) && GitAddress::is_prefix(start)) {
                let forms = "https://HOST, https://HOST/PATH, /FOLDER or ~/FOLDER";
                return Err(invalid(format!("must be like {forms}")));
            }
        } else if schema.has("x-path") {
            anchor(value, folder, user_home).map_err(invalid)?;
        }
        Ok(())
    })
}

fn is_required_repo(key: &Key) -> bool {
    matches!(key.0.as_slice(), [_, list, _, name] if list == "require" && name == "repo")
}

fn check(schema: Schema, value: &Value) -> Result<(), String> {
    let amount = quantity(schema, value);
    if !schema.admits_type_of(value) || (schema.has("x-unit") && amount.is_none()) {
        return Err(format!("must be {}", schema.expected()));
    }
    let variants = schema.variants();
    if let Some(text) =
        value.as_str().filter(|text| !variants.is_empty() && !variants.contains(text))
    {
        let near = nearest(text, variants).map(|near| format!(". Did you mean `{near}`?"));
        let (text, expected) = (one_line(text, 40), schema.expected());
        return Err(format!("is `{text}`, and must be {expected}{}", near.unwrap_or_default()));
    }
    if let Some(amount) = amount {
        check_range(schema, value, amount)?;
    }
    if value.as_str().is_some_and(|text| text.contains('\0')) {
        return Err("holds a NUL character. Remove it".into());
    }
    if schema.has("x-variable") && !names_only_variables(value) {
        // The value is not quoted: it may be the secret itself.
        let advice = "Put the value in a variable, and give its name without `$`";
        return Err(format!("takes only names of variables, such as API_KEY. {advice}"));
    }
    if schema.has("x-hosts") {
        let hosts: Vec<String> = strings(value).into_iter().map(str::to_owned).collect();
        NetworkPolicy::new(&hosts, &donegate_ecosystems::host_groups())
            .map_err(|error| error.to_string())?;
    }
    if schema.has("x-glob") {
        strings(value).into_iter().try_for_each(check_glob)?;
    }
    Ok(())
}

fn names_only_variables(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(names_only_variables),
        Value::Object(table) => table.values().all(names_only_variables),
        Value::String(name) => {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        }
        _ => true,
    }
}

fn check_range(schema: Schema, value: &Value, amount: f64) -> Result<(), String> {
    let unitless = value.as_str().is_some_and(|text| !text.contains(char::is_alphabetic));
    let most = if schema.mark("format") == "uint32" {
        Some(u32::MAX.into())
    } else {
        schema.mark("maximum").as_f64()
    };
    match (schema.mark("minimum").as_f64(), most) {
        _ if schema.has("x-positive") && amount <= 0.0 => Err("must be above zero".into()),
        _ if unitless && amount > 0.0 => Err(format!("must be {}", schema.expected())),
        _ if schema.mark("x-unit") == "time" && amount > MAX_SECONDS => {
            Err("must be a year at most".into())
        }
        (Some(least), _) if amount < least => Err(format!("must be at least {least}")),
        (_, Some(most)) if amount > most => Err(format!("must be at most {most}")),
        _ => Ok(()),
    }
}

/// Also refuses globs that compile but could never match what their writer meant.
fn check_glob(glob: &str) -> Result<(), String> {
    let windows = |rest: &str| {
        rest.is_empty() || rest.starts_with(|c: char| c.is_alphanumeric() || "*._".contains(c))
    };
    let advice = if glob.starts_with("~/") || glob.split('/').any(|name| name == "..") {
        "leads outside the repository. Write it relative to the repository".into()
    } else if glob.starts_with('!') {
        "is an exception, and globs have none. List only what should match".into()
    } else if glob.split('\\').skip(1).any(windows) {
        "has a backslash. Separate folders with `/`".into()
    } else if glob.is_empty() || glob.trim() != glob {
        "is empty or has a space at its edge. Remove that".into()
    } else if let Err(error) = Globs::new(&[glob.into()]) {
        format!("is not a glob: {}. Write it like `tests/**`", error.kind())
    } else {
        return Ok(());
    };
    Err(format!("holds `{}`, which {advice}", one_line(glob, 80)))
}

fn anchor(value: &mut Value, folder: &Path, user_home: Option<&Path>) -> Result<(), String> {
    match value {
        Value::Array(items) => {
            items.iter_mut().try_for_each(|item| anchor(item, folder, user_home))
        }
        Value::String(text) if text.is_empty() => Err("is empty. Give a path".into()),
        Value::String(text) => {
            let path = match (Path::new(text).strip_prefix("~"), user_home) {
                (Ok(rest), Some(home)) => home.join(rest),
                (Ok(_), None) => {
                    return Err("starts with `~`, but HOME is not set. Write the whole path".into());
                }
                (Err(_), _) => folder.join(&text),
            };
            let path = without_dots(&path).into_os_string().into_string();
            *text =
                path.map_err(|_| "lies in a folder whose name is not UTF-8. Rename the folder")?;
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Resolves `..` as the kernel would, and keeps later links: a folder is shown under the name
/// that the user wrote.
fn without_dots(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        clean.push(component);
        if component == Component::ParentDir {
            clean = clean.canonicalize().unwrap_or(clean);
        }
    }
    clean
}
