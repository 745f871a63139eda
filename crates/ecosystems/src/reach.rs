//! The files that decide what a command does, followed through make, shell scripts and manifests.
//!
//! A script may also run the program under test, so being run is not enough. A file counts if
//! running it is the whole command, if it leads to tests, or if its name says so.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use donegate_core::policy::ShellScript;

use crate::arguments::{operands, value_of, within};
use crate::files::{Files, has_extension, text};
use crate::languages::make::MAKEFILES;
use crate::languages::make::makefile::Makefile;
use crate::languages::{ECOSYSTEMS, facts, has_fact};
use crate::names::Hint;

const MAX_DEPTH: usize = 8;
const MAX_COMMANDS: usize = 5000;
const MAX_PARSED_BYTES: usize = 4 << 20;
/// What stands in a word for a variable.
const VARIABLE: &str = "${_}";

#[derive(Debug, Default)]
pub struct Reach {
    /// These include files that do not exist, but would take effect if they did.
    pub(crate) files: BTreeSet<PathBuf>,
    pub(crate) makefiles: BTreeSet<PathBuf>,
    /// The names of scripts, by their manifest.
    pub(crate) scripts: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The files that count only because the command runs them, and so may really be source.
    pub presumed: BTreeSet<PathBuf>,
    /// The files among `files` that a command runs.
    pub run: BTreeSet<PathBuf>,
    /// The files that a shell script loads.
    pub sourced: BTreeSet<PathBuf>,
    /// The starts and ends of the patterns by which a script picks files to run.
    patterns: BTreeSet<(String, String)>,
    /// How many simple commands were followed.
    pub commands: usize,
    parsed_bytes: usize,
}

#[derive(Clone, Copy)]
struct Context<'a> {
    files: &'a dyn Files,
    cwd: &'a Path,
    /// The folder of the script that is being read.
    beside: &'a Path,
    depth: usize,
    /// Whether the command's exit status is the result of the user's whole command.
    decides: bool,
}

/// Each method that returns a `bool` tells whether what it read leads to tests.
impl Reach {
    pub fn of(command: &str, files: &dyn Files) -> Self {
        let (mut reach, root) = (Self::default(), Path::new(""));
        reach.script(command, Context { files, cwd: root, beside: root, depth: 0, decides: true });
        reach
    }

    pub fn has(&self, path: &Path) -> bool {
        self.files.contains(path) || self.makefiles.contains(path)
    }

    /// Whether a script may run this file as one of many in a folder, as `sh cases/$name.sh` does.
    pub fn picks(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        self.patterns.iter().any(|(start, end)| {
            let rest = path.strip_prefix(start.as_str());
            rest.is_some_and(|it| it.ends_with(end.as_str()) && !it.contains('/'))
        })
    }

    /// `looped` has the patterns of the latest loop, for which a bare variable stands.
    fn note_patterns(&mut self, words: &[&str], looped: &[String], at: Context) {
        // With another option, such as `sh -n`, the file may be source that is only checked.
        let is_mode = |word: &str| {
            word.strip_prefix('-').is_some_and(|it| it.chars().all(|c| "eux".contains(c)))
        };
        let run = match words {
            [only] => Some(*only),
            ["." | "source", ..] => None,
            [first, rest @ ..] if has_fact(|it| it.interpreters, program(first)) => {
                rest.iter().copied().find(|it| !is_mode(it))
            }
            _ => None,
        };
        let patterns = match run {
            Some(VARIABLE) => looped.to_vec(),
            _ => Vec::from_iter(run.map(|it| it.replace(VARIABLE, "*"))),
        };
        for path in patterns.iter().filter_map(|it| within(at.cwd, it)) {
            let path = path.to_string_lossy();
            // At the top of a project, the source may lie among the tests.
            if let Some((start, rest)) = path.split_once('*').filter(|it| it.0.contains('/')) {
                let end = rest.rsplit('*').next().unwrap_or_default();
                self.patterns.insert((start.into(), end.into()));
            }
        }
    }

    fn script(&mut self, source: &str, at: Context) -> bool {
        if at.depth >= MAX_DEPTH || self.parsed_bytes > MAX_PARSED_BYTES {
            return false;
        }
        self.parsed_bytes += source.len();
        let source = source.replace("\\\n", " ");
        // A line that compares or passes on a program's output is testing that program.
        let lines = source.lines().filter(|_| at.decides).map(ShellScript::parse);
        let deciding = Vec::from_iter(lines.filter(|it| !it.redirects).flat_map(|it| it.commands));
        let (mut cwd, mut leads) = (at.cwd.to_owned(), false);
        let mut looped = Vec::<String>::new();
        for command in ShellScript::parse(&source).commands {
            // A computed folder is usually the script's own, or the repository's.
            let [words, others] = [&command.words, &command.other_words].map(|words| {
                Vec::from_iter(
                    words.iter().map(|it| it.replace(ShellScript::COMPUTED_FOLDER, "./")),
                )
            });
            let words: Vec<&str> = words.iter().map(String::as_str).collect();
            let at = Context { cwd: &cwd, decides: deciding.contains(&command), ..at };
            for word in &others {
                leads |= self.file(word, None, words.first().copied(), at);
            }
            self.note_patterns(&words, &looped, at);
            match words[..] {
                [] if others.iter().any(|it| it.contains('*')) => looped = others,
                [] => {}
                ["cd", folder, ..] => cwd = within(&cwd, folder).unwrap_or(cwd),
                _ if self.commands >= MAX_COMMANDS => break,
                _ => leads |= self.command(&words, at),
            }
        }
        leads
    }

