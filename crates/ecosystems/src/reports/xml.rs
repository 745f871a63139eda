//! XML as a tree, for reports and build files whose parts refer to one another.

use std::ops::Range;

use quick_xml::events::Event;
use quick_xml::{Error, Reader};

use super::ReportError;

const MAX_DEPTH: usize = 64;
const MAX_ELEMENTS: usize = 2_000_000;

#[derive(Default)]
pub(crate) struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
    /// Its own text, without that of its children.
    pub text: String,
    pub children: Vec<Element>,
    /// Its bytes in the document, tags included.
    pub span: Range<usize>,
    /// False if the document stops short inside it.
    pub is_closed: bool,
}

impl Element {
    /// Gives a nameless element, whose child is the document's root.
    pub(crate) fn parse(text: &str) -> Result<Self, ReportError> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        let (mut current, mut parents, mut count) = (Self::default(), Vec::<Self>::new(), 0);
        loop {
            let event = reader.read_event();
            let at = reader.buffer_position() as usize;
            match event {
                Ok(Event::Start(tag)) => {
                    count += 1;
                    if parents.len() == MAX_DEPTH || count > MAX_ELEMENTS {
                        return Err(ReportError(
                            "it has too many elements, or nests them too deeply".into(),
                        ));
                    }
                    let start = text.get(..at).and_then(|it| it.rfind('<')).unwrap_or(at);
                    let name = tag.local_name();
                    let name: &str = name.as_ref();
                    let mut opened = Self { name: name.into(), span: start..at, ..Self::default() };
                    for attribute in tag.attributes().with_checks(false).flatten() {
                        opened
                            .attributes
                            .push((attribute.key.0.into(), unescape(&attribute.value)));
                    }
                    parents.push(std::mem::replace(&mut current, opened));
                }
                Ok(Event::End(_)) => {
                    (current.span.end, current.is_closed) = (at, true);
                    if let Some(parent) = parents.pop() {
                        current = parent.with(current);
                    }
                }
                Ok(Event::Text(text)) => current.text.push_str(&text),
                Ok(Event::CData(text)) => current.text.push_str(&text),
                Ok(Event::GeneralRef(name)) => {
                    current.text.push_str(&unescape(&format!("&{};", &*name)));
                }
                // A document that stops inside a tag has an error of syntax.
                Ok(Event::Eof) | Err(Error::Syntax(_)) => break,
                Ok(_) => {}
                Err(why) => return Err(ReportError(format!("it is not XML: {why}"))),
            }
        }
        Ok(parents.into_iter().rfold(current, |child, parent| parent.with(child)))
    }

    fn with(mut self, child: Self) -> Self {
        self.children.push(child);
        self
    }

    /// Empty if it has no such attribute.
    pub(crate) fn get(&self, attribute: &str) -> &str {
        self.attributes.iter().find(|it| it.0 == attribute).map_or("", |it| it.1.as_str())
    }

    pub(crate) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|it| it.name == name)
    }

    /// The trimmed text of a child. Empty if there is none.
    pub(crate) fn text_of(&self, child: &str) -> &str {
        self.child(child).map_or("", |it| it.text.trim())
    }

    /// The outermost elements below it that have one of these names.
    pub(crate) fn all(&self, names: &[&str]) -> Vec<&Self> {
        let mut found = Vec::new();
        for child in &self.children {
            match names.contains(&child.name.as_str()) {
                true => found.push(child),
                false => found.extend(child.all(names)),
            }
        }
        found
    }

    /// Whether the document has a root, and reaches its end.
    pub(crate) fn is_whole(&self) -> bool {
        self.children.last().is_some_and(|root| root.is_closed)
    }
}

/// Runners write references that XML forbids, such as `&#0;`. Those stay as they are.
pub(super) fn unescape(text: &str) -> String {
    quick_xml::escape::unescape(text).map_or_else(|_| text.to_owned(), Into::into)
}
