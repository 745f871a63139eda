//! The offline catalog: vendors' endpoints and variables, and models' context windows and prices.

mod prices;
mod vendor_model;

use donegate_core::settings::{Api, ModelSettings};
use donegate_host::environment::{Environment, variable};
use donegate_host::http;

use prices::{Listing, SimilarModels};
pub(crate) use vendor_model::VendorModel;

struct Vendor {
    base_url: &'static str,
    key_variable: &'static str,
    url_variable: &'static str,
}

const ANTHROPIC: Vendor = Vendor {
    base_url: "https://api.anthropic.com",
    key_variable: "ANTHROPIC_API_KEY",
    url_variable: "ANTHROPIC_BASE_URL",
};

const OPENAI: Vendor = Vendor {
    base_url: "https://api.openai.com/v1",
    key_variable: "OPENAI_API_KEY",
    url_variable: "OPENAI_BASE_URL",
};

const GOOGLE: Vendor = Vendor {
    base_url: "https://generativelanguage.googleapis.com",
    key_variable: "GEMINI_API_KEY",
    url_variable: "GOOGLE_GEMINI_BASE_URL",
};

pub fn usual_key_variable(api: Api) -> &'static str {
    vendor(api).key_variable
}

/// Whether the API key of the vendor that makes this model is set.
pub fn has_vendors_key(name: &str, env: &Environment) -> bool {
    variable(env, usual_key_variable(makers_api(name))).is_some()
}

pub fn makers_api(name: &str) -> Api {
    match name.to_lowercase() {
        name if name.starts_with("claude") => Api::Anthropic,
        name if name.starts_with("gemini") => Api::Gemini,
        _ => Api::OpenaiChat,
    }
}

fn vendor(api: Api) -> &'static Vendor {
    match api {
        Api::Anthropic => &ANTHROPIC,
        Api::Gemini => &GOOGLE,
        Api::OpenaiChat | Api::OpenaiResponses => &OPENAI,
    }
}

/// The settings that a bare model name stands for, given the vendors' usual variables.
pub fn implied(name: &str, env: &Environment) -> Option<ModelSettings> {
    let mut model = by_variables(name, env)?;
    prefer_responses(&mut model);
    Some(model)
}

fn by_variables(name: &str, env: &Environment) -> Option<ModelSettings> {
    let maker = makers_api(name);
    let through = |api: Api| {
        let mut model = ModelSettings { api, name: name.to_owned(), ..ModelSettings::default() };
        follow_variables(&mut model, env);
        // A vendor's own endpoint serves only its own models; a gateway may serve any.
        let is_served = model.base_url.is_some() || (model.api_key_env.is_some() && api == maker);
        is_served.then_some(model)
    };
    let choices = [maker, Api::OpenaiChat, Api::Anthropic].into_iter().filter_map(through);
    choices.min_by_key(|it| it.api_key_env.is_none() && it.api != Api::Gemini)
}

/// Sets the API of a `[models]` entry that names none, from its URL or else its model name.
pub fn choose_api(model: &mut ModelSettings, env: &Environment) {
    model.api = if model.base_url.is_some() {
        api_at_address(model)
    } else {
        let bare = by_variables(&model.name, env).filter(|bare| !has_own_key(model, bare.api));
        bare.map_or(makers_api(&model.name), |bare| bare.api)
    };
    follow_variables(model, env);
    prefer_responses(model);
}

fn api_at_address(model: &ModelSettings) -> Api {
    // By convention, only the URL of an OpenAI-compatible server ends like this.
    const COMPATIBLE: [&str; 3] = ["/v1", "/openai", "/chat/completions"];
    let is_own = |api| is_vendors_own(&ModelSettings { api, ..model.clone() });
    let is_compatible = http::http_url(base_url(model)).is_some_and(|url| {
        COMPATIBLE.iter().any(|it| url.path().trim_end_matches('/').ends_with(it))
    });
    if is_own(Api::Gemini) {
        Api::Gemini
    } else if is_own(Api::Anthropic)
        || (makers_api(&model.name) == Api::Anthropic && !is_compatible)
    {
        Api::Anthropic
    } else {
        Api::OpenaiChat
    }
}

