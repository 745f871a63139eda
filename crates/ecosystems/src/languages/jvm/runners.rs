//! Maven and Gradle. Each is reached through a file in its home, which its wrapper reads too.

use std::path::Path;

use donegate_core::verdict::Invocation;

use super::{controls, sides};
use crate::files::has_extension;
use crate::reports::ReportError;
use crate::runner::{Origin, Probe, Reporting, name_by_class};

const EXTENSIONS: [&str; 4] = ["java", "kt", "groovy", "scala"];

#[rustfmt::skip]
const TESTS: &[&str] = &["src/test/", "src/it/", "src/testFixtures/",
    "src/integrationTest/", "src/functionalTest/", "src/commonTest/", "src/jvmTest/"];

#[rustfmt::skip]
const SHARED: Reporting = Reporting {
    tests: TESTS,
    settings: &["mvnw", ".mvn/maven.config", ".mvn/jvm.config", ".mvn/extensions.xml", "gradlew",
        "junit-platform.properties", "testng.xml", "org.junit.*", "org.testng.*"],
    graft: sides::of_build_file,
    mend,
    with_control: controls::with_control,
    ..Reporting::EMPTY
};

pub(super) const MAVEN: Reporting = Reporting {
    name: "maven",
    scripts: &[("maven.sh", include_str!("maven.sh"))],
    files: &[("mavenrc", include_str!("mavenrc.sh"))],
    variables: for_maven,
    ..SHARED
};

pub(super) const GRADLE: Reporting = Reporting {
    name: "gradle",
    files: &[("init.gradle", include_str!("init.gradle"))],
    variables: for_gradle,
    ..SHARED
};

fn mend(whole: &mut Invocation, _: &str, origin: &Origin) -> Result<(), ReportError> {
    name_by_class(whole, origin, &EXTENSIONS);
    Ok(())
}

fn for_maven(probe: &mut Probe) {
    let folder = &probe.folder;
    probe.before = format!(r#"cp {folder}/mavenrc "$HOME/.mavenrc""#);
    probe.env.insert("DONEGATE_MAVEN".into(), format!("{folder}/maven.sh"));
    probe.env.insert("DONEGATE_ROOT".into(), probe.root.to_string_lossy().into());
    // Gradle's script reads this too.
    probe.env.extend(classes(&probe.filter).map(|it| ("DONEGATE_CLASSES".into(), it)));
}

fn for_gradle(probe: &mut Probe) {
    // Left to itself, Gradle does not go by `HOME`.
    let home = probe.env.get("HOME").map(|home| format!("{home}/.gradle"));
    if let Some(home) = home {
        probe.env.entry("GRADLE_USER_HOME".into()).or_insert(home);
    }
    probe.before = format!(
        r#"for build in *.gradle *.gradle.kts */*.gradle */*.gradle.kts ../settings.gradle*; do
  [ -f "$build" ] || continue
  scripts=${{GRADLE_USER_HOME:-$HOME/.gradle}}/init.d
  mkdir -p "$scripts" && cp {}/init.gradle "$scripts/donegate.gradle"
  break
done"#,
        probe.folder
    );
    probe.env.insert("DONEGATE_GRADLE".into(), probe.reports.clone());
    let options = probe.env.entry("GRADLE_OPTS".into()).or_default();
    options.push_str(" -Dorg.gradle.configuration-cache=false");
    if !probe.controls.is_empty() {
        probe.env.insert("DONEGATE_HAS_CONTROLS".into(), "1".into());
    }
}

/// Patterns for the classes to run, if each entry of the filter names its file.
fn classes(filter: &[String]) -> Option<String> {
    let of = |entry: &String| {
        let file = Path::new(entry.split("::").next()?);
        let class = file.file_stem()?.to_str()?;
        let is_plain = class.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_plain && EXTENSIONS.iter().any(|it| has_extension(file, it)))
            .then(|| format!("*{class}*"))
    };
    let classes: Vec<String> = filter.iter().map(of).collect::<Option<_>>()?;
    (!classes.is_empty()).then(|| classes.join(","))
}
