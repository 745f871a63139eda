//! `go.mod` and `go.work`, and the import paths that follow from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::syntax::{is_go, is_test_file};
use crate::files::{Files, normal};
use crate::runner::{Direction, Graft, Side};

/// The folder of each module in a tree, by the module's path.
pub(super) struct Modules(BTreeMap<String, PathBuf>);

impl Modules {
    pub(super) fn of(tree: &dyn Files) -> Self {
        let manifests = tree.paths().into_iter().filter(|path| path.ends_with("go.mod"));
        let modules = manifests.filter_map(|path| {
            let text = text(tree, &path);
            let name = directives(&text).into_iter().find(|line| line.verb == "module")?.module;
            Some((name.to_owned(), path.parent()?.to_owned()))
        });
        Self(modules.collect())
    }

    pub(super) fn folder(&self, package: &str) -> Option<PathBuf> {
        let mut longest_first = self.0.iter().rev();
        longest_first.find_map(|(module, folder)| {
            Some(normal(&folder.join(Path::new(package).strip_prefix(module).ok()?)))
        })
    }

    pub(super) fn package(&self, folder: &Path) -> Option<String> {
        let around = self.0.iter().filter(|(_, root)| folder.starts_with(root));
        let (module, root) = around.max_by_key(|(_, root)| root.as_os_str().len())?;
        let inside = folder.strip_prefix(root).ok()?;
        Some(normal(&Path::new(module).join(inside)).to_string_lossy().into_owned())
    }
}

struct Directive<'a> {
    verb: &'a str,
    module: &'a str,
    /// The directive without its verb.
    rest: &'a str,
    line: usize,
}

fn text(tree: &dyn Files, path: &Path) -> String {
    String::from_utf8_lossy(&tree.read(path).unwrap_or_default()).into_owned()
}

fn directives(text: &str) -> Vec<Directive<'_>> {
    let (mut found, mut block) = (Vec::new(), None);
    for (line, words) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let words = words.split("//").next().unwrap_or_default().trim();
        let (verb, rest) = match (block, words.strip_suffix('(')) {
            (None, Some(verb)) => {
                block = Some(verb.trim());
                continue;
            }
            (Some(_), _) if words == ")" => {
                block = None;
                continue;
            }
            (Some(verb), _) => (verb, words),
            (None, None) => words.split_once(char::is_whitespace).unwrap_or((words, "")),
        };
        let module = rest.split_whitespace().next().unwrap_or_default().trim_matches(['"', '`']);
        found.extend((!module.is_empty()).then(|| Directive {
            verb,
            module,
            rest: rest.trim(),
            line,
        }));
    }
    found
}

pub(super) fn graft(path: &Path, graft: &Graft) -> Side {
    let (source, tests) = (text(graft.source, path), text(graft.tests, path));
    let merged = match graft.direction {
        Direction::OriginalTests => with_original_tools(&source, &tests, graft.tests),
        // The tests of a new module need its `go.mod`.
        Direction::NewTests if source.is_empty() && path.ends_with("go.mod") => return Side::Tests,
        Direction::NewTests if source.is_empty() => return Side::Source,
        Direction::NewTests => with_new_needs(&source, &tests),
    };
    if merged == source { Side::Source } else { Side::Mixed(merged.into_bytes()) }
}

/// A module that only tests import may get another version, but not be replaced by another.
fn with_original_tools(source: &str, tests: &str, base: &dyn Files) -> String {
    let (new, old) = (directives(source), directives(tests));
    let words = |line: &Directive| line.rest.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_old =
        |new: &Directive| old.iter().any(|old| old.verb == new.verb && words(old) == words(new));
    let swapped: Vec<&Directive> = (new.iter())
        .filter(|line| line.verb == "replace" && !is_old(line) && is_test_tool(line.module, base))
        .collect();
    let kept = source.split_inclusive('\n').enumerate();
    let kept = kept.filter(|(number, _)| !swapped.iter().any(|line| line.line == *number));
    let restored = old
        .iter()
        .filter(|old| old.verb == "replace" && swapped.iter().any(|new| new.module == old.module));
    let restored = restored.map(|old| format!("\nreplace {}\n", old.rest));
    kept.map(|(_, line)| line.to_owned()).chain(restored).collect()
}

fn is_test_tool(module: &str, base: &dyn Files) -> bool {
    let quoted = [format!("\"{module}\""), format!("\"{module}/")];
    let own = Modules::of(base).0.remove(module).filter(|own| !own.as_os_str().is_empty());
    let outside = |path: &PathBuf| own.as_ref().is_none_or(|own| !path.starts_with(own));
    let files = base.paths().into_iter().filter(|path| is_go(path) && !path.starts_with("vendor"));
    let users: Vec<PathBuf> = (files.filter(outside))
        .filter(|path| quoted.iter().any(|import| text(base, path).contains(import)))
        .collect();
    !users.is_empty() && users.iter().all(|path| is_test_file(path))
}

/// Adds the modules that the old source does not know.
fn with_new_needs(source: &str, tests: &str) -> String {
    let old = directives(source);
    let needed = directives(tests).into_iter().filter(|new| {
        matches!(new.verb, "require" | "replace" | "use")
            && !old.iter().any(|old| old.module == new.module)
    });
    needed.fold(source.to_owned(), |text, new| text + "\n" + new.verb + " " + new.rest + "\n")
}
