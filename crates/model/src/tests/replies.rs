use super::*;

pub(super) fn rich_turn() -> Turn {
    let second = json!({"command": "echo \"数据\"\n"});
    let turn = Turn::text("Looking, 请稍等.").thinking("Twice? 两次");
    turn.and_call("run_command", json!({"command": "ls"})).and_call("run_command", second)
}

#[tokio::test]
async fn a_reply_is_the_same_streamed_trickled_or_whole() {
    for api in APIS {
        let mut replies = Vec::new();
        for turn in [rich_turn(), rich_turn().trickled(), rich_turn().unstreamed()] {
            replies.push(outcome_of(api, turn).await);
        }
        assert!(replies.iter().all(|reply| *reply == replies[0]), "{replies:#?}");
        let reply = replies.remove(0).reply.unwrap();
        assert_eq!(reply.text, "Looking, 请稍等.", "{api:?}");
        let arguments = Vec::from_iter(reply.calls.iter().map(|call| call.arguments.as_str()));
        assert_eq!(arguments, [r#"{"command":"ls"}"#, r#"{"command":"echo \"数据\"\n"}"#]);
        assert_eq!(reply.ending, Ending::Complete);
    }
}

#[tokio::test]
async fn a_stream_that_ends_anywhere_gives_the_whole_reply_or_none_and_is_charged() {
    for api in APIS {
        let model = ScriptedModel::playing([Turn::text("Go").and_call("run_command", "{}")]);
        let (settings, request) = (model.settings(api), request());
        let client = Client::new(&settings, &Environment::new()).unwrap();
        let response = client.endpoint.post(Client::body(&settings, &request).to_string()).await;
        let stream = response.unwrap().text().await.unwrap();
        let mut outcomes = Vec::new();
        for length in 0..=stream.len() {
            model.play([Turn::raw(200, "text/event-stream", &stream[..length])]);
            outcomes.push(client.call(&request).await);
        }
        let whole = outcomes.pop().unwrap().reply.unwrap();
        let end = ["\"finish_reason\":\"tool_calls\"", "response.completed", "message_stop"];
        let end = end.iter().find_map(|marker| stream.find(marker)).unwrap();
        for (length, Outcome { tokens, reply }) in outcomes.into_iter().enumerate() {
            assert!(tokens.input > 0, "{api:?} at {length}");
            match reply {
                Ok(reply) => assert!(length > end && reply == whole, "{api:?} at {length}"),
                Err(fault) => assert_eq!(fault.kind, FaultKind::Cut, "{api:?} at {length}"),
            }
        }
    }
}

#[tokio::test]
async fn both_token_conventions_cost_the_same() {
    let used = Tokens {
        input: 700,
        cache_read: 9000,
        cache_write: 300,
        cache_write_long: 200,
        output: 100,
    };
    for api in APIS {
        assert_eq!(outcome_of(api, Turn::finish().usage(used)).await.tokens, used, "{api:?}");
    }
}

#[tokio::test]
async fn a_call_cut_by_the_output_cap_is_unfinished_and_can_be_sent_back() {
    for api in APIS {
        let broken = Turn::call("run_command", r#"{"command": "rm -r bui"#);
        let model = ScriptedModel::playing([broken.at_output_cap(), Turn::finish()]);
        let (settings, mut request) = (model.settings(api), request());
        let reply = ask(&settings, &request).await.reply.unwrap();
        assert_eq!(reply.ending, Ending::Length, "{api:?}");
        request.messages.push(Message::Assistant(reply));
        ask(&settings, &request).await.reply.unwrap();
        assert!(model.requests()[1].conversation().contains("was not run"));
    }
}

#[tokio::test]
async fn a_server_that_calls_a_cut_call_complete_is_not_believed() {
    let used = Tokens { input: 10, output: 8, ..Tokens::default() };
    for (turn, ending) in [
        (Turn::call("run_command", "{\"com"), Ending::Length),
        (Turn::text("I will n"), Ending::Length),
        (Turn::sh("ls"), Ending::Complete),
    ] {
        let model = ScriptedModel::playing([turn.usage(used)]);
        let settings =
            ModelSettings { max_output_tokens: Some(8), ..model.settings(Api::OpenaiResponses) };
        assert_eq!(ask(&settings, &request()).await.reply.unwrap().ending, ending);
    }
}

fn chat(deltas: &[Value], reason: &str) -> Turn {
    let chunks = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    Turn::events(chunks.chain([json!({"choices": [{"finish_reason": reason}]})]))
}

#[tokio::test]
async fn chat_calls_without_ids_or_true_indexes_stay_apart() {
    let call = |arguments: Value| json!({"tool_calls": [{"index": 0, "function": {"name": "run_command", "arguments": arguments}}]});
    let turn = chat(&[call(json!("{\"n\":1}")), call(json!({"n": 2}))], "stop");
    let Outcome { reply, tokens } = outcome_of(Api::OpenaiChat, turn).await;
    let calls = reply.unwrap().calls;
    assert_eq!([&calls[0].arguments, &calls[1].arguments], ["{\"n\":1}", "{\"n\":2}"]);
    assert!(!calls[0].id.is_empty() && calls[0].id != calls[1].id);
    assert!(tokens.input > 0 && tokens.output > 0, "a reply with no count is still charged");
}

#[tokio::test]
async fn a_compatible_servers_own_fields_go_back_whole() {
    let detail = |text: &str, signature: &str| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let signed = json!({"google": {"thought_signature": "s"}});
    let call = json!({"id": "a", "function": {"name": "run_command"}, "extra_content": signed});
    let deltas = [
        json!({"reasoning_details": [detail("Tw", "")]}),
        json!({"reasoning_details": [detail("ice", "sig")], "tool_calls": [call]}),
    ];
    let model = ScriptedModel::playing([chat(&deltas, "tool_calls")]);
    let (settings, mut request) = (model.settings(Api::OpenaiChat), request());
    let reply = ask(&settings, &request).await.reply.unwrap();
    extend(&mut request, reply);
    let sent = &Client::body(&settings, &request)["messages"][2];
    assert_eq!(sent["reasoning_details"], json!([detail("Twice", "sig")]));
    assert_eq!(sent["tool_calls"][0]["extra_content"], signed);
}

#[tokio::test]
async fn a_withheld_reply_has_no_calls() {
    let block = json!({"type": "tool_use", "id": "a", "name": "run_command", "input": {}});
    let call = json!({"tool_calls": [{"id": "a", "function": {"name": "run_command"}}]});
    let stopped = |reason: &str| {
        Turn::raw(200, "application/json", json!({"content": [block], "stop_reason": reason}))
    };
    for (api, turn) in [
        (Api::Anthropic, stopped("schema_enforcement_failed")),
        (Api::Anthropic, stopped("a_reason_of_next_year")),
        (Api::OpenaiChat, chat(&[call], "MALFORMED_FUNCTION_CALL")),
    ] {
        let reply = outcome_of(api, turn).await.reply.unwrap();
        assert_eq!((reply.ending, reply.calls), (Ending::Withheld, vec![]));
    }
}

#[test]
fn effort_takes_the_form_that_the_claude_model_has() {
    let thinking = |name: &str| {
        let settings = json!({"api": "anthropic", "name": name, "reasoning_effort": "high", "max_output_tokens": 8000});
        let mut body = Client::body(&serde_json::from_value(settings).unwrap(), &request());
        [body["thinking"].take(), body["output_config"].take()]
    };
    for name in ["claude-haiku-4-5-20251001", "us.anthropic.claude-opus-4-5"] {
        assert_eq!(
            thinking(name),
            [json!({"type": "enabled", "budget_tokens": 4000}), json!(null)]
        );
    }
    for name in ["claude-sonnet-4-6", "claude-haiku-5-5", "claude-mythos-preview"] {
        assert_eq!(thinking(name), [json!({"type": "adaptive"}), json!({"effort": "high"})]);
    }
}
