//! Reads one YAML document. A list is split at its items, which are parsed in batches on all cores.

use std::collections::BTreeSet;
use std::mem;

use coracle_model::yaml;
use serde_json::Value;

use crate::intake::{Document, Fault, Input, Item, Place, parallel};

const BATCH: usize = 512;

/// The key, if the line could be a member of an object. Most messages cannot: `error: no pods: try again`.
pub fn top_key(line: &[u8]) -> Option<&[u8]> {
    let (key, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count());
    let value = rest.strip_prefix(b":").filter(|value| value.first().is_none_or(u8::is_ascii_whitespace))?;
    let is_plain = !value.trim_ascii_start().first().is_some_and(|byte| b"\"'{[".contains(byte));
    let uncommented = value.split(|byte| *byte == b'#').next().unwrap_or_default();
    let is_prose = is_plain && uncommented.windows(2).any(|pair| pair == b": ");
    (key.first()?.is_ascii_lowercase() && !is_prose).then_some(key)
}

/// Some lines of the file.
struct Part {
    line: usize,
    text: Vec<u8>,
}

impl Part {
    fn push(&mut self, line: &[u8]) {
        self.text.extend_from_slice(line);
        self.text.push(b'\n');
    }

    /// The parser's own messages may quote a Secret, so only their place is kept.
    fn parse(&self) -> Result<Document, Fault> {
        let start = Place { line: self.line, column: 1 };
        let value = yaml::parse(&self.text).map_err(|error| {
            let place = error.location().map(|at| Place { line: at.line() as usize, column: at.column() as usize });
            place.map_or(start, |place| place.within(start)).fault("the YAML is broken or cut short")
        })?;
        let mut document = Document::parse(Value::to_string(&value).as_bytes())
            .map_err(|_| start.fault("an item of the list is not an object"))?;
        document.items.iter_mut().chain([&mut document.head]).for_each(|item| item.place = start);
        Ok(document)
    }
}

#[derive(Default)]
struct Items {
    /// Of the dash that begins each.
    indentation: Option<usize>,
    waiting: Vec<Part>,
    done: Vec<Item>,
}

impl Items {
    /// Whether the line belongs to an item.
    fn take(&mut self, line: &[u8], number: usize) -> Result<bool, Fault> {
        let indentation = line.len() - line.trim_ascii_start().len();
        if is_entry(line.trim_ascii_start()) && *self.indentation.get_or_insert(indentation) == indentation {
            if self.waiting.len() == BATCH {
                self.parse_waiting()?;
            }
            self.waiting.push(Part { line: number, text: Vec::new() });
        }
        Ok(self.waiting.last_mut().map(|item| item.push(line)).is_some())
    }

    fn parse_waiting(&mut self) -> Result<(), Fault> {
        for document in parallel::map(mem::take(&mut self.waiting), |part| part.parse()) {
            self.done.extend(document?.items);
        }
        Ok(())
    }
}

fn is_entry(line: &[u8]) -> bool {
    line == b"-" || line.starts_with(b"- ")
}

fn is_nested(line: &[u8]) -> bool {
    matches!(line.first(), None | Some(b' ' | b'\t' | b'#')) || is_entry(line)
}

/// It ends before a line that is not YAML, or a key that it already has: `cluster-info dump` prints no `---`.
pub fn read(input: &mut Input) -> Result<Document, Fault> {
    let mut head = Part { line: input.place().line, text: Vec::new() };
    let (mut keys, mut items, mut in_items) = (BTreeSet::new(), Items::default(), false);
    loop {
        let number = input.place().line;
        let Some(line) = input.line()? else { break };
        match top_key(line) {
            Some(key) if keys.insert(key.to_vec()) => in_items = line.trim_ascii_end() == b"items:",
            None if is_nested(line) => {}
            _ => break,
        }
        // An empty line keeps the count for the places of errors.
        head.push(if in_items && items.take(line, number)? { b"" } else { line });
        input.skip_line();
    }
    let has = |key: &str| keys.contains(key.as_bytes());
    if !has("apiVersion") && !has("kind") && items.indentation.is_none() {
        return Ok(Document::default());
    }
    items.parse_waiting()?;
    let mut document = head.parse()?;
    document.items.extend(items.done);
    let (kind, end) = (&document.head.kind, input.place());
    if has("items") && !kind.ends_with("List") {
        Err(end.fault("the YAML is broken or cut short: a list ends here without its `kind: List`"))
    } else if kind.is_empty() || is_interrupted(input)? {
        Err(end.fault("the YAML is broken or cut short: an object ends here unfinished"))
    } else if kind == "List" && !has("items") {
        Err(document.head.place.fault("this is the end of a list whose beginning is missing"))
    } else {
        Ok(document)
    }
}

/// Whether the line that ended a document has more of that document after it.
fn is_interrupted(input: &mut Input) -> Result<bool, Fault> {
    let Some(line) = input.line()? else { return Ok(false) };
    if top_key(line).is_some() || matches!(line.first(), Some(b'-' | b'=' | b'`' | b'{' | b'[')) {
        return Ok(false);
    }
    let next = input.rest().split(|byte| *byte == b'\n').nth(1).unwrap_or_default();
    Ok(next.starts_with(b"  ") && top_key(next.trim_ascii()).is_some())
}
