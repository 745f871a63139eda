//! Doc tests. An item's comment is put back whole if one of its examples is gone or altered.

use std::ops::Range;

use super::syntax::{Item, Kind, Outline};

/// The fenced blocks in an item's comments, each with the words on its fence.
pub(super) fn examples(outline: &Outline, item: &Item) -> Vec<String> {
    let lines = item.docs.iter().flat_map(|doc| outline.text[doc.clone()].lines());
    let lines = lines.map(|line| line.trim().trim_start_matches(['/', '!', '*']).trim());
    let (mut blocks, mut open) = (Vec::new(), None::<String>);
    for line in lines {
        let fence = line.starts_with("```") || line.starts_with("~~~");
        match &mut open {
            Some(_) if fence => blocks.extend(open.take()),
            Some(block) => block.extend([line, "\n"]),
            None if fence => open = Some(format!("{}\n", line.trim_start_matches(['`', '~']))),
            None => {}
        }
    }
    blocks.extend(open);
    blocks.retain(|block| runs(block.lines().next().unwrap_or_default()));
    blocks
}

/// Whether rustdoc makes a test of a block with these words on its fence.
fn runs(words: &str) -> bool {
    let known = ["rust", "should_panic", "no_run", "compile_fail", "edition", "E0", "standalone"];
    let mut words = words.split([',', ' ']).filter(|word| !word.is_empty());
    words.all(|word| known.iter().any(|start| word.starts_with(start)))
}

/// The edits that give `item` the comments of `wanted`, if it lacks one of their examples.
pub(super) fn restore(
    (outline, item): (&Outline, &Item),
    (wanted_outline, wanted): (&Outline, &Item),
) -> Vec<(Range<usize>, String)> {
    let present = examples(outline, item);
    if examples(wanted_outline, wanted).iter().all(|example| present.contains(example)) {
        return Vec::new();
    }
    let mut edits: Vec<_> = item.docs.iter().map(|doc| (doc.clone(), String::new())).collect();
    let (outer, inner) = comments(wanted_outline, wanted);
    edits.push((item.range.start..item.range.start, outer));
    if let Some(body) = &item.body {
        // Nothing may come before a byte-order mark.
        let mark = outline.text[body.clone()].starts_with('\u{feff}');
        let at = body.start + if mark { '\u{feff}'.len_utf8() } else { 0 };
        edits.push((at..at, inner));
    }
    edits
}

/// The comments before an item, and those inside it.
pub(super) fn comments(outline: &Outline, item: &Item) -> (String, String) {
    let joined = |outer: bool| {
        let docs = item.docs.iter().filter(|doc| (doc.start < item.start) == outer);
        docs.map(|doc| format!("{}\n", outline.text[doc.clone()].trim_end())).collect()
    };
    (joined(true), joined(false))
}

/// An empty item that carries the examples of an absent one, so that they keep their test ids.
pub(super) fn placeholder(outline: &Outline, item: &Item, in_impl: bool) -> String {
    if item.kind != Kind::Definition || examples(outline, item).is_empty() {
        return String::new();
    }
    let (comment, _) = comments(outline, item);
    let (keyword, rest) = if in_impl { ("fn", "() {}") } else { ("mod", " {}") };
    format!(
        "{comment}#[cfg(doctest)]\n#[allow(nonstandard_style)]\n{keyword} {}{rest}\n",
        item.name
    )
}
