//! The words of a command, as the shell hands them to a program.

use tree_sitter::Node;

/// Stands in a word's text for what is only known at run time. It is itself an expansion, so the
/// known parts of `sh -c "rm $file"` can still be parsed.
const UNKNOWN: &str = "${_}";

const SYSTEM_FOLDERS: [&str; 5] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Word {
    /// Without its quotes.
    pub text: String,
    /// Whether an expansion or a pattern makes it something else, or several words, at run time.
    pub computed: bool,
}

impl Word {
    pub(super) fn literal(text: impl Into<String>) -> Self {
        Self { text: text.into(), computed: false }
    }

    pub(super) fn of(node: Node, source: &str) -> Self {
        let mut word = Self::default();
        word.push(node, source);
        word
    }

    pub(super) fn unknown() -> Self {
        Self { text: UNKNOWN.into(), computed: true }
    }

    pub(super) fn is(&self, text: &str) -> bool {
        !self.computed && self.text == text
    }

    pub(super) fn base_name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// The name of the installed program that the word runs. A `./cargo` could be anything.
    pub(super) fn installed_name(&self) -> Option<&str> {
        let installed =
            self.text.rsplit_once('/').is_none_or(|(dir, _)| SYSTEM_FOLDERS.contains(&dir));
        (installed && !self.computed).then(|| self.base_name())
    }

    /// Appends the value of a piece of syntax.
    pub(super) fn push(&mut self, node: Node, source: &str) {
        let raw = &source[node.byte_range()];
        let between_quotes = |from: usize| raw.get(from..raw.len().saturating_sub(1)).unwrap_or("");
        match node.kind() {
            "command_name" | "concatenation" | "translated_string" => {
                self.computed |= node.kind() == "concatenation" && has_brace_list(raw);
                let quoted = node.kind() == "translated_string";
                for child in node.children(&mut node.walk()).skip(quoted.into()) {
                    self.push(child, source);
                }
            }
            "word" | "number" | "==" | "=~" if node.child_count() == 0 => self.push_bare(raw),
            "raw_string" => self.text.push_str(between_quotes(1)),
            "ansi_c_string" => self.push_ansi_c(between_quotes(2)),
            "string" => self.push_quoted(node, source),
            _ => self.push_unknown(),
        }
    }

    fn push_unknown(&mut self) {
        self.text.push_str(UNKNOWN);
        self.computed = true;
    }

    fn push_bare(&mut self, raw: &str) {
        let mut chars = raw.trim_start_matches('\n').chars();
        while let Some(c) = chars.next() {
            self.computed |= matches!(c, '*' | '?' | '[' | '$' | '`');
            match c {
                '\\' => self.text.extend(chars.next().filter(|c| *c != '\n')),
                c => self.text.push(c),
            }
        }
    }

    fn push_quoted(&mut self, string: Node, source: &str) {
        let plain = |from, to| unescape(source.get(from..to).unwrap_or(""), "$`\"\\");
        let mut from = string.start_byte() + 1;
        for child in string.named_children(&mut string.walk()) {
            if child.kind() != "string_content" {
                // The grammar counts the blanks before an expansion as part of it.
                let start = child.end_byte() - source[child.byte_range()].trim_start().len();
                self.text.push_str(&plain(from, start));
                self.push_unknown();
                from = child.end_byte();
            }
        }
        self.text.push_str(&plain(from, string.end_byte().saturating_sub(1)));
    }

    fn push_ansi_c(&mut self, escaped: &str) {
        let (text, exact) = decode_escapes(escaped);
        self.text.push_str(&text);
        self.computed |= !exact;
    }
}

fn has_brace_list(raw: &str) -> bool {
    let inside = raw.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
    inside.is_some_and(|(inside, _)| inside.contains(',') || inside.contains(".."))
}

/// Drops the backslash before each of `special`, and joins continued lines.
pub(super) fn unescape(raw: &str, special: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    let mut chars = raw.chars().peekable();
    while let Some(c) = chars.next() {
        match chars.next_if(|next| c == '\\' && (*next == '\n' || special.contains(*next))) {
            Some('\n') => {}
            escaped => text.push(escaped.unwrap_or(c)),
        }
    }
    text
}

/// Decodes the escapes of `$'…'` and `printf`, and says whether it knew them all.
pub(super) fn decode_escapes(escaped: &str) -> (String, bool) {
    let (mut text, mut exact, mut rest) = (String::new(), true, escaped);
    while let Some((before, after)) = rest.split_once('\\') {
        text.push_str(before);
        let number = |skip: usize, most: usize, radix: u32| {
            let digits = after[skip..].chars().take(most).take_while(|c| c.is_digit(radix)).count();
            let code = u32::from_str_radix(&after[skip..skip + digits], radix).ok();
            (code.filter(|code| (1..128).contains(code)).and_then(char::from_u32), skip + digits)
        };
        let (decoded, length) = match after.chars().next() {
            Some('n') => (Some('\n'), 1),
            Some('t') => (Some('\t'), 1),
            Some('r') => (Some('\r'), 1),
            Some(c @ ('\\' | '\'' | '"')) => (Some(c), 1),
            Some('x') => number(1, 2, 16),
            Some('u') => number(1, 4, 16),
            Some('U') => number(1, 8, 16),
            Some('0'..='7') => number(0, 3, 8),
            _ => (None, 0),
        };
        exact &= decoded.is_some();
        text.extend(decoded);
        rest = &after[length..];
    }
    (text + rest, exact)
}
