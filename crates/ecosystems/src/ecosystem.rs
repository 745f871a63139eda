//! The facts that a language's folder states. It leaves out those that do not apply.

use std::path::{Path, PathBuf};

use donegate_core::policy::HostGroup;
use tree_sitter::{Language, Node};

use crate::alteration::{Marking, Mutator};
use crate::files::Files;
use crate::machine::{Machine, Need, Project};
use crate::runner::{Graft, Role, Runner, Side};

type List<T = &'static str> = &'static [T];
/// A file or program, and the names that go with it.
type Table = List<(&'static str, List)>;
type Pairs = List<(&'static str, &'static str)>;
/// A rank, and a guess at a project's commands. A language's lowest rank that has one wins.
type Detector = (u8, fn(&Project) -> Option<Detected>);
/// Takes a program, its arguments and its working folder.
type FindScripts = fn(&str, &[&str], &Path, &dyn Files) -> Vec<Script>;
/// Takes the folder of a project or of an installation.
type FindNeeds = fn(&dyn Machine, &Path) -> Vec<Need>;
/// A variable that names a folder, and that folder's default under `HOME`.
type Parent = (&'static str, &'static str);
/// A program, its variable for a cache, and the cache's default parent and name.
type Cache = (&'static str, &'static str, Parent, &'static str);

pub(crate) const HOME: Parent = ("HOME", "");
pub(crate) const CACHE_HOME: Parent = ("XDG_CACHE_HOME", ".cache");
pub(crate) const DATA_HOME: Parent = ("XDG_DATA_HOME", ".local/share");

pub struct Ecosystem {
    /// The extensions of source files.
    pub extensions: List,
    /// What starts a comment that runs to the end of its line, in each of those files.
    pub(crate) comment: Option<&'static str>,
    /// How the names of generated files end.
    pub generated: List,
    pub(crate) grammars: List<Grammar>,
    pub mutators: List<Mutator>,
    /// How the names of files end that only declare types, and never run.
    pub stubs: List,
    /// Files that mark the top of a project.
    pub project_files: List,
    pub(crate) detectors: List<Detector>,

    pub(crate) runners: List<&'static dyn Runner>,
    /// Paths, with the role that each has by its path alone. A test checks them.
    pub examples: List<(&'static str, Role)>,
    /// Text that marks a test or a runnable example inside a source file.
    pub inline_tests: List,
    /// The extensions of files that are source or tests according to how other files declare them.
    pub declared_modules: List,
    /// Words that show that a command runs tests.
    pub(crate) runner_words: List,
    /// Programs that run tests when one of their arguments is `test`.
    pub(crate) test_subcommands: List,
    /// Programs and subcommands that run the file named after them.
    pub(crate) interpreters: List,
    /// Programs, with the files from which they take their commands or options.
    pub(crate) task_files: Table,
    /// The scripts of a manifest that a command runs.
    pub(crate) scripts: FindScripts,
    /// The file behind an option and its value, as `-m shop` runs `shop.py`.
    pub(crate) module_file: fn(&str, &str) -> Option<String>,
    /// Patterns for what a tool prints when it has nothing to run, each with an example.
    pub(crate) nothing_to_run: Pairs,
    /// How the names of linters' and type checkers' settings begin, without a leading dot.
    pub(crate) linter_settings: List,
    /// Globs of the manifests whose packages must be installed before the tests run, with the keys
    /// that list them. With no keys the whole file does. Tools that resolve packages at each build
    /// have none.
    pub(crate) dependency_lists: Table,
    /// The names of the lock files beside those.
    pub(crate) lock_files: List,
    /// The programs that install its packages.
    pub(crate) installers: List,
    /// Words of an install command that leaves a dropped dependency in place.
    pub(crate) only_adding: List,
    pub(crate) absences: List<Absence>,
    /// Modules, each with a package of another name that provides it.
    pub(crate) provided_by: Pairs,
    /// The extensions of source from which other languages' extensions are compiled.
    pub(crate) native_extensions: List,
    /// Comments and attributes that make a linter or type checker overlook code.
    pub suppressions: List,
    /// Restores the linters' settings in a manifest.
    pub(crate) graft_linter_keys: fn(&Path, &Graft) -> Option<Side>,

    /// Globs of the manifests and lock files after whose change the set-up command runs again.
    pub manifests: List,
    /// Globs of the folders of installed dependencies. A patch into one is a finding.
    pub dependency_folders: List,
    /// Names of folders in which a certificate or key belongs to a package, and not to the user.
    pub package_folders: List,
    /// Names of folders whose packages load one another, so that one is useless without the rest.
    pub module_folders: List,
    /// Names of files that hold a registry's credentials.
    pub secret_files: List,
    /// What running tools leaves behind, as lines of a `.gitignore`.
    pub leftovers: List,
    /// Manifests, with the folder beside each to which its build tool writes.
    pub build_folders: Pairs,
    /// Manifests, with the folders beside each, or under `~`, that its build tool checks against
    /// the source before it uses them.
    pub build_caches: Table,
    /// Shell commands after which those folders give no result of an earlier test.
    pub expiring_results: List,
    pub imports: Option<Imports>,
    /// A folder of bytecode, what follows the source's stem in the names there, and the source's
    /// extension.
    pub bytecode: List<(&'static str, &'static str, &'static str)>,
    /// The ignored files that a sandbox gets, as lines of a `.gitignore`: dependencies, package
    /// metadata, built extensions, lock files and the versions of toolchains.
    pub admitted: List,
    /// Manifests, with the ignored paths beside each that a sandbox gets.
    pub admitted_beside: Table,
    /// What stays out of an admitted folder because it holds the user's variables, as lines of a
    /// `.gitignore`.
    pub withheld: List,
    /// Paths of `admitted_beside` that may hold a password, with the starts of harmless lines.
    pub harmless_lines: Table,
    /// Names that mark a folder as an installed environment, with its parts that a sandbox gets.
    pub environments: Table,
    /// Names under which a project links to such an environment.
    pub environment_links: List,

    pub registries: List<Registry>,
    pub toolchain: Toolchain,
}

/// How a language's tools are installed on the user's machine. Paths are relative to an
/// installation unless they say otherwise.
pub struct Toolchain {
    /// Paths that mark an installation which holds nothing but a toolchain.
    pub marks: List,
    /// Files that may hold a registry's token.
    pub private: List,
    /// Files of the system that may hold one, as absolute paths.
    pub private_in_system: List,
    /// Programs in `/usr/bin` that are often links to an installation elsewhere.
    pub often_linked: List,
    /// Files above the project that choose the toolchain's version.
    pub version_files: List,
    /// Variables that choose its version.
    pub version_variables: List,
    /// Variables that name an installation.
    pub prefix_variables: List,
    /// The folders of version managers, with the variable that names each.
    pub version_managers: Pairs,
    /// Names of folders in which a package manager writes everything.
    pub managed_folders: List,
    /// What the toolchain needs of `/etc`. A final `*` stands for a version.
    pub system_settings: List,
    /// Whether a script is only a launcher that a package manager wrote.
    pub is_launcher: fn(&str) -> bool,
    /// The caches of downloads. Each is shown if its program is on `PATH`.
    pub caches: List<Cache>,
    /// Caches that a tool must be able to write to, so that none is better than a read-only one.
    pub written_caches: List<Cache>,
    /// Folders in those caches that a sandbox must not see.
    pub private_in_caches: List,
    /// A cache's name, and how the names of the only folders in it that a sandbox may see begin.
    pub only_in_caches: List<(&'static str, List)>,
    /// A program, and a variable and value that make it use its cache instead of the network.
    pub offline: List<(&'static str, &'static str, &'static str)>,
    /// Variables for tools that ignore `https_proxy`. `{port}` stands for the proxy's port.
    pub proxy: Pairs,
    /// The tools' home folders. They are laid out before `PATH` is searched, which leads into them.
    pub homes: fn(&dyn Machine) -> Vec<Need>,
    /// What an installation needs that `PATH` has led to.
    pub for_installation: FindNeeds,
    /// What a project needs beyond `PATH`.
    pub for_project: FindNeeds,
}

/// How what a project imports from outside itself is compiled into the build caches under `~`.
pub struct Imports {
    /// The files at the top that choose the versions. A project has at least the first.
    pub manifests: List,
    /// A command that prints the imports. It runs on the project, so its output is not trusted.
    pub list: &'static str,
    /// A script that runs in a folder with only the manifests, and that output as `imports`. Its
    /// arguments are the words of the test command.
    pub compile: &'static str,
}

#[rustfmt::skip]
impl Ecosystem {
    pub(crate) const EMPTY: Self = Self {
        extensions: &[], generated: &[], grammars: &[], project_files: &[], detectors: &[],
        runners: &[], examples: &[], inline_tests: &[], declared_modules: &[], runner_words: &[],
        test_subcommands: &[], interpreters: &[], task_files: &[], scripts: |_, _, _, _| Vec::new(),
        module_file: |_, _| None, nothing_to_run: &[], linter_settings: &[],
        graft_linter_keys: |_, _| None, manifests: &[], dependency_folders: &[],
        package_folders: &[], module_folders: &[], secret_files: &[], leftovers: &[],
        build_folders: &[], bytecode: &[], admitted: &[], admitted_beside: &[], withheld: &[],
        harmless_lines: &[], environments: &[], environment_links: &[], registries: &[],
        dependency_lists: &[], lock_files: &[], installers: &[], only_adding: &[],
        absences: &[], provided_by: &[], native_extensions: &[], mutators: &[], stubs: &[],
        comment: None, suppressions: &[], build_caches: &[], expiring_results: &[],
        imports: None, toolchain: Toolchain::EMPTY,
    };
}

#[rustfmt::skip]
impl Toolchain {
    pub(crate) const EMPTY: Self = Self {
        marks: &[], private: &[], private_in_system: &[], often_linked: &[], version_files: &[],
        version_variables: &[], prefix_variables: &[], version_managers: &[], managed_folders: &[],
        system_settings: &[], is_launcher: |_| false, caches: &[], private_in_caches: &[],
        offline: &[], homes: |_| Vec::new(), for_installation: |_, _| Vec::new(),
        for_project: |_, _| Vec::new(), written_caches: &[], only_in_caches: &[], proxy: &[],
    };
}

/// A package registry, and how the user's tools may be pointed at a mirror of it.
#[derive(Clone, Copy)]
pub struct Registry {
    pub group: HostGroup,
    /// Variables that undo [`Toolchain::offline`] in a sandbox that has network.
    pub online: Pairs,
    pub mirror_variables: List,
    /// The mirror that the user's settings files name.
    pub configured_mirror: fn(&dyn Machine) -> Option<String>,
    /// Variables that name a file of certificate authorities.
    pub certificate_variables: List,
    /// The value that the user's settings files give for the first of those.
    pub configured_certificates: fn(&dyn Machine) -> Option<String>,
}

impl Registry {
    /// One whose tools take no mirror or certificates from the user's settings.
    pub(crate) const fn at(name: &'static str, hosts: List) -> Self {
        Self {
            group: HostGroup { name, hosts },
            online: &[],
            mirror_variables: &[],
            configured_mirror: |_| None,
            certificate_variables: &[],
            configured_certificates: |_| None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Grammar {
    pub extensions: List,
    pub language: fn() -> Language,
    /// Whether the parser survives this text.
    pub is_safe_to_parse: fn(&[u8]) -> bool,
    /// Whether a node defines a name, and holds only local ones.
    pub is_definition: fn(Node) -> bool,
    /// Kinds of node whose name goes before the names inside them.
    pub scopes: List,

    /// A statement that leaves a function without its result, and lets the rest of it compile.
    pub leave: &'static str,
    /// The same for a function whose body is one expression.
    pub no_result: &'static str,
    /// A value that any name can have. A compiled language has none.
    pub no_value: &'static str,
    /// A statement that makes a script or a program fail, unless its assertions are turned off.
    pub fail: &'static str,
    /// A pattern for the statements that only import or export names.
    pub names_only: &'static str,
    /// A pattern for what only code that looks for its test runner has.
    pub runner_marks: &'static str,
    /// A pattern for the ways to ask for the program's variables, arguments, modules or callers.
    pub surroundings: &'static str,
    /// A pattern for ready-made values that equal anything, and for what turns `assert` off.
    pub wildcards: &'static str,
    /// How to learn which statements run, if that is known.
    pub marking: Option<&'static Marking>,
}

/// A pattern that matches nothing.
pub(crate) const NEVER: &str = r"\b\B";

/// How a tool says that something is absent.
#[derive(Clone, Copy)]
pub(crate) struct Absence {
    /// If it has a group, that is a package, and it counts only if a manifest declares that package.
    /// An undeclared one may be what the task is to write.
    pub pattern: &'static str,
    /// A line that it matches. A test checks it.
    #[cfg_attr(not(test), expect(dead_code))]
    pub example: &'static str,
    pub remedy: &'static str,
}

const INSTALL: &str = "Install the project's dependencies, or set `verify.setup` to the command \
    that does. `donegate init` works that out";

impl Absence {
    pub(crate) const fn of_package(pattern: &'static str, example: &'static str) -> Self {
        Self { pattern, example, remedy: INSTALL }
    }
}

/// How a project is set up, built and tested, and the file that suggests it.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Detected {
    /// The test command.
    pub command: String,
    pub evidence: String,
    /// Makes the installed packages match the manifests. It runs on top of those that the user has
    /// installed, and must succeed on source that does not compile, since that may be the bug.
    pub setup: Option<String>,
    /// What the set-up must reach, as entries of a network policy.
    pub setup_network: Vec<&'static str>,
    pub build: Option<String>,
}

impl Detected {
    pub(crate) fn new(command: impl Into<String>, evidence: &str) -> Self {
        Self { command: command.into(), evidence: evidence.into(), ..Self::default() }
    }

    pub(crate) fn with_setup(self, setup: impl Into<String>, setup_network: List) -> Self {
        Self { setup: Some(setup.into()), setup_network: setup_network.to_vec(), ..self }
    }

    pub(crate) fn with_build(self, build: Option<String>) -> Self {
        Self { build, ..self }
    }
}

/// An entry under `scripts` in a JSON manifest.
pub(crate) struct Script {
    pub manifest: PathBuf,
    pub name: String,
    /// `None` for a script that would run if the manifest defined it.
    pub command: Option<String>,
}
