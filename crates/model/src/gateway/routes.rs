//! The only paths that the gateway serves. Files, batches, keys and the rest of an account stay
//! out of reach.

use donegate_core::settings::Api;

/// Each with its API, and whether it only counts tokens.
const FIXED: [(&str, Api, bool); 5] = [
    ("/chat/completions", Api::OpenaiChat, false),
    ("/responses", Api::OpenaiResponses, false),
    ("/responses/compact", Api::OpenaiResponses, false),
    ("/messages", Api::Anthropic, false),
    ("/messages/count_tokens", Api::Anthropic, true),
];
const GEMINI_METHODS: [(&str, bool); 3] =
    [("generateContent", false), ("streamGenerateContent", false), ("countTokens", true)];
const QUERIES: [&str; 2] = ["alt=sse", "beta=true"];

#[derive(Debug, PartialEq)]
pub(super) struct ApiRoute {
    pub(super) api: Api,
    /// The path after the API's version.
    pub(super) path: String,
    pub(super) query: Option<&'static str>,
    /// Gemini names the model in the path, and the other APIs in the body.
    pub(super) model: Option<String>,
    pub(super) only_counts: bool,
}

impl ApiRoute {
    pub(super) fn of(path: &str, query: &str) -> Option<Self> {
        let path = ["/v1beta", "/v1"].iter().find_map(|version| path.strip_prefix(version))?;
        let query = QUERIES.into_iter().find(|known| query.split('&').any(|it| it == *known));
        let route =
            |api, model, only_counts| Self { api, path: path.into(), query, model, only_counts };
        if let Some((_, api, only_counts)) = FIXED.iter().find(|(fixed, ..)| *fixed == path) {
            return Some(route(*api, None, *only_counts));
        }
        let (model, method) = path.strip_prefix("/models/")?.rsplit_once(':')?;
        let (_, only_counts) = GEMINI_METHODS.iter().find(|(known, _)| *known == method)?;
        Some(route(Api::Gemini, Some(model.into()), *only_counts))
    }

    /// The same call, with `model` as the model in its path.
    pub(super) fn to(self, model: &str) -> Self {
        let Some((_, method)) = self.path.rsplit_once(':') else { return self };
        Self { path: format!("/models/{model}:{method}"), ..self }
    }
}

#[cfg(test)]
mod tests {
    use donegate_testkit::damage::{json_damage, seeded};
    use proptest::prelude::*;

    use super::*;

    const TARGETS: [&str; 3] = [
        "/v1/messages/count_tokens?beta=true",
        "/v1/responses/compact",
        "/v1beta/models/m:streamGenerateContent?key=a&alt=sse",
    ];

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fuzzed_a_route_holds_nothing_of_the_callers_but_a_models_name(
            sample in prop::sample::select(&TARGETS[..]),
            edits in json_damage(1..3),
        ) {
            let target = edits.of(sample);
            let target = String::from_utf8_lossy(&target);
            let (path, query) = target.split_once('?').unwrap_or((&target, ""));
            if let Some(ApiRoute { path, model, only_counts, .. }) = ApiRoute::of(path, query) {
                let known = match model {
                    Some(model) => GEMINI_METHODS.map(|it| format!("/models/{model}:{}", it.0)).to_vec(),
                    None => FIXED.map(|it| it.0.to_owned()).to_vec(),
                };
                prop_assert!(known.contains(&path));
                prop_assert_eq!(only_counts, path.ends_with("okens"));
            }
        }
    }

    #[test]
    fn only_inference_has_a_route() {
        let stream =
            ApiRoute::of("/v1beta/models/m:streamGenerateContent", "key=a&alt=sse").unwrap();
        assert_eq!((stream.model.as_deref(), stream.query), (Some("m"), Some("alt=sse")));
        assert_eq!(ApiRoute::of("/v1/messages", "project=other").unwrap().query, None);
        for path in [
            "/v1/files",
            "/v1/models",
            "/v1/messages/batches",
            "/v1/responses/resp_1",
            "/v1/chat/completions/../../files",
            "/v1beta/models/m:batchGenerateContent",
            "/messages",
        ] {
            assert_eq!(ApiRoute::of(path, ""), None, "{path}");
        }
    }
}
