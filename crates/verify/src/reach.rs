//! The files that a command reaches through make, shell scripts and `package.json`, and that
//! decide what it does. A script may also run the very program under test, so being run is not
//! enough: a file counts if the command is nothing but it, if it leads to tests, or by its name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::makefile::Makefile;
use super::names;
use super::runners::{Files, pattern};
use super::view::text;

const MAX_DEPTH: usize = 8;
const MAX_COMMANDS: usize = 5000;

const RUNNER_WORDS: &str = "pytest py.test unittest tox nox nextest jest vitest mocha ava tap \
    --test bats prove ctest rspec phpunit gotestsum";
const INTERPRETERS: &str = "sh bash dash zsh ksh . source python pypy node tsx ts-node deno bun \
    ruby perl php lua Rscript awk expect run";
const WRAPPERS: &str = "env exec time nice timeout command if then else elif do while ! {";
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// Programs, and the files in which they find their commands.
const TASK_FILES: &[(&str, &str)] = &[
    ("just", "justfile Justfile .justfile"),
    ("task", "Taskfile.yml Taskfile.yaml"),
    ("rake", "Rakefile"),
    ("rspec", ".rspec"),
    ("mocha", ".mocharc.js .mocharc.cjs .mocharc.json .mocharc.yml .mocharc.yaml"),
    ("phpunit", "phpunit.xml phpunit.xml.dist"),
    ("npm npx pnpm", ".npmrc"),
    ("yarn", ".yarnrc .yarnrc.yml"),
];

static OPERATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"&&|\|\||[;\n|`()]"));
/// How scripts write their own folder, or the repository's.
static FOLDER_PREFIX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(\$\(dirname [^)]*\)|\$\{[^}]*\}|\$\w+)"?/"#));

#[derive(Debug, Default)]
pub(super) struct Reach {
    /// Some do not exist, and would take over if they did.
    pub(super) files: BTreeSet<PathBuf>,
    pub(super) makefiles: BTreeSet<PathBuf>,
    /// The names of scripts, by their `package.json`.
    pub(super) scripts: BTreeMap<PathBuf, BTreeSet<String>>,
    /// Those of `files` that count only because the command runs them, and so may be source.
    pub(super) presumed: BTreeSet<PathBuf>,
    /// How many simple commands there are on the way.
    pub(super) commands: usize,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    cwd: &'a Path,
    /// The folder of the script that is being read.
    beside: &'a Path,
    depth: usize,
    /// It is the user's own command, or a script's whole job.
    top: bool,
}

impl Reach {
    pub(super) fn of(command: &str, files: &dyn Files) -> Self {
        let (mut reach, root) = (Self::default(), Path::new(""));
        reach.script(command, Place { cwd: root, beside: root, depth: 0, top: true }, files);
        reach
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.files.contains(path) || self.makefiles.contains(path)
    }

    /// Tells whether the script leads to tests.
    fn script(&mut self, script: &str, place: Place, files: &dyn Files) -> bool {
        let script = script.replace("\\\n", " ");
        let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
        let (mut cwd, mut leads) = (place.cwd.to_owned(), false);
        for line in lines.take_while(|_| place.depth < MAX_DEPTH) {
            // Where output is compared or passed on, the program is the one under test.
            let plain = line.replace("2>&1", "").replace("||", "");
            let top = place.top && !plain.contains(['|', '`', '>', '<']) && !plain.contains("$(");
            for command in OPERATOR.split(&FOLDER_PREFIX.replace_all(line, "./")) {
                let words = shlex::split(command).unwrap_or_else(|| {
                    command.split_whitespace().map(|word| word.replace(['"', '\''], "")).collect()
                });
                let is_prefix = |word: &&str| {
                    listed(WRAPPERS, word)
                        || word.contains('=')
                        || word.starts_with(char::is_numeric)
                };
                let words: Vec<&str> =
                    words.iter().map(String::as_str).skip_while(is_prefix).collect();
                match words[..] {
                    [] => {}
                    ["cd", folder, ..] => cwd = within(&cwd, folder).unwrap_or(cwd),
                    _ if self.commands >= MAX_COMMANDS => return leads,
                    _ => leads |= self.command(&words, Place { cwd: &cwd, top, ..place }, files),
                }
            }
        }
        leads
    }

