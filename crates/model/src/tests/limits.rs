use super::streams::{STREAM, metered, received};
use super::*;
use crate::wire::limits::{
    MAX_CALLS, MAX_DEPTH, MAX_EVENT_BYTES, MAX_REPLY_BYTES, MAX_VALUES, Shape,
};

fn reply_to(api: Api, turn: Turn) -> Result<Reply, ModelFault> {
    let (content_type, body) = turn.on_the_wire(api);
    received(api, &content_type, vec![body.into()]).reply
}

#[track_caller]
fn assert_says(fault: ModelFault, kind: FaultKind, words: &str) {
    assert!(fault.kind == kind && fault.message.ends_with(words), "{fault:?}");
}

#[test]
fn a_reply_has_a_size_for_the_client_and_the_gateway() {
    let pieces = || vec![b": ".to_vec(), vec![0; MAX_REPLY_BYTES]];
    let words = "a reply of more than 64 MiB. Set max_output_tokens";
    let faults = [
        received(Api::Anthropic, STREAM, pieces()).reply.err(),
        metered(Api::Anthropic, STREAM, pieces(), false).fault,
    ];
    faults.into_iter().for_each(|fault| assert_says(fault.unwrap(), FaultKind::Rejected, words));
}

#[test]
fn one_piece_of_json_has_a_size_and_a_number_of_values() {
    for (json, words) in [
        (vec![b'0'; MAX_EVENT_BYTES + 1], "16 MiB"),
        (format!("[{}0]", "0,".repeat(MAX_VALUES)).into(), "500000 values"),
    ] {
        let event = [b"data: ", &json[..], b"\n\n"].concat();
        let words = format!("more than {words} in one piece of JSON. Set max_output_tokens");
        for (content_type, body) in [(STREAM, event), ("application/json", json)] {
            let fault = received(Api::OpenaiChat, content_type, vec![body]).reply.unwrap_err();
            assert_says(fault, FaultKind::Rejected, &words);
        }
    }
}

#[test]
fn a_reply_has_a_number_of_calls() {
    let chat = |count: usize| {
        let calls = Vec::from_iter((0..count).map(|index| json!({"index": index})));
        let choice = json!({"delta": {"tool_calls": calls}, "finish_reason": "stop"});
        reply_to(Api::OpenaiChat, Turn::events([json!({"choices": [choice]})]))
    };
    assert_eq!(chat(MAX_CALLS).unwrap().calls.len(), MAX_CALLS);
    let turn = (0..MAX_CALLS).fold(Turn::sh("ls"), |turn, _| turn.and_call("wait", "{}"));
    let words = "1000 tool calls in one reply. Try again, and if it recurs use another model";
    for reply in [chat(MAX_CALLS + 1), reply_to(Api::Anthropic, turn.unstreamed())] {
        assert_says(reply.unwrap_err(), FaultKind::Cut, words);
    }
}

#[test]
fn arguments_and_blocks_have_a_depth() {
    let nested = |depth: usize| format!("{}0{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    let words = "more than 64 deep. Try again, and if it recurs use another model";
    for api in APIS {
        assert!(reply_to(api, Turn::call("wait", nested(MAX_DEPTH))).is_ok(), "{api:?}");
        for depth in [MAX_DEPTH + 1, 100_000] {
            let fault = reply_to(api, Turn::call("wait", nested(depth))).unwrap_err();
            assert_says(fault, FaultKind::Cut, words);
        }
    }
    // This parses, and would not once the log has wrapped it.
    let document = format!(r#"{{"stop_reason":"end_turn","content":[{}]}}"#, nested(125));
    let reply = reply_to(Api::Anthropic, Turn::raw(200, "application/json", document));
    assert_says(reply.unwrap_err(), FaultKind::Cut, words);
}

#[test]
fn brackets_in_a_string_are_no_part_of_a_shape() {
    assert_eq!(Shape::of(br#"{"a\"[[,": ["\\", [1]]}"#), Shape { depth: 3, values: 4 });
    assert_eq!(Shape::of(br#"]]["open\"#), Shape { depth: 1, values: 1 });
}
