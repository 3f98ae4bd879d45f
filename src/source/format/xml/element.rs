//! One record of XML as a tree, in which attributes and children are alike.

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::source::rejects::Reason;

#[derive(Default)]
pub struct Element {
    /// Without its namespace.
    pub name: String,
    /// Its own. Where that stands between children, as in marked-up prose, theirs is in it too.
    pub text: String,
    /// The attributes come first.
    pub children: Vec<Element>,
}

/// An element that has started, and all the text within it so far.
struct Open {
    element: Element,
    all_text: String,
}

fn malformed(error: impl std::fmt::Display) -> Reason {
    Reason { detail: format!(": {error}"), ..Reason::new("not well-formed XML") }
}

impl Open {
    fn new(start: &BytesStart<'_>) -> Result<Open, Reason> {
        let mut element = Element { name: start.local_name().into_inner().into(), ..Element::default() };
        for attribute in start.attributes() {
            let attribute = attribute.map_err(malformed)?;
            let is_of_schema = attribute.key.prefix().is_some_and(|prefix| prefix.into_inner() == "xsi");
            if attribute.key.as_namespace_binding().is_none()
                && !(is_of_schema && attribute.key.local_name().into_inner() == "nil")
            {
                let text = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(malformed)?.into();
                element.children.push(Element {
                    name: attribute.key.local_name().into_inner().into(),
                    text,
                    children: Vec::new(),
                });
            }
        }
        Ok(Open { element, all_text: String::new() })
    }

    fn push_text(&mut self, text: &str) {
        self.element.text.push_str(text);
        self.all_text.push_str(text);
    }
}

impl Element {
    pub fn parse(record: &[u8]) -> Result<Element, Reason> {
        let mut reader = Reader::from_reader(record);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Open> = Vec::new();
        loop {
            let event = reader.read_event().map_err(malformed)?;
            if let Event::Start(start) = &event {
                open.push(Open::new(start)?);
                continue;
            }
            let innermost = open.last_mut().ok_or_else(|| malformed("it ends early"))?;
            match event {
                Event::Text(text) => innermost.push_text(&text.xml10_content()),
                Event::CData(text) => innermost.push_text(&text.xml10_content()),
                Event::GeneralRef(reference) => match reference.resolve_char_ref().map_err(malformed)? {
                    Some(character) => innermost.push_text(character.encode_utf8(&mut [0; 4])),
                    None => innermost.push_text(
                        resolve_predefined_entity(&reference)
                            .ok_or_else(|| malformed(format!("XML has no entity &{};", &*reference)))?,
                    ),
                },
                Event::End(_) => {
                    let Some(Open { mut element, all_text }) = open.pop() else { continue };
                    element.text = if element.text.trim().is_empty() { String::new() } else { all_text.clone() };
                    let Some(parent) = open.last_mut() else { return Ok(element) };
                    parent.all_text.push_str(&all_text);
                    parent.element.children.push(element);
                }
                Event::Eof => return Err(malformed("it ends early")),
                Event::Start(_)
                | Event::Empty(_)
                | Event::Comment(_)
                | Event::Decl(_)
                | Event::PI(_)
                | Event::DocType(_) => {}
            }
        }
    }
}
