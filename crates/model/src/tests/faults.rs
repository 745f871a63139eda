use std::time::SystemTime;

use FaultKind::{Busy, Cut, OutOfCredit, Overflow, Rejected, Unauthorized};

use super::*;

async fn fault_of(api: Api, turn: Turn) -> ModelFault {
    outcome_of(api, turn).await.reply.unwrap_err()
}

fn refusal(status: u16, error: Value) -> Turn {
    Turn::raw(status, "application/json", json!({ "error": error }))
}

#[tokio::test]
async fn a_status_gives_a_kind_and_costs_nothing() {
    let kinds = [
        (400, Rejected),
        (401, Unauthorized),
        (402, OutOfCredit),
        (403, Unauthorized),
        (404, Rejected),
        (408, Busy),
        (413, Overflow),
        (429, Busy),
        (500, Busy),
        (529, Busy),
    ];
    for api in APIS {
        for (status, kind) in kinds {
            let Outcome { reply, tokens } = outcome_of(api, Turn::status(status)).await;
            assert_eq!((reply.unwrap_err().kind, tokens.total()), (kind, 0), "{api:?} {status}");
        }
    }
}

#[tokio::test]
async fn a_code_or_a_header_outranks_the_status() {
    let spent = json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}});
    let cases = [
        (refusal(429, json!({"type": "insufficient_quota"})), OutOfCredit),
        (refusal(429, spent), OutOfCredit),
        (
            refusal(400, json!({"message": "You have reached your specified API usage limits."})),
            OutOfCredit,
        ),
        (refusal(200, json!({"code": "image_too_large", "message": "No"})), Rejected),
        (refusal(200, json!({"code": "server_is_overloaded", "message": "No"})), Busy),
        (refusal(429, json!({"message": "maximum context length per minute"})), Busy),
        (Turn::status(400).header("x-should-retry", "true"), Busy),
        (Turn::status(500).header("x-should-retry", "false"), Rejected),
        (refusal(200, json!({"code": 402, "message": "No credit"})), OutOfCredit),
        (Turn::events([json!({"type": "error", "error": {"type": "overloaded_error"}})]), Busy),
        (Turn::raw(502, "text/html", "<h1>Bad gateway</h1>"), Busy),
        (Turn::raw(200, "text/html", "<h1>Sign in</h1>"), Rejected),
        (Turn::raw(200, "application/json", "{}"), Cut),
        (Turn::raw(200, "text/event-stream", "data: {oops\n\n"), Cut),
    ];
    for api in APIS {
        for (turn, kind) in cases.clone() {
            assert_eq!(fault_of(api, turn.clone()).await.kind, kind, "{api:?} {turn:?}");
        }
    }
}

