//! Checks, compacts and splits JSON in one pass, with no tree.

use std::ops::Range;

use coracle_model::Text;
use coracle_model::time::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use serde::de::IgnoredAny;

use super::{Fault, Input, Item};

/// Below what `serde_json` reads back.
const MAX_DEPTH: usize = 120;
const LAST_APPLIED: &[u8] = b"kubectl.kubernetes.io/last-applied-configuration";

/// One value at the top of a file or a response.
#[derive(Debug, Default)]
pub struct Document {
    /// All of it but its `items`.
    pub head: Item,
    pub items: Vec<Item>,
}

impl Document {
    /// Reads an object, or an array of them, and stops right after it.
    pub fn read(input: &mut Input) -> Result<Self, Fault> {
        let mut compactor = Compactor { input, out: Vec::new(), latest: Timestamp::UNIX_EPOCH };
        let mut document = Self::default();
        if compactor.peek()? == b'[' {
            compactor.items(&mut document.items)?;
        } else {
            document.head = compactor.item(Some(&mut document.items))?;
        }
        Ok(document)
    }

    pub fn parse(json: &[u8]) -> Result<Self, Fault> {
        Self::read(&mut Input::new(json))
    }

    /// What asks for the next page of a list.
    pub fn continuation(&self) -> Option<String> {
        self.head.to_value()["metadata"]["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned)
    }
}

/// Whether a field tells when something happened, as against a deadline.
fn is_past(key: &[u8]) -> bool {
    matches!(
        key,
        b"creationTimestamp"
            | b"lastTransitionTime"
            | b"lastHeartbeatTime"
            | b"lastUpdateTime"
            | b"lastProbeTime"
            | b"lastScheduleTime"
            | b"lastObservedTime"
            | b"lastTimestamp"
            | b"deprecatedLastTimestamp"
            | b"eventTime"
            | b"renewTime"
            | b"startTime"
            | b"completionTime"
            | b"startedAt"
            | b"finishedAt"
    )
}

struct Compactor<'i, 'a> {
    input: &'i mut Input<'a>,
    out: Vec<u8>,
    latest: Timestamp,
}

impl Compactor<'_, '_> {
    fn items(&mut self, items: &mut Vec<Item>) -> Result<(), Fault> {
        let start = self.out.len();
        self.sequence(b'[', b']', |this| this.item(None).map(|item| items.push(item)).map(|()| false))?;
        self.out.truncate(start);
        Ok(())
    }

    fn item(&mut self, mut items: Option<&mut Vec<Item>>) -> Result<Item, Fault> {
        if self.peek()? != b'{' {
            return Err(self.expected("an object"));
        }
        let (start, mut item) = (self.out.len(), Item { place: self.input.place(), ..Item::default() });
        self.latest = Timestamp::UNIX_EPOCH;
        self.sequence(b'{', b'}', |this| {
            let key = this.key()?;
            let is_array = this.peek()? == b'[';
            let name = match (&this.out[key.clone()], &mut items) {
                (b"items", Some(items)) if is_array => return this.items(items).map(|()| false),
                (b"kind", _) => &mut item.kind,
                (b"apiVersion", _) => &mut item.api_version,
                _ => return this.member(key, 1, false),
            };
            let value = this.out.len();
            this.value(1, false)?;
            *name = serde_json::from_slice::<Text>(&this.out[value..]).unwrap_or_default();
            Ok(false)
        })?;
        item.json = self.out[start..].to_vec();
        item.latest = self.latest;
        self.out.truncate(start);
        Ok(item)
    }

    /// Reads what is between two brackets. `element` says whether to keep what it has written.
    #[inline]
    fn sequence(
        &mut self,
        opening: u8,
        closing: u8,
        mut element: impl FnMut(&mut Self) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        self.take(opening);
        let first = self.out.len();
        let mut has_more = self.peek()? != closing;
        while has_more {
            let start = self.out.len();
            if start != first {
                self.out.push(b',');
            }
            if !element(self)? {
                self.out.truncate(start);
            }
            match self.peek()? {
                b',' => self.input.advance(1),
                byte if byte == closing => has_more = false,
                _ => return Err(self.expected(&format!("`,` or `{}`", char::from(closing)))),
            }
        }
        self.take(closing);
        Ok(())
    }

    #[inline]
    fn key(&mut self) -> Result<Range<usize>, Fault> {
        if self.peek()? != b'"' {
            return Err(self.expected("a key in double quotes"));
        }
        let key = self.string()?;
        if self.peek()? != b':' {
            return Err(self.expected("`:`"));
        }
        self.take(b':');
        Ok(key)
    }

    /// Reads the value of `key`, and says whether to keep the two.
    #[inline]
    fn member(&mut self, key: Range<usize>, depth: usize, in_metadata: bool) -> Result<bool, Fault> {
        let start = self.out.len();
        let is_present = self.value(depth, &self.out[key.clone()] == b"metadata")?;
        let key = &self.out[key];
        if is_past(key)
            && let [b'"', text @ .., b'"'] = &self.out[start..]
            && let Ok(time) = DateTimeParser::new().parse_timestamp(text)
        {
            self.latest = self.latest.max(time);
        }
        Ok(is_present && key != LAST_APPLIED && !(in_metadata && key == b"managedFields"))
    }

