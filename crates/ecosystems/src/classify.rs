//! Whether a file is a test, steers the tests or is source, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use donegate_core::policy::Globs;

use crate::files::{Files, Overlay, has_extension, text};
use crate::languages::make::makefile;
use crate::languages::{ECOSYSTEMS, facts, runners};
use crate::names::Hint;
use crate::reach::Reach;
use crate::runner::{Graft, Role, Runner, Side, Suite, graft_scripts};

/// Why a file has its role, in the order in which the classifier asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// `verify.source_files` or `verify.test_files` names it.
    Setting,
    /// A runner reported that it loaded the file.
    Loaded,
    /// The test command reaches it through a script or a makefile.
    Command,
    /// It lies in a folder of tests: see [`Suite::in_test_folder`].
    TestFolder,
    /// Its ecosystem declares such files.
    Declared,
    /// It is named like a test, and not every test says where it is defined.
    Name,
    /// It is named like a test, but other code loads it and it asserts nothing.
    OnlyNamedLikeATest,
    /// It is named like a helper or test data, and only tests mention it.
    UsedOnlyByTests,
    /// Nothing ties it to the tests.
    Default,
}

pub type Class = (Role, Reason);

pub struct Classifier<'a> {
    pub source_files: &'a Globs,
    pub test_files: &'a Globs,
    pub suite: &'a Suite,
    /// The names of the adapters whose runners were seen to start.
    pub adapters: &'a BTreeSet<String>,
    pub reach: Reach,
    /// Whether some test does not say where it is defined, so that names must decide.
    pub trusts_names: bool,
}

impl Classifier<'_> {
    /// The role of a file of `files`, taken whole. A source file with inline tests is a test here,
    /// and its adapter splits it for [`side`](Self::side).
    pub fn classify(&self, path: &Path, files: &dyn Files) -> Class {
        let declared =
            || Some((self.runners().find_map(|it| it.declares(path))?, Reason::Declared));
        let by_use =
            || self.serves_tests(path, files).then_some((Role::Test, Reason::UsedOnlyByTests));
        let known = self.by_setting(path).or_else(|| self.by_runs(path)).or_else(declared);
        let by_name = |class| match self.is_library(path, files) {
            true => (Role::Source, Reason::OnlyNamedLikeATest),
            false => class,
        };
        let guessed = || self.by_name(path).map(by_name).or_else(by_use);
        known.or_else(guessed).unwrap_or((Role::Source, Reason::Default))
    }

    pub fn by_setting(&self, path: &Path) -> Option<Class> {
        let source = self.source_files.matching(path).map(|_| Role::Source);
        Some((source.or(self.test_files.matching(path).map(|_| Role::Test))?, Reason::Setting))
    }

    fn by_runs(&self, path: &Path) -> Option<Class> {
        match path {
            _ if self.suite.files.contains(path) => Some((Role::Test, Reason::Loaded)),
            _ if self.suite.support.contains(path) => Some((Role::SteersTests, Reason::Loaded)),
            _ if self.reach.has(path) => Some((Role::SteersTests, Reason::Command)),
            _ => self.suite.in_test_folder(path).then_some((Role::Test, Reason::TestFolder)),
        }
    }

    fn by_name(&self, path: &Path) -> Option<Class> {
        (self.trusts_names && Hint::Test.matches(path)).then_some((Role::Test, Reason::Name))
    }

    fn is_library(&self, path: &Path, files: &dyn Files) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_user = |file: &PathBuf| {
            file != path
                && file.extension() == path.extension()
                && !self.reach.has(file)
                && text(files, file).is_some_and(|it| it.contains(&*name))
        };
        let asserts =
            |text: String| ["assert", "expect", "exit"].iter().any(|it| text.contains(it));
        is_code(path)
            && !Hint::Test.matches_folder(path)
            && text(files, path).is_some_and(|it| !asserts(it))
            && files.paths().iter().any(is_user)
    }

    /// Whether a run must not write to the file. A declaration alone is not enough, because
    /// installing dependencies rewrites some declared files, such as `entry_points.txt`.
    pub fn is_protected(&self, path: &Path) -> bool {
        self.by_setting(path).map_or_else(|| self.is_in_use(path), |(role, _)| role != Role::Source)
    }

    fn is_in_use(&self, path: &Path) -> bool {
        self.by_runs(path).or_else(|| self.by_name(path)).is_some()
    }

    fn runners(&self) -> impl Iterator<Item = &'static dyn Runner> {
        runners().filter(|runner| self.adapters.contains(runner.name()))
    }

    /// What the adapters make of the changed files. Each sees the files as the earlier ones have
    /// merged them, and `Tests` from any one of them stands.
    pub fn opinions(&self, graft: &Graft) -> BTreeMap<PathBuf, Side> {
        let (mut sides, mut mixed) = (BTreeMap::new(), BTreeMap::new());
        let mut consult = |ask: &dyn Fn(&Graft) -> BTreeMap<PathBuf, Side>| {
            let source = Overlay { under: graft.source, over: &mixed };
            for (path, side) in ask(&Graft { source: &source, ..*graft }) {
                match (sides.get(&path), &side) {
                    (Some(Side::Tests), _) | (Some(_), Side::Source) => continue,
                    (_, Side::Mixed(content)) => drop(mixed.insert(path.clone(), content.clone())),
                    _ => {}
                }
                sides.insert(path, side);
            }
        };
        self.runners().for_each(|runner| consult(&|graft| runner.graft(graft)));
        let scripts = &self.reach.scripts;
        consult(&|graft| graft.each(|path| Some(graft_scripts(path, graft, scripts.get(path)?))));
        sides
    }

    /// What a changed path holds in the combined tree, given the adapters' opinion of it.
    pub fn side(&self, path: &Path, opinion: Option<Side>, graft: &Graft) -> (Side, Reason) {
        let whole =
            |(role, why)| (if role == Role::Source { Side::Source } else { Side::Tests }, why);
        match (self.by_setting(path), opinion) {
            (Some(class), _) => whole(class),
            (_, Some(side @ Side::Mixed(_))) => (side, Reason::Declared),
            _ if self.reach.makefiles.contains(path) => {
                (makefile::graft(path, graft), Reason::Command)
            }
            _ if self.reach.files.contains(path) => (Side::Tests, Reason::Command),
            (_, Some(side)) => (side, Reason::Declared),
            (_, None) => whole(self.classify(path, graft.tests)),
        }
    }

    /// Whether a test names this data file, and nothing else names it or its folder. Source may
    /// find its data by a pattern, or through a manifest.
    fn only_tests_read(&self, path: &Path, files: &dyn Files) -> bool {
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let folder = name(path.parent().unwrap_or(path));
        let signs = [name(path), format!("{folder}/"), format!("{folder}\""), format!("{folder}'")];
        let holds = |file: &PathBuf, signs: &[String]| {
            text(files, file).is_some_and(|it| signs.iter().any(|sign| it.contains(sign.as_str())))
        };
        // A file with inline tests is source too.
        let is_test = |file: &Path| self.is_in_use(file) && Hint::Test.matches(file);
        let is_source = |file: &&PathBuf| {
            !is_test(file) && !Hint::Data.matches(file) && !has_extension(file, "md")
        };
        Hint::Data.matches(path)
            && self.suite.files.iter().any(|it| is_test(it) && holds(it, &signs[..1]))
            && !files.paths().iter().filter(is_source).any(|file| holds(file, &signs[..]))
    }

    /// Whether a file outside the test folders is a helper or an expected output: it is named like
    /// one, tests mention it, and no source does.
    fn serves_tests(&self, path: &Path, files: &dyn Files) -> bool {
        let name =
            |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let stem = name(path);
        let asserts =
            || text(files, path).is_some_and(|it| it.contains("assert") || it.contains("expect"));
        let is_tested = || self.suite.files.iter().any(|test| name(test).contains(&stem));
        let is_helper = Hint::Fixture.matches(path)
            || (Hint::Helper.matches(path) && (Hint::Test.matches_file(path) || asserts()));
        let is_data = Hint::ExpectedOutput.matches(path);
        if !(is_data || (is_helper && !is_tested()) || self.only_tests_read(path, files)) {
            return false;
        }
        let folder = path.parent().filter(|_| Hint::ExpectedOutput.matches_folder(path));
        let mention = folder.map_or(stem, name);
        let mentions = |file: &&PathBuf| text(files, file).is_some_and(|it| it.contains(&mention));
        let tests = self.suite.files.iter().chain(&self.suite.support).chain(&self.reach.files);
        let users: Vec<_> = tests.filter(mentions).collect();
        let is_source_like_them = |file: &&PathBuf| {
            *file != path
                && users.iter().any(|it| it.extension() == file.extension())
                && !self.is_in_use(file)
        };
        !users.is_empty()
            && !files.paths().iter().filter(is_source_like_them).any(|file| mentions(&file))
    }
}

