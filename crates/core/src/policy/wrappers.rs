//! Programs that run other programs, and variables that change what runs.

use super::word::Word;

/// What a program would run in turn.
#[derive(Default)]
pub(super) struct Wrapping {
    /// It adds nothing of its own, so an allow-list need not name it.
    pub transparent: bool,
    pub inner: Vec<Inner>,
}

pub(super) enum Inner {
    Program(Vec<Word>),
    Script(Word),
    /// A script on standard input.
    Input,
    Assignment(String),
    Unknown,
}

/// A program of the form `NAME [OPTIONS] [OPERANDS] COMMAND…`.
struct Prefix {
    names: &'static str,
    /// The options that take a value.
    valued: &'static str,
    operands: usize,
    transparent: bool,
}

const fn transparent(names: &'static str, valued: &'static str, operands: usize) -> Prefix {
    Prefix { names, valued, operands, transparent: true }
}

const fn active(names: &'static str, valued: &'static str, operands: usize) -> Prefix {
    Prefix { names, valued, operands, transparent: false }
}

const PREFIXES: [Prefix; 17] = [
    transparent("env", "-u -C -S -a --unset --chdir --split-string --argv0", 0),
    transparent("timeout", "-k -s --kill-after --signal", 1),
    transparent("nohup setsid command builtin busybox", "", 0),
    transparent("exec", "-a", 0),
    transparent("time", "-f -o --format --output", 0),
    transparent("nice", "-n --adjustment", 0),
    transparent("stdbuf", "-i -o -e --input --output --error", 0),
    // The grammar takes these keywords for programs after `time`, `coproc` or a syntax error.
    active("coproc { ! if then elif else while until do", "", 0),
    active(
        "sudo doas",
        "-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir",
        0,
    ),
    active(
        "xargs",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
        0,
    ),
    active("ionice", "-c -n --class --classdata", 0),
    active("chroot taskset chrt", "", 1),
    active("flock", "-w -E --timeout --conflict-exit-code", 1),
    active("strace ltrace", "-e -o -p -s -u -E", 0),
    active("unshare setpriv prlimit unbuffer fakeroot", "", 0),
    active("watch", "-n --interval", 0),
    active("su runuser script", "-s -g -u --shell", 0),
];

const SHELLS: &str = "sh bash dash ash zsh ksh mksh rbash";
const STANDARD_INPUT: &str = "- /dev/stdin /dev/fd/0 /proc/self/fd/0";

fn listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|entry| entry == name)
}

/// Whether setting the variable can make an allowed command run another program.
pub(super) fn steers_programs(name: &str) -> bool {
    let names = "PATH ENV IFS PS4 SHELL SHELLOPTS PROMPT_COMMAND HOME XDG_CONFIG_HOME ZDOTDIR \
        GCONV_PATH EDITOR VISUAL BROWSER LESSOPEN LESSCLOSE NODE_OPTIONS PERL5OPT RUBYOPT \
        PYTHONHOME PYTHONSTARTUP JAVA_TOOL_OPTIONS RUSTC RUSTDOC CARGO_HOME RUSTUP_HOME \
        GOFLAGS MAKEFLAGS MAKEFILES CC CXX";
    let name = name.trim_end_matches('+');
    let identity = name.starts_with("GIT_AUTHOR_") || name.starts_with("GIT_COMMITTER_");
    listed(names, name)
        || (!identity
            && ["LD_", "DYLD_", "BASH", "GIT_"].iter().any(|start| name.starts_with(start)))
        || ["PAGER", "_WRAPPER", "_RUNNER", "_LINKER", "_ASKPASS"]
            .iter()
            .any(|end| name.ends_with(end))
}

