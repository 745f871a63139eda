//! Validation that needs every layer merged, and filling in the defaults of models.

use std::convert::Infallible;

use donegate_core::policy::{CommandPolicy, ToolPolicy};
use donegate_core::settings::{
    ActionSettings, Level, McpSettings, ModelSettings, SandboxSettings, Settings,
};
use donegate_core::text::one_line;
use donegate_model::{base_url, makers_api, usual_key_variable};

use super::error::{Key, Result, SettingsError, nearest, quoted};
use super::schema::{Schema, strings, walk};
use super::stack::{Stack, needs_trust};
use super::{Env, presets};

/// The goal and the criteria are in every request and survive every compaction.
const MAX_GOAL_BYTES: usize = 64 * 1024;
/// Leaves most of the 64 characters of a tool's name to the tool.
const MAX_SERVER_NAME: usize = 24;

pub(super) fn finish(mut stack: Stack, env: &Env) -> Result<Settings> {
    let mut settings = stack.settings()?;
    let size = settings.goal.len() + settings.criteria.iter().map(String::len).sum::<usize>();
    if size > MAX_GOAL_BYTES {
        let key = if settings.goal.len() > size / 2 { "goal" } else { "criteria" };
        let message = format!(
            "is too long: the goal and criteria have {size} bytes, and the limit is 64 KiB. \
             Put the details in a file in the repository, and name that file"
        );
        return Err(stack.invalid(&Key::of(key), message));
    }
    if settings.agent.instructions.len() > MAX_GOAL_BYTES {
        let message = "is over the limit of 64 KiB. Move the details to a skill";
        return Err(stack.invalid(&Key::of("agent.instructions"), message));
    }
    for (tag, share) in &settings.gate.min_success_by_tag {
        if !(0.0..=1.0).contains(share) {
            let key = Key::of("gate.min_success_by_tag").child(tag);
            return Err(stack.invalid(&key, "must be from 0 to 1"));
        }
    }
    CommandPolicy::new(&settings.policy).map_err(|error| {
        stack.invalid(&Key::of("policy.rules").child(error.index), format!("is not valid: {error}"))
    })?;
    ToolPolicy::new(&settings.policy).map_err(|error| {
        let key = Key::of("policy.tools").child(error.glob().unwrap_or_default());
        stack.invalid(&key, format!("is not a glob: {}. Write it like `db_*`", error.kind()))
    })?;
    check_isolation(&stack, &settings)?;
    check_services(&stack, &settings)?;
    settings.mcp.iter().try_for_each(|(name, server)| check_server(&stack, name, server))?;
    super::actions::check(&stack, &settings)?;
    for (name, model) in &mut settings.models {
        if model.name.is_empty() {
            model.name.clone_from(name);
        }
        let usual_key = usual_key_variable(makers_api(&model.name));
        let has_no_api = stack.value["models"][name]["api"].is_null();
        if has_no_api && model.base_url.is_none() && settings.credentials.contains_key(usual_key) {
            model.api_key_env.get_or_insert_with(|| usual_key.into());
        }
        if has_no_api {
            donegate_model::choose_api(model, env);
        }
    }
    check_credentials(&stack, &settings)?;
    presets::complete(&mut stack, &mut settings, env)?;
    for (key, name) in models_in_use(&mut stack.value) {
        complete_model(&stack, &mut settings, &key, &name, env)?;
    }
    Ok(settings)
}

/// Each name of a model, with the key that holds it.
pub(super) fn models_in_use(settings: &mut serde_json::Value) -> Vec<(Key, String)> {
    let mut named = Vec::new();
    let Ok(()) =
        walk::<Infallible>(Schema::root(), &Key::default(), settings, &mut |schema, key, value| {
            if schema.has("x-model") {
                named.extend(strings(value).into_iter().map(|name| (key.clone(), name.to_owned())));
            }
            Ok(())
        });
    named
}

fn check_services(stack: &Stack, settings: &Settings) -> Result<()> {
    let mut ports = Vec::new();
    for (name, service) in &settings.services {
        let is_word = |text: &String| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        let port = donegate_ecosystems::Service::port_of(service);
        let message = match service {
            _ if settings.sandbox.isolation == Level::Landlock => {
                "needs a network of its own, which Landlock alone does not give. Choose another `sandbox.isolation`"
            }
            _ if service.preset.is_some() == service.command.is_some() => {
                "needs either `preset` or `command`"
            }
            _ if service.command.is_some() && service.ready.is_none() => {
                "needs `ready`: a command that exits with 0 once the server answers"
            }
            _ if ![name].into_iter().chain(&service.user).chain(&service.database).all(is_word) => {
                "may have only ASCII letters, digits, `_` and `-` in its name, `user` and `database`"
            }
            _ if port.is_some_and(|port| port < 1024 || ports.contains(&port)) => {
                "needs a `port` of its own, from 1024 up"
            }
            _ => {
                ports.extend(port);
                continue;
            }
        };
        return Err(stack.invalid(&Key::of("services").child(name), message));
    }
    Ok(())
}

