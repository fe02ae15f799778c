//! Sets of fields, kept as FieldsV1 text and combined in one pass over it.
//!
//! A node is `{}` for a member with nothing below it. Otherwise it lists its children, after `".":{}` if it is a
//! member too. The text has no spaces and its steps are sorted, so equal sets are equal strings.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::Write;

use coracle_model::json::Json;
use serde_json::Value;

use super::step;

pub(super) const EMPTY: &str = "{}";
const ITSELF: &str = r#"".":{}"#;

pub(super) fn union(left: &str, right: &str) -> String {
    combine(left, right, |left, right| left || right)
}

pub(super) fn difference(left: &str, right: &str) -> String {
    combine(left, right, |left, right| left && !right)
}

pub(super) fn intersection(left: &str, right: &str) -> String {
    combine(left, right, |left, right| left && right)
}

/// The first steps of the set's paths, in quotes. A set whose text holds none of them shares nothing with it.
pub(super) fn roots(set: &str) -> impl Iterator<Item = &str> {
    let mut reader = Reader(set);
    reader.enter();
    std::iter::from_fn(move || reader.next_step().inspect(|_| _ = reader.skip()))
}

/// The set of one path of field names.
pub(super) fn of_path<'a>(path: impl Iterator<Item = &'a str>) -> String {
    let (mut out, mut path, mut open) = (Writer::new(64), path.peekable(), Vec::new());
    while let Some(name) = path.next() {
        open.push(out.open("f:", name, path.peek().is_none()));
    }
    open.into_iter().rev().for_each(|node| out.close(node));
    out.finish()
}

/// The set that a client wrote. `None` if it is malformed.
pub(super) fn from_tree(tree: &Value) -> Option<String> {
    fn write(node: &Value, out: &mut Writer) -> Option<()> {
        let children = node.members().filter(|(step, _)| *step != "." && !step::is_of_unknown_type(step));
        let children = children.map(|(step, child)| Some((step::canonical(step)?, child.as_object().map(|_| child)?)));
        for (step, child) in children.collect::<Option<BTreeMap<_, _>>>()? {
            let opened = out.open("", &step, is_member(child));
            write(child, out)?;
            out.close(opened);
        }
        Some(())
    }
    let mut out = Writer::new(1024);
    write(tree, &mut out)?;
    Some(out.finish())
}

/// For looking paths up.
pub(super) fn to_tree(set: &str) -> Value {
    serde_json::from_str(set).unwrap_or_default()
}

/// Whether the path to this node of a tree is in the set.
pub(super) fn is_member(node: &Value) -> bool {
    node.as_object().is_some_and(|children| children.is_empty() || children.contains_key("."))
}

/// Every path as messages show it, in upstream's order: a node's members come before all that lies deeper.
pub(super) fn paths(set: &str) -> Vec<String> {
    fn collect(node: &Value, prefix: &str, paths: &mut Vec<String>) {
        let children = node.members().filter(|(step, _)| *step != ".");
        let children = Vec::from_iter(children.map(|(step, child)| (prefix.to_owned() + &step::display(step), child)));
        paths.extend(children.iter().filter(|(_, child)| is_member(child)).map(|(path, _)| path.clone()));
        children.iter().for_each(|(path, child)| collect(child, path, paths));
    }
    let mut paths = Vec::new();
    collect(&to_tree(set), "", &mut paths);
    paths
}

/// Writes a set. Steps must come in their order.
pub(super) struct Writer(String);

/// A node that is being written.
#[must_use]
pub(super) struct Opened {
    start: usize,
    children: usize,
    is_member: bool,
}

impl Writer {
    pub fn new(capacity: usize) -> Self {
        let mut text = String::with_capacity(capacity);
        text.push('{');
        Self(text)
    }

    /// Starts the node of the step `prefix` + `rest`.
    pub fn open(&mut self, prefix: &str, rest: &str, is_member: bool) -> Opened {
        let start = self.separate();
        self.0.push('"');
        self.0.push_str(prefix);
        if rest.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
            self.0.push_str(rest);
        } else {
            rest.chars().for_each(|character| match character {
                '"' | '\\' => self.0.extend(['\\', character]),
                // Writing to a string cannot fail.
                ..' ' => drop(write!(self.0, "\\u{:04x}", u32::from(character))),
                _ => self.0.push(character),
            });
        }
        self.0.push('"');
        self.begin_node(start, is_member)
    }

    /// A node that is no member and got no children leaves no trace.
    pub fn close(&mut self, node: Opened) {
        if self.0.len() == node.children {
            if !node.is_member {
                return self.0.truncate(node.start);
            }
            self.0.truncate(node.children - ITSELF.len());
        }
        self.0.push('}');
    }

    pub fn finish(mut self) -> String {
        self.0.push('}');
        self.0
    }

    fn separate(&mut self) -> usize {
        let start = self.0.len();
        if !self.0.ends_with('{') {
            self.0.push(',');
        }
        start
    }

    fn begin_node(&mut self, start: usize, is_member: bool) -> Opened {
        self.0.push_str(":{");
        if is_member {
            self.0.push_str(ITSELF);
        }
        Opened { start, children: self.0.len(), is_member }
    }

    fn copy(&mut self, quoted_step: &str, node: &str) {
        self.separate();
        self.0.extend([quoted_step, ":", node]);
    }
}