    fn command(&mut self, words: &[&str], at: Context) -> bool {
        self.commands += 1;
        let (name, arguments) = (program(words[0]), &words[1..]);
        let inner = Context { depth: at.depth + 1, ..at };
        for (tool, files) in facts(|it| it.task_files) {
            if words.iter().take(3).any(|word| program(word) == tool) {
                self.files.extend(files.iter().map(|file| at.cwd.join(file)));
            }
        }
        if matches!(name, "make" | "gmake") {
            return self.make(arguments, inner);
        }
        let mut leads = words.iter().any(|word| has_fact(|it| it.runner_words, program(word)))
            || (has_fact(|it| it.test_subcommands, name) && arguments.contains(&"test"));
        for script in
            ECOSYSTEMS.iter().flat_map(|it| (it.scripts)(name, arguments, at.cwd, at.files))
        {
            let decides = at.decides && script.name.starts_with("test");
            let is_new =
                self.scripts.entry(script.manifest.clone()).or_default().insert(script.name);
            if let (Some(command), Some(cwd), true) =
                (script.command, script.manifest.parent(), is_new)
            {
                leads |= self.script(&command, Context { cwd, beside: cwd, decides, ..inner });
            }
        }
        for (index, word) in words.iter().enumerate() {
            let (before, word) = (&words[..index], word.rsplit('=').next().unwrap_or_default());
            let module = ECOSYSTEMS.iter().find_map(|it| (it.module_file)(before.last()?, word));
            let run_by = match before.iter().rev().find(|word| !word.starts_with('-')) {
                Some(previous) => {
                    has_fact(|it| it.interpreters, program(previous)).then_some(*previous)
                }
                None => Some(""),
            };
            leads |= self.file(module.as_deref().unwrap_or(word), run_by, Some(name), at);
        }
        leads
    }

    /// Follows a word of the command `name`, if it names a file. If the file is run, `run_by` is
    /// its interpreter, or empty if it is run directly.
    fn file(&mut self, word: &str, run_by: Option<&str>, name: Option<&str>, at: Context) -> bool {
        let mut candidates = [at.cwd, at.beside].into_iter().filter_map(|it| within(it, word));
        let Some((content, path)) = candidates.find_map(|it| Some((text(at.files, &it)?, it)))
        else {
            return false;
        };
        let is_shell = ["sh", "bash"].iter().any(|it| has_extension(&path, it))
            || run_by.is_some_and(|interpreter| interpreter.ends_with("sh"))
            || content.lines().next().is_some_and(|it| it.starts_with("#!") && it.contains("sh"));
        let beside = path.parent().unwrap_or(at.cwd);
        let inside = Context { beside, depth: at.depth + 1, decides: false, ..at };
        let leads = match run_by {
            Some(_) if is_shell && self.script(&content, inside) => true,
            Some(_) => Hint::Checker.matches(&path) || Hint::Test.matches(&path),
            None => matches!(name.map(program), Some("diff" | "cmp")),
        } || Hint::ExpectedOutput.matches(&path);
        if !leads && run_by.is_some() && at.decides {
            self.presumed.insert(path.clone());
        }
        if matches!(run_by, Some("." | "source")) {
            self.sourced.insert(path.clone());
        }
        if leads || self.presumed.contains(&path) {
            self.run.extend(run_by.map(|_| path.clone()));
            self.files.insert(path);
        }
        leads
    }

    fn make(&mut self, arguments: &[&str], at: Context) -> bool {
        let cwd = value_of(arguments, &["-C", "--directory"]).and_then(|it| within(at.cwd, it));
        let cwd = cwd.as_deref().unwrap_or(at.cwd);
        let names =
            value_of(arguments, &["-f", "--file"]).map_or(MAKEFILES.to_vec(), |it| vec![it]);
        let mut pending: Vec<String> = names.into_iter().map(Into::into).collect();
        let (mut makefile, mut seen) = (Makefile::default(), BTreeSet::new());
        while let Some(name) = pending.pop() {
            if let Some(path) = within(cwd, &name).filter(|path| seen.insert(path.clone())) {
                makefile.add(&text(at.files, &path).unwrap_or_default());
                pending.append(&mut makefile.includes);
            }
        }
        self.makefiles.extend(seen);
        let recipes =
            makefile.recipes(&operands(arguments, &["-C", "--directory", "-f", "--file"]));
        let inside = Context { cwd, beside: cwd, decides: false, ..at };
        let mut leads = false;
        for command in recipes.iter().flatten() {
            leads |= self.script(command, inside);
        }
        // If nothing leads to tests, the target's last step decides the result.
        let does_work = |it: &&String| !it.trim().is_empty() && !it.starts_with("echo");
        let last = recipes.iter().find_map(|recipe| recipe.iter().rev().find(does_work));
        if let Some(last) = last.filter(|_| at.decides && !leads) {
            let counted = self.commands;
            self.script(last, Context { decides: true, ..inside });
            self.commands = counted;
        }
        leads
    }
}

/// A program's name without its folder and version.
fn program(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    if name == "." { name } else { name.trim_end_matches(|c: char| c.is_numeric() || c == '.') }
}