fn check_credentials(stack: &Stack, settings: &Settings) -> Result<()> {
    for name in settings.credentials.keys() {
        let message =
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                "must have the name of a variable, such as API_KEY"
            } else if settings.sandbox.pass_env.contains(name) {
                "never enters the sandbox. Take it out of `sandbox.pass_env`"
            } else {
                continue;
            };
        return Err(stack.invalid(&Key::of("credentials").child(name), message));
    }
    for (action, ActionSettings { credentials, .. }) in &settings.actions {
        if let Some(name) = credentials.iter().find(|it| !settings.credentials.contains_key(*it)) {
            let message = format!(
                "names `{name}`, which nothing mints. Add [credentials.{name}] with its `command`"
            );
            let key = Key::of("actions").child(action).child("credentials");
            return Err(stack.invalid(&key, message));
        }
    }
    Ok(())
}

/// An image or a runtime that is named and not used would be less isolation than was meant.
fn check_isolation(stack: &Stack, settings: &Settings) -> Result<()> {
    let SandboxSettings { isolation, image, runtime, .. } = &settings.sandbox;
    for (key, name) in [("sandbox.image", image), ("sandbox.runtime", runtime)] {
        let Some(name) = name else { continue };
        let message = if !isolation.has_image() {
            "has no effect without a container. Set `sandbox.isolation` to `podman` or `docker`"
        } else if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control()) {
            "is not a name. Write one word, as the engine takes it"
        } else {
            continue;
        };
        return Err(stack.invalid(&Key::of(key), message));
    }
    if isolation.has_image() && image.is_none() {
        let message = "needs an image. Set `sandbox.image` to one that is on this machine";
        return Err(stack.invalid(&Key::of("sandbox.isolation"), message));
    }
    Ok(())
}

fn check_server(stack: &Stack, name: &str, server: &McpSettings) -> Result<()> {
    let key = Key::of("mcp").child(name);
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    if name.len() > MAX_SERVER_NAME || !name.split(['_', '-']).all(is_word) {
        let message = format!(
            "cannot start the name of a tool. Use up to {MAX_SERVER_NAME} ASCII letters and digits, \
             with single hyphens or underscores between them"
        );
        return Err(stack.invalid(&key, message));
    }
    let for_program =
        server.folder.is_some() || !server.env.is_empty() || !server.pass_env.is_empty();
    let for_address = !server.headers.is_empty()
        || !server.headers_env.is_empty()
        || server.proxy.is_some()
        || server.ca_file.is_some();
    let message = match (&server.command, &server.url) {
        (Some(_), Some(_)) | (None, None) => "needs either a `command` or a `url`. Set one of them",
        (Some(_), None) if for_address => {
            "has a `command`, and headers, a proxy or a CA file are only for a `url`. Use `env` or `pass_env`"
        }
        (None, Some(_)) if for_program => {
            "has a `url`, and a folder or variables are only for a `command`. Use `headers` or `headers_env`"
        }
        _ => return Ok(()),
    };
    Err(stack.invalid(&key, message))
}

fn complete_model(
    stack: &Stack,
    settings: &mut Settings,
    key: &Key,
    name: &str,
    env: &Env,
) -> Result<()> {
    if !settings.models.contains_key(name) {
        // A typo in the name of a local model must not send the repository to a vendor.
        let near = nearest(name, settings.models.keys().map(String::as_str));
        let near = near.and_then(|near| settings.models.get(near));
        let implied = donegate_model::implied(name, env).filter(|model| {
            near.is_none_or(|near| base_url(near) == base_url(model)) || is_listed(model.clone())
        });
        let implied = implied.ok_or_else(|| unknown_model(stack, settings, key, name))?;
        if stack.untrusted.contains(key) {
            let limit = "may choose only a model that you have defined";
            return Err(needs_trust(&stack.places.of(key), key, limit));
        }
        settings.models.insert(name.into(), implied);
    }
    let Some(model) = settings.models.get_mut(name) else { return Ok(()) };
    donegate_model::follow_variables(model, env);
    donegate_model::complete_settings(model);
    if settings.budget.cost_usd.is_some() && model.price.is_none() {
        let message = format!(
            "cannot be kept, since the price of `{name}` is unknown. Add `price = {{ input = 3.0, output = 15.0 }}` \
             (US dollars per million tokens) under [{}], or remove the cost budget",
            Key::of("models").child(name)
        );
        return Err(stack.invalid(&Key::of("budget.cost_usd"), message));
    }
    Ok(())
}

fn is_listed(mut model: ModelSettings) -> bool {
    donegate_model::complete_settings(&mut model);
    model.price.is_some_and(|price| !price.estimated)
}

fn unknown_model(stack: &Stack, settings: &Settings, key: &Key, name: &str) -> SettingsError {
    let defined = || settings.models.keys().map(String::as_str);
    let existing = match nearest(name, defined()) {
        Some(near) => format!("Did you mean `{near}`? The models are {}", quoted(defined())),
        None if settings.models.is_empty() => "No model is defined".into(),
        None => format!("The models are {}", quoted(defined())),
    };
    let (name, variable) = (one_line(name, 80), usual_key_variable(makers_api(name)));
    let message = format!(
        "names the unknown model `{name}`. If it is a vendor's, set {variable}. {existing}; to \
         define one, add [{}] with its `api` and `base_url` to your config.toml",
        Key::of("models").child(&name)
    );
    stack.invalid(key, message)
}
