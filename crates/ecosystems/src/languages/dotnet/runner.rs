//! `dotnet test`, through its TRX reports.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::files::{has_extension, pattern};
use crate::names::Hint;
use crate::reports::xml::Element;
use crate::runner::{
    Graft, Reporting, Side, graft_spans, mentions_tests, name_by_class, with_member, xml_spans,
};

pub(super) const DOTNET: Reporting = Reporting {
    name: "dotnet",
    shims: &[("dotnet", include_str!("dotnet.sh"))],
    variables: |probe| {
        probe.env.insert("DONEGATE_ROOT".into(), probe.root.to_string_lossy().into());
    },
    tests: &["*Tests.cs", "*Test.cs"],
    settings: &["*.runsettings", "xunit.runner.json", "testconfig.json"],
    graft: side,
    mend: |whole, _, origin| {
        name_by_class(whole, origin, &["cs", "fs", "vb"]);
        Ok(())
    },
    with_control,
    ..Reporting::EMPTY
};

fn side(path: &Path, graft: &Graft) -> Option<Side> {
    let is_among = |extensions: &[&str]| extensions.iter().any(|it| has_extension(path, it));
    let is_project = is_among(&["csproj", "fsproj", "vbproj"]);
    let is_of_tests = |folder: &Path| {
        Hint::Test.matches_file(folder) && graft.suite.files.iter().any(|it| it.starts_with(folder))
    };
    // The solution names a new project, which must then exist, with or without its tests.
    if is_project && graft.tests.read(path).is_none() {
        return Some(Side::Source);
    }
    if path.ancestors().skip(1).any(is_of_tests) {
        return Some(Side::Tests);
    }
    let is_test = |parent: &str, it: &Element| {
        parent == "PropertyGroup" && mentions_tests(&it.name, &["vstest", "runsettings"])
    };
    (is_project || is_among(&["props", "targets"]))
        .then(|| graft_spans(path, graft, &|text| xml_spans(text, &is_test)))
}

/// Only xUnit gets one: NUnit records a failed assertion even if the test catches it.
fn with_control(path: &Path, text: &str, name: &str) -> Option<String> {
    static TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[(?:Fact|Theory)\b"));
    let calls = ["Assert.Equal(1, 2)", "Assert.True(1 == 2)", "Assert.False(1 != 2)"];
    let check = |call: &&str| {
        format!(
            "if (Xunit.Record.Exception(() => {call}) == null) \
             throw new System.InvalidOperationException(\"a false assertion did not fail\"); "
        )
    };
    let checks = String::from_iter(calls.iter().map(check));
    let member = format!("[Fact] public void {name}() {{ {checks}}}");
    with_member(text, &TEST, &member).filter(|_| has_extension(path, "cs"))
}
