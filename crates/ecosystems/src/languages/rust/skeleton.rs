//! The tests of code that the old source lacks, without that code, so that they can fail on it.

use std::path::Path;

use super::docs;
use super::sources::Sources;
use super::syntax::{Item, Kind, Outline};

pub(super) struct Skeleton<'a> {
    pub old: &'a Sources<'a>,
    pub new: &'a Sources<'a>,
    /// A file of the new tree.
    pub path: &'a Path,
}

impl Skeleton<'_> {
    pub(super) fn of_file(&self) -> String {
        let outline = self.new.outline(self.path);
        outline.map(|outline| self.inside(outline, &outline.root, &[])).unwrap_or_default()
    }

    /// Empty if the item, which stands in `parent`, leads to no test.
    pub(super) fn of_item(
        &self,
        outline: &Outline,
        parent: &Item,
        item: &Item,
        scope: &[&str],
    ) -> String {
        match (&item.body, item.kind) {
            (None, Kind::Module) if self.has_tests(item, scope) => {
                format!("{}\n", outline.of(item))
            }
            (Some(body), Kind::Module | Kind::Impl) => {
                let inside = self.inside(outline, item, &[scope, &[&item.name]].concat());
                let head = &outline.text[item.start..body.start];
                if inside.is_empty() { inside } else { format!("{head}\n{inside}}}\n") }
            }
            _ => docs::placeholder(outline, item, parent.kind == Kind::Impl),
        }
    }

    fn inside(&self, outline: &Outline, module: &Item, scope: &[&str]) -> String {
        let has_examples = !docs::examples(outline, module).is_empty();
        let comment = has_examples.then(|| docs::comments(outline, module).1);
        let items = module.children.iter().map(|item| match item.for_tests {
            true => format!("{}\n", outline.of(item)),
            false => self.of_item(outline, module, item, scope),
        });
        comment.into_iter().chain(items).collect()
    }

    fn has_tests(&self, declaration: &Item, scope: &[&str]) -> bool {
        let Some(path) = self.new.declared(self.path, scope, declaration) else { return false };
        // Only further down, so that declarations cannot lead in a circle.
        let is_below = depth(&path) > depth(self.path);
        is_below && !self.old.has(&path) && !Skeleton { path: &path, ..*self }.of_file().is_empty()
    }
}

/// How deep in its crate the module of a file lies, give or take a constant.
fn depth(file: &Path) -> usize {
    let names_folder = ["lib.rs", "main.rs", "mod.rs"].iter().any(|name| file.ends_with(name));
    file.iter().count() - usize::from(names_folder)
}