    /// Whether it is anything but null.
    fn value(&mut self, depth: usize, is_metadata: bool) -> Result<bool, Fault> {
        match self.peek()? {
            b'"' => _ = self.string()?,
            b'{' | b'[' if depth >= MAX_DEPTH => {
                return Err(self.input.place().fault(format!("it is nested more than {MAX_DEPTH} deep")));
            }
            b'{' => {
                self.sequence(b'{', b'}', |this| this.key().and_then(|key| this.member(key, depth + 1, is_metadata)))?
            }
            b'[' => self.sequence(b'[', b']', |this| this.value(depth + 1, false))?,
            _ => return self.word(),
        }
        Ok(true)
    }

    /// Returns where its content has been written.
    #[inline]
    fn string(&mut self) -> Result<Range<usize>, Fault> {
        let rest = self.input.rest();
        let mut end = 1;
        loop {
            end += memchr::memchr3(b'"', b'\\', b'\n', &rest[end..]).unwrap_or(rest.len() - end);
            match &rest[end..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' | b'u', ..] => end += 2,
                broken => {
                    let (end, wanted) = match broken {
                        [b'\\'] => (end + 1, "an escape"),
                        [b'\\', ..] => (end, "an escape"),
                        _ => (end, "a closing `\"`"),
                    };
                    self.input.advance(end);
                    return Err(self.expected(wanted));
                }
            }
        }
        let start = self.out.len();
        self.out.extend_from_slice(&rest[..=end]);
        self.input.advance(end + 1);
        Ok(start + 1..start + end)
    }

    fn word(&mut self) -> Result<bool, Fault> {
        let rest = self.input.rest();
        let word = &rest[..rest.iter().take_while(|it| it.is_ascii_alphanumeric() || b"+-.".contains(it)).count()];
        let (length, is_null) = (word.len(), word == b"null");
        // At the very end, what comes next finds the text cut short.
        if length < rest.len() && serde_json::from_slice::<IgnoredAny>(word).is_err() {
            return Err(self.expected("a value"));
        }
        self.out.extend_from_slice(word);
        self.input.advance(length);
        Ok(!is_null)
    }

    #[inline]
    fn take(&mut self, byte: u8) {
        self.input.advance(1);
        self.out.push(byte);
    }

    #[inline]
    fn peek(&mut self) -> Result<u8, Fault> {
        self.input.peek()?.ok_or_else(|| self.expected("more"))
    }

    #[cold]
    fn expected(&mut self, wanted: &str) -> Fault {
        let place = self.input.place();
        match self.input.peek() {
            Ok(None) => place.fault("the JSON is cut short"),
            _ => place.fault(format!("the JSON is broken or cut short: expected {wanted}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const LIST: &str = r#"{"items": [{"kind": "Pod", "a": null, "b": [null, -1.5e3, {"c": null}, "\"\\"],
        "metadata": {"managedFields": [{}], "creationTimestamp": "2030-01-01T00:00:00Z",
            "deletionTimestamp": "2031-01-01T00:00:00Z",
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}", "managedFields": "mine"}},
        "status": {"startTime": "2030-01-02T05:30:00.5+05:30", "kind": true}}, {}], "kind": "List"}"#;

    #[test]
    fn items_are_split_and_lose_their_noise() {
        let Document { head, items } = Document::parse(LIST.as_bytes()).unwrap();
        assert_eq!((head.kind.as_str(), head.to_value(), items.len()), ("List", json!({}), 2));
        let expected = json!({
            "b": [-1.5e3, {}, "\"\\"],
            "metadata": {"creationTimestamp": "2030-01-01T00:00:00Z", "deletionTimestamp": "2031-01-01T00:00:00Z",
                         "annotations": {"managedFields": "mine"}},
            "status": {"startTime": "2030-01-02T05:30:00.5+05:30", "kind": true},
        });
        assert_eq!((items[0].kind.as_str(), items[0].to_value()), ("Pod", expected));
        assert_eq!(items[0].latest.to_string(), "2030-01-02T00:00:00.5Z");
    }

    #[test]
    fn every_cut_is_noticed_at_its_line() {
        for end in 0..LIST.len() {
            let fault = Document::parse(&LIST.as_bytes()[..end]).unwrap_err();
            assert_eq!(fault.problem, "the JSON is cut short", "{}", &LIST[..end]);
            assert_eq!(fault.place.line, LIST[..end].split('\n').count());
        }
    }

    #[test]
    fn broken_json_is_refused_at_its_column() {
        let column = |text: &str| Document::parse(text.as_bytes()).unwrap_err().place.column;
        let broken =
            [r#"{"a":1,}"#, r#"{"a" 1}"#, r#"{"a":tru}"#, r#"{"a":"\x"}"#, r#"{"items":[1]}"#, r#"{"a":[1 2]}"#];
        assert_eq!(broken.map(column), [8, 6, 6, 7, 11, 9]);
        assert_eq!(column(&format!(r#"{{"a":{}"#, "[".repeat(100_000))), 5 + MAX_DEPTH);
    }

    #[test]
    fn a_document_may_span_many_blocks() {
        let text = serde_json::to_vec_pretty(&json!({"items": vec![json!({"a": "b".repeat(999)}); 999]})).unwrap();
        let items = Document::parse(&text).unwrap().items;
        assert_eq!((items.len(), items[998].place.line, items[998].json.len()), (999, 3 + 3 * 998, 1007));
    }
}
