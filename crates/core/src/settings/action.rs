use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use globset::Glob;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::CommandLine;

/// Arguments are logged as JSON within an event, and a reader of JSON gives up at 128 levels.
const DEEPEST_ARGUMENTS: usize = 64;

/// Something that the model may ask to have done outside the sandbox, by the user's own commands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionSettings {
    /// Tells the model what the action does.
    pub description: String,
    /// A JSON Schema of the arguments. Without one the action takes none.
    #[serde(default)]
    pub arguments: Option<BTreeMap<String, Value>>,
    /// Prints what the commit would do, and changes nothing.
    pub preview: CommandLine,
    /// Does it.
    pub commit: CommandLine,
    /// Asks the real system. Exit 0: the effect is there; 1: it is not; other: unknown.
    pub verify: CommandLine,
    /// Cleans up after a commit that failed.
    #[serde(default)]
    pub compensate: Option<CommandLine>,
    /// Whether a commit that was cut off and left no effect may be repeated without a person.
    #[serde(default)]
    pub idempotent: bool,
    /// Whether the tree must pass verification first.
    #[serde(default)]
    pub requires_verified: bool,
    /// Rules that approve a call with no person. Each gives a glob for every argument of the call.
    #[serde(default)]
    pub auto_approve: Vec<BTreeMap<String, String>>,
    /// Names from `[credentials]`, which its commands get as variables.
    #[serde(default)]
    #[schemars(extend("x-variable" = true))]
    pub credentials: Vec<String>,
    /// The time limit of each of its commands.
    #[serde(default = "default_timeout", with = "humantime_serde")]
    #[schemars(with = "String", extend("x-positive" = true, "x-unit" = "time"))]
    pub timeout: Duration,
    /// Where its commands run. Unless set, the folder of the file that sets `commit`.
    #[serde(default)]
    #[schemars(extend("x-path" = true, "x-folder-of" = "commit"))]
    pub folder: Option<PathBuf>,
}

fn default_timeout() -> Duration {
    Duration::from_mins(10)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl ActionSettings {
    /// As the model gets it. Arguments that it does not name are refused unless it says otherwise.
    pub fn schema(&self) -> Value {
        let mut schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
        self.arguments.iter().flatten().for_each(|(key, value)| schema[key] = value.clone());
        schema
    }

    /// Whether [`Self::schema`] is one that every model API takes for a tool.
    pub fn check_schema(&self) -> Result<(), String> {
        let schema = self.schema();
        jsonschema::validator_for(&schema).map_err(|error| error.to_string())?;
        let is_argument = |(_, value): &(&String, &Value)| value["type"].is_string();
        let is_keyword = |name: &str| name == "properties" || name.ends_with("Properties");
        let mut given = self.arguments.iter().flatten();
        if let Some((name, _)) = given.find(|entry| is_argument(entry) && !is_keyword(entry.0)) {
            return Err(format!("`{name}` belongs under `properties`"));
        } else if schema["type"] != "object" {
            return Err("its `type` must be \"object\"".into());
        }
        Ok(())
    }

    pub fn check(&self, arguments: &Value) -> Result<(), String> {
        if depth(arguments) > DEEPEST_ARGUMENTS {
            return Err(format!("they nest over {DEEPEST_ARGUMENTS} deep. Send flatter ones"));
        }
        let validator = jsonschema::validator_for(&self.schema()).map_err(|it| it.to_string())?;
        validator.validate(arguments).map_err(|error| error.to_string())
    }

    pub(crate) fn approves(&self, arguments: &Value) -> bool {
        let Some(given) = arguments.as_object() else { return false };
        let fits = |glob: &String, value: &Value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            // Or `docs/*` would approve `docs/../secrets`.
            let climbs = text.split('/').any(|name| name == "..") && text != *glob;
            !climbs && Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(text))
        };
        self.auto_approve.iter().any(|rule| {
            rule.len() == given.len()
                && rule.iter().all(|(name, glob)| given.get(name).is_some_and(|it| fits(glob, it)))
        })
    }
}

/// How a run waits for people.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalSettings {
    /// Runs outside the sandbox when a request opens, and gets it as JSON on standard input.
    pub notify: Option<CommandLine>,
    /// Where `notify` runs. Unless set, the folder of the file that sets it.
    #[schemars(extend("x-path" = true, "x-folder-of" = "notify"))]
    pub folder: Option<PathBuf>,
    /// A request that nobody answers in this time is denied.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>", extend("x-positive" = true, "x-unit" = "time"))]
    pub expire_after: Option<Duration>,
    /// On a server, whoever submitted a run may not approve its requests.
    #[schemars(extend("x-safe" = "stricter"))]
    pub forbid_own: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_too_deep_to_read_back_from_the_log_are_refused() {
        let action = json!({
            "description": "", "preview": "true", "commit": "true", "verify": "true",
            "arguments": {"properties": {"body": {}}},
        });
        let action: ActionSettings = serde_json::from_value(action).unwrap();
        let nested = |levels| json!({"body": (1..levels).fold(json!(0), |it, _| json!([it]))});
        assert_eq!(action.check(&nested(DEEPEST_ARGUMENTS)), Ok(()));
        assert!(action.check(&nested(DEEPEST_ARGUMENTS + 1)).unwrap_err().contains("over 64 deep"));
    }
}
