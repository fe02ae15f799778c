//! XML as a small tree. It is strict about structure, and lenient about characters, as real JUnit files need.

use std::{borrow::Cow, path::Path};

use encoding_rs::{Encoding, UTF_8};
use quick_xml::{
    Reader,
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
};
use regex::Captures;

use crate::{Error, text::patterns};

const DEPTH_LIMIT: usize = 100;
/// An element takes far more memory than the four bytes in which it can be written.
const ELEMENT_LIMIT: usize = 5_000_000;

patterns! {
    DECLARED_ENCODING = r#"\A\s*<\?xml[^>]*encoding\s*=\s*["']([^"']+)"#;
    REFERENCE = "&(#?[0-9A-Za-z]+);";
}

#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    /// Where its tag starts.
    pub line: usize,
    pub text: String,
    pub children: Vec<Element>,
    attributes: Vec<(String, String)>,
}

impl Element {
    /// An empty attribute counts as absent.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    /// The children with one of these names.
    pub fn all(&self, names: &[&str]) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| names.contains(&child.name.as_str()))
    }

    fn opened_by(tag: &BytesStart, line: usize) -> Result<Self, String> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| format!("a broken attribute: {error}"))?;
            let value = text_of(&attribute.value);
            let value = REFERENCE.replace_all(&value, |found: &Captures| resolve(&found[1]));
            attributes.push((text_of(attribute.key.as_ref()).into_owned(), value.into_owned()));
        }
        Ok(Self { name: text_of(tag.local_name().as_ref()).into_owned(), line, attributes, ..Self::default() })
    }
}

/// The top elements, of which files that were joined have several. `path` is for errors.
pub fn parse(bytes: &[u8], path: &Path) -> Result<Vec<Element>, Error> {
    let text = decode(bytes).replace("\r\n", "\n");
    let refuse = |offset: u64, problem: String| {
        let before = &text[..text.floor_char_boundary(offset as usize)];
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        Error::Xml { path: path.to_owned(), line: before.matches('\n').count() + 1, column, problem }
    };
    let mut reader = Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut tree = Tree { line: 1, ..Tree::default() };
    loop {
        let start = reader.buffer_position();
        let event = reader.read_event().map_err(|error| refuse(reader.error_position(), error.to_string()))?;
        if tree.take(&event).map_err(|problem| refuse(start, problem))? {
            return Ok(tree.roots);
        }
        let read = text.as_bytes().get(start as usize..reader.buffer_position() as usize).unwrap_or_default();
        tree.line += read.iter().filter(|&&byte| byte == b'\n').count();
    }
}

#[derive(Default)]
struct Tree {
    roots: Vec<Element>,
    open: Vec<Element>,
    elements: usize,
    line: usize,
}

impl Tree {
    /// Returns whether the document is complete.
    fn take(&mut self, event: &Event) -> Result<bool, String> {
        match event {
            Event::Start(_) if self.open.len() == DEPTH_LIMIT => {
                return Err(format!("elements are nested more than {DEPTH_LIMIT} deep"));
            }
            Event::Start(_) if self.elements == ELEMENT_LIMIT => {
                return Err(format!("there are more than {ELEMENT_LIMIT} elements"));
            }
            Event::Start(tag) => {
                self.elements += 1;
                self.open.push(Element::opened_by(tag, self.line)?);
            }
            Event::End(_) => {
                let closed = self.open.pop();
                self.open.last_mut().map_or(&mut self.roots, |parent| &mut parent.children).extend(closed);
            }
            Event::Text(text) => self.append(&text_of(text))?,
            Event::CData(text) => self.append(&text_of(text))?,
            Event::GeneralRef(name) => self.append(&resolve(&text_of(name)))?,
            Event::DocType(definition) if text_of(definition).contains("<!ENTITY") => {
                return Err("entity definitions are not supported".to_owned());
            }
            Event::Eof => {
                return match self.open.last() {
                    Some(Element { name, line, .. }) => {
                        Err(format!("the file ends inside the <{name}> of line {line}: is it truncated?"))
                    }
                    None if self.roots.is_empty() => Err("not JUnit: the file holds no XML".to_owned()),
                    None => Ok(true),
                };
            }
            _ => {}
        }
        Ok(false)
    }