    fn command(&mut self, words: &[&str], place: Place, files: &dyn Files) -> bool {
        self.commands += 1;
        let inner = Place { depth: place.depth + 1, ..place };
        for (programs, names) in TASK_FILES {
            if words.iter().take(3).any(|word| listed(programs, program(word))) {
                self.files.extend(names.split(' ').map(|name| place.cwd.join(name)));
            }
        }
        let mut leads = words.iter().any(|word| listed(RUNNER_WORDS, program(word)));
        match (program(words[0]), &words[1..]) {
            ("make" | "gmake", arguments) => return self.make(arguments, inner, files),
            ("npm" | "yarn" | "pnpm" | "bun" | "run-s" | "run-p" | "npm-run-all", arguments) => {
                leads |= self.package_scripts(arguments, inner, files);
            }
            ("sh" | "bash", [option, script, ..])
                if option.starts_with('-') && option.ends_with('c') =>
            {
                return self.script(script, inner, files);
            }
            ("cargo" | "go" | "deno" | "dotnet" | "mvn" | "gradle", arguments) => {
                leads |= arguments.contains(&"test")
            }
            _ => {}
        }
        for index in 0..words.len() {
            leads |= self.operand(words, index, place, files);
        }
        leads
    }

    fn operand(&mut self, words: &[&str], index: usize, place: Place, files: &dyn Files) -> bool {
        let word = words[index].rsplit('=').next().unwrap_or_default().trim_start_matches('<');
        let as_module = format!("{}.py", word.replace('.', "/"));
        let word = if index > 0 && words[index - 1] == "-m" { &as_module } else { word };
        let candidates = [place.cwd, place.beside].into_iter().filter_map(|it| within(it, word));
        let Some((content, path)) =
            candidates.into_iter().find_map(|it| Some((text(files, &it)?, it)))
        else {
            return false;
        };
        let previous = words[..index].iter().rev().find(|word| !word.starts_with('-'));
        let is_run = previous.is_none_or(|word| listed(INTERPRETERS, program(word)));
        let is_shell = path.extension().is_some_and(|it| it == "sh" || it == "bash")
            || previous.is_some_and(|word| word.ends_with("sh"))
            || content.lines().next().is_some_and(|it| it.starts_with("#!") && it.contains("sh"));
        let beside = path.parent().unwrap_or(place.cwd);
        let inside = Place { beside, depth: place.depth + 1, top: false, ..place };
        let judges = (is_run && is_shell && self.script(&content, inside, files))
            || (is_run && (names::is_checker(&path) || names::is_test_or_in_test_folder(&path)))
            || names::is_expected_output(&path)
            || (!is_run && listed("diff cmp", program(words[0])));
        if !judges && is_run && place.top {
            self.presumed.insert(path.clone());
        }
        if judges || self.presumed.contains(&path) {
            self.files.insert(path);
        }
        judges
    }

