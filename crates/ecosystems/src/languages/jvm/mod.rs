//! Java, Kotlin and Scala, with Maven and Gradle.

use std::path::Path;

use crate::ecosystem::{Detected, Ecosystem, Toolchain, detected};
use crate::installed::Absence;
use crate::machine::{Machine, Need, Project};
use crate::runner::Role;

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["java", "kt", "scala", "clj"],
    project_files: &["pom.xml", "gradlew"],
    detectors: &[(50, maven), (51, gradle)],
    examples: &[("src/test/java/Cart.java", Role::Test), ("src/main/Contest.kt", Role::Source)],
    test_subcommands: &["mvn", "gradle"],
    leftovers: &[".gradle/"],
    build_folders: &[("pom.xml", "target")],
    admitted_beside: &[("gradlew", &["gradle/wrapper"]), ("mvnw", &[".mvn/wrapper"])],
    absences: &[Absence::of_package("Cannot access .* in offline mode|No cached version of",
        "[ERROR] Cannot access central (https://a) in offline mode")],
    comment: Some("//"),
    suppressions: &["@SuppressWarnings", "@Suppress("],
    toolchain: Toolchain {
        marks: &["lib/modules", "bin/m2.conf"],
        often_linked: &["java", "mvn", "gradle"],
        prefix_variables: &["JAVA_HOME"],
        system_settings: &["maven/logging", "maven/m2.conf", "pki/java", "java*"],
        for_project: caches,
        ..Toolchain::EMPTY
    },
    ..Ecosystem::EMPTY
};

fn maven(project: &Project) -> Option<Detected> {
    let tool = project.first_of(&["mvnw"]).map_or("mvn", |_| "./mvnw");
    detected(format!("{tool} --offline test"), project.first_of(&["pom.xml"])?)
}

fn gradle(project: &Project) -> Option<Detected> {
    let files = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
    let tool = project.first_of(&["gradlew"]).map_or("gradle", |_| "./gradlew");
    detected(format!("{tool} --offline test"), project.first_of(&files)?)
}

/// Maven and Gradle keep credentials beside their caches, so only the caches are shown.
fn caches(machine: &dyn Machine, _project: &Path) -> Vec<Need> {
    let maven = machine.in_home(".m2/repository").map(|cache| {
        let option = format!("-Dmaven.repo.local={}", cache.display());
        Need::Cache(cache).then([Need::Set("MAVEN_OPTS", option.into())])
    });
    let gradle = machine.folder_or("GRADLE_USER_HOME", ".gradle").map(|home| {
        let caches = ["caches", "wrapper", "jdks"].map(|name| Need::Cache(home.join(name)));
        let variable = Need::Set("GRADLE_USER_HOME", home.clone().into());
        Need::Scratch(home, "gradle").then(caches.into_iter().chain([variable]))
    });
    machine.which("java").map_or(Vec::new(), |_| maven.into_iter().chain(gradle).collect())
}
