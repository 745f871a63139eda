use donegate_core::settings::Price;

use super::*;

fn completed(settings: Value) -> ModelSettings {
    let mut settings = serde_json::from_value(settings).unwrap();
    complete_settings(&mut settings);
    settings
}

#[test]
fn a_bare_name_goes_to_the_vendor_whose_key_is_set() {
    let route = |name: &str, variables: &[(&str, &str)]| {
        implied(name, &env_of(variables)).map(|model| (model.api, model.api_key_env))
    };
    let (anthropic, openai) = (("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", KEY));
    let through = |api, (variable, _): (&str, &str)| Some((api, Some(variable.to_owned())));
    assert_eq!(route("claude-x", &[anthropic, openai]), through(Api::Anthropic, anthropic));
    assert_eq!(route("gpt-x", &[anthropic, openai]), through(Api::OpenaiResponses, openai));
    assert_eq!(route("claude-x", &[openai]), None);
    assert_eq!(route("gemini-x", &[openai]), None);
    assert_eq!(route("gpt-x", &[("OPENAI_API_KEY", " ")]), None);
    let gateway = ("OPENAI_BASE_URL", "http://127.0.0.1:1/v1");
    assert_eq!(route("claude-x", &[openai, gateway]), through(Api::OpenaiChat, openai));
    assert_eq!(route("smol", &[gateway]), Some((Api::OpenaiChat, None)));
}

#[test]
fn known_models_get_their_window_and_price() {
    let haiku = completed(json!({"api": "anthropic", "name": "claude-haiku-4-5"}));
    let price = Price {
        input: 1.0,
        output: 5.0,
        cache_read: Some(0.1),
        cache_write: Some(1.25),
        cache_write_long: None,
        long: None,
        estimated: false,
    };
    assert_eq!((haiku.context_window, haiku.price), (Some(200_000), Some(price)));

    let behind_gateway = completed(json!({"name": "gpt-4o", "base_url": "http://127.0.0.1:1/v1"}));
    assert_eq!((behind_gateway.window(), behind_gateway.price.unwrap().input), (128_000, 2.5));
    assert_eq!(behind_gateway.api_key_env, None);

    let own = completed(
        json!({"name": "gpt-4o", "context_window": 9, "price": {"input": 0, "output": 0}}),
    );
    assert_eq!((own.window(), own.price.unwrap().input), (9, 0.0));
}

#[test]
fn an_unknown_or_self_hosted_model_has_no_price() {
    for (name, base_url) in [
        ("gpt-j-6b", "http://127.0.0.1:1/v1"),
        ("gpt-oss-20b", "http://127.0.0.1:1/v1"),
        ("deepseek-chat", "https://models.invalid/v1"),
    ] {
        assert_eq!(completed(json!({"name": name, "base_url": base_url})).price, None, "{name}");
    }
}

#[test]
fn a_long_request_pays_the_vendors_surcharge() {
    let price =
        completed(json!({"name": "gemini-2.5-pro", "base_url": "http://127.0.0.1:1"})).price;
    let cost = |input| price.unwrap().of(Tokens { input, ..Tokens::default() });
    assert_eq!((cost(200_000), cost(400_000)), (0.25, 1.0));
}

#[test]
fn a_newer_model_gets_its_familys_window_and_a_price_above_its_familys() {
    let of = |name: &str| completed(json!({"name": name, "base_url": "http://127.0.0.1:1/v1"}));
    for (name, listed) in [
        ("claude-sonnet-9-9", "claude-sonnet-5-5"),
        ("us.anthropic.Claude-Opus-9-20290101-v1:0", "claude-opus-5-5"),
        ("claude-unheard-of", "claude-fable-5-1"),
        ("openai/gpt-9.9-sol-2029-01-01", "gpt-6.1-sol"),
        ("gpt-9.9-unheard-of", "gpt-6-astra"),
        ("gemini-9-flash-lite-preview", "gemini-3.5-flash-lite"),
    ] {
        let (new, known) = (of(name), of(listed));
        assert_eq!(new.context_window, known.context_window, "{name}");
        let (new, known) = (new.price.unwrap(), known.price.unwrap());
        assert!(new.estimated && !known.estimated, "{name}");
        assert_eq!((new.input, new.output), (2.0 * known.input, 2.0 * known.output), "{name}");
    }
    let without_window = of("gemini-3.1-pro-preview");
    assert!(without_window.window() >= 1_000_000 && !without_window.price.unwrap().estimated);
    assert!(completed(json!({"name": "sold-by-openai"})).price.unwrap().estimated);
}

#[test]
fn a_table_without_an_api_follows_its_name_and_address() {
    let (gateway, compatible) = ("http://127.0.0.1:1", "http://127.0.0.1:1/v1/");
    let env = env_of(&[("ANTHROPIC_BASE_URL", gateway), ("OPENAI_API_KEY", KEY)]);
    let resolved = |table: Value| {
        let mut model = serde_json::from_value(table).unwrap();
        choose_api(&mut model, &env);
        complete_settings(&mut model);
        model
    };
    let (anthropic, google) =
        ("https://api.anthropic.com", "https://generativelanguage.googleapis.com");
    for (table, api, url) in [
        (json!({"name": "claude-x"}), Api::Anthropic, gateway),
        (json!({"name": "claude-x", "api_key_env": "MINE"}), Api::Anthropic, anthropic),
        (json!({"name": "x", "base_url": anthropic}), Api::Anthropic, anthropic),
        (json!({"name": "gemini-x", "api_key_env": "MINE"}), Api::Gemini, google),
        (json!({"name": "gpt-4o"}), Api::OpenaiResponses, "https://api.openai.com/v1"),
        (json!({"name": "gpt-5.6-sol", "base_url": gateway}), Api::OpenaiResponses, gateway),
        (json!({"name": "gpt-5.5", "base_url": gateway}), Api::OpenaiChat, gateway),
        (json!({"name": "gpt-35-turbo", "base_url": gateway}), Api::OpenaiChat, gateway),
        (json!({"name": "openai/gpt-6-sol", "base_url": gateway}), Api::OpenaiChat, gateway),
        (json!({"name": "claude-x", "base_url": gateway}), Api::Anthropic, gateway),
        (json!({"name": "claude-x", "base_url": compatible}), Api::OpenaiChat, compatible),
    ] {
        let model = resolved(table.clone());
        assert_eq!((model.api, model.base_url.as_deref()), (api, Some(url)), "{table}");
    }
    let deployment = format!("{gateway}/openai/deployments/main?api-version=2024-10-21");
    let azure = resolved(json!({"name": "gpt-6-sol", "base_url": deployment}));
    assert_eq!(azure.base_url, Some(format!("{gateway}/openai/v1")));
    assert_eq!((&*azure.name, azure.price.unwrap().input), ("main", 2.0));
}

#[test]
fn a_write_to_the_cache_for_an_hour_costs_more() {
    let price = completed(json!({"api": "anthropic", "name": "claude-haiku-4-5"})).price.unwrap();
    let written = Tokens { cache_write: 1_000_000, ..Tokens::default() };
    let cost = |cache_write_long| price.of(Tokens { cache_write_long, ..written });
    assert_eq!([0, 500_000, 1_000_000].map(cost), [1.25, 1.625, 2.0]);
}
