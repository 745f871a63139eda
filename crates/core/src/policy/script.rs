//! Taking a shell script apart into the programs that it would run.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::{Node, Parser};

use super::word::{Word, decode_escapes, unescape};
use super::wrappers::{self, Inner};

/// Linux takes no longer argument, so no longer script could be handed to a shell.
pub(super) const MAX_BYTES: usize = 128 * 1024;
/// Levels of syntax, wrappers and scripts within scripts, together.
pub(super) const MAX_DEPTH: usize = 200;
/// Bytes looked at in all, since a nested script is read again at each level.
const MAX_WORK: usize = 8 * MAX_BYTES;

/// `${name}` and the forms that only choose or trim text. The others can assign or evaluate.
static PLAIN_EXPANSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*\$\{#?(\w+|[@*?#])(\[(\d+|[@*])\])?(\}$|:?[-+?]|[#%/^,])")
        .expect("a valid pattern")
});

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    /// A program and its arguments; never empty.
    Program(Vec<Word>),
    /// A program such as `timeout` that does nothing but run the parts that follow.
    Wrapper(Vec<Word>),
    /// A shell is handed a script.
    Shell,
    /// Something may run that cannot be told from the text.
    Opaque(Opacity),
    /// The script is past a limit, and parts are missing.
    TooLarge,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Opacity {
    #[error("part of it cannot be parsed")]
    Syntax,
    #[error("part of it is computed at run time")]
    Computed,
    #[error("it sets {0}, which changes what programs run")]
    Variable(String),
}

pub(super) fn parts_of_script(script: &str) -> Vec<Part> {
    let mut reader = Reader::default();
    reader.script(script);
    reader.parts
}

pub(super) fn parts_of_argv(argv: &[String]) -> Vec<Part> {
    let mut reader = Reader::default();
    reader.program(argv.iter().map(Word::literal).collect(), None);
    reader.parts
}

#[derive(Default)]
struct Reader {
    parts: Vec<Part>,
    depth: usize,
    work: usize,
}

/// What the syntax around a command gives it.
#[derive(Clone, Default)]
struct Around<'tree> {
    /// The grammar hangs these on the whole list or pipeline, though they belong to its last command.
    redirects: Vec<Node<'tree>>,
    /// Its standard input, where the text shows it.
    input: Option<Word>,
}

impl Reader {
    fn opaque(&mut self, opacity: Opacity) {
        self.parts.push(Part::Opaque(opacity));
    }