/// What is left to read of a set.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.0.split_at_checked(length).unwrap_or((self.0, ""));
        self.0 = rest;
        taken
    }

    fn eat(&mut self, text: &str) -> bool {
        self.0.strip_prefix(text).map(|rest| self.0 = rest).is_some()
    }

    /// Steps into a node, and tells whether it is a member.
    fn enter(&mut self) -> bool {
        self.eat("{");
        self.0.starts_with('}') || self.eat(ITSELF)
    }

    /// The step to the next child, in its quotes. After the last, it leaves the node.
    fn next_step(&mut self) -> Option<&'a str> {
        self.eat(",");
        if !self.0.starts_with('"') {
            self.eat("}");
            return None;
        }
        let step = self.take(end_of_string(self.0.as_bytes(), 0));
        self.eat(":");
        Some(step)
    }

    /// Passes over a node, and returns its text.
    fn skip(&mut self) -> &'a str {
        let (bytes, mut at, mut depth) = (self.0.as_bytes(), 1, 1);
        while depth > 0 {
            match bytes.get(at) {
                Some(b'"') => at = end_of_string(bytes, at) - 1,
                Some(b'{') => depth += 1,
                Some(b'}') => depth -= 1,
                Some(_) => {}
                None => break,
            }
            at += 1;
        }
        self.take(at)
    }
}

/// Just past the string that opens at `start`.
fn end_of_string(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(&byte) = bytes.get(at).filter(|&&byte| byte != b'"') {
        at += 1 + usize::from(byte == b'\\');
    }
    at + 1
}

/// Orders quoted steps by the text that they stand for, as maps order their members.
fn order(left: &str, right: &str) -> Ordering {
    fn unescaped(quoted: &str) -> impl Iterator<Item = u8> {
        let mut bytes = quoted.bytes().skip(1);
        std::iter::from_fn(move || match bytes.next()? {
            b'"' => None,
            b'\\' => match bytes.next()? {
                b'u' => bytes
                    .by_ref()
                    .take(4)
                    .try_fold(0, |code, digit| Some(code << 4 | char::from(digit).to_digit(16)? as u8)),
                escaped => Some(escaped),
            },
            plain => Some(plain),
        })
    }
    if left == right { Ordering::Equal } else { unescaped(left).cmp(unescaped(right)) }
}

fn combine(left: &str, right: &str, keeps: impl Fn(bool, bool) -> bool + Copy) -> String {
    let mut out = Writer::new(left.len() + right.len());
    let (mut left, mut right) = (Reader(left), Reader(right));
    left.enter();
    right.enter();
    combine_children(&mut left, &mut right, keeps, &mut out);
    out.finish()
}

fn combine_children(
    left: &mut Reader,
    right: &mut Reader,
    keeps: impl Fn(bool, bool) -> bool + Copy,
    out: &mut Writer,
) {
    let (mut left_step, mut right_step) = (left.next_step(), right.next_step());
    loop {
        let (step, side) = match (left_step, right_step) {
            (None, None) => return,
            (Some(step), None) => (step, Ordering::Less),
            (None, Some(step)) => (step, Ordering::Greater),
            (Some(left), Some(right)) => match order(left, right) {
                Ordering::Greater => (right, Ordering::Greater),
                side => (left, side),
            },
        };
        if side.is_eq() {
            let start = out.separate();
            out.0.push_str(step);
            let node = out.begin_node(start, keeps(left.enter(), right.enter()));
            combine_children(left, right, keeps, out);
            out.close(node);
        } else {
            let node = if side.is_lt() { left.skip() } else { right.skip() };
            if keeps(side.is_lt(), side.is_gt()) {
                out.copy(step, node);
            }
        }
        if side.is_le() {
            left_step = left.next_step();
        }
        if side.is_ge() {
            right_step = right.next_step();
        }
    }
}
