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
        long: None,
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
        ("no-such-model", "https://api.openai.com/v1"),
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