pub(super) fn unwrap(words: &[Word]) -> Wrapping {
    let Some((program, arguments)) = words.split_first() else { return Wrapping::default() };
    let name = program.base_name();
    let active = |inner| Wrapping { transparent: false, inner };
    match name {
        _ if listed(SHELLS, name) => shell(arguments),
        "eval" => {
            let script = arguments.strip_prefix(&[Word::literal("--")]).unwrap_or(arguments);
            Wrapping { transparent: true, inner: vec![Inner::Script(joined(script))] }
        }
        "source" | "." => active(arguments.first().and_then(script_file).into_iter().collect()),
        "trap" => {
            let script = arguments.iter().find(|word| !word.text.starts_with('-'));
            active(script.cloned().map(Inner::Script).into_iter().collect())
        }
        "alias" => active(arguments.iter().filter_map(alias).collect()),
        "find" => active(find(arguments)),
        // These print where a program is, and run nothing.
        "command" if arguments.first().is_some_and(|w| w.is("-v") || w.is("-V")) => active(vec![]),
        // Reached through `command` or `builtin`, so the grammar saw no assignment.
        "export" | "declare" | "typeset" | "local" | "readonly" | "let" => {
            active(vec![Inner::Unknown])
        }
        "read" | "mapfile" | "readarray" => active(assigned(arguments)),
        "printf" if arguments.first().is_some_and(|word| word.text.starts_with("-v")) => {
            active(vec![Inner::Unknown])
        }
        _ => match PREFIXES.iter().find(|prefix| listed(prefix.names, name)) {
            Some(prefix) => prefixed(name, prefix, arguments),
            None => Wrapping::default(),
        },
    }
}

fn assigned(names: &[Word]) -> Vec<Inner> {
    let inner = |word: &Word| {
        if word.computed { Inner::Unknown } else { Inner::Assignment(word.text.clone()) }
    };
    names.iter().map(inner).collect()
}

fn alias(definition: &Word) -> Option<Inner> {
    let (_, script) = definition.text.split_once('=')?;
    Some(Inner::Script(Word { text: script.into(), computed: true }))
}

fn joined(words: &[Word]) -> Word {
    let texts: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
    Word { text: texts.join(" "), computed: words.iter().any(|word| word.computed) }
}

/// A script in a file is a program like any other; one from a pipe or a substitution is not.
fn script_file(file: &Word) -> Option<Inner> {
    if listed(STANDARD_INPUT, &file.text) {
        return Some(Inner::Input);
    }
    file.computed.then_some(Inner::Unknown)
}

fn shell(arguments: &[Word]) -> Wrapping {
    let (mut rest, mut letters, mut transparent) = (arguments, String::new(), true);
    while let Some((option, tail)) =
        rest.split_first().filter(|(w, _)| w.text.starts_with(['-', '+']))
    {
        rest = tail;
        let text = option.text.as_str();
        let loads_file = listed("--rcfile --init-file", text);
        transparent &= !loads_file && !option.computed;
        let short = if text.starts_with("--") { "" } else { text };
        letters.push_str(short);
        let values = short.matches(['o', 'O']).count() + usize::from(loads_file);
        transparent &= !rest.iter().take(values).any(|value| value.computed);
        rest = rest.get(values..).unwrap_or_default();
        if listed("--version --help", text) {
            return Wrapping::default();
        } else if listed("- --", text) {
            break;
        }
    }
    let inner = match rest.first() {
        Some(script) if letters.contains('c') => Some(Inner::Script(script.clone())),
        Some(file) if !letters.contains('s') => script_file(file),
        _ => Some(Inner::Input),
    };
    Wrapping { transparent: transparent && inner.is_some(), inner: inner.into_iter().collect() }
}

fn find(arguments: &[Word]) -> Vec<Inner> {
    let mut inner = Vec::new();
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if word.computed {
            inner.push(Inner::Unknown);
        } else if listed("-exec -execdir -ok -okdir", &word.text) {
            let mut after_name = false;
            let command = words.by_ref().take_while(|word| {
                let ends = word.is(";") || (after_name && word.is("+"));
                after_name = word.is("{}");
                !ends
            });
            inner.push(Inner::Program(command.map(|word| filled(word, "{}")).collect()));
        }
    }
    inner
}

