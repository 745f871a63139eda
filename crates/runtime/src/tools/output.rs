//! Fitting output into a result. What does not fit is kept, and can be read by reference.

use std::sync::LazyLock;

use donegate_core::agent::Performed;
use donegate_core::text::{clip, one_line};
use regex::Regex;

use super::{Invocation, OperationError, Outcome};

/// How many error lines are quoted from the omitted middle of an output.
const MAX_LIFTED: usize = 8;

impl Invocation {
    pub(super) fn printed(&self, text: String, output: &str, is_error: bool) -> Outcome {
        let output = self.tools.config.secrets.redact(output);
        if output.len() <= self.limit {
            let data = Some(output.into());
            return Ok(Performed { text, data, is_error, ..Performed::default() });
        }
        let full = self.tools.config.workspaces.blobs().put(output.as_bytes())?;
        let (lines, number) = (output.lines().count(), self.id.number);
        let text = format!(
            "{text} Of {lines} lines the middle is left out; read_output has it as call {number}."
        );
        let data = summary(&output, self.limit);
        Ok(Performed { text, data: Some(data), is_error, full: Some(full), ..Performed::default() })
    }

    /// Lines from `offset` on, as many as fit.
    pub(super) fn page(&self, text: &str, offset: Option<usize>, limit: Option<usize>) -> Outcome {
        let text = self.tools.config.secrets.redact(text);
        let (first, total) = (offset.unwrap_or(1).max(1), text.split_inclusive('\n').count());
        if first > total.max(1) {
            return Err(OperationError::Failed(format!("There are only {total} lines.")));
        }
        let (mut data, mut last) = (String::new(), first - 1);
        let count = limit.unwrap_or(usize::MAX).max(1);
        for line in text.split_inclusive('\n').skip(first - 1).take(count) {
            if data.len() + line.len() > self.limit && !data.is_empty() {
                break;
            }
            data += &clip(line, self.limit);
            last += 1;
        }
        let text = match total {
            0 => "It is empty.".into(),
            _ if last < total => {
                format!("Lines {first} to {last} of {total}. Go on at offset {}.", last + 1)
            }
            _ => format!("Lines {first} to {last} of {total}."),
        };
        Ok(Performed { text, data: Some(data), ..Performed::default() })
    }
}

/// The head, the tail, and the first lines between them that mention an error.
fn summary(output: &str, limit: usize) -> String {
    static ERROR_WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\b(error|failed|panicked|exception|traceback)\b")
            .expect("the pattern is valid")
    });
    let ends = clip(output, limit / 4 * 3);
    let quoted = (1..).zip(output.lines()).filter(|(_, line)| ERROR_WORD.is_match(line)).take(200);
    let quoted = quoted.filter(|(_, line)| !ends.contains(line)).take(MAX_LIFTED);
    let width = limit / 4 / MAX_LIFTED;
    let quoted: String =
        quoted.map(|(number, line)| format!("\n{number}: {}", one_line(line, width))).collect();
    if quoted.is_empty() { ends } else { format!("{ends}\n[From the part left out]{quoted}") }
}
