use donegate_core::conversation::ToolCall;
use donegate_testkit::check_request;
use donegate_testkit::damage::seeded;
use proptest::prelude::*;

use super::*;
use crate::wire::{BodyCache, list};

fn turns(body: &Value) -> &[Value] {
    list(body.get("messages").unwrap_or(&body["input"]))
}

#[tokio::test]
async fn thinking_goes_back_verbatim_and_only_to_the_model_that_wrote_it() {
    for api in APIS {
        let model = ScriptedModel::playing([Turn::sh("ls").thinking("Private 想法")]);
        let (settings, mut request) = (model.settings(api), request());
        for _ in 0..3 {
            let reply = ask(&settings, &request).await.reply.unwrap();
            // A round trip through JSON, as in a resumed run.
            extend(&mut request, serde_json::from_value(json!(reply)).unwrap());
        }
        assert_eq!(model.requests()[2].conversation().matches("Private 想法").count(), 2);

        let renamed = ModelSettings { name: "other".into(), ..settings };
        let others = APIS.into_iter().filter(|other| *other != api).map(|a| model.settings(a));
        for other in others.chain([renamed]) {
            ask(&other, &request).await.reply.unwrap();
            assert!(!model.requests().pop().unwrap().conversation().contains("Private"));
        }
    }
}

#[tokio::test]
async fn the_scripted_server_notices_an_edit_before_signed_thinking() {
    let model = ScriptedModel::playing([Turn::sh("ls").thinking("Hm")]);
    let (settings, mut request) = (model.settings(Api::Anthropic), request());
    let reply = ask(&settings, &request).await.reply.unwrap();
    extend(&mut request, reply);
    request.system.push('!');
    assert_eq!(ask(&settings, &request).await.reply.unwrap_err().kind, FaultKind::Rejected);
}

#[test]
fn cache_marks_and_settings_reach_the_body() {
    let body =
        |settings: Value| Client::body(&serde_json::from_value(settings).unwrap(), &request());
    let claude =
        body(json!({"api": "anthropic", "reasoning_effort": "low", "max_output_tokens": 9}));
    assert_eq!(claude["cache_control"]["type"], "ephemeral");
    assert_eq!(claude["system"][0]["cache_control"]["type"], "ephemeral");
    assert_eq!(claude["output_config"]["effort"], "low");
    assert_eq!(claude["max_tokens"], 9);

    let more = json!({"reasoning": {"summary": "auto"}});
    let responses =
        body(json!({"api": "openai-responses", "reasoning_effort": "high", "body": more}));
    assert_eq!(responses["reasoning"], json!({"effort": "high", "summary": "auto"}));
    assert!(responses["store"] == false && responses["prompt_cache_key"].is_string());

    assert_eq!(body(json!({"max_output_tokens": 9}))["max_completion_tokens"], 9);
    let local = body(json!({
        "base_url": "http://127.0.0.1:1/v1", "max_output_tokens": 9, "omit_fields": ["stream_options"],
    }));
    assert!(local["max_tokens"] == 9 && local.get("stream_options").is_none());
}

/// An arbitrary, possibly malformed reply, and the messages that the agent loop adds after it.
fn exchange() -> impl Strategy<Value = Vec<Message>> {
    let pick =
        |texts: &[&str]| prop::sample::select(Vec::from_iter(texts.iter().map(|t| t.to_string())));
    let text = || pick(&["", " \n", "words"]);
    let id = pick(&["a", "b", "call00001", "functions.ls:0", &"long".repeat(20)]);
    let name = pick(&["run_command", "", "no such.tool", &"long".repeat(20)]);
    let calls = prop::collection::btree_map(id, (name, pick(&["{}", "", "[1]", "{\"a\":"])), 0..4);
    let ending = prop::sample::select(&[Ending::Complete, Ending::Length, Ending::Paused][..]);
    (text(), calls, ending, text(), prop::option::of(text())).prop_map(
        |(text, calls, ending, result, notice)| {
            let calls =
                calls.into_iter().map(|(id, (name, arguments))| ToolCall { id, name, arguments });
            let reply = Reply { text, calls: calls.collect(), ending, ..Reply::default() };
            let run = reply.calls.iter().filter(|_| ending == Ending::Complete);
            let results = Vec::from_iter(run.map(|call| Message::ToolResult {
                call_id: call.id.clone(),
                text: result.clone(),
                is_error: true,
            }));
            let notice = notice.map(|text| Message::User { text });
            [Message::Assistant(reply)].into_iter().chain(results).chain(notice).collect()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, ..seeded() })]

    #[test]
    fn any_history_is_accepted_and_each_body_extends_the_last(
        exchanges in prop::collection::vec(exchange(), 1..6),
    ) {
        for api in APIS {
            let settings = ModelSettings { api, name: "any".into(), ..ModelSettings::default() };
            let (mut request, mut encoded) = (request(), BodyCache::default());
            for exchange in &exchanges {
                let before = Client::body(&settings, &request);
                request.messages.extend(exchange.clone());
                let after = Client::body(&settings, &request);
                prop_assert_eq!(check_request(api, &after), Ok(()));
                prop_assert_eq!(encoded.body(&settings, &request), after.to_string());
                prop_assert!(turns(&after).starts_with(turns(&before)), "{before}\n{after}");
            }
            // A notice after a failed call, and then a compaction.
            request.messages.push(Message::User { text: "Again.".into() });
            prop_assert_eq!(encoded.body(&settings, &request), Client::body(&settings, &request).to_string());
            request.messages.drain(1..=exchanges[0].len());
            prop_assert_eq!(encoded.body(&settings, &request), Client::body(&settings, &request).to_string());
        }
    }
}
