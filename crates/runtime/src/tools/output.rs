//! Fitting output into a result. What does not fit is kept, and can be read by reference.

use std::sync::LazyLock;

use donegate_core::agent::Performed;
use donegate_core::text::{clip, one_line};
use regex::Regex;

use super::{Call, DeskError, Outcome};

/// Lines of trouble that are lifted out of the part that is left out.
const MOST_LIFTED: usize = 8;

impl Call {
    pub(super) fn printed(&self, text: String, output: &str, is_error: bool) -> Outcome {
        let output = self.bench.secrets.redact(output);
        if output.len() <= self.limit {
            return Ok(Performed {
                text,
                data: Some(output.into()),
                is_error,
                ..Performed::default()
            });
        }
        let full = self.bench.blobs().put(output.as_bytes())?;
        let (lines, number) = (output.lines().count(), self.id.number);
        let text = format!(
            "{text} Of {lines} lines the middle is left out; read_output has it as call {number}."
        );
        let data = summary(&output, self.limit);
        Ok(Performed { text, data: Some(data), is_error, full: Some(full), ..Performed::default() })
    }

    /// Lines from `offset` on, as many as fit.
    pub(super) fn page(&self, text: &str, offset: Option<usize>, limit: Option<usize>) -> Outcome {
        let text = self.bench.secrets.redact(text);
        let (first, total) = (offset.unwrap_or(1).max(1), text.split_inclusive('\n').count());
        if first > total.max(1) {
            return Err(DeskError::Failed(format!("There are only {total} lines.")));
        }
        let (mut data, mut last) = (String::new(), first - 1);
        for line in
            text.split_inclusive('\n').skip(first - 1).take(limit.unwrap_or(usize::MAX).max(1))
        {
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

/// The head, the tail, and the first lines between them that speak of trouble.
fn summary(output: &str, limit: usize) -> String {
    static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\b(error|failed|panicked|exception|traceback)\b")
            .expect("the pattern is valid")
    });
    let ends = clip(output, limit / 4 * 3);
    let lifted = (1..).zip(output.lines()).filter(|(_, line)| TROUBLE.is_match(line)).take(200);
    let lifted = lifted.filter(|(_, line)| !ends.contains(line)).take(MOST_LIFTED);
    let width = limit / 4 / MOST_LIFTED;
    let lifted: String =
        lifted.map(|(number, line)| format!("\n{number}: {}", one_line(line, width))).collect();
    if lifted.is_empty() { ends } else { format!("{ends}\n[From the part left out]{lifted}") }
}