/// The classifier's answer before any test has run: declared files, and then names. A source file
/// is put only to the runners of its own language.
pub fn role_by_path(path: &Path) -> Role {
    let own = ECOSYSTEMS.iter().find(|it| it.extensions.iter().any(|it| has_extension(path, it)));
    let asked = own.map_or(ECOSYSTEMS, std::slice::from_ref);
    let declared = asked.iter().flat_map(|it| it.runners).find_map(|it| it.declares(path));
    declared.unwrap_or_else(|| if Hint::Test.matches(path) { Role::Test } else { Role::Source })
}

/// Whether the file is written in a programming language.
pub fn is_code(path: &Path) -> bool {
    static KNOWN: LazyLock<BTreeSet<&str>> = LazyLock::new(|| facts(|it| it.extensions).collect());
    path.extension().and_then(|it| it.to_str()).is_some_and(|it| KNOWN.contains(it))
}

/// Whether the file is only for people to read.
pub fn is_documentation(path: &Path) -> bool {
    let is_plain = path.extension().is_none() || has_extension(path, "txt");
    ["md", "markdown", "mdx", "rst", "adoc", "rdoc"].iter().any(|it| has_extension(path, it))
        || (is_plain && Hint::Documentation.matches_file(path))
        || (Hint::Documentation.matches_folder(path) && !is_code(path))
}

/// As [`Classifier::side`], for a check such as a linter. Its scripts and settings are the test side.
pub fn side_for_check(path: &Path, graft: &Graft, reach: &Reach) -> Side {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_settings = facts(|it| it.linter_settings).any(|it| name.trim_start_matches('.').starts_with(it))
            // Many linters pass over what git ignores.
            || (name.starts_with('.') && name.ends_with("ignore"));
    let by_key = || ECOSYSTEMS.iter().find_map(|it| (it.graft_linter_keys)(path, graft));
    match reach.scripts.get(path) {
        Some(scripts) => graft_scripts(path, graft, scripts),
        None if reach.makefiles.contains(path) => makefile::graft(path, graft),
        None if is_settings || reach.files.contains(path) => Side::Tests,
        None => by_key().unwrap_or(Side::Source),
    }
}
