//! The Rust files of a tree, parsed on demand, and how `mod` declarations tie them together.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::syntax::{Item, Kind, Outline};
use crate::files::{Files, has_extension, normal, pattern};

/// A file with more users than this, direct or not, counts as source.
const MAX_USERS: usize = 500;

pub(super) struct Sources<'a> {
    tree: &'a dyn Files,
    paths: BTreeSet<PathBuf>,
    rust: BTreeMap<PathBuf, File>,
}

#[derive(Default)]
struct File {
    text: OnceCell<String>,
    outline: OnceCell<Outline>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(tree: &'a dyn Files) -> Self {
        let paths: BTreeSet<PathBuf> = tree.paths().into_iter().collect();
        let rust = paths.iter().filter(|path| is_rust(path));
        Self { tree, rust: rust.map(|path| (path.clone(), File::default())).collect(), paths }
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    fn text(&self, path: &Path) -> Option<&str> {
        let read = || String::from_utf8_lossy(&self.tree.read(path).unwrap_or_default()).into();
        Some(self.rust.get(path)?.text.get_or_init(read))
    }

    pub(super) fn outline(&self, path: &Path) -> Option<&Outline> {
        let text = self.text(path)?;
        Some(self.rust.get(path)?.outline.get_or_init(|| Outline::new(text.to_owned())))
    }

    /// The Rust files that contain this text.
    pub(super) fn containing<'s>(
        &'s self,
        text: &str,
    ) -> impl Iterator<Item = (&'s Path, &'s Outline)> {
        let paths =
            self.rust.keys().filter(move |path| self.text(path).is_some_and(|t| t.contains(text)));
        paths.filter_map(|path| Some((path.as_path(), self.outline(path)?)))
    }

    /// The folder of the nearest manifest above.
    pub(super) fn package<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors().skip(1).find(|folder| self.has(&folder.join("Cargo.toml")))
    }

    /// The file of the module that `file` declares, inside the inline modules `scope`.
    pub(super) fn declared(&self, file: &Path, scope: &[&str], item: &Item) -> Option<PathBuf> {
        let beside = file.parent()?.to_owned();
        let below = file.with_extension("");
        // A crate's root has its modules beside it, whatever its name, so both are tried.
        let folders = match (file.file_stem()?.to_str(), item.path()) {
            (_, Some(_)) if scope.is_empty() => vec![beside],
            (Some("lib" | "main" | "mod"), _) => vec![beside],
            _ => vec![below, beside],
        };
        let name = item.name.trim_start_matches("r#");
        let names = match item.path() {
            Some(path) => vec![path.to_owned()],
            None => vec![format!("{name}.rs"), format!("{name}/mod.rs")],
        };
        let folders = folders.into_iter().map(|folder| folder.join(scope.join("/")));
        let mut candidates = folders.flat_map(|folder| {
            names.iter().map(move |name| normal(&folder.join(name))).collect::<Vec<_>>()
        });
        candidates.find(|path| self.has(path))
    }

    /// The file in which the crate at `root` defines the test with this path.
    pub(super) fn file_of(&self, root: &Path, test: &str) -> Option<PathBuf> {
        let mut file = root.to_owned();
        let (mut module, mut scope) = (&self.outline(root)?.root, Vec::new());
        let modules = test.rsplit_once("::").map_or("", |(modules, _)| modules);
        for name in modules.split("::") {
            let mut children = module.children.iter();
            // Otherwise a macro made the rest of the path.
            let Some(item) = children.find(|i| i.kind == Kind::Module && i.name == name) else {
                break;
            };
            if item.is_declaration() {
                file = self.declared(&file, &scope, item)?;
                (module, scope) = (&self.outline(&file)?.root, Vec::new());
            } else {
                module = item;
                scope.push(name);
            }
        }
        Some(file)
    }

    /// The files that declare or include this one, each with whether it does so only for tests.
    pub(super) fn users(&self, path: &Path) -> Vec<(&Path, bool)> {
        static INCLUDE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"include(?:_str|_bytes)?!\s*\(\s*"([^"]+)""#));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let module = if name == "mod.rs" { path.parent().unwrap_or(path) } else { path };
        let module = format!("{};", module.file_stem().unwrap_or_default().to_string_lossy());
        let quoted = format!("{name}\"");
        let may_use = |file: &&PathBuf| {
            let above =
                is_rust(path) && file.parent().is_some_and(|folder| path.starts_with(folder));
            let mentions = |text: &str| text.contains(&quoted) || (above && text.contains(&module));
            *file != path && self.text(file).is_some_and(mentions)
        };
        let mut users = Vec::new();
        for file in self.rust.keys().filter(may_use) {
            let Some(outline) = self.outline(file) else { continue };
            let declaring =
                outline.root.descendants(|_| true).into_iter().filter(|(scope, item)| {
                    item.is_declaration()
                        && self.declared(file, scope, item).is_some_and(|p| p == path)
                });
            let including = INCLUDE.captures_iter(&outline.text).filter_map(|found| {
                (normal(&file.with_file_name(&found[1])) == path).then(|| found.get_match().start())
            });
            let tests = outline.root.test_items();
            for at in declaring.map(|(_, item)| item.start).chain(including) {
                users
                    .push((file.as_path(), tests.iter().any(|(_, item)| item.range.contains(&at))));
            }
        }
        users
    }

    /// Whether it lies in the `tests` folder of a package.
    pub(super) fn in_tests_folder(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|folder| {
            folder.ends_with("tests") && self.has(&folder.with_file_name("Cargo.toml"))
        })
    }

    /// Whether only tests compile or include this file.
    pub(super) fn only_for_tests(&self, path: &Path) -> bool {
        self.leads_to_tests(path, &mut BTreeSet::new())
    }

    fn leads_to_tests(&self, path: &Path, seen: &mut BTreeSet<PathBuf>) -> bool {
        if self.in_tests_folder(path) || self.outline(path).is_some_and(|file| file.root.for_tests)
        {
            return true;
        }
        // The first file that ships ends the search, so a file that was seen before does not ship.
        if !seen.insert(path.to_owned()) || seen.len() > MAX_USERS {
            return seen.len() <= MAX_USERS;
        }
        // A test may take in a crate's root by `#[path]`. That stays source.
        let is_root = path.ends_with("src/lib.rs") || path.ends_with("src/main.rs");
        let users = if is_root { Vec::new() } else { self.users(path) };
        !users.is_empty()
            && users.iter().all(|(user, for_tests)| *for_tests || self.leads_to_tests(user, seen))
    }
}

pub(super) fn is_rust(path: &Path) -> bool {
    has_extension(path, "rs")
}