#[tokio::test]
async fn the_wait_is_read_in_each_form() {
    let wait = async |turn| fault_of(Api::Anthropic, turn).await.retry_after;
    let after = |value: &str| Turn::status(429).header("Retry-After", value);
    assert_eq!(wait(after("2")).await, Some(Duration::from_secs(2)));
    assert_eq!(
        wait(after("2").header("retry-after-ms", "250")).await,
        Some(Duration::from_millis(250))
    );
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_hours(1));
    assert!((3000..=3600).contains(&wait(after(&date)).await.unwrap().as_secs()));
    let details = json!([{"violations": []}, {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37.5s"}]);
    let gemini = Turn::raw(429, "application/json", json!([{"error": {"details": details}}]));
    assert_eq!(wait(gemini).await, Some(Duration::from_millis(37_500)));
    for nonsense in ["soon", "-1", "NaN", "1e99"] {
        assert_eq!(wait(after(nonsense)).await, None, "{nonsense}");
    }
}

#[tokio::test]
async fn an_overflow_gives_the_window_where_the_server_names_it() {
    for (api, window) in APIS.into_iter().zip([Some(20), None, Some(20)]) {
        let model = ScriptedModel::playing([Turn::finish()]).with_window(20);
        let fault = ask(&model.settings(api), &request()).await.reply.unwrap_err();
        assert_eq!((fault.kind, fault.window), (Overflow, window), "{api:?}");
    }
    for error in [
        json!({"code": 400, "type": "exceed_context_size_error", "n_ctx": 4096}),
        json!({"type": "invalid_request_error", "message": "prompt is too long: 5000 tokens > 4096 maximum"}),
        json!({"message": "This model's maximum context length is 4,096 tokens."}),
    ] {
        let fault = fault_of(Api::OpenaiChat, refusal(400, error)).await;
        assert_eq!((fault.kind, fault.window), (Overflow, Some(4096)), "{fault}");
    }
}

#[tokio::test]
async fn a_prompt_that_ollama_shortened_in_silence_is_an_overflow() {
    let model = ScriptedModel::playing([Turn::events([json!({
        "system_fingerprint": "fp_ollama",
        "choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 4000, "completion_tokens": 1},
    })])]);
    let settings = model.settings(Api::OpenaiChat);
    assert!(ask(&settings, &request()).await.reply.is_ok());
    let long = Request { system: "word ".repeat(20_000), ..request() };
    let fault = ask(&settings, &long).await.reply.unwrap_err();
    assert_eq!((fault.kind, fault.window), (Overflow, Some(4096)));
}

#[tokio::test]
async fn a_broken_or_silent_stream_is_cut() {
    for api in APIS {
        let Outcome { reply, tokens } = outcome_of(api, Turn::sh("touch cut").cut()).await;
        assert!(reply.unwrap_err().kind == Cut && tokens.input > 0, "{api:?}");
        for turn in [Turn::sh("ls").stalled(), Turn::silence()] {
            let model = ScriptedModel::playing([turn]);
            let idle_timeout = Some(Duration::from_millis(100));
            let settings = ModelSettings { idle_timeout, ..model.settings(api) };
            let fault = ask(&settings, &request()).await.reply.unwrap_err();
            assert!(fault.kind == Cut && fault.message.contains("raise idle_timeout"), "{fault}");
        }
    }
}

#[tokio::test]
async fn a_dead_endpoint_is_unreachable() {
    // Bound and not listening, so that nothing else can have the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    let settings = ModelSettings { base_url: Some(url.clone()), ..ModelSettings::default() };
    let Outcome { reply, tokens } = ask(&settings, &request()).await;
    let fault = reply.unwrap_err();
    assert_eq!((fault.kind, tokens.total()), (FaultKind::Unreachable, 0));
    assert!(fault.message.contains(&url), "{fault}");
}

#[tokio::test]
async fn a_message_holds_no_key_and_no_escape_whatever_the_server_echoes() {
    let echo = refusal(401, json!({"message": format!("Bad key {KEY} \x1b[2J")}));
    let model = ScriptedModel::playing([echo]);
    let settings =
        ModelSettings { api_key_env: Some("KEY".into()), ..model.settings(Api::Anthropic) };
    let message = ask(&settings, &request()).await.reply.unwrap_err().message;
    assert!(message.contains("Bad key [redacted] \\u{1b}[2J"), "{message}");
    assert!(message.contains("key in KEY"), "{message}");
}

#[tokio::test]
async fn a_refusal_by_policy_is_final_and_keeps_its_reason() {
    let why = json!({"detailed_explanation": "It copied a key"});
    let error =
        json!({"code": "misalignment_policy_violation", "message": "No", "misalignment": why});
    let ended = |kind: &str, response| Turn::events([json!({"type": kind, "response": response})]);
    let filtered = json!({"incomplete_details": {"reason": "content_filter"}});
    let stop = json!({"stop_reason": "refusal", "stop_details": {"category": "bio"}});
    let stop = [json!({"type": "message_delta", "delta": stop}), json!({"type": "message_stop"})];
    let unsafe_end = json!({"choices": [{"delta": {}, "finish_reason": "content_filter: SAFETY"}]});
    for (api, turn, words) in [
        (Api::OpenaiResponses, ended("response.failed", json!({"error": error})), "copied a key"),
        (Api::OpenaiResponses, refusal(403, error), "misalignment_policy_violation"),
        (Api::OpenaiResponses, ended("response.incomplete", filtered), "content_filter"),
        (Api::Anthropic, Turn::events(stop), "refusal: bio"),
        (Api::OpenaiChat, Turn::events([unsafe_end]), "safety"),
    ] {
        let ModelFault { kind, message, .. } = fault_of(api, turn).await;
        assert!(kind == Rejected && message.contains(words), "{message}");
        assert!(message.contains("policy stopped it"), "{message}");
    }
}

#[test]
fn the_default_retries_span_minutes_whatever_pause_the_provider_names() {
    let retries = donegate_core::settings::AgentSettings::default().retries;
    for (retry_after, seconds) in [(None, 451), (Some(Duration::ZERO), 151)] {
        let fault = ModelFault { retry_after, ..ModelFault::new(Busy, "") };
        assert_eq!((1..=retries).map(|n| fault.pause(n)).sum::<Duration>().as_secs(), seconds);
    }
}