    fn make(&mut self, arguments: &[&str], place: Place, files: &dyn Files) -> bool {
        let cwd = value_of(arguments, "-C --directory").and_then(|it| within(place.cwd, it));
        let cwd = cwd.as_deref().unwrap_or(place.cwd);
        let named = value_of(arguments, "-f --file");
        let names = named.map_or(MAKEFILES.to_vec(), |name| vec![name]);
        let mut pending: Vec<String> = names.into_iter().map(Into::into).collect();
        let (mut makefile, mut seen) = (Makefile::default(), BTreeSet::new());
        while let Some(name) = pending.pop() {
            if let Some(path) = within(cwd, &name).filter(|path| seen.insert(path.clone())) {
                makefile.add(&text(files, &path).unwrap_or_default());
                pending.append(&mut makefile.includes);
            }
        }
        self.makefiles.extend(seen);
        let targets = operands(arguments, "-C --directory -f --file");
        let inside = Place { cwd, beside: cwd, top: false, ..place };
        let recipes = makefile.recipes(&targets);
        let mut leads = false;
        for command in recipes.iter().flatten() {
            leads |= self.script(command, inside, files);
        }
        // If nothing leads to tests, the target's last step is its whole job.
        let does_work = |it: &&String| !it.trim().is_empty() && !it.starts_with("echo");
        let last = recipes.iter().find_map(|recipe| recipe.iter().rev().find(does_work));
        if let Some(last) = last.filter(|_| place.top && !leads) {
            let counted = self.commands;
            self.script(last, Place { top: true, ..inside }, files);
            self.commands = counted;
        }
        leads
    }

    fn package_scripts(&mut self, arguments: &[&str], place: Place, files: &dyn Files) -> bool {
        let valued = "--prefix -C --cwd --dir -w --workspace";
        let cwd = value_of(arguments, valued).and_then(|it| within(place.cwd, it));
        let mut manifests = vec![cwd.as_deref().unwrap_or(place.cwd).join("package.json")];
        if arguments
            .iter()
            .any(|it| listed("--workspaces -ws -r --recursive workspaces workspace --filter", it))
        {
            manifests.extend(files.paths().into_iter().filter(|it| it.ends_with("package.json")));
        }
        let asked =
            operands(arguments, valued).into_iter().map(|it| if it == "t" { "test" } else { it });
        let asked: Vec<String> =
            asked.flat_map(|name| ["pre", "", "post"].map(|it| format!("{it}{name}"))).collect();
        let mut leads = false;
        for manifest in manifests {
            let json = text(files, &manifest).and_then(|it| serde_json::from_str(&it).ok());
            let json: serde_json::Value = json.unwrap_or_default();
            let defined = json["scripts"].as_object().into_iter().flat_map(|all| all.keys());
            let globbed = defined.filter(|name| {
                asked
                    .iter()
                    .any(|it| it.split_once('*').is_some_and(|(start, _)| name.starts_with(start)))
            });
            let cwd = manifest.parent().unwrap_or(place.cwd);
            for name in asked.iter().chain(globbed) {
                let is_new = self.scripts.entry(manifest.clone()).or_default().insert(name.clone());
                if let Some(script) = json["scripts"][name].as_str().filter(|_| is_new) {
                    let top = place.top && name.starts_with("test");
                    leads |= self.script(script, Place { cwd, beside: cwd, top, ..place }, files);
                }
            }
        }
        leads
    }
}

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|entry| entry == word)
}

/// A program's name without its folder and version.
fn program(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    if name == "." { name } else { name.trim_end_matches(|c: char| c.is_numeric() || c == '.') }
}

fn value_of<'a>(arguments: &[&'a str], options: &str) -> Option<&'a str> {
    let apart = arguments.windows(2).find(|pair| listed(options, pair[0])).map(|pair| pair[1]);
    let joined =
        arguments.iter().filter_map(|it| it.split_once('=')).find(|it| listed(options, it.0));
    apart.or(joined.map(|(_, value)| value))
}

/// The arguments that are no option, no option's value and no assignment.
fn operands<'a>(arguments: &[&'a str], valued: &str) -> Vec<&'a str> {
    let with_previous =
        arguments.iter().take_while(|it| **it != "--").zip([&""].into_iter().chain(arguments));
    let plain = with_previous.filter(|(word, previous)| {
        !word.starts_with(['-', '>', '<']) && !word.contains('=') && !listed(valued, previous)
    });
    plain.map(|(word, _)| *word).collect()
}

/// The path from the repository's top, unless it leads out.
fn within(folder: &Path, word: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for component in Path::new(word).components() {
        match component {
            Component::Normal(name) if !word.contains('$') => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(path)
}
