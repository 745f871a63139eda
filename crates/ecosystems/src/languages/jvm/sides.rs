//! The test side of `pom.xml` and of Gradle's files.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::files::pattern;
use crate::reports::xml::Element;
use crate::runner::{
    Direction, Graft, Side, Spans, code_only, graft_spans, mentions_tests, xml_spans,
};

const SIGNS: &[&str] = &["surefire", "failsafe", "junit", "jacoco", "scalatest", "argline"];
/// Surefire's properties whose names do not show it.
const PROPERTIES: [&str; 4] = ["groups", "excludedGroups", "skipITs", "enableAssertions"];

pub(super) fn of_build_file(path: &Path, graft: &Graft) -> Option<Side> {
    let is_inside = |folder: &Path| folder.ends_with("src/test") || folder.ends_with("src/it");
    if path.ancestors().any(is_inside) {
        return Some(Side::Tests);
    }
    // New tests may be in a new module, and the original ones may need it as source.
    let with_modules = graft.direction == Direction::NewTests;
    let name = path.file_name()?.to_str()?;
    if name == "pom.xml" {
        return Some(graft_spans(path, graft, &|text| in_pom(text, with_modules)));
    }
    [".gradle", ".gradle.kts", "gradle.properties"]
        .iter()
        .any(|it| name.ends_with(it))
        .then(|| graft_spans(path, graft, &|text| Some(in_gradle(text, with_modules))))
}

fn in_pom(text: &str, with_modules: bool) -> Option<Spans> {
    let is_test = |parent: &str, it: &Element| match (parent, it.name.as_str()) {
        ("plugins", _) => mentions_tests(it.text_of("artifactId"), SIGNS),
        ("executions", _) => {
            it.all(&["id", "goal", "phase"]).iter().any(|it| mentions_tests(&it.text, SIGNS))
        }
        ("dependencies", _) => it.text_of("scope") == "test",
        ("modules", _) => with_modules,
        ("build" | "configuration" | "properties", name) => {
            mentions_tests(name, SIGNS) || PROPERTIES.contains(&name)
        }
        _ => false,
    };
    let own =
        String::from_iter(xml_spans(text, &is_test)?.into_iter().filter_map(|it| text.get(it)));
    let only_tests_use = |property: &str| {
        let used = format!("${{{property}}}");
        own.contains(&used) && own.matches(&used).count() == text.matches(&used).count()
    };
    xml_spans(text, &|parent, it| {
        is_test(parent, it) || (parent == "properties" && only_tests_use(&it.name))
    })
}

/// The statements that start by naming tests, each with its block.
fn in_gradle(text: &str, with_modules: bool) -> Spans {
    static HEAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^\s{};][^{};\n]*"));
    let (code, mut spans) = (code_only(text), Spans::new());
    for head in HEAD.find_iter(&code) {
        // A string may name a task. Elsewhere it is a version or a package.
        let is_task = head.as_str().starts_with("task");
        let words = if is_task { &text[head.range()] } else { head.as_str() };
        let is_test =
            mentions_tests(words, SIGNS) || (with_modules && words.starts_with("include"));
        if is_test && spans.last().is_none_or(|last| last.end <= head.start()) {
            spans.push(head.start()..head.start() + length_of_statement(&code[head.start()..]));
        }
    }
    spans
}

fn length_of_statement(code: &str) -> usize {
    let mut depth = 0_usize;
    for (at, byte) in code.bytes().enumerate() {
        match byte {
            b'\n' | b';' | b'}' | b')' | b']' if depth == 0 => return at,
            b'{' | b'(' | b'[' => depth += 1,
            b'}' | b')' | b']' => depth -= 1,
            _ => {}
        }
    }
    code.len()
}

#[test]
fn the_original_tests_get_the_new_source_and_none_of_the_new_test_settings() {
    use crate::tests::{sides, tree_of};

    let dependency = |name: &str, scope: &str| {
        format!("<dependency><artifactId>{name}</artifactId><scope>{scope}</scope></dependency>\n")
    };
    let pom = |head: &str, more: &str| {
        let junit = dependency("junit", "test");
        format!("<project>{head}<dependencies>{more}{junit}</dependencies></project>\n")
    };
    let (money, mocks) = (dependency("money", "compile"), dependency("mocks", "test"));
    let skip = "<properties><skipTests>true</skipTests></properties>";
    let filter = "version = '2'\ntest {\n  filter { excludeTestsMatching '*}' }\n}\n";
    for (file, old, new, merged) in [
        ("pom.xml", pom("", ""), pom("", &money), pom("", &money)),
        (
            "pom.xml",
            pom("", ""),
            pom(skip, &(mocks + &money)),
            pom("<properties></properties>", &money),
        ),
        ("build.gradle", "version = '1'\n".into(), filter.into(), "version = '2'\n".into()),
    ] {
        let (source, tests) = (tree_of(&[(file, new.as_str())]), tree_of(&[(file, old.as_str())]));
        let found = sides(&super::runners::MAVEN, Direction::OriginalTests, &source, &tests);
        let Side::Mixed(found) = &found[Path::new(file)] else { panic!("{new}: {found:?}") };
        assert_eq!(String::from_utf8_lossy(found).replace('\n', ""), merged.replace('\n', ""));
    }
}