    fn deeper<T: Default>(&mut self, bytes: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        self.work += bytes;
        if self.depth >= MAX_DEPTH || bytes > MAX_BYTES || self.work > MAX_WORK {
            self.parts.push(Part::TooLarge);
            return T::default();
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn script(&mut self, source: &str) {
        self.deeper(source.len(), |reader| {
            // To a shell these bytes are letters like any other; the grammar takes some for blanks.
            let plain = |byte: u8| byte.is_ascii_graphic() || b" \t\n".contains(&byte);
            let masked: Vec<u8> = source.bytes().map(|b| if plain(b) { b } else { b'%' }).collect();
            let mut parser = Parser::new();
            let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
            let tree = language.ok().and_then(|()| parser.parse(masked, None));
            let Some(tree) = tree.filter(|tree| splits_no_character(tree.root_node(), source))
            else {
                return reader.opaque(Opacity::Syntax);
            };
            if tree.root_node().has_error() {
                reader.opaque(Opacity::Syntax);
            }
            reader.node(tree.root_node(), source, Around::default());
        });
    }

    /// Reads a piece of syntax, and returns what it prints where the text shows that.
    fn node<'t>(&mut self, node: Node<'t>, source: &str, around: Around<'t>) -> Option<Word> {
        self.deeper(0, |reader| match node.kind() {
            "command" => reader.command(node, source, around),
            "redirected_statement" => reader.redirected(node, source, around),
            "pipeline" | "list" | "negated_command" => reader.sequence(node, source, around),
            _ => {
                if reader.inspect(node, source) {
                    for child in children(node) {
                        let input = around.input.clone();
                        reader.node(child, source, Around { input, ..Around::default() });
                    }
                }
                None
            }
        })
    }

    /// Notes what the syntax does besides running commands, and says whether to look inside it.
    fn inspect(&mut self, node: Node, source: &str) -> bool {
        let raw = &source[node.byte_range()];
        let field = |name| node.child_by_field_name(name).map_or("", |n| &source[n.byte_range()]);
        // Arithmetic evaluates the contents of variables, and those can hold commands.
        let names_variable = || raw.contains(|c: char| c.is_alphabetic() || c == '_');
        match node.kind() {
            "variable_assignment" => self.assignment(field("name")),
            "for_statement" => self.assignment(field("variable")),
            "test_command" => {
                self.parts.push(Part::Program(vec![Word::literal("test"), Word::unknown()]))
            }
            "declaration_command" | "unset_command" => self.declaration(node, source),
            "c_style_for_statement" => self.opaque(Opacity::Computed),
            "arithmetic_expansion" if names_variable() => self.opaque(Opacity::Computed),
            "compound_statement" if raw.starts_with("((") && names_variable() => {
                self.opaque(Opacity::Computed);
            }
            "expansion" if !PLAIN_EXPANSION.is_match(raw) => self.opaque(Opacity::Computed),
            "command_substitution" if raw.trim_start().starts_with('`') => {
                self.substitutions(raw);
                return false;
            }
            "heredoc_redirect" => {
                self.here_document(node, source, None);
                return false;
            }
            "word" | "regex" | "extglob_pattern" | "string_content" => self.missed(raw),
            // Inside "${x:-…}", single quotes are letters and stop no substitution.
            "raw_string" | "ansi_c_string" if node.parent().is_some_and(in_expansion) => {
                self.missed(raw)
            }
            _ => {}
        }
        true
    }

    fn assignment(&mut self, name: &str) {
        if name.contains('[') {
            self.opaque(Opacity::Computed);
        } else if wrappers::steers_programs(name) {
            self.opaque(Opacity::Variable(name.to_owned()));
        }
    }

    /// `export A=1` is only an assignment. With options or quoted names it could be anything.
    fn declaration(&mut self, node: Node, source: &str) {
        let keyword = vec![Word::literal(node.child(0).map_or("", |n| &source[n.byte_range()]))];
        let plain = |child: &Node| matches!(child.kind(), "variable_assignment" | "variable_name");
        let only_assigns = node.kind() == "declaration_command" && children(node).iter().all(plain);
        self.parts.push(if only_assigns { Part::Wrapper(keyword) } else { Part::Program(keyword) });
        if !children(node).iter().all(plain) {
            self.opaque(Opacity::Computed);
        }
    }

    /// Text that the grammar took for plain, though a shell would expand it.
    fn missed(&mut self, text: &str) {
        if self.substitutions(text) {
            self.opaque(Opacity::Syntax);
        }
    }

    /// Reads each `` `…` `` and `$(…)` in the text, and says whether there was one.
    fn substitutions(&mut self, text: &str) -> bool {
        let (bytes, mut at, mut found) = (text.as_bytes(), 0, false);
        while at < bytes.len() {
            match &bytes[at..] {
                [b'\\', ..] => at += 1,
                [b'`', rest @ ..] => {
                    let end = at + 1 + closing(rest, None, b'`');
                    self.script(&unescape(&text[at + 1..end], "`$\\"));
                    (at, found) = (end, true);
                }
                [b'$', b'(', rest @ ..] => {
                    let end = at + 2 + closing(rest, Some(b'('), b')');
                    self.script(&text[at + 2..end]);
                    (at, found) = (end, true);
                }
                [b'$', b'[', ..] => found = true,
                [b'$', b'{', ..] => {
                    found |= !PLAIN_EXPANSION
                        .is_match(text[at..].split_inclusive('}').next().unwrap_or(""))
                }
                _ => {}
            }
            at += 1;
        }
        found
    }

    fn sequence<'t>(
        &mut self,
        node: Node<'t>,
        source: &str,
        mut around: Around<'t>,
    ) -> Option<Word> {
        let (stages, mut printed) = (children(node), None);
        for (index, stage) in stages.iter().enumerate() {
            let piped = node.kind() == "pipeline" && index > 0;
            let input = if piped { printed } else { around.input.clone() };
            let last = index + 1 == stages.len();
            let redirects = if last { std::mem::take(&mut around.redirects) } else { Vec::new() };
            printed = self.node(*stage, source, Around { redirects, input });
        }
        printed
    }

