//! Taking a shell script apart into the programs that it would run.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::limits::{Effort, Excess};
use super::syntax::{
    children, closing, expands, in_expansion, lines, prints, redirection, splits_no_character,
};
use super::word::{Word, unescape};
use super::wrappers::{self, Inner};

/// `${name}` and the forms that only choose or trim text. The others can assign or evaluate.
static PLAIN_EXPANSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*\$\{#?(\w+|[@*?#])(\[(\d+|[@*])\])?(\}|:?[-+?]|[#%/^,])")
        .expect("a valid pattern")
});

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    /// A program and its arguments; never empty.
    Program(Vec<Word>),
    /// A program such as `timeout` that does nothing but run the parts that follow.
    Wrapper(Vec<Word>),
    /// A pipe, a substitution or a redirection, with the files that it names.
    Redirection(Vec<Word>),
    /// The words of a `for`, a test or a declaration.
    Operands(Vec<Word>),
    /// A shell is handed a script.
    Shell,
    /// Something may run that cannot be told from the text.
    Opaque(Opacity),
    /// The script is past a limit, and parts are missing.
    TooLarge(Excess),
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
    effort: Effort,
}

/// What the syntax around a command gives it.
#[derive(Clone, Default)]
struct Around<'tree> {
    /// The grammar hangs these on the whole list or pipeline, though they belong to its last command.
    redirects: Vec<Node<'tree>>,
    /// Its standard input, where the text shows it.
    input: Option<Word>,
}

/// What a piece of syntax says about data, which no rule judges.
fn data_of(node: Node, source: &str) -> Option<Part> {
    let words = || {
        let values =
            children(node).into_iter().map(|it| it.child_by_field_name("value").unwrap_or(it));
        let is_word =
            |it: &Node| matches!(it.kind(), "word" | "string" | "raw_string" | "concatenation");
        values.filter(is_word).map(|it| Word::of(it, source)).collect()
    };
    match node.kind() {
        "file_redirect" if &source[node.byte_range()] != "2>&1" => Some(Part::Redirection(words())),
        "pipeline"
        | "command_substitution"
        | "process_substitution"
        | "heredoc_start"
        | "herestring_redirect" => Some(Part::Redirection(Vec::new())),
        "for_statement" | "unary_expression" | "binary_expression" | "declaration_command" => {
            Some(Part::Operands(words()))
        }
        _ => None,
    }
}

impl Reader {
    fn opaque(&mut self, opacity: Opacity) {
        self.parts.push(Part::Opaque(opacity));
    }

    fn deeper<T: Default>(&mut self, bytes: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        if let Err(excess) = self.effort.enter(bytes) {
            self.parts.push(Part::TooLarge(excess));
            return T::default();
        }
        let result = read(self);
        self.effort.leave();
        result
    }

    fn script(&mut self, source: &str) {
        self.deeper(source.len(), |reader| {
            // To a shell these bytes are letters like any other; the grammar takes some for blanks.
            let plain = |byte: u8| byte.is_ascii_graphic() || b" \t\n".contains(&byte);
            let masked = String::from_iter(
                source.bytes().map(|b| if plain(b) { char::from(b) } else { '%' }),
            );
            let tree = match reader.effort.parse(&masked) {
                Ok(Some(tree)) => tree,
                Ok(None) => return reader.opaque(Opacity::Syntax),
                Err(excess) => return reader.parts.push(Part::TooLarge(excess)),
            };
            let fits = splits_no_character(tree.root_node(), source);
            if tree.root_node().has_error() || !fits {
                reader.opaque(Opacity::Syntax);
                // A shell runs the lines before a broken one, and the grammar may have lost them.
                if source.contains('\n') {
                    source.split('\n').for_each(|line| reader.script(line));
                }
            }
            let source = if fits { source } else { &masked };
            reader.node(tree.root_node(), source, Around::default());
        });
    }

    /// Reads a piece of syntax, and returns what it prints where the text shows that.
    fn node<'t>(&mut self, node: Node<'t>, source: &str, around: Around<'t>) -> Option<Word> {
        self.parts.extend(data_of(node, source));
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
                [b'$', b'{', ..] => found |= !PLAIN_EXPANSION.is_match(&text[at..]),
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
        // Each word counts with its terminator, as in Linux, or empty ones would be free.
        self.deeper(words.iter().map(|word| word.text.len() + 1).sum(), |reader| {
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