    fn append(&mut self, text: &str) -> Result<(), String> {
        match self.open.last_mut() {
            Some(element) => element.text.push_str(text),
            None if text.trim().is_empty() => {}
            None => return Err("not JUnit: there is text outside any XML element".to_owned()),
        }
        Ok(())
    }
}

/// By the byte order mark, or else the declaration.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let head = text_of(&bytes[..bytes.len().min(200)]);
    let declared = DECLARED_ENCODING.captures(&head).and_then(|found| Encoding::for_label(found[1].as_bytes()));
    declared.map_or(UTF_8, Encoding::output_encoding).decode(bytes).0
}

fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// What `&name;` stands for. One that XML does not know stays as it is written.
fn resolve(name: &str) -> String {
    let number = name.strip_prefix('#').and_then(|digits| match digits.strip_prefix('x') {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => digits.parse().ok(),
    });
    match number {
        Some(number) => char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER).to_string(),
        None => resolve_xml_entity(name).map_or_else(|| format!("&{name};"), str::to_owned),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn root(bytes: &[u8]) -> Element {
        parse(bytes, Path::new("j.xml")).unwrap().remove(0)
    }

    fn refusal(text: &str) -> String {
        parse(text.as_bytes(), Path::new("j.xml")).unwrap_err().to_string()
    }

    #[test]
    fn references_and_cdata_become_text_even_where_xml_forbids_them() {
        let element = root(b"<a b='&lt;&#27;\r\n&amp;lt;'>&#x1b;\0 &amp; & &nbsp;<![CDATA[<c>&lt;]]></a>");
        assert_eq!(element.attribute("b"), Some("<\x1b\n&lt;"));
        assert_eq!(element.text, "\x1b\0 & & &nbsp;<c>&lt;");
    }

    #[test]
    fn every_encoding_gives_the_same_text() {
        let marked = "\u{feff}<?xml version='1.0' encoding='UTF-8'?><a>café</a>";
        let files = [
            marked.as_bytes().to_vec(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            b"<?xml version='1.0' encoding='ISO-8859-1'?><a>caf\xe9</a>".to_vec(),
            "<?xml version='1.0' encoding='utf-16'?><a>café</a>".into(),
        ];
        for file in files {
            assert_eq!(root(&file).text, "café");
        }
    }

    #[test]
    fn a_broken_file_is_refused_with_its_place() {
        assert_eq!(refusal("<a>\n<b>é"), "j.xml:2:5: the file ends inside the <b> of line 2: is it truncated?");
        assert!(refusal("<a>\n <b c='").starts_with("j.xml:2:2: "));
        assert!(refusal("<a>\n<b></a>").starts_with("j.xml:2:4: "));
        assert_eq!(refusal("{}"), "j.xml:1:1: not JUnit: there is text outside any XML element");
        assert_eq!(refusal(""), "j.xml:1:1: not JUnit: the file holds no XML");
    }

    #[test]
    fn the_element_after_the_limit_is_refused() {
        let mut tree = Tree { elements: ELEMENT_LIMIT - 1, ..Tree::default() };
        let start = Event::Start(BytesStart::new("a"));
        assert_eq!(tree.take(&start), Ok(false));
        assert_eq!(tree.take(&start).unwrap_err(), "there are more than 5000000 elements");
    }

    #[test]
    fn entity_definitions_and_deep_nesting_are_refused() {
        let bomb = "<!DOCTYPE a [<!ENTITY x 'xx'><!ENTITY y '&x;&x;'>]><a>&y;</a>";
        assert_eq!(refusal(bomb), "j.xml:1:1: entity definitions are not supported");
        assert_eq!(refusal(&"<a>".repeat(100_000)), "j.xml:1:301: elements are nested more than 100 deep");
    }
}
