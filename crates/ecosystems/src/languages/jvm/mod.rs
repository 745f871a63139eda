//! Java, Kotlin and Scala, with Maven and Gradle.

mod controls;
mod grammar;
mod runners;
mod sides;
mod toolchain;

use crate::ecosystem::{Absence, Detected, Ecosystem, Registry, Toolchain};
use crate::machine::Project;
use crate::runner::Role;

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["java", "kt", "scala", "clj"],
    project_files: &["pom.xml", "gradlew"],
    detectors: &[(50, maven), (51, gradle)],
    runners: &[&runners::MAVEN, &runners::GRADLE],
    examples: &[("src/test/java/Cart.java", Role::Test), ("src/main/Contest.kt", Role::Source)],
    test_subcommands: &["mvn", "mvnw", "gradle", "gradlew"],
    manifests: &["**/pom.xml", "**/*.gradle", "**/*.gradle.kts", "**/gradle.properties",
        "**/*.versions.toml", "**/gradle.lockfile", "**/{gradle,maven}-wrapper.properties",
        "**/.mvn/extensions.xml"],
    leftovers: &[".gradle/"],
    build_folders: &[("pom.xml", "target")],
    admitted_beside: &[("gradlew", &["gradle/wrapper"]), ("mvnw", &[".mvn/wrapper"])],
    installers: &["mvn", "mvnw", "gradle", "gradlew"],
    absences: &[Absence::of_package("Cannot access .* in offline mode|No cached version of",
        "[ERROR] Cannot access central (https://a) in offline mode")],
    comment: Some("//"),
    suppressions: &["@SuppressWarnings", "@Suppress("],
    registries: &[
        // The sandbox has Maven's own settings for its mirror.
        Registry { configured_mirror: toolchain::mirror,
            ..Registry::at("maven", &["repo.maven.apache.org", "repo1.maven.org"]) },
        Registry::at("gradle", &["plugins.gradle.org", "plugins-artifacts.gradle.org",
            "services.gradle.org", "downloads.gradle.org"]),
    ],
    toolchain: Toolchain {
        marks: &["lib/modules", "bin/m2.conf"],
        often_linked: &["java", "mvn", "gradle"],
        prefix_variables: &["JAVA_HOME"],
        system_settings: &["maven/logging", "maven/m2.conf", "pki/java", "java*"],
        // Maven 3.9 and 4 heed Java's own properties only when told to.
        proxy: &[("JAVA_TOOL_OPTIONS", "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} \
            -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} \
            -Daether.connector.http.useSystemProperties=true \
            -Daether.transport.apache.useSystemProperties=true")],
        for_project: toolchain::for_project,
        ..Toolchain::EMPTY
    },
    grammars: &[grammar::JAVA, grammar::KOTLIN],
    ..Ecosystem::EMPTY
};

// Both tools fetch a test framework's runner only when they come to run tests. So their set-up
// runs the tests, whatever the outcome, and the test command names anything that is still missing.

fn maven(project: &Project) -> Option<Detected> {
    let tool = project.first_of(&["mvnw"]).map_or("mvn", |_| "./mvnw");
    // Maven would keep the copy of a resource that a change removes.
    let clean =
        r"find . -type d -name target -prune -exec test -f {}/../pom.xml \; -exec rm -r {} +";
    let setup = format!("{tool} --batch-mode --quiet --fail-never test && {clean}");
    let found = Detected::new(format!("{tool} --offline test"), project.first_of(&["pom.xml"])?);
    Some(found.with_setup(setup, &["@maven"]))
}

fn gradle(project: &Project) -> Option<Detected> {
    let files = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
    let tool = project.first_of(&["gradlew"]).map_or("gradle", |_| "./gradlew");
    // Gradle would not run tests again that have passed.
    let test = format!("{tool} --offline --no-build-cache cleanTest test");
    let setup = format!("{tool} --no-daemon --continue test || true");
    Some(Detected::new(test, project.first_of(&files)?).with_setup(setup, &["@maven", "@gradle"]))
}