/// The word, given that `placeholder` in it is replaced at run time.
fn filled(word: &Word, placeholder: &str) -> Word {
    Word { text: word.text.clone(), computed: word.computed || word.text.contains(placeholder) }
}

/// Splits leading options, each with its value, from the words after them.
fn options<'a>(valued: &str, mut rest: &'a [Word]) -> (Vec<(String, Word)>, &'a [Word]) {
    let mut found = Vec::new();
    while let Some((word, tail)) = rest.split_first().filter(|(w, _)| w.text.starts_with('-')) {
        rest = tail;
        let text = word.text.as_str();
        if text == "--" {
            break;
        }
        let (name, attached) = if text.starts_with("--") {
            let (name, value) = text.split_once('=').map_or((text, None), |(n, v)| (n, Some(v)));
            // A long option may be cut short.
            let full = valued.split_whitespace().find(|option| option.starts_with(name));
            (full.unwrap_or(name).to_owned(), value)
        } else {
            let letter =
                text.char_indices().skip(1).find(|(_, c)| listed(valued, &format!("-{c}")));
            letter.map_or((text.to_owned(), None), |(at, c)| {
                (format!("-{c}"), Some(&text[at + 1..]).filter(|value| !value.is_empty()))
            })
        };
        let mut value = Word::literal(attached.unwrap_or_default());
        if let ([next, tail @ ..], None, true) = (rest, attached, listed(valued, &name)) {
            (value, rest) = (next.clone(), tail);
        }
        found.push((name, value));
    }
    (found, rest)
}

fn prefixed(name: &str, prefix: &Prefix, arguments: &[Word]) -> Wrapping {
    let (options, rest) = options(prefix.valued, arguments);
    let value = |names: &str| options.iter().find(|(name, _)| listed(names, name)).map(|(_, v)| v);
    let mut command = rest.get(prefix.operands..).unwrap_or_default();
    let mut inner = Vec::new();
    // A computed word may turn into several, and one of those may be the program.
    if arguments[..arguments.len() - command.len()].iter().any(|word| word.computed) {
        inner.push(Inner::Unknown);
    }
    while let [first, tail @ ..] = command
        && let Some((variable, _)) =
            first.text.split_once('=').filter(|_| listed("env sudo time", name))
    {
        inner.push(Inner::Assignment(variable.to_owned()));
        inner.extend(first.computed.then_some(Inner::Unknown));
        command = tail;
    }
    let script = arguments.windows(2).find(|pair| listed("-c -qc -lc --command", &pair[0].text));
    match (name, script, value("-S --split-string")) {
        ("env", _, Some(split)) => {
            let line = [&[Word::literal("env"), split.clone()], command].concat();
            inner.extend([Inner::Unknown, Inner::Script(joined(&line))]);
        }
        ("su" | "runuser" | "script" | "flock", Some(pair), _) => {
            inner.push(Inner::Script(pair[1].clone()))
        }
        _ if command.is_empty() => return Wrapping { transparent: false, inner },
        ("watch", ..) => inner.push(Inner::Script(joined(command))),
        ("xargs", ..) => {
            let placeholder = value("-I --replace").map(|word| word.text.as_str());
            let short = options.iter().find_map(|(name, _)| name.strip_prefix("-i"));
            let placeholder = placeholder.or(short).filter(|text| !text.is_empty()).unwrap_or("{}");
            let words = command.iter().map(|word| filled(word, placeholder));
            inner.push(Inner::Program(words.chain([Word::unknown()]).collect()));
        }
        _ => inner.push(Inner::Program(command.to_vec())),
    }
    // A multi-call binary such as busybox is another program under another `argv[0]`.
    Wrapping { transparent: prefix.transparent && value("-a --argv0").is_none(), inner }
}
