//! The outline of a Go file.

use std::ops::Range;
use std::path::Path;

use tree_sitter::Node;

use crate::files::{Files, has_extension, parse};

#[derive(Debug, Default)]
pub(super) struct Outline {
    pub text: String,
    /// The name in the package clause.
    pub package: Range<usize>,
    pub imports: Vec<Import>,
    /// The names of top-level functions, without methods.
    pub functions: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Import {
    pub alias: Option<String>,
    pub path: String,
    pub range: Range<usize>,
}

impl Outline {
    pub(super) fn read(tree: &dyn Files, path: &Path) -> Option<Self> {
        let text = String::from_utf8(tree.read(path)?).ok()?;
        let syntax = parse(tree_sitter_go::LANGUAGE, &text)?;
        let mut outline = Self::default();
        let mut open = vec![syntax.root_node()];
        while let Some(node) = open.pop() {
            let field = |name| node.child_by_field_name(name).map(|n| &text[n.byte_range()]);
            match node.kind() {
                "source_file" | "ERROR" | "package_clause" | "import_declaration"
                | "import_spec_list" => {
                    let inside: Vec<Node> = node.named_children(&mut node.walk()).collect();
                    open.extend(inside.into_iter().rev());
                }
                "package_identifier" => outline.package = node.byte_range(),
                "function_declaration" => outline.functions.extend(field("name").map(Into::into)),
                "import_spec" => outline.imports.push(Import {
                    alias: field("name").map(Into::into),
                    path: field("path").unwrap_or_default().trim_matches(['"', '`']).into(),
                    range: node.byte_range(),
                }),
                _ => {}
            }
        }
        Some(Self { text, ..outline })
    }

    pub(super) fn package(&self) -> &str {
        &self.text[self.package.clone()]
    }

    /// The name under which the file knows the package whose path ends like this.
    pub(super) fn imported<'a>(&'a self, path: &'a str) -> Option<&'a str> {
        let ends = |import: &&Import| Path::new(&import.path).ends_with(path);
        let import = self.imports.iter().find(ends)?;
        import.alias.as_deref().or_else(|| path.rsplit('/').next())
    }
}

pub(super) fn is_test_file(path: &Path) -> bool {
    path.to_string_lossy().ends_with("_test.go")
}

pub(super) fn is_go(path: &Path) -> bool {
    has_extension(path, "go")
}
