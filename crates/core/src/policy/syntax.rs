//! Reading a shell script's syntax tree where the grammar and a shell disagree.

use tree_sitter::Node;

use super::word::{Word, decode_escapes, unescape};

pub(super) fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

pub(super) fn in_expansion(node: Node) -> bool {
    let is_expansion = |node: Node| node.kind() == "expansion";
    is_expansion(node)
        || (node.kind() == "concatenation" && node.parent().is_some_and(is_expansion))
}

/// Whether every node's bytes are a slice of the source. In a broken script they may not be.
pub(super) fn splits_no_character(root: Node, source: &str) -> bool {
    let mut pending = vec![root];
    while let Some(node) = pending.pop().filter(|_| !source.is_ascii()) {
        if source.get(node.byte_range()).is_none() {
            return false;
        }
        pending.extend(node.children(&mut node.walk()));
    }
    true
}

/// The offset of the byte that closes a substitution, or the end of the text.
pub(super) fn closing(text: &[u8], open: Option<u8>, close: u8) -> usize {
    let (mut depth, mut escaped) = (0, false);
    let closes = |byte: &u8| {
        if !std::mem::take(&mut escaped) {
            escaped = *byte == b'\\';
            depth += i32::from(Some(*byte) == open) - i32::from(*byte == close);
        }
        depth < 0
    };
    text.iter().position(closes).unwrap_or(text.len())
}

/// A here-document with a quoted delimiter is data.
pub(super) fn expands(redirect: Node, source: &str) -> bool {
    let start = children(redirect).into_iter().find(|child| child.kind() == "heredoc_start");
    !start.is_some_and(|start| source[start.byte_range()].contains(['\'', '"', '\\']))
}

/// Collects a redirection's input, and the command's words that follow it: `git >log push`.
pub(super) fn redirection<'t>(
    node: Node<'t>,
    source: &str,
    pieces: &mut Vec<Node<'t>>,
    input: &mut Option<Word>,
) {
    let raw = &source[node.byte_range()];
    if node.kind() == "file_redirect" {
        let closes = node.children(&mut node.walk()).any(|n| matches!(n.kind(), ">&-" | "<&-"));
        pieces.extend(
            node.children_by_field_name("destination", &mut node.walk()).skip((!closes).into()),
        );
        input.take_if(|_| raw.trim_start_matches('0').starts_with('<'));
        return;
    }
    pieces.extend(node.children_by_field_name("argument", &mut node.walk()));
    let mut text = Word::default();
    for child in children(node) {
        let raw = &source[child.byte_range()];
        match child.kind() {
            "heredoc_body" if expands(node, source) => {
                text = Word { text: unescape(raw, "$`\\"), computed: raw.contains(['$', '`']) };
            }
            "heredoc_body" => text = Word::literal(raw),
            "file_redirect" => redirection(child, source, pieces, &mut None),
            "file_descriptor" => text.computed = true,
            _ if node.kind() == "herestring_redirect" => text.push(child, source),
            _ => {}
        }
    }
    // Of two inputs, only one reaches the program.
    text.computed |= input.is_some();
    *input = Some(text);
}

/// Joins pieces into words, and words into commands. The grammar splits a word at a continued
/// line, and runs a line that starts with a backslash into the one before.
pub(super) fn lines(pieces: &[Node], source: &str) -> Vec<Vec<Word>> {
    let mut lines: Vec<Vec<Word>> = Vec::new();
    let mut end = None;
    for piece in pieces {
        let gap = end.and_then(|end| source.get(end..piece.start_byte()));
        let gap = gap.map(|gap| gap.replace("\\\n", ""));
        let breaks = gap.as_ref().is_some_and(|gap| gap.contains('\n') && gap.trim().is_empty());
        let breaks = breaks || source[piece.byte_range()].starts_with('\n');
        if breaks || lines.is_empty() {
            lines.push(Vec::new());
        }
        if let Some(words) = lines.last_mut() {
            if words.is_empty() || gap.as_deref() != Some("") {
                words.push(Word::default());
            }
            words.last_mut().into_iter().for_each(|word| word.push(*piece, source));
        }
        end = Some(piece.end_byte());
    }
    lines
}

/// What `echo`, `printf` or `cat` prints, in case a shell reads it.
pub(super) fn prints(words: &[Word], input: Option<&Word>) -> Option<Word> {
    let (program, arguments) = words.split_first()?;
    let texts = arguments.iter().map(|word| word.text.as_str());
    let text = match program.installed_name()? {
        "cat" if arguments.is_empty() => return input.cloned(),
        "echo" => texts.skip_while(|text| text.starts_with('-')).collect::<Vec<_>>().join(" "),
        "printf" => texts.collect::<Vec<_>>().join("\n"),
        _ => return None,
    };
    // Shells differ on escapes and formats, so the decoded text is only a good guess.
    let guessed = text.contains(['\\', '%']) || arguments.iter().any(|word| word.computed);
    Some(Word { text: decode_escapes(&text).0, computed: guessed })
}
