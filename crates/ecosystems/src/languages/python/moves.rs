//! A module that has moved, along with the tests' imports of it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::files::{Files, has_extension, text};
use crate::runner::{Direction, Graft, Side, likeliest};

/// Beyond this many changed files, looking for the likeliest would take too long.
const MAX_CHANGED: usize = 2000;

/// A module at the old path that forwards to the new one, so that the original tests can import it.
pub(super) fn stand_in(path: &Path, graft: &Graft) -> Option<Side> {
    if graft.direction != Direction::OriginalTests
        || graft.changed.len() > MAX_CHANGED
        || !graft.has_left(path)
    {
        return None;
    }
    let is_test_side = |it: &PathBuf| {
        graft.suite.files.contains(it)
            || graft.suite.support.contains(it)
            || it.ends_with("pyproject.toml")
            || it.ends_with("pytest.ini")
    };
    if !graft.changed.iter().any(is_test_side) {
        return None;
    }
    let new = destination(path, graft)?;
    // A package wins over a module of its name.
    if new == path.with_extension("").join("__init__.py") {
        return None;
    }
    let (root, module) = import_of(&new, graft.source);
    let up = "/..".repeat(path.iter().count());
    let code = format!(
        "import importlib, os, sys\n\
         sys.path.insert(0, os.path.normpath(os.path.abspath(__file__) + {folder}))\n\
         del sys.modules[__name__]\n\
         sys.modules[__name__] = importlib.import_module({module})\n",
        folder = serde_json::json!(format!("{up}/{}", root.display())),
        module = serde_json::json!(module),
    );
    Some(Side::Mixed(code.into()))
}

/// The new module that keeps most of the old one's lines, and at least half.
fn destination(path: &Path, graft: &Graft) -> Option<PathBuf> {
    let lines = |text: String| -> BTreeSet<String> {
        text.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect()
    };
    let old = lines(text(graft.tests, path)?);
    let best = likeliest(graft.arrivals(|it| has_extension(it, "py")), |new| {
        let kept = lines(text(graft.source, new)?).intersection(&old).count();
        let same_names =
            new.iter().rev().zip(path.iter().rev()).take_while(|(a, b)| a == b).count();
        (2 * kept >= old.len() && kept + same_names > 0).then_some((kept, same_names))
    });
    best.cloned()
}

/// The folder from which a file is imported, and its name from there.
fn import_of(file: &Path, files: &dyn Files) -> (PathBuf, String) {
    let is_package = |folder: &&Path| {
        folder.file_name().is_some() && files.read(&folder.join("__init__.py")).is_some()
    };
    let root = file.ancestors().skip(1).find(|folder| !is_package(folder)).unwrap_or(Path::new(""));
    let module = file.strip_prefix(root).unwrap_or(file).with_extension("");
    let names = module.iter().filter(|name| *name != "__init__").map(|name| name.to_string_lossy());
    (root.into(), names.collect::<Vec<_>>().join("."))
}
