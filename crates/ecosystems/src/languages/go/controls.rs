//! Controls: a test in each test file that makes failing assertions on a `testing.T` of its own.
//!
//! Its name is unknown to the change, so results that are only printed cannot account for it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::syntax::{Outline, is_test_file};
use crate::files::Files;
use crate::runner::{ControlName, Suite};

/// A package, one of its functions, and arguments on which that must fail.
const KINDS: &[(&str, &str, &str)] = &[
    ("testify/assert", "Equal", "1, 2"),
    ("testify/assert", "True", "1 == 2"),
    ("testify/require", "Equal", "1, 2"),
    ("testify/require", "True", "1 == 2"),
    ("v3/assert", "Equal", "1, 2"),
];

pub(super) fn plant(tree: &dyn Files, suite: &Suite, name: ControlName) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files: Vec<PathBuf> =
        suite.files.iter().filter(|file| is_test_file(file)).cloned().collect();
    if files.is_empty() {
        // The baseline did not compile, and so could not say where its tests are.
        let is_skipped = |name: &OsStr| {
            name == "testdata" || name == "vendor" || name.to_string_lossy().starts_with(['_', '.'])
        };
        let ignored = |path: &Path| path.iter().any(is_skipped);
        files.extend(tree.paths().into_iter().filter(|path| is_test_file(path) && !ignored(path)));
    }
    let planted = files.into_iter().filter_map(|path| {
        let text = with_control(&Outline::read(tree, &path)?, &name(&path))?;
        Some((path, text.into_bytes()))
    });
    planted.collect()
}

fn with_control(outline: &Outline, name: &str) -> Option<String> {
    let usable = |path| outline.imported(path).filter(|name| !matches!(*name, "." | "_"));
    let testing = usable("testing")?;
    let calls = KINDS.iter().filter_map(|(path, function, arguments)| {
        let call = format!("{}.{function}(", usable(path)?);
        outline.text.contains(&call).then(|| format!("{call}t, {arguments})"))
    });
    let checks: String = (["t.Fail()".to_owned()].into_iter().chain(calls))
        .map(|call| format!("\t\tfunc(t *{testing}.T) {{ {call} }},\n"))
        .collect();
    // `require` ends the goroutine that it fails in. The text is as gofmt would leave it.
    Some(format!(
        "{}

func Test_{name}(t *{testing}.T) {{
	for _, check := range []func(*{testing}.T){{
{checks}	}} {{
		inner, done := &{testing}.T{{}}, make(chan int, 1)
		go func() {{
			defer func() {{ done <- 0 }}()
			check(inner)
		}}()
		<-done
		if !inner.Failed() {{
			t.Error(\"an assertion on unequal values did not fail\")
		}}
	}}
}}
",
        outline.text.trim_end()
    ))
}
