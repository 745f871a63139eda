//! Build files hold both sides in free text. Each kind says which spans of it are the test side,
//! and they are merged word by word.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::{Direction, Graft, Side};
use crate::files::{pattern, text};
use crate::names::Hint;
use crate::reports::xml::Element;

/// Ranges of bytes, in order and apart.
pub(crate) type Spans = Vec<Range<usize>>;

/// Comparing two texts can take time in the square of their length.
const MAX_WORDS: usize = 50_000;

#[derive(Clone, Copy)]
struct Word<'a> {
    /// With the white space before it.
    text: &'a str,
    /// The text of the span of the test side that it lies in.
    span: Option<&'a str>,
}

impl<'a> Word<'a> {
    fn is_test(&self) -> bool {
        self.span.is_some()
    }

    fn key(&self, by_span: bool) -> (Option<&'a str>, &'a str) {
        (self.span.map(|it| if by_span { it } else { "" }), self.text.trim())
    }
}

/// The file of `source`, with the spans of `tests` in place of its own.
pub(crate) fn graft_spans(
    path: &Path,
    graft: &Graft,
    spans: &dyn Fn(&str) -> Option<Spans>,
) -> Side {
    let (Some(bytes), Some(source)) = (graft.source.read(path), text(graft.source, path)) else {
        let is_needed = graft.direction == Direction::NewTests || graft.suite.in_test_folder(path);
        return if is_needed { Side::Tests } else { Side::Source };
    };
    // The first word must start a line wherever it goes.
    let texts = [source, text(graft.tests, path).unwrap_or_default()].map(|it| format!("\n{it}"));
    // What cannot be taken apart may hide runner settings.
    let (Some(source), Some(tests)) = (words(&texts[0], spans), words(&texts[1], spans)) else {
        return Side::Tests;
    };
    if side(&source, true) == side(&tests, true) {
        return Side::Mixed(bytes);
    }
    // Words that landed in the wrong place would read differently there.
    let is_sound = |merged: &String| {
        words(merged, spans).is_some_and(|it| {
            side(&it, true) == side(&tests, true) && side(&it, false) == side(&source, false)
        })
    };
    let ways = [(false, false), (false, true), (true, false), (true, true)].into_iter();
    let merged = ways.map(|(by_span, first)| merge(&source, &tests, by_span, first)).find(is_sound);
    match merged.as_deref().map(str::trim) {
        None | Some("") => Side::Tests,
        Some(merged) => Side::Mixed(format!("{merged}\n").into_bytes()),
    }
}

fn words<'a>(text: &'a str, spans: &dyn Fn(&str) -> Option<Spans>) -> Option<Vec<Word<'a>>> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\s*(?:(?:#|//).*|</?[\w.:-]+/?>|[^\s(){}<>,;]+|\S)"));
    let spans = spans(text)?;
    let words = WORD.find_iter(text).map(|word| {
        let start = word.end() - word.as_str().trim_start().len();
        let next = spans.get(spans.partition_point(|it| it.end <= start));
        let span = next.filter(|it| it.start < word.end()).and_then(|it| text.get(it.clone()));
        Word { text: word.as_str(), span }
    });
    Some(Vec::from_iter(words)).filter(|it| it.len() <= MAX_WORDS)
}

fn side<'a>(words: &[Word<'a>], is_test: bool) -> Vec<&'a str> {
    words.iter().filter(|it| it.is_test() == is_test).map(|it| it.text.trim()).collect()
}

/// With `by_span`, words of the test side match only if their whole spans do. Where both sides
/// differ at one place, nothing shows which of them goes first.
fn merge(source: &[Word], tests: &[Word], by_span: bool, tests_first: bool) -> String {
    let old = Vec::from_iter(source.iter().map(|it| it.key(by_span)));
    let new = Vec::from_iter(tests.iter().map(|it| it.key(by_span)));
    let mut merged = String::new();
    for edit in capture_diff_slices(Algorithm::Myers, &old, &new) {
        let ours = source.get(edit.old_range()).unwrap_or_default().iter();
        let theirs = tests.get(edit.new_range()).unwrap_or_default().iter();
        if edit.tag() == DiffTag::Equal {
            merged.extend(ours.zip(theirs).map(|(a, b)| if a.is_test() { b.text } else { a.text }));
            continue;
        }
        let ours = ours.filter(|it| !it.is_test()).map(|it| it.text);
        let theirs = theirs.filter(|it| it.is_test()).map(|it| it.text);
        match tests_first {
            true => merged.extend(theirs.chain(ours)),
            false => merged.extend(ours.chain(theirs)),
        }
    }
    merged
}

/// The outermost elements that `is_test` accepts. It is also given the name of their parent.
pub(crate) fn xml_spans(text: &str, is_test: &dyn Fn(&str, &Element) -> bool) -> Option<Spans> {
    fn below(parent: &Element, is_test: &dyn Fn(&str, &Element) -> bool) -> Spans {
        let of = |child: &Element| match is_test(&parent.name, child) {
            true => Vec::from([child.span.clone()]),
            false => below(child, is_test),
        };
        parent.children.iter().flat_map(of).collect()
    }
    let document = Element::parse(text).ok()?;
    (document.is_whole() || text.trim().is_empty()).then(|| below(&document, is_test))
}

/// Whether a word of the text names tests, or it holds one of these lower-case `signs`.
pub(crate) fn mentions_tests(text: &str, signs: &[&str]) -> bool {
    let lower = text.to_lowercase();
    Hint::Test.is_in(text) || lower.contains("testing") || signs.iter().any(|it| lower.contains(it))
}

/// Text in a language with braces, with a space for each byte of its comments and strings.
pub(crate) fn code_only(text: &str) -> String {
    static OTHER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"//.*|(?s:/\*.*?\*/|""".*?"""|'''.*?''')|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'|`.*?`"#,
        )
    });
    OTHER.replace_all(text, |found: &Captures| " ".repeat(found[0].len())).into_owned()
}
