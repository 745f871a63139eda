//! Reads an agent's request within limits, and checks that it may be sent.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use donegate_core::settings::Api;
use donegate_core::text::one_line;
use donegate_host::network::serve::{READ_TIMEOUT, Slot};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request};
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::GatewayState;
use super::refusal::Refusal;
use super::routes::ApiRoute;
use super::tools::provider_tool;
use crate::catalog::VendorModel;
use crate::client::RefreshingClient;
use crate::client::relay::RelayedRequest;
use crate::wire::limits::Shape;

/// Anthropic's limit, the lowest of the three vendors.
pub(super) const MAX_BODY_BYTES: usize = 32 << 20;
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
/// Other headers are dropped, since they could select another project or account of the same key.
const PASSED_HEADERS: [&str; 6] = [
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "openai-beta",
    "user-agent",
    // Codex declares the layout of its request with this.
    "x-openai-internal-codex-responses-lite",
];

const CHECKED: [&str; 3] = ["model", "stream", "stream_options"];
/// Fields whose cost the meter cannot see: fallback models, and work that outlasts the reply.
const UNMETERED: [&str; 3] = ["models", "fallbacks", "background"];

/// A request that may be sent, if the budget allows.
pub(super) struct CheckedRequest {
    /// The model's name in the settings.
    pub(super) name: String,
    pub(super) model: Arc<RefreshingClient>,
    pub(super) request: RelayedRequest,
    pub(super) only_counts: bool,
    /// The gateway added `include_usage`, so it must hide the usage event from the agent.
    pub(super) added_usage: bool,
    _memory: Option<OwnedSemaphorePermit>,
}

impl GatewayState {
    pub(super) async fn read(
        &self,
        request: Request<Incoming>,
        slot: &Slot,
    ) -> Result<CheckedRequest, Refusal> {
        let (head, mut incoming) = request.into_parts();
        let read = async { Ok((self.route(&head)?, self.body(&mut incoming).await?)) };
        let read = timeout(READ_TIMEOUT, read).await.map_err(|_| Refusal::Stalled)?;
        let (route, (mut body, _memory)) = read.inspect_err(|_: &Refusal| {
            // Drain the body: most clients read no response until they have sent all of it.
            slot.spawn(timeout(READ_TIMEOUT, async move {
                while let Some(Ok(_)) = incoming.frame().await {}
            }));
        })?;
        let Fields(fields) = Fields::of(&body)?;
        let asked = route.model.as_deref().or(fields["model"].as_str());
        let (name, model) =
            self.model(route.api, asked.ok_or_else(|| malformed("it names no model"))?)?;
        self.check(&fields, &body)?;
        // A Chat Completions stream reports no usage unless the request asks for it.
        let added_usage = route.api == Api::OpenaiChat
            && fields["stream"] == true
            && fields["stream_options"]["include_usage"] != true
            && !model.settings.omit_fields.iter().any(|field| field == "stream_options");
        if added_usage {
            body = with_usage(&body, fields.get("stream_options").is_some())?;
        }
        let ApiRoute { api, path, query, only_counts, .. } = route.to(&model.settings.name);
        let request =
            RelayedRequest { api, route: path, query, headers: passed(&head.headers), body };
        Ok(CheckedRequest { name, model, request, only_counts, added_usage, _memory })
    }

    fn route(&self, head: &Parts) -> Result<ApiRoute, Refusal> {
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let route = ApiRoute::of(path, query).filter(|_| head.method == Method::POST);
        let route = route
            .ok_or_else(|| Refusal::Route(one_line(&format!("{} {path}", head.method), 120)))?;
        let in_headers =
            KEY_HEADERS.iter().filter_map(|name| head.headers.get(*name)?.to_str().ok());
        let in_query = query.split('&').filter_map(|pair| pair.strip_prefix("key="));
        let mut keys = in_headers.filter_map(|value| value.split(' ').next_back()).chain(in_query);
        if keys.any(|key| key == self.token) { Ok(route) } else { Err(Refusal::Token) }
    }

    async fn body(
        &self,
        incoming: &mut Incoming,
    ) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Refusal> {
        let (mut body, mut memory) = (Vec::new(), None::<OwnedSemaphorePermit>);
        while incoming.size_hint().lower().saturating_add(body.len() as u64)
            <= MAX_BODY_BYTES as u64
        {
            let Some(frame) = incoming.frame().await else { return Ok((body.into(), memory)) };
            let data = frame.map_err(malformed)?.into_data().unwrap_or_default();
            let room = self.memory.clone().try_acquire_many_owned(data.len() as u32);
            let room = room.map_err(|_| Refusal::Crowded)?;
            match &mut memory {
                Some(held) => held.merge(room),
                None => memory = Some(room),
            }
            body.extend_from_slice(&data);
        }
        Err(Refusal::TooLarge)
    }

    fn model(&self, api: Api, asked: &str) -> Result<(String, Arc<RefreshingClient>), Refusal> {
        let serving = || self.models.iter().filter(|(_, it)| it.settings.api.serves(api));
        // Gemini CLI asks for the newest of a family in place of the model that it was given.
        let renamed = || {
            let asked = VendorModel::of(asked).filter(|_| api == Api::Gemini)?;
            serving().find(|(_, it)| asked.is_family_of(&it.settings.name))
        };
        let named = serving().find(|(_, it)| it.settings.name == asked);
        named.or_else(renamed).cloned().ok_or_else(|| {
            let served = self
                .models
                .iter()
                .map(|(_, it)| format!("`{}` ({})", it.settings.name, it.settings.api));
            Refusal::Model { asked: one_line(asked, 80), served: Vec::from_iter(served).join(", ") }
        })
    }

