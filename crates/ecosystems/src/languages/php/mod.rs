//! PHP, with Composer.

mod grammar;
mod runner;

use crate::ecosystem::{Absence, CACHE_HOME, Detected, Ecosystem, Registry, Toolchain};
use crate::machine::Project;
use crate::runner::Role;

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["php"],
    // Before npm, which an application may use for its assets alone.
    detectors: &[(36, detect)],
    runners: &[&runner::PHPUNIT],
    scripts: runner::scripts,
    examples: &[("tests/CartTest.php", Role::Test), ("src/Cart.php", Role::Source)],
    runner_words: &["phpunit"],
    interpreters: &["php"],
    task_files: &[("phpunit", &["phpunit.xml", "phpunit.xml.dist"])],
    suppressions: &["phpcs:ignore", "phpcs:disable", "@phpstan-ignore"],
    manifests: &["**/composer.json", "**/composer.lock"],
    dependency_lists: &[("**/composer.json", &["require", "require-dev"])],
    lock_files: &["composer.lock"],
    installers: &["composer"],
    absences: &[Absence::of_package(r"Failed opening required .*vendor/autoload\.php",
            "Failed opening required 'vendor/autoload.php'")],
    leftovers: &[".phpunit.result.cache", ".phpunit.cache/"],
    admitted: &["composer.lock"],
    admitted_beside: &[("composer.json", &["vendor"])],
    registries: &[Registry::at("packagist", &["repo.packagist.org", "packagist.org"])],
    toolchain: Toolchain {
        system_settings: &["php"],
        caches: &[("composer", "COMPOSER_CACHE_DIR", CACHE_HOME, "composer")],
        ..Toolchain::EMPTY
    },
    grammars: &[grammar::PHP],
    comment: Some("//"),
    ..Ecosystem::EMPTY
};

/// Packagist holds only the index, and the packages come from GitHub.
const HOSTS: &[&str] = &["@packagist", "api.github.com:443", "codeload.github.com:443"];

fn detect(project: &Project) -> Option<Detected> {
    let file = project.first_of(&["composer.json"])?;
    let manifest = project.json(file);
    let requires = |package: &str| !manifest["require-dev"][package].is_null();
    let settings = project.first_of(&["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"]);
    // A `test` script often runs linters too, so the runner itself comes first.
    let test = if requires("pestphp/pest") {
        "vendor/bin/pest"
    } else if requires("phpunit/phpunit") || project.has("vendor/bin/phpunit") {
        settings.map_or("vendor/bin/phpunit tests", |_| "vendor/bin/phpunit")
    } else if !manifest["scripts"]["test"].is_null() {
        "composer test"
    } else {
        return None;
    };
    // A class map lists the classes that there were when it was made.
    let build =
        project.text(file).contains("\"classmap\"").then(|| "composer dump-autoload".into());
    let found = Detected::new(test, file).with_build(build);
    Some(found.with_setup("composer install --no-interaction --no-progress", HOSTS))
}
