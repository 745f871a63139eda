//! `use` declarations, one imported name at a time.

use std::fmt;

use tree_sitter::Node;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Import {
    /// Attributes, visibility and the word `use`.
    lead: String,
    /// Ends in `*` for a glob.
    pub path: String,
    pub alias: Option<String>,
}

impl Import {
    /// The name that it brings into scope, `_` or `*`.
    pub(super) fn name(&self) -> &str {
        self.alias.as_deref().or_else(|| self.segments().last()).unwrap_or_default()
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = &str> {
        self.path.split("::")
    }

    pub(super) fn same_as(&self, other: &Self) -> bool {
        self.path == other.path && self.alias == other.alias
    }
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.alias {
            Some(alias) => write!(f, "{}{} as {alias};", self.lead, self.path),
            None => write!(f, "{}{};", self.lead, self.path),
        }
    }
}

/// The leaves of a use tree.
pub(super) fn flatten(tree: Node, text: &str, lead: &str) -> Vec<Import> {
    let compact = |node: Node| text[node.byte_range()].split_whitespace().collect::<String>();
    let mut imports = Vec::new();
    let mut open = vec![(String::new(), tree)];
    while let Some((prefix, node)) = open.pop() {
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            "line_comment" | "block_comment" => {}
            "use_list" => {
                let members: Vec<Node> = node.named_children(&mut node.walk()).collect();
                open.extend(members.into_iter().rev().map(|member| (prefix.clone(), member)));
            }
            "scoped_use_list" => {
                let path = field("path").map(compact).unwrap_or_default();
                open.extend(field("list").map(|list| (format!("{prefix}{path}::"), list)));
            }
            kind => {
                let renames = kind == "use_as_clause";
                let path = prefix + &compact(field("path").filter(|_| renames).unwrap_or(node));
                let path = path.strip_suffix("::self").unwrap_or(&path).to_owned();
                imports.push(Import {
                    lead: lead.into(),
                    path,
                    alias: field("alias").map(compact),
                });
            }
        }
    }
    imports
}