    fn check(&self, fields: &Value, body: &[u8]) -> Result<(), Refusal> {
        let is_set = |name: &&str| ![Value::Null, json!(false), json!([])].contains(&fields[*name]);
        if let Some(name) = UNMETERED.into_iter().find(is_set) {
            return Err(Refusal::Unmetered(name.into()));
        }
        if self.allows_provider_tools {
            return Ok(());
        }
        let beyond = provider_tool(body).map_err(malformed)?;
        beyond.map_or(Ok(()), |name| Err(Refusal::ProviderTool(one_line(&name, 80))))
    }
}

fn malformed(cause: impl ToString) -> Refusal {
    Refusal::Malformed(one_line(&cause.to_string(), 200))
}

fn passed(headers: &HeaderMap) -> HeaderMap {
    let passed = headers.iter().filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
    passed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Keeps the body's own bytes where it can, since the order of a schema's keys guides a model.
fn with_usage(body: &[u8], has_options: bool) -> Result<Bytes, Refusal> {
    if let Some(rest) = body.trim_ascii_start().strip_prefix(b"{").filter(|_| !has_options) {
        return Ok([br#"{"stream_options":{"include_usage":true},"#, rest].concat().into());
    }
    let mut body: Value = serde_json::from_slice(body).map_err(malformed)?;
    let mut options = body["stream_options"].as_object().cloned().unwrap_or_default();
    options.insert("include_usage".into(), true.into());
    body["stream_options"] = options.into();
    Ok(body.to_string().into())
}

/// The top-level fields that the gateway checks. The conversation is skipped without a copy.
struct Fields(Value);

impl Fields {
    fn of(body: &[u8]) -> Result<Self, Refusal> {
        if Shape::has_too_many_values(body) {
            return Err(Refusal::TooManyValues);
        }
        serde_json::from_slice(body).map_err(malformed)
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Value::Null))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            // Servers differ on which of two such keys counts, and some ignore letter case.
            let plain = key.to_uppercase().to_lowercase();
            if !CHECKED.iter().chain(&UNMETERED).any(|it| *it == plain) {
                map.next_value::<IgnoredAny>()?;
            } else if key != plain || fields.insert(key, map.next_value()?).is_some() {
                return Err(de::Error::custom(format!("`{plain}` must come once, in lower case")));
            }
        }
        Ok(Self(fields.into()))
    }
}

#[cfg(test)]
mod tests {
    use donegate_testkit::damage::{json_damage, seeded};
    use proptest::prelude::*;

    use super::*;
    use crate::wire::limits::MAX_VALUES;

    const BODIES: [&str; 2] = [
        r#"{"model":"m","stream":true,"messages":[{"content":"数"}],"tools":[{"type":"mcp"}]}"#,
        r#" {"stream_options":{"n":1},"model":"m","background":true,"stream":true,"n":[2]}"#,
    ];

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fuzzed_the_provider_gets_the_fields_that_were_judged(
            sample in prop::sample::select(&BODIES[..]),
            edits in json_damage(0..3),
        ) {
            let body = edits.of(sample);
            if let Ok(Fields(fields)) = Fields::of(&body)
                && let Ok(mut whole) = serde_json::from_slice::<Value>(&body)
            {
                for name in CHECKED.iter().chain(&UNMETERED) {
                    prop_assert_eq!(&fields[name], &whole[name]);
                }
                if whole["tools"][0]["type"] == "mcp" {
                    prop_assert!(provider_tool(&body).unwrap().is_some());
                }
                if fields["stream"] == true {
                    let sent = with_usage(&body, fields.get("stream_options").is_some());
                    let mut sent: Value = serde_json::from_slice(&sent.unwrap()).unwrap();
                    prop_assert!(sent["stream_options"].take()["include_usage"] == true);
                    whole["stream_options"] = Value::Null;
                    prop_assert_eq!(&sent["model"], &whole["model"]);
                    let keys = |it: &Value| Vec::from_iter(it.as_object().unwrap().keys().cloned());
                    prop_assert_eq!(keys(&sent), keys(&whole));
                }
            }
        }
    }

    #[test]
    fn a_request_of_countless_values_is_refused_before_it_is_built() {
        let of = |count| Fields::of(format!(r#"{{"input":[{}0]}}"#, "0,".repeat(count)).as_bytes());
        assert!(of(MAX_VALUES - 2).is_ok());
        let refusal = of(MAX_VALUES - 1).err().unwrap();
        assert_eq!(refusal.answer().status(), 413);
        assert!(refusal.to_string().ends_with("more than 500000 JSON values. Send less"));
    }

    #[test]
    fn a_model_cannot_be_named_twice() {
        for body in [r#"{"model": "a", "model": "b"}"#, r#"{"model": "a", "Model": "b"}"#, "[]"] {
            assert!(serde_json::from_str::<Fields>(body).is_err(), "{body}");
        }
    }

    #[test]
    fn counts_are_asked_for_beside_other_options() {
        let body = br#"{"stream_options": {"include_usage": false, "other": 1}}"#;
        let asking = with_usage(body, true).unwrap();
        assert_eq!(asking, r#"{"stream_options":{"include_usage":true,"other":1}}"#);
    }
}
