//! The terms that a goal and a file can have in common.

/// Longer words are hashes and encoded data.
const LONGEST_WORD: usize = 64;

/// Visits each identifier or word, and each of its parts if it has several, lower-cased and
/// stemmed. So `parseHeaders`, `parse_header` and "parsing headers" all match.
pub(super) fn for_each_term(text: &str, mut visit: impl FnMut(&str)) {
    let mut term = String::new();
    let mut emit = |word: &str| {
        normalise(word, &mut term);
        if term.len() > 1 {
            visit(&term);
        }
    };
    for word in words(text) {
        // Most words are plain, and have no parts to look for.
        let is_plain = word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
        if !is_plain && word.chars().any(is_unspaced) {
            pairs(word).for_each(&mut emit);
        } else if word.len() <= LONGEST_WORD {
            emit(word);
            if !is_plain {
                let whole = word.trim_matches('_').len();
                parts(word).filter(|part| part.len() < whole).for_each(&mut emit);
            }
        }
    }
}

/// The one term for a whole identifier.
pub(super) fn term_of(word: &str) -> String {
    let mut term = String::new();
    normalise(word, &mut term);
    term
}

/// Runs of letters, digits and underscores, apart from their neighbours in an unspaced script.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    runs.flat_map(|run| split_where(run, |a, b, _| is_unspaced(a) != is_unspaced(b)))
}

fn parts(word: &str) -> impl Iterator<Item = &str> {
    let is_hump = |a: char, b: char, c: Option<char>| {
        b.is_uppercase() && (!a.is_uppercase() || c.is_some_and(char::is_lowercase))
    };
    word.split('_').flat_map(move |piece| split_where(piece, is_hump))
}

/// Splits before each character for which `starts(previous, it, next)` holds.
fn split_where(
    mut rest: &str,
    starts: impl Fn(char, char, Option<char>) -> bool,
) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut chars = rest.char_indices().peekable();
        let (mut previous, mut end) = (chars.next()?.1, rest.len());
        while let Some((at, c)) = chars.next() {
            if starts(previous, c, chars.peek().map(|(_, next)| *next)) {
                end = at;
                break;
            }
            previous = c;
        }
        let piece;
        (piece, rest) = rest.split_at(end);
        Some(piece)
    })
}

/// Thai, Japanese and Chinese, which put no space between words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}')
}

fn pairs(run: &str) -> impl Iterator<Item = &str> {
    let starts = || run.char_indices().map(|(at, _)| at);
    starts().zip(starts().chain([run.len()]).skip(2)).map(|(from, to)| &run[from..to])
}

fn normalise(word: &str, term: &mut String) {
    term.clear();
    if word.is_ascii() && !word.contains('_') {
        term.push_str(word);
        term.make_ascii_lowercase();
    } else {
        term.extend(word.chars().filter(|c| *c != '_').flat_map(char::to_lowercase));
    }
    let stem = ["ing", "ed", "er", "ers", "es", "e", "s"]
        .iter()
        .filter_map(|ending| term.strip_suffix(ending))
        .find(|stem| stem.len() >= 3 && !(stem.ends_with('s') && term.ends_with("ss")));
    term.truncate(stem.map_or(term.len(), str::len));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(text: &str) -> Vec<String> {
        let mut terms = Vec::new();
        for_each_term(text, |term| terms.push(term.to_owned()));
        terms
    }

    #[test]
    fn every_style_of_one_name_gives_the_same_terms() {
        for name in ["parseHTTPLines", "parse_http_line", "PARSE_HTTP_LINE", "_ParseHttpLine"] {
            assert_eq!(terms(name), ["parsehttplin", "pars", "http", "lin"], "{name}");
        }
        assert_eq!(terms("Parsing a class's classes"), ["pars", "class", "class"]);
    }

    #[test]
    fn other_scripts_give_terms_too() {
        assert_eq!(terms("修复total的折扣 СКИДКА"), ["修复", "total", "的折", "折扣", "скидка"]);
    }
}
