use std::path::PathBuf;

use donegate_core::agent::{Access, ToolSpec};
use donegate_core::settings::Settings;
use donegate_core::text::clip;
use donegate_host::secrets::Secrets;
use donegate_sandbox::HostView;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, SearcherBuilder};
use serde_json::json;

use super::selection::Selection;
use super::{Invocation, OperationError, Outcome};
use crate::execution::blocking;

const MAX_MATCHES: usize = 500;
const LINE_BYTES: usize = 240;
/// A file with a longer line is left out.
const MAX_LINE_BYTES: usize = 16 << 20;

pub(super) fn spec(_: &Settings) -> ToolSpec {
    let text = json!({"type": "string"});
    let properties = json!({"pattern": text, "path": text, "glob": text});
    let about = "Find lines by regular expression, in files that are not ignored. Lower case matches any case.";
    ToolSpec::new("search", Access::Read, about, properties, &["pattern"])
}

#[derive(serde::Deserialize)]
pub(super) struct Args {
    pattern: String,
    #[serde(flatten)]
    selection: Selection,
}

pub(super) async fn run(args: Args, call: &Invocation) -> Outcome {
    let mut matcher = RegexMatcherBuilder::new();
    let matcher = matcher.case_smart(true).multi_line(true).crlf(true).build(&args.pattern);
    let matcher = matcher
        .map_err(|error| OperationError::Failed(format!("The pattern is not valid: {error}")))?;
    let files = args.selection.files(call).await?;
    let (view, secrets) =
        (call.workspace().await?.sandbox().host_view(), call.tools.config.secrets.clone());
    let found = blocking(move || search(&view, &files, &matcher, &secrets)).await?;
    let text = match found.len() {
        MAX_MATCHES => format!("The first {MAX_MATCHES} matches. Narrow the search."),
        count => format!("{count} found."),
    };
    call.printed(text, &found.join("\n"), false)
}

fn search(
    view: &HostView,
    files: &[PathBuf],
    matcher: &RegexMatcher,
    secrets: &Secrets,
) -> Vec<String> {
    let mut searcher = SearcherBuilder::new();
    searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE_BYTES));
    let mut searcher = searcher.line_terminator(grep_matcher::LineTerminator::crlf()).build();
    let mut found = Vec::new();
    for path in files {
        // Links, and files that have gone since the snapshot, hold no lines.
        let Ok(file) = view.open(path) else { continue };
        let keep = Lossy(|number, line| {
            let line = clip(&secrets.redact(line.trim_end()), LINE_BYTES).replace('\n', " ");
            found.push(format!("{}:{number}: {line}", path.display()));
            Ok(found.len() < MAX_MATCHES)
        });
        let _ = searcher.search_reader(matcher, file, keep);
        if found.len() == MAX_MATCHES {
            break;
        }
    }
    found
}
