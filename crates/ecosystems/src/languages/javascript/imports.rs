//! Which files a script names, by the relative paths that it quotes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::files::{Files, normal, pattern};
use crate::machine::name_of;
use crate::runner::{Graft, only};

const EXTENSIONS: &[&str] = &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"];

static RELATIVE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(["'])(\.\.?/[^"'\n]*)(["'])"#));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"["'`]([\w./@#~<>$-]+)["'`$]"#));

/// Whether the script quotes a path, relative or through an alias, with a part called `name`.
pub(super) fn mentions(script: &str, name: &str) -> bool {
    QUOTED.captures_iter(script).any(|quoted| {
        let path = Path::new(&quoted[1]);
        quoted[1].contains(['/', '.']) && path.iter().any(|part| stem(Path::new(part)) == name)
    })
}

/// The test file of `graft.tests`, importing each module from where `graft.source` keeps it. None
/// if no module that it imports has moved.
pub(super) fn follow_moves(path: &Path, graft: &Graft) -> Option<Vec<u8>> {
    let script = text(graft.tests, path)?;
    let counterpart = text(graft.source, path).unwrap_or_default();
    let lost = dangling(&script, path, graft.tests, graft.source);
    let gained = dangling(&counterpart, path, graft.source, graft.tests);
    let followed = RELATIVE.replace_all(&script, |quoted: &Captures| {
        let old = &quoted[2];
        let new = lost.contains(old).then(|| {
            let same_name = gained.iter().filter(|new| module_name(new) == module_name(old));
            only(same_name)
                .or_else(|| only(gained.iter()).filter(|_| lost.len() == 1))
                .map(|new| (*new).to_owned())
                .or_else(|| moved_to(old, path, graft))
        });
        format!("{}{}{}", &quoted[1], new.flatten().as_deref().unwrap_or(old), &quoted[3])
    });
    (followed != script).then(|| followed.into_owned().into_bytes())
}

/// The specifiers that lead to a module in `here`, and to none in `there`. A module of the test
/// side does not count: it travels with the tests.
fn dangling<'a>(
    script: &'a str,
    path: &Path,
    here: &dyn Files,
    there: &dyn Files,
) -> BTreeSet<&'a str> {
    let specifiers = RELATIVE.captures_iter(script).filter_map(|quoted| quoted.get(2));
    let is_lost = |specifier: &&str| {
        resolve(specifier, path, here).is_some_and(|module| is_plain_source(&module))
            && resolve(specifier, path, there).is_none()
    };
    specifiers.map(|specifier| specifier.as_str()).filter(is_lost).collect()
}

fn is_plain_source(module: &Path) -> bool {
    is_script(module) && super::sides::marked_part(module).is_none()
}

/// The specifier of the one new module of the same name, for a test that has moved along with it.
fn moved_to(specifier: &str, path: &Path, graft: &Graft) -> Option<String> {
    let same_name =
        |module: &Path| stem(module) == module_name(specifier) && is_plain_source(module);
    let module = only(graft.arrivals(same_name))?;
    let has_extension = is_script(Path::new(specifier));
    let extension = Path::new(specifier).extension().filter(|_| has_extension);
    let module = module.with_extension(extension.unwrap_or_default());
    let up = "../".repeat(path.components().count() - 1);
    Some(format!("{}{}", if up.is_empty() { "./" } else { &up }, module.to_str()?))
}

fn module_name(specifier: &str) -> &str {
    stem(Path::new(specifier))
}

fn resolve(specifier: &str, from: &Path, files: &dyn Files) -> Option<PathBuf> {
    let named = Some(normal(&from.parent()?.join(specifier))).filter(|it| !it.starts_with(".."))?;
    // TypeScript imports `shop.ts` as `shop.js`.
    let bare = if is_script(&named) { named.with_extension("") } else { named.clone() };
    let guesses = EXTENSIONS.iter().flat_map(|extension| {
        [bare.with_added_extension(extension), named.join("index").with_extension(extension)]
    });
    std::iter::once(named.clone()).chain(guesses).find(|guess| files.read(guess).is_some())
}

/// Whether node or a bundler would run the file.
pub(super) fn is_script(path: &Path) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str());
    extension.is_some_and(|extension| EXTENSIONS.contains(&extension))
}

/// The file's name up to its first dot: `shop` for `shop.test.ts`.
pub(super) fn stem(path: &Path) -> &str {
    name_of(path).split('.').next().unwrap_or_default()
}

pub(super) fn text(files: &dyn Files, path: &Path) -> Option<String> {
    String::from_utf8(files.read(path)?).ok()
}
