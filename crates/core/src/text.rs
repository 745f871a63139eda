//! Turning what programs print into text that a model or a terminal can take.

use crate::digest::Digest;

/// What a terminal would end up showing: no escape sequences, and only the last redraw of a line.
pub fn readable(output: &[u8]) -> String {
    // One buffer, since a list of a million short lines takes thirty times their size.
    let mut shown = String::with_capacity(output.len() + 1);
    for line in String::from_utf8_lossy(output).split('\n') {
        shown += &last_redraw(line);
        shown.push('\n');
    }
    shown.pop();
    shown
}

fn last_redraw(line: &str) -> String {
    // Tabs are kept apart because the escape stripper drops them with other control characters.
    let strip = |redraw: &str| {
        let cells: Vec<String> = redraw.split('\t').map(strip_ansi_escapes::strip_str).collect();
        cells.join("\t")
    };
    if !line.contains(|c: char| c.is_control() && c != '\t') {
        return line.to_owned();
    }
    line.rsplit('\r').map(strip).find(|redraw| !redraw.is_empty()).unwrap_or_default()
}

/// The head and tail of `text`, within `limit` bytes plus a line that says how much is missing.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - (limit - limit / 2));
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..])
}

/// The start of `text` on one line of at most `width` characters, safe to print.
pub fn one_line(text: &str, width: usize) -> String {
    let line = inert(&text.split_whitespace().take(width).collect::<Vec<_>>().join(" "));
    match line.char_indices().nth(width) {
        Some(_) => line.chars().take(width.saturating_sub(1)).chain(['…']).collect(),
        None => line,
    }
}

/// `text` with every character that could steer a terminal, or reorder what it shows, spelt out.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}');
        if reorders || (c.is_control() && c != '\n' && c != '\t') {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Marks text as data. The tag holds a hash of the text, so the text cannot close it.
pub fn as_data(text: &str) -> String {
    let tag = Digest::of(text).short();
    let end = if text.ends_with('\n') { "" } else { "\n" };
    format!("<data-{tag}>\n{text}{end}</data-{tag}>")
}

/// Removes the tags of [`as_data`], for display to a person.
pub fn without_data_tags(text: &str) -> String {
    let is_tag = |line: &str| {
        let rest = line.strip_prefix("<data-").or(line.strip_prefix("</data-"));
        let hash = rest.and_then(|it| it.strip_suffix('>'));
        hash.is_some_and(|it| it.len() == 12 && it.bytes().all(|it| it.is_ascii_hexdigit()))
    };
    text.lines().filter(|line| !is_tag(line)).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redraws_and_colours_collapse() {
        let output = b"\x1b[32m10%\x1b[0m\r\x1b[32m100%\x1b[0m\r\na\tb\x00\xff\n";
        assert_eq!(readable(output), "100%\na\tb\u{fffd}\n");
    }

    #[test]
    fn a_cut_never_splits_a_character() {
        let text = "数据".repeat(20);
        for limit in 0..text.len() {
            let clipped = clip(&text, limit);
            let kept = clipped.chars().filter(|c| "数据".contains(*c)).count() * 3;
            assert!(kept <= limit && kept + 6 > limit, "{limit}: {clipped}");
            assert!(clipped.contains(&format!("{} bytes left out", text.len() - kept)));
        }
    }

    #[test]
    fn line_separators_and_direction_marks_are_spelt_out() {
        assert_eq!(inert("a\u{2028}b\u{200f}"), "a\\u{2028}b\\u{200f}");
    }

    #[test]
    fn escapes_are_spelt_out() {
        assert_eq!(inert("a\x1b[2J\u{202e}b\n"), "a\\u{1b}[2J\\u{202e}b\n");
        assert_eq!(one_line("one\n two three", 9), "one two …");
    }
}
