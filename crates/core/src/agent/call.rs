//! The id and the result of a tool call.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::ThreadId;
use crate::digest::Digest;
use crate::text::as_data;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallRef {
    pub thread: ThreadId,
    /// From 1 within the run.
    pub number: u32,
}

/// What a tool did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Performed {
    /// The harness's own words.
    pub text: String,
    /// What a file held or a program printed. The model gets it marked as data.
    pub data: Option<String>,
    pub is_error: bool,
    /// The whole output, if `data` is only a part of it.
    pub full: Option<Digest>,
    /// The file whose present content the model now knows.
    pub file: Option<String>,
    /// Whether it started or waited for background work that still runs.
    pub live: bool,
}

/// A result as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    pub text: String,
    pub is_error: bool,
    /// Equal for results that differ only in timings. Absent if a program printed nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gist: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub live: bool,
    /// Whether a tool produced it. If not, the harness answered in the tool's place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub performed: bool,
}

impl ToolOutput {
    /// The result of a tool that ran, with what policy refused or undid.
    pub fn of(mut performed: Performed, refusals: &[String]) -> Self {
        for reason in refusals {
            performed.text += &format!("\n{reason}");
            performed.is_error = true;
        }
        Self { performed: true, ..performed.into() }
    }
}

impl From<Performed> for ToolOutput {
    fn from(Performed { text, data, is_error, full, file, live }: Performed) -> Self {
        let (text, gist) = match data {
            None => (text.clone(), Some(gist(&text))),
            Some(data) if data.trim().is_empty() => (text, None),
            Some(data) => {
                let shown = format!("{text}\n{}", as_data(&data));
                (shown.trim_start().to_owned(), Some(gist(&data)))
            }
        };
        Self { text, is_error, gist, full, file, live, performed: false }
    }
}

/// A digest of `text` without its durations, times of day and addresses.
fn gist(text: &str) -> Digest {
    const VARYING: &str = r"(?-u)[0-9]+(\.[0-9]+)? ?(ns|us|ms|s|secs?|seconds?)\b|[0-9]+:[0-9]{2}(:[0-9]{2})?[.,][0-9]+|[0-9]{2}:[0-9]{2}:[0-9]{2}|0x[0-9a-f]{6,}|(duration_ms|real|user|sys):?\s+[0-9][0-9.ms]*";
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(VARYING).expect("the pattern is valid"));
    Digest::of(PATTERN.replace_all(text, "#").as_bytes())
}
