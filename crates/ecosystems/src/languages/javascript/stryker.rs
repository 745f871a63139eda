//! Asking a project's Stryker for mutants. With a test command that does nothing, it only lists them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use crate::alteration::{Mutable, Mutant, Mutator};

pub(super) const STRYKER: Mutator = Mutator {
    name: "Stryker",
    extensions: &["js", "jsx", "mjs", "cjs", "ts", "mts", "cts", "tsx"],
    script: r#"[ -x node_modules/.bin/stryker ] || exit 127
printf %s "$DONEGATE_REQUEST" >.donegate-stryker.json &&
  node_modules/.bin/stryker run .donegate-stryker.json >&2 && cat .donegate-mutants.json"#,
    request,
    read,
};

fn request(files: &Mutable) -> String {
    let mut ranges = Vec::new();
    for (path, (_, rows)) in files {
        let rows = Vec::from_iter(rows.iter().copied());
        for run in rows.chunk_by(|a, b| a + 1 == *b) {
            ranges.push(format!("{}:{}-{}", path.display(), run[0] + 1, run[run.len() - 1] + 1));
        }
    }
    let settings = json!({
        "mutate": ranges,
        "testRunner": "command",
        "commandRunner": { "command": "true" },
        "plugins": [],
        "inPlace": true,
        "disableTypeChecks": false,
        "concurrency": 1,
        "reporters": ["json"],
        "jsonReporter": { "fileName": ".donegate-mutants.json" },
    });
    settings.to_string()
}

#[derive(Deserialize)]
struct Report {
    files: BTreeMap<PathBuf, File>,
}

#[derive(Deserialize)]
struct File {
    mutants: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    location: Location,
    replacement: String,
    status: String,
}

#[derive(Deserialize)]
struct Location {
    start: Position,
    end: Position,
}

/// Both count from 1, and columns are in UTF-16.
#[derive(Deserialize)]
struct Position {
    line: usize,
    column: usize,
}

impl Position {
    fn byte_in(&self, text: &str) -> Option<usize> {
        let lines = text.split_inclusive('\n').take(self.line.checked_sub(1)?);
        let (start, mut column) = (lines.map(str::len).sum::<usize>(), 1);
        for (at, letter) in text[start..].char_indices() {
            if column == self.column {
                return Some(start + at);
            }
            column += letter.len_utf16();
        }
        (column == self.column).then_some(text.len())
    }
}

fn read(printed: &[u8], files: &Mutable) -> Option<Vec<(PathBuf, Mutant)>> {
    let (report, mut mutants) = (serde_json::from_slice::<Report>(printed).ok()?, Vec::new());
    for (path, file) in report.files {
        let (text, _) = files.get(path.as_path())?;
        // A comment in the source has asked for that.
        for listed in file.mutants.into_iter().filter(|it| it.status != "Ignored") {
            let Location { start, end } = listed.location;
            let range = start.byte_in(text)?..end.byte_in(text)?;
            let mutant = Mutant { row: start.line - 1, range, with: listed.replacement };
            mutants.push((path.clone(), mutant));
        }
    }
    Some(mutants)
}
