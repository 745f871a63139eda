//! Which files of a JavaScript project decide what runs and what passes.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::imports::{self, is_script, stem, text};
use super::runner::JavaScript;
use super::{in_source, package, settings};
use crate::files::{Files, pattern};
use crate::names::Hint;
use crate::runner::{Direction, Graft, Role, Side};

const LOCK_FILES: &[&str] = &[
    "package-lock.json",
    "npm-shrinkwrap.json",
    "yarn.lock",
    "pnpm-lock.yaml",
    "bun.lock",
    "bun.lockb",
];

pub(super) fn side(runner: JavaScript, path: &Path, graft: &Graft) -> Option<Side> {
    let name = path.file_name()?.to_str()?;
    if graft.direction == Direction::OriginalTests && in_new_package(path, graft) {
        return Some(Side::Source);
    }
    if name == "package.json" && !graft.suite.in_test_folder(path) {
        return Some(package::side(path, graft));
    }
    match (runner, name) {
        _ if graft.suite.in_test_folder(path) => {}
        (JavaScript::Bun, "bunfig.toml") => return Some(settings::bun(path, graft)),
        (JavaScript::Deno, "deno.json" | "deno.jsonc") => return Some(settings::deno(path, graft)),
        _ => {}
    }
    if LOCK_FILES.contains(&name) {
        let mut packages = graft.changed.iter().filter(|path| path.ends_with("package.json"));
        return packages.any(|path| package::needs_new_tools(path, graft)).then_some(Side::Tests);
    }
    let named_as_test = is_named_as_test(path);
    if is_script(path)
        && !named_as_test
        && !graft.suite.in_test_folder(path)
        && let Some(spliced) = in_source::splice(path, graft)
    {
        return Some(spliced);
    }
    let is_test = named_as_test
        || is_settings(runner, name)
        || is_compiled_to_test(path, graft)
        || is_helper(path, graft);
    let in_suite = graft.suite.files.contains(path) || graft.suite.in_test_folder(path);
    let followed = (is_script(path) && (is_test || in_suite))
        .then(|| imports::follow_moves(path, graft))
        .flatten();
    followed.map(Side::Mixed).or(is_test.then_some(Side::Tests))
}

pub(super) fn declared(runner: JavaScript, path: &Path) -> Option<Role> {
    let steers = || is_settings(runner, path.file_name()?.to_str()?).then_some(Role::SteersTests);
    is_named_as_test(path).then_some(Role::Test).or_else(steers)
}

fn is_named_as_test(path: &Path) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[.](test|spec)(-d)?\.[cm]?[jt]sx?($|-snapshots/)|\.snap(shot)?$")
    });
    NAME.is_match(&path.to_string_lossy())
}

fn is_settings(runner: JavaScript, name: &str) -> bool {
    static ALL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x)^( \.npmrc | \.yarnrc(\.yml)? | \.pnpmfile\.[cm]js | \.pnp\..* | node\.config\.json
            | \.env\.test.* | \.(c8|nyc)rc.* | (turbo|nx|lerna)\.json
            | \.eslint(rc.*|ignore) | eslint\.config\..* )$",
        )
    });
    static COMPILER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(babel\.config\.|\.babelrc|\.swcrc)"));
    static JEST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^jest[.-]([\w.-]*[.-])?(config|setup|preset)\b"));
    static PLAYWRIGHT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^playwright[.-]([\w.-]*\.)?config\."));
    static VITEST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^vite(st)?\.([\w.-]*\.)?(config|workspace|projects|setup)\."));
    ALL.is_match(name)
        || match runner {
            JavaScript::Jest => JEST.is_match(name) || COMPILER.is_match(name),
            JavaScript::Vitest => VITEST.is_match(name),
            JavaScript::Mocha => {
                name.starts_with(".mocharc") || name == "mocha.opts" || COMPILER.is_match(name)
            }
            JavaScript::Ava => name.starts_with("ava.config.") || COMPILER.is_match(name),
            JavaScript::Playwright => PLAYWRIGHT.is_match(name),
            JavaScript::Bun | JavaScript::Deno | JavaScript::Node => false,
        }
}

