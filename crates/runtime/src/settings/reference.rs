//! The reference of every key in `docs/settings.md`, made from the schema.

use serde_json::Value;

use super::schema::Schema;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
const START: &str = "<!-- Generated from the schema: do not edit below this line. -->\n";
const COMMAND: &str = "UPDATE_DOCS=1 cargo test --workspace --lib settings::reference";

/// The table of a section's keys, and then those of its sections.
fn section(name: &str, heading: &str, schema: Schema, is_open: bool) -> String {
    let (mut rows, mut below) = (String::new(), String::new());
    for (key, field) in schema.fields() {
        let path = if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
        let is_table = |schema: &Schema| !schema.fields().is_empty();
        let description = sentence(field);
        let mut nested = |path: &str, brackets: [&str; 2], table, is_open| {
            let heading = format!("`{}{path}{}`\n\n{description}", brackets[0], brackets[1]);
            below += &section(path, &heading, table, is_open);
        };
        if is_table(&field) {
            let is_open = is_open && (field.has("x-safe") || field.mark("default").is_object());
            nested(&path, ["[", "]"], field, is_open);
        } else if let Some(entry) = field.entry().filter(is_table) {
            nested(&format!("{path}.NAME"), ["[", "]"], entry, is_open && field.has("x-safe"));
        } else {
            let (value, default) = (kind(field), default(field));
            let rights = if is_open { rights(field) } else { "" };
            assert!(!description.is_empty(), "`{path}` needs a doc comment");
            rows += &format!("| `{key}` | {value} | {default} | {rights} | {description} |\n");
            if let Some(item) = field.item().filter(is_table) {
                nested(&path, ["[[", "]]"], item, false);
            }
        }
    }
    let head = "| Key | Value | Default | Untrusted | Meaning |\n|---|---|---|---|---|";
    format!("\n### {}\n\n{head}\n{rows}{below}", heading.trim_end())
}

fn sentence(schema: Schema) -> String {
    let words = schema.mark("description").as_str().unwrap_or_default().split_whitespace();
    Vec::from_iter(words).join(" ").replace('|', "\\|")
}

fn kind(schema: Schema) -> String {
    let variants = Vec::from_iter(schema.variants().iter().map(|name| format!("`{name}`")));
    let text = match (schema.has("x-path"), schema.has("x-glob")) {
        (true, _) => "path",
        (_, true) => "glob",
        _ => schema.mark("x-unit").as_str().unwrap_or("text"),
    };
    let name_of = |name| match name {
        "string" if !variants.is_empty() => variants.join(", "),
        "string" => text.to_owned(),
        "array" if text != "text" => format!("list of {text}s"),
        "array" => "list".to_owned(),
        "object" => "table".to_owned(),
        other => other.to_owned(),
    };
    let mut kinds = Vec::from_iter(schema.types().into_iter().map(name_of));
    kinds.dedup();
    kinds.join(" or ")
}

fn default(schema: Schema) -> String {
    match schema.mark("default") {
        Value::Null => String::new(),
        empty if ["\"\"", "[]", "{}"].contains(&empty.to_string().as_str()) => String::new(),
        value => format!("`{value}`"),
    }
}

fn rights(schema: Schema) -> &'static str {
    match schema.mark("x-safe").as_str() {
        Some("any") => "set",
        Some("stricter" | "strictest") => "tighten",
        other => other.unwrap_or_default(),
    }
}

#[test]
fn the_page_lists_every_key() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (manual, _) = page.split_once(START).unwrap();
    assert!(manual.contains(COMMAND));
    let current = format!("{manual}{START}{}", section("", "Top level", Schema::root(), true));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, current).unwrap();
    } else {
        assert!(page == current, "docs/settings.md is out of date. Run: {COMMAND}");
    }
}
