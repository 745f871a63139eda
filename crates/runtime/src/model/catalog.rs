//! What is known of vendors and their models without asking them.

use donegate_core::settings::{Api, ModelSettings, Price, Surcharge};
use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use super::{Env, http, variable};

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

pub(crate) fn usual_key_variable(api: Api) -> &'static str {
    vendor(api).key_variable
}

/// Whether the key is set of the vendor that makes the model of this name.
pub(crate) fn has_vendors_key(name: &str, env: &Env) -> bool {
    variable(env, usual_key_variable(makers_api(name))).is_some()
}

pub(crate) fn makers_api(name: &str) -> Api {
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
pub(crate) fn implied(name: &str, env: &Env) -> Option<ModelSettings> {
    let through = |api: Api, is_own_model: bool| {
        let Vendor { key_variable, url_variable, .. } = vendor(api);
        let has_key = variable(env, key_variable).is_some();
        let base_url = variable(env, url_variable);
        // A vendor's own endpoint serves only its own models; a gateway may serve any.
        (base_url.is_some() || (has_key && is_own_model)).then(|| ModelSettings {
            api,
            name: name.to_owned(),
            base_url: base_url.map(str::to_owned),
            api_key_env: has_key.then(|| (*key_variable).to_owned()),
            ..ModelSettings::default()
        })
    };
    if let Some(model) = through(Api::Gemini, true).filter(|_| makers_api(name) == Api::Gemini) {
        return Some(model);
    }
    let is_claude = makers_api(name) == Api::Anthropic;
    let mut choices = [through(Api::Anthropic, is_claude), through(Api::OpenaiChat, !is_claude)];
    if !is_claude {
        choices.reverse();
    }
    let mut model =
        choices.into_iter().flatten().min_by_key(|model| model.api_key_env.is_none())?;
    // Only Responses carries reasoning from turn to turn, but few other servers have it.
    if model.api == Api::OpenaiChat && is_vendors_own(&model) {
        model.api = Api::OpenaiResponses;
    }
    Some(model)
}

/// Fills the endpoint, the key's variable, the window and the price where they are known.
pub(crate) fn complete_settings(model: &mut ModelSettings) {
    model.api_key_env = key_variable(model).map(str::to_owned);
    let base_url = base_url(model).to_owned();
    // The table takes tens of milliseconds to load, and says nothing about a model served here.
    let is_remote = http::http_url(&base_url).is_some_and(|url| !http::is_loopback(&url));
    let is_sold = is_only_sold(&model.name);
    if (is_remote || is_sold) && (model.context_window.is_none() || model.price.is_none()) {
        let here = Listing { name: &model.name, base_url: Some(&base_url) };
        let anywhere = Listing { base_url: None, ..here };
        model.context_window =
            model.context_window.or_else(|| here.window()).or_else(|| anywhere.window());
        let list_price = || is_sold.then(|| anywhere.price()).flatten();
        model.price = model.price.or_else(|| here.price()).or_else(list_price);
    }
    model.base_url = Some(base_url);
}

/// Nobody can host these, so an endpoint that serves one is a gateway to its vendor's bill.
fn is_only_sold(name: &str) -> bool {
    is_openais_own(name) || ["claude-", "gemini-"].iter().any(|family| name.starts_with(family))
}

pub(super) fn is_openais_own(name: &str) -> bool {
    (name.starts_with("gpt-") && !name.starts_with("gpt-oss"))
        || matches!(name.as_bytes(), [b'o', b'1'..=b'9', ..])
}

pub(super) fn base_url(model: &ModelSettings) -> &str {
    model.base_url.as_deref().unwrap_or(vendor(model.api).base_url)
}

/// A vendor's key goes unasked to that vendor alone.
pub(super) fn key_variable(model: &ModelSettings) -> Option<&str> {
    let usual = || is_vendors_own(model).then_some(vendor(model.api).key_variable);
    model.api_key_env.as_deref().or_else(usual)
}

pub(super) fn is_vendors_own(model: &ModelSettings) -> bool {
    let origin = |url| http::http_url(url).map(|url| url.origin());
    origin(base_url(model)) == origin(vendor(model.api).base_url)
}

pub(super) fn is_served_by(model: &ModelSettings, domain: &str) -> bool {
    let url = http::http_url(base_url(model));
    let rest = url.as_ref().and_then(|url| url.host_str()?.strip_suffix(domain));
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

pub(super) fn is_azure(model: &ModelSettings) -> bool {
    ["openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"]
        .iter()
        .any(|domain| is_served_by(model, domain))
}

/// A model in the price table. The table quotes calls and hides its rates, so they are read off
/// quotes.
#[derive(Clone, Copy)]
struct Listing<'a> {
    name: &'a str,
    base_url: Option<&'a str>,
}

impl Listing<'_> {
    const SAMPLE: u64 = 1000;
    const LONGEST_REQUEST: u64 = 4_000_000;

    fn quote(self, input: u64, also: Option<UsageKey>) -> Option<PriceCalculation> {
        let mut usage = Usage::from([(UsageKey::INPUT_TOKENS, input as f64)]);
        usage.extend(also.map(|key| (key, Self::SAMPLE as f64)));
        let mut request = PriceRequest::new(self.name, &usage);
        request.provider_api_url = self.base_url;
        genai_prices::calculate(&request).ok()
    }

    fn window(self) -> Option<u64> {
        let quote = self.quote(Self::SAMPLE, None)?;
        let provider = Calculator::bundled().providers().find(|p| p.id() == quote.provider_id)?;
        provider.models().find(|model| model.id() == quote.model_id)?.context_window()
    }

    /// The input and output rates of a request of this size.
    fn rates(self, input: u64) -> Option<(f64, f64)> {
        let quote = self.quote(input, Some(UsageKey::OUTPUT_TOKENS))?;
        Some((rate(quote.input_price, input), rate(quote.output_price, Self::SAMPLE)))
    }

    fn price(self) -> Option<Price> {
        // A model that is listed without rates is quoted at nothing, which does not make it free.
        let (input, output) = self.rates(Self::SAMPLE).filter(|(i, o)| *i > 0.0 && *o > 0.0)?;
        let cached =
            |key| Some(rate(self.quote(Self::SAMPLE, Some(key))?.input_price, Self::SAMPLE));
        Some(Price {
            input,
            output,
            cache_read: cached(UsageKey::CACHE_READ_TOKENS),
            cache_write: cached(UsageKey::CACHE_WRITE_TOKENS),
            long: self.surcharge((input, output)),
        })
    }

    fn surcharge(self, ordinary: (f64, f64)) -> Option<Surcharge> {
        let (input, output) = self.rates(Self::LONGEST_REQUEST).filter(|long| *long != ordinary)?;
        let (mut above, mut dearer) = (Self::SAMPLE, Self::LONGEST_REQUEST);
        while dearer - above > 1 {
            let middle = above.midpoint(dearer);
            *(if self.rates(middle)? == ordinary { &mut above } else { &mut dearer }) = middle;
        }
        Some(Surcharge {
            above,
            input_factor: input / ordinary.0,
            output_factor: output / ordinary.1,
        })
    }
}

/// Dollars per million tokens, without the noise of the division.
fn rate(dollars: f64, tokens: u64) -> f64 {
    (dollars / tokens as f64 * 1e12).round() / 1e6
}