/// Whether a build step makes from it a test that ran, as in `tsc && node --test dist`.
fn is_compiled_to_test(path: &Path, graft: &Graft) -> bool {
    let below_top = |path: &Path| path.iter().skip(1).collect::<std::path::PathBuf>();
    let bare = path.with_extension("");
    let built_from_it = |test: &Path| {
        let built = below_top(test).with_extension("");
        (built == bare || (built == below_top(&bare) && built.file_name().is_some()))
            && graft.source.read(test).is_none()
            && graft.tests.read(test).is_none()
    };
    is_script(path) && graft.suite.files.iter().any(|test| built_from_it(test))
}

/// Whether the path is part of a package that the change adds. No original test lives there, and
/// without its script and its tests the package would fail `npm test --workspaces`.
fn in_new_package(path: &Path, graft: &Graft) -> bool {
    // Jest lets a mock in any folder stand in for a module everywhere.
    let reaches_out = path.iter().any(|part| part == "__mocks__" || part == "node_modules");
    let is_new_package = |folder: &Path| {
        let manifest = folder.join("package.json");
        graft.changed.contains(&manifest)
            && graft.tests.read(&manifest).is_none()
            && !graft.suite.in_test_folder(&manifest)
            && !graft.tests.paths().iter().any(|old| old.starts_with(folder))
    };
    !reaches_out && path.ancestors().skip(1).any(is_new_package)
}

/// The first part of the path whose name says that it serves tests, up to its first dot.
pub(super) fn marked_part(path: &Path) -> Option<&str> {
    let marked = path.iter().find(|part| Hint::TestSupport.is_in(&part.to_string_lossy()))?;
    Some(stem(Path::new(marked)))
}

/// A helper or data file outside the test folders. It looks like one, tests use it, and nothing
/// else does. The base decides, or a change could make a helper source by importing it.
fn is_helper(path: &Path, graft: &Graft) -> bool {
    static ASSERTS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"["']((node|bun):test|vitest|ava|@jest/globals|@playwright/test)["']|\bexpect\(.*\)\s*\.(not\.)?to[A-Z.]"#,
        )
    });
    static CHECKS: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)help|support|assert|check"));
    let trees = graft.trees();
    let Some(tree) = trees.into_iter().find(|tree| tree.read(path).is_some()) else {
        return false;
    };
    let asserts = || {
        let script = text(tree, path).filter(|_| is_script(path)).unwrap_or_default();
        let checks = CHECKS.is_match(&path.to_string_lossy()) && script.contains("assert");
        (checks || ASSERTS.is_match(&script)).then(|| stem(path))
    };
    if graft.suite.in_test_folder(path) {
        return false;
    }
    let is_data = || (!is_script(path) && stem(path).ends_with("cases")).then(|| stem(path));
    let Some(name) = marked_part(path).or_else(is_data).or_else(asserts) else {
        return false;
    };
    let is_test = |file: &Path| {
        let suite = graft.suite;
        suite.files.contains(file) || suite.support.contains(file) || is_named_as_test(file)
    };
    let mut used_by_tests = false;
    for file in tree.paths().iter().filter(|file| *file != path) {
        // With a test of its own, it is the subject: `fixtures.js` beside `fixtures.test.js`.
        if is_test(file) && stem(file) == stem(path) && is_module_of_its_own(path) {
            return false;
        }
        if !is_script(file) && !file.ends_with("package.json") {
            continue;
        }
        let uses = imports::mentions(&uses_of(tree, file), name);
        let on_test_side = is_test(file) || graft.suite.in_test_folder(file);
        if uses && !on_test_side && marked_part(file).is_none() {
            return false;
        }
        used_by_tests |= uses && on_test_side;
    }
    used_by_tests
}

/// False for `shop.fixtures.js` and `fixtures/shop.js`, which only serve the tests of `shop.js`.
fn is_module_of_its_own(path: &Path) -> bool {
    let in_data_folder = path.parent().and_then(marked_part).is_some_and(|folder| {
        Hint::ExpectedOutput.is_in(folder) || folder.to_lowercase().contains("fixture")
    });
    is_script(path) && path.file_stem().is_some_and(|name| name == stem(path)) && !in_data_folder
}

/// The text in which a file names what it uses. Of a manifest, that is what it publishes.
fn uses_of(tree: &dyn Files, file: &Path) -> String {
    let text = text(tree, file).unwrap_or_default();
    if is_script(file) {
        return text;
    }
    let manifest = serde_json::from_str::<serde_json::Value>(text.trim_start_matches('\u{feff}'));
    let manifest = manifest.unwrap_or_default();
    ["main", "module", "exports", "bin"].map(|key| manifest[key].to_string()).join(" ")
}
