//! Parses a model's name into its vendor, family and version.

use donegate_core::settings::Api;

/// Open-weight models, which anybody may host.
const OPEN_WEIGHT: [&str; 4] = ["gpt-oss", "gpt-j", "gpt-neo", "gpt-2"];
/// Words that mark a release or a variant, and do not change the family.
const VARIANTS: [&str; 4] = ["preview", "latest", "exp", "customtools"];

/// A proprietary model. Whichever endpoint serves it, the vendor's prices apply.
#[derive(Debug, PartialEq)]
pub(crate) struct VendorModel {
    /// The vendor's own API.
    pub(crate) api: Api,
    /// The name without the prefix that a router or a cloud gives it.
    pub(super) name: String,
    /// Its words without the version, such as `claude sonnet` or `gemini flash lite`.
    pub(super) family: String,
    pub(super) version: Option<(u8, u8)>,
}

impl VendorModel {
    pub(crate) fn of(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let name = name.rsplit('/').next()?.rsplit("anthropic.").next()?;
        let api = match name.as_bytes() {
            _ if OPEN_WEIGHT.iter().any(|open| name.starts_with(open)) => return None,
            _ if name.starts_with("claude-") => Api::Anthropic,
            _ if name.starts_with("gemini-") => Api::Gemini,
            [b'g', b'p', b't', b'-', ..] | [b'o', b'1'..=b'9', ..] => Api::OpenaiResponses,
            _ => return None,
        };
        // Azure drops the dot of GPT-3.5.
        let spelt = name.replace("gpt-35", "gpt-3.5");
        let runs = spelt.as_bytes().chunk_by(|a, b| {
            (a.is_ascii_digit() && b.is_ascii_digit())
                || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
        });
        let runs = runs.filter_map(|run| str::from_utf8(run).ok());
        let is_date = |run: &&str| run.len() > 2 && run.parse::<u64>().is_ok();
        let (numbers, words): (Vec<&str>, Vec<&str>) = runs
            .filter(|run| {
                run.chars().all(|it| it.is_ascii_alphanumeric()) && !VARIANTS.contains(run)
            })
            .take_while(|run| !is_date(run))
            .partition(|run| run.parse::<u8>().is_ok());
        let mut numbers = numbers.iter().filter_map(|number| number.parse().ok());
        let version = numbers.next().map(|major| (major, numbers.next().unwrap_or(0)));
        Some(Self { api, name: name.into(), family: words.join(" "), version })
    }

    pub(crate) fn is_family_of(&self, other: &str) -> bool {
        Self::of(other).is_some_and(|other| other.family == self.family)
    }

    /// OpenAI's Chat Completions refuse function tools for these.
    pub(super) fn needs_responses(&self) -> bool {
        let is_special = self.family.split(' ').any(|word| ["codex", "pro"].contains(&word));
        self.api == Api::OpenaiResponses && (self.version >= Some((5, 6)) || is_special)
    }

    /// Claude models before 4.6 think only within a budget of tokens.
    pub(crate) fn lacks_adaptive_thinking(&self) -> bool {
        self.api == Api::Anthropic && self.version.is_some_and(|version| version < (4, 6))
    }
}
