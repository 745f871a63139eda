//! The client's readers and the gateway's meter on damaged bytes, with no server.

use donegate_testkit::damage::{in_pieces, json_damage, seeded};
use futures::stream;
use proptest::prelude::*;

use super::replies::rich_turn;
use super::*;
use crate::client::relay::RelayedRequest;
use crate::gateway::meter::Meter;
use crate::wire::{BodyCache, Progress, history, receive};

pub(super) const STREAM: &str = "text/event-stream";
const WHOLE: [usize; 1] = [usize::MAX];

fn settings(api: Api) -> ModelSettings {
    let base_url = Some("http://127.0.0.1:1/v1".into());
    ModelSettings { api, name: "any".into(), base_url, ..ModelSettings::default() }
}

/// This client sends nothing. It only words the faults.
fn client() -> &'static Client {
    static CLIENT: std::sync::OnceLock<Client> = std::sync::OnceLock::new();
    CLIENT.get_or_init(|| Client::new(&settings(Api::OpenaiChat), &Environment::new()).unwrap())
}

fn response(content_type: &str, pieces: Vec<Vec<u8>>) -> reqwest::Response {
    let pieces = stream::iter(pieces.into_iter().map(Ok::<_, std::io::Error>));
    let head = hyper::Response::builder().header("content-type", content_type);
    head.body(reqwest::Body::wrap_stream(pieces)).unwrap().into()
}

fn at_once<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

pub(super) fn received(api: Api, content_type: &str, pieces: Vec<Vec<u8>>) -> Outcome {
    let (settings, mut progress) = (settings(api), Progress::new(400));
    let reply = at_once(receive::reply(response(content_type, pieces), &settings, &mut progress));
    let tokens = progress.charge(reply.is_ok());
    Outcome { tokens, reply: reply.map_err(|problem| client().fault(problem)) }
}

#[derive(Debug, PartialEq)]
pub(super) struct Metered {
    passed: Vec<u8>,
    tokens: Tokens,
    pub(super) fault: Option<ModelFault>,
}

pub(super) fn metered(
    api: Api,
    content_type: &str,
    pieces: Vec<Vec<u8>>,
    hides_usage: bool,
) -> Metered {
    let (route, headers, body) = (String::new(), Default::default(), vec![b' '; 400].into());
    let mut response = response(content_type, pieces);
    let request = RelayedRequest { api, route, query: None, headers, body };
    let (mut meter, mut passed) = (Meter::new(&request, &response, hides_usage), Vec::new());
    at_once(async {
        let mut is_over = false;
        while !is_over {
            let chunk;
            (chunk, is_over) = meter.next(&mut response).await;
            passed.extend_from_slice(&chunk);
        }
        while let Some(chunk) = response.chunk().await.unwrap() {
            passed.extend_from_slice(&chunk);
        }
    });
    let (tokens, fault) = meter.settle(client());
    Metered { passed, tokens, fault }
}

/// An API, a content type, and a valid reply with random damage.
fn damaged(apis: &'static [Api]) -> impl Strategy<Value = (Api, String, Vec<u8>)> {
    let turns = [rich_turn(), rich_turn().at_output_cap(), rich_turn().unstreamed()];
    let samples = apis.iter().flat_map(|&api| turns.clone().map(|it| (api, it.on_the_wire(api))));
    let edits = json_damage(0..4);
    (prop::sample::select(Vec::from_iter(samples)), edits, any::<bool>()).prop_map(
        |((api, (content_type, body)), edits, has_returns)| {
            let body = if has_returns { body.replace('\n', "\r\n") } else { body };
            (api, content_type, edits.of(body))
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, ..seeded() })]

    #[test]
    fn fuzzed_a_reply_is_the_same_in_any_pieces_and_can_be_stored_and_sent_back(
        (api, content_type, body) in damaged(&APIS),
        sizes in prop::collection::vec(1..200_usize, 1..6),
    ) {
        let whole = received(api, &content_type, in_pieces(&body, &WHOLE));
        prop_assert_eq!(&received(api, &content_type, in_pieces(&body, &sizes)), &whole);
        if let Ok(reply) = whole.reply {
            prop_assert!(whole.tokens.prompt() > 0);
            let stored = (0..32).fold(json!(reply), |inner, _| json!([inner])).to_string();
            prop_assert!(serde_json::from_str::<Value>(&stored).is_ok());
            let mut request = request();
            let reply = history::with_unique_ids(reply, &request);
            extend(&mut request, reply);
            let sent = BodyCache::default().body(&settings(api), &request);
            prop_assert_eq!(sent, Client::body(&settings(api), &request).to_string());
        }
    }

    #[test]
    fn fuzzed_the_meter_is_the_same_in_any_pieces_and_alters_nothing(
        (api, content_type, body) in
            damaged(&[Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic, Api::Gemini]),
        sizes in prop::collection::vec(1..200_usize, 1..6),
        hides_usage: bool,
    ) {
        let whole = metered(api, &content_type, in_pieces(&body, &WHOLE), hides_usage);
        let cut = metered(api, &content_type, in_pieces(&body, &sizes), hides_usage);
        prop_assert_eq!(&cut, &whole);
        prop_assert!(whole.tokens.prompt() > 0 && (hides_usage || whole.passed == body));
    }
}

const COUNTS: &str = "data: {\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":3}}\n\n";

#[test]
fn what_follows_the_last_event_passes_whole_and_does_not_count() {
    let body = format!("data: [DONE]\r\n\r\n{COUNTS}");
    for size in 1..=body.len() {
        let Metered { passed, tokens, .. } =
            metered(Api::OpenaiChat, STREAM, in_pieces(body.as_bytes(), &[size]), true);
        assert_eq!((&passed[..], tokens.input), (body.as_bytes(), 100), "pieces of {size}");
    }
}

#[test]
fn the_meter_reads_past_a_byte_order_mark_and_charges_for_what_it_cannot_read() {
    let tokens = |body: &str| metered(Api::OpenaiChat, STREAM, vec![body.into()], false).tokens;
    assert_eq!(tokens(&format!("\u{feff}{COUNTS}")).total(), 10);
    assert_eq!(tokens(&format!("data: {}\n\ndata: [DONE]\n\n", "x".repeat(400))).output, 100);
}