/// Takes a missing URL and key from the vendor's usual variables. A model with a key of its own is
/// left alone: that key is meant for the vendor, and must not go to a gateway.
pub fn follow_variables(model: &mut ModelSettings, env: &Environment) {
    let Vendor { key_variable, url_variable, .. } = vendor(model.api);
    if model.base_url.is_none() && !has_own_key(model, model.api) {
        model.base_url = variable(env, url_variable).map(str::to_owned);
        if variable(env, key_variable).is_some() {
            model.api_key_env = Some((*key_variable).to_owned());
        }
    }
}

fn has_own_key(model: &ModelSettings, api: Api) -> bool {
    model.api_key_env.as_deref().is_some_and(|name| name != usual_key_variable(api))
        || !model.headers_env.is_empty()
}

/// Only Responses carries reasoning from turn to turn, but few other servers have it.
fn prefer_responses(model: &mut ModelSettings) {
    // A router, whose model names have a `vendor/` prefix, translates Chat Completions itself.
    let needs_it = !model.name.contains('/')
        && VendorModel::of(&model.name).is_some_and(|it| it.needs_responses());
    if model.api != Api::OpenaiChat || !(needs_it || is_vendors_own(model)) {
        return;
    }
    model.api = Api::OpenaiResponses;
    // Azure has no Responses below a deployment, and takes the deployment's name as the model's.
    let Some((origin, rest)) = base_url(model).split_once("/openai/deployments/") else { return };
    let base_url = format!("{origin}/openai/v1");
    let deployment = rest.split(['/', '?']).next().unwrap_or_default().to_owned();
    complete_settings(model);
    (model.base_url, model.name) = (Some(base_url), deployment);
}

/// Fills in the URL, key variable, context window and price where they are known. The last two are
/// estimated for a vendor's model that the price table lacks.
pub fn complete_settings(model: &mut ModelSettings) {
    model.api_key_env = key_variable(model).map(str::to_owned);
    let base_url = base_url(model).to_owned();
    // The price table takes tens of milliseconds to load, and does not cover self-hosted models.
    let is_remote = http::http_url(&base_url).is_some_and(|url| !http::is_loopback(&url));
    let known = VendorModel::of(&model.name);
    if (is_remote || known.is_some()) && (model.context_window.is_none() || model.price.is_none()) {
        let here = Listing { name: &model.name, base_url: Some(&base_url) };
        let at_vendor = Listing::at_vendor(known.as_ref().map_or(&model.name, |it| &it.name));
        let similar = match &known {
            Some(known) => Some(SimilarModels::of(known.api, Some(&known.family))),
            None => is_vendors_own(model).then(|| SimilarModels::of(model.api, None)),
        };
        model.context_window = (model.context_window.or_else(|| here.window()))
            .or_else(|| at_vendor.window())
            .or_else(|| similar.as_ref()?.window());
        model.price = (model.price.or_else(|| here.price()))
            .or_else(|| known.as_ref().and_then(|_| at_vendor.price()))
            .or_else(|| similar.as_ref()?.price());
    }
    model.base_url = Some(base_url);
}

pub fn base_url(model: &ModelSettings) -> &str {
    model.base_url.as_deref().unwrap_or(vendor(model.api).base_url)
}

/// Unless the settings name it, a vendor's key is sent only to that vendor's own endpoint.
pub(crate) fn key_variable(model: &ModelSettings) -> Option<&str> {
    let usual = || is_vendors_own(model).then_some(vendor(model.api).key_variable);
    model.api_key_env.as_deref().or_else(usual)
}

pub(crate) fn is_vendors_own(model: &ModelSettings) -> bool {
    let origin = |url| http::http_url(url).map(|url| url.origin());
    origin(base_url(model)) == origin(vendor(model.api).base_url)
}

pub(crate) fn is_served_by(model: &ModelSettings, domain: &str) -> bool {
    let url = http::http_url(base_url(model));
    let rest = url.as_ref().and_then(|url| url.host_str()?.strip_suffix(domain));
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

pub(crate) fn is_azure(model: &ModelSettings) -> bool {
    ["openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"]
        .iter()
        .any(|domain| is_served_by(model, domain))
}
