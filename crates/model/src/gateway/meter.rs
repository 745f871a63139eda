//! Counts the tokens of a reply while the gateway streams it to an agent.

use bytes::Bytes;
use donegate_core::conversation::{ModelFault, Tokens};
use donegate_core::settings::Api;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use crate::client::Client;
use crate::client::relay::RelayedRequest;
use crate::wire::limits::{self, Excess, MAX_REPLY_BYTES};
use crate::wire::{Problem, Progress, ProviderError, Reader, format_of, list, text};

/// Bytes that the meter cannot parse still pass, and are charged by their size.
pub(crate) struct Meter {
    /// `None` for Gemini's own format, which donegate reads only here.
    reader: Option<Box<dyn Reader>>,
    progress: Progress,
    is_document: bool,
    /// The agent did not ask for the usage event, and may not cope with it.
    hides_usage: bool,
    /// The document so far, or the unfinished line of a stream.
    unread: Vec<u8>,
    size: usize,
    problem: Option<Problem>,
    /// The provider's reply broke off.
    pub is_cut: bool,
}

impl Meter {
    pub(crate) fn new(request: &RelayedRequest, response: &Response, hides_usage: bool) -> Self {
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let mut progress = Progress::new(request.body.len());
        progress.begun = true;
        let is_document = content_type.is_some_and(|it| it.to_lowercase().contains("json"));
        Self {
            reader: (request.api != Api::Gemini).then(|| format_of(request.api).reader()),
            progress,
            is_document,
            hides_usage: hides_usage && !is_document,
            unread: Vec::new(),
            size: 0,
            problem: None,
            is_cut: false,
        }
    }

    /// The next bytes to forward, and whether the reply has ended, complete or not.
    pub(crate) async fn next(&mut self, response: &mut Response) -> (Bytes, bool) {
        match response.chunk().await {
            Ok(Some(chunk)) if self.size + chunk.len() <= MAX_REPLY_BYTES => {
                let passed = self.read(chunk);
                return (passed, self.progress.closed);
            }
            Ok(Some(_)) => self.problem = Some(Excess::Reply.into()),
            Err(error) => self.problem = Some(Problem::transport(error)),
            Ok(None) => return (self.read_end(), true),
        }
        self.is_cut = true;
        (Bytes::new(), true)
    }

    /// What to charge: an estimate where the provider gave no count.
    pub(crate) fn settle(mut self, client: &Client) -> (Tokens, Option<ModelFault>) {
        if self.is_document {
            self.progress.wrote(&String::from_utf8_lossy(&self.unread));
        }
        (self.progress.charge(false), self.problem.map(|problem| client.fault(problem)))
    }

    fn read(&mut self, chunk: Bytes) -> Bytes {
        self.size += chunk.len();
        let mut lines = std::mem::take(&mut self.unread);
        let whole = chunk.iter().rposition(|byte| *byte == b'\n').filter(|_| !self.is_document);
        let whole = whole.map_or(0, |last| lines.len() + last + 1);
        lines.extend_from_slice(&chunk);
        if whole > 0 {
            self.unread = lines.split_off(whole);
        } else {
            std::mem::swap(&mut self.unread, &mut lines);
        }
        let mut passed = Vec::new();
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let is_usage = !self.progress.closed && self.read_line(line);
            if self.hides_usage && !is_usage {
                passed.extend_from_slice(line);
            }
        }
        if self.progress.closed {
            // The rest of the reply bypasses the meter, so no bytes may stay buffered here.
            passed.append(&mut self.unread);
        }
        if self.hides_usage { passed.into() } else { chunk }
    }

    /// Returns true for an event that holds only the usage.
    fn read_line(&mut self, line: &[u8]) -> bool {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else { return false };
        if data == b"[DONE]" {
            self.progress.closed = true;
            return false;
        }
        let Ok(event) = limits::parse(data) else {
            self.progress.wrote(&String::from_utf8_lossy(data));
            return false;
        };
        match &mut self.reader {
            Some(reader) => reader.event(&event, &mut self.progress),
            None => read_gemini(&event, &mut self.progress),
        }
        self.note_error(&event);
        event["usage"].is_object() && list(&event["choices"]).is_empty()
    }

    fn read_end(&mut self) -> Bytes {
        let rest = std::mem::take(&mut self.unread);
        match (limits::parse(&rest), &mut self.reader) {
            (Ok(Value::Array(parts)), None) => {
                parts.iter().for_each(|it| read_gemini(it, &mut self.progress))
            }
            (Ok(document), None) => read_gemini(&document, &mut self.progress),
            (Ok(document), Some(reader)) => {
                reader.document(&document, &mut self.progress);
                self.note_error(&document);
            }
            (Err(_), _) if self.is_document => self.progress.wrote(&String::from_utf8_lossy(&rest)),
            (Err(_), _) => drop(self.read_line(&rest)),
        }
        // Any other stream that ends without its last event may have lost its counts.
        self.progress.closed |= self.is_document || self.reader.is_none();
        if self.hides_usage { rest.into() } else { Bytes::new() }
    }

    fn note_error(&mut self, event: &Value) {
        if let Some(refusal) = ProviderError::inside(event) {
            self.problem = Some(refusal.into());
        }
    }
}

/// Each part of a stream has the counts so far, with cached tokens inside the prompt's.
fn read_gemini(part: &Value, progress: &mut Progress) {
    for piece in list(&part["candidates"]).iter().flat_map(|it| list(&it["content"]["parts"])) {
        match piece.get("functionCall") {
            Some(call) => progress.wrote(&call.to_string()),
            None => progress.wrote(text(&piece["text"])),
        }
    }
    let count = |name: &str| part["usageMetadata"][name].as_u64().unwrap_or(0);
    let prompt = count("promptTokenCount").saturating_add(count("toolUsePromptTokenCount"));
    if prompt > 0 {
        let cache_read = count("cachedContentTokenCount").min(prompt);
        let output = count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount"));
        progress.reported =
            Tokens { input: prompt - cache_read, cache_read, output, ..Tokens::default() };
    }
}