    fn redirected<'t>(
        &mut self,
        node: Node<'t>,
        source: &str,
        mut around: Around<'t>,
    ) -> Option<Word> {
        let body = node.child_by_field_name("body");
        let redirects: Vec<Node> =
            children(node).into_iter().filter(|n| Some(*n) != body).collect();
        around.redirects.splice(..0, redirects.iter().copied());
        let printed = match body {
            Some(body) => self.node(body, source, around),
            None => self.command(node, source, Around::default()),
        };
        for redirect in redirects {
            if redirect.kind() == "heredoc_redirect" {
                self.here_document(redirect, source, printed.clone());
            } else {
                self.node(redirect, source, Around::default());
            }
        }
        printed
    }

    /// The grammar puts the rest of the line, such as `| sh`, inside the redirection.
    fn here_document(&mut self, redirect: Node, source: &str, printed: Option<Word>) {
        for child in children(redirect) {
            let raw = &source[child.byte_range()];
            match child.kind() {
                // Masking could make two such delimiters look alike.
                "heredoc_start" if !raw.is_ascii() || raw.contains('%') => {
                    self.opaque(Opacity::Syntax)
                }
                "heredoc_body" if expands(redirect, source) => self.missed(raw),
                "heredoc_body" => {}
                _ => {
                    self.node(
                        child,
                        source,
                        Around { input: printed.clone(), ..Around::default() },
                    );
                }
            }
        }
    }

    fn command<'t>(&mut self, node: Node<'t>, source: &str, around: Around<'t>) -> Option<Word> {
        let (mut pieces, mut input) = (Vec::new(), around.input);
        for child in children(node).into_iter().filter(|_| node.kind() == "command") {
            self.node(child, source, Around::default());
        }
        for child in node.children(&mut node.walk()).chain(around.redirects) {
            match child.kind() {
                "variable_assignment" | "subshell" | "comment" => {}
                "file_redirect" | "heredoc_redirect" | "herestring_redirect" => {
                    redirection(child, source, &mut pieces, &mut input);
                }
                _ => pieces.push(child),
            }
        }
        let mut printed = None;
        for words in lines(&pieces, source) {
            printed = prints(&words, input.as_ref());
            self.program(words, input.as_ref());
        }
        printed
    }

    fn program(&mut self, words: Vec<Word>, input: Option<&Word>) {
        let Some(name) = words.first() else { return };
        if name.computed {
            self.opaque(Opacity::Computed);
        }
        self.deeper(words.iter().map(|word| word.text.len()).sum(), |reader| {
            let wrapping = wrappers::unwrap(&words);
            let transparent = wrapping.transparent && words[0].installed_name().is_some();
            reader.parts.push(if transparent {
                Part::Wrapper(words)
            } else {
                Part::Program(words)
            });
            for inner in wrapping.inner {
                match inner {
                    Inner::Program(words) => reader.program(words, input),
                    Inner::Script(script) => reader.handed_to_shell(&script),
                    Inner::Input => reader.handed_to_shell(input.unwrap_or(&Word::unknown())),
                    Inner::Assignment(name) => reader.assignment(&name),
                    Inner::Unknown => reader.opaque(Opacity::Computed),
                }
            }
        });
    }

    fn handed_to_shell(&mut self, script: &Word) {
        self.parts.push(Part::Shell);
        if script.computed {
            self.opaque(Opacity::Computed);
        }
        self.script(&script.text);
    }
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn in_expansion(node: Node) -> bool {
    let is_expansion = |node: Node| node.kind() == "expansion";
    is_expansion(node)
        || (node.kind() == "concatenation" && node.parent().is_some_and(is_expansion))
}

/// Whether every node's bytes are a slice of the source. In a broken script they may not be.
fn splits_no_character(root: Node, source: &str) -> bool {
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
fn closing(text: &[u8], open: Option<u8>, close: u8) -> usize {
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
fn expands(redirect: Node, source: &str) -> bool {
    let start = children(redirect).into_iter().find(|child| child.kind() == "heredoc_start");
    !start.is_some_and(|start| source[start.byte_range()].contains(['\'', '"', '\\']))
}

/// Collects a redirection's input, and the command's words that follow it: `git >log push`.
fn redirection<'t>(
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
fn lines(pieces: &[Node], source: &str) -> Vec<Vec<Word>> {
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
fn prints(words: &[Word], input: Option<&Word>) -> Option<Word> {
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
