//! The responses that client-go logs at `-v=10`, as plain lines or, since 1.32, as structured ones.

use std::collections::BTreeMap;

use coracle_model::json::Json;
use http::Uri;

use super::listing::{Contents, Extent, Listing};
use super::scan::TABLE_ADVICE;
use crate::intake::{Document, Fault, Input, Item, Place, minor_of};

const PLAIN_BODY: &str = "] Response Body:";
const STRUCTURED_BODY: &str = "] \"Response Body\" ";
/// `k8s\0`, in the first line of a hex dump.
const PROTOBUF_MARK: &str = "00000000  6b 38 73 00";
const PROTOBUF_ADVICE: &str = "its responses are in protobuf, so save the objects with `kubectl get -o json` instead";
const LEVEL_ADVICE: &str = "it logs no response bodies, so run the command again with -v=10";
const CUT_BODY: &str = "the log cuts this response short: run the command again with -v=10";

#[derive(Default)]
pub struct Log {
    contents: Contents,
    /// Its body comes next.
    request: Option<Request>,
    /// The pages so far of each unfinished list.
    pages: BTreeMap<String, Listing>,
    first_cut: Option<Place>,
}

struct Request {
    is_get: bool,
    url: Uri,
}

impl Log {
    /// Whether `line`, which began at `place`, was the log's. It may take more lines from `input`.
    pub fn read(&mut self, line: &str, place: Place, input: &mut Input) -> Result<bool, Fault> {
        let place_of = |tail: &str| Place { line: place.line, column: place.column + line.len() - tail.len() };
        let structured = line.split_once(STRUCTURED_BODY).and_then(|(_, pairs)| Some(pairs.split_once("body=")?.1));
        let plain = line.split_once(PLAIN_BODY).map(|(_, body)| body);
        if let Some(body) = plain.filter(|body| structured.is_none_or(|other| body.len() > other.len())) {
            self.body(body, place_of(body))?;
        } else if let Some(value) = structured {
            if value.trim_end() == "<" {
                let start = input.place();
                self.body(&indented_block(input)?, start)?;
            } else {
                let cut = || place_of("").fault("the log is cut short in this response");
                self.body(&unquote(value).ok_or_else(cut)?, place_of(value))?;
            }
        } else if let Some(request) = Request::of(line) {
            self.request = Some(request);
            self.contents.advice.get_or_insert(LEVEL_ADVICE);
        } else if let Some((_, date)) = line.split_once("Date: ") {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date.trim());
            self.contents.answered = self.contents.answered.max(date.unwrap_or_default());
        } else if line.contains(PROTOBUF_MARK) {
            self.contents.advice = Some(PROTOBUF_ADVICE);
        } else if line.contains("] \"Request Body\" ") && line.trim_end().ends_with("=<") {
            indented_block(input)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// A log that cuts bodies short is refused if it `stands_alone`, and else left aside for the dump below it.
    pub fn finish(mut self, stands_alone: bool) -> Result<Contents, Fault> {
        match self.first_cut {
            Some(place) if stands_alone => Err(place.fault(CUT_BODY)),
            Some(_) => Ok(Contents::default()),
            None => {
                self.contents.listings.extend(self.pages.into_values());
                Ok(self.contents)
            }
        }
    }

    fn body(&mut self, text: &str, start: Place) -> Result<(), Fault> {
        let request = self.request.take();
        if text.trim_end().strip_suffix(" chars]").is_some_and(|it| it.contains(" [truncated ")) {
            self.first_cut.get_or_insert(start);
        } else if text.trim_start().starts_with(PROTOBUF_MARK) {
            self.contents.advice = Some(PROTOBUF_ADVICE);
        } else if is_from_the_api(text) && request.as_ref().is_none_or(|request| request.is_get) {
            let moved = |fault: Fault| fault.place.within(start).fault(fault.problem);
            let mut document = Document::parse(text.as_bytes()).map_err(moved)?;
            let items = document.items.iter_mut().chain([&mut document.head]);
            items.for_each(|item| item.place = item.place.within(start));
            self.note(&document.head);
            let is_last = document.continuation().is_none();
            Listing::of(document)?.map(|page| self.page(page, request, is_last)).transpose()?;
        }
        Ok(())
    }

    fn note(&mut self, head: &Item) {
        match head.kind.as_str() {
            "Table" => self.contents.advice = Some(TABLE_ADVICE),
            "" => {
                let version = minor_of(head.to_value()["gitVersion"].text());
                self.contents.minor_version = version.or(self.contents.minor_version);
            }
            _ => {}
        }
    }

    fn page(&mut self, mut page: Listing, request: Option<Request>, is_last: bool) -> Result<(), Fault> {
        if page.kind.is_empty() {
            return self.contents.push(Listing { extent: Extent::Unknown, ..page });
        }
        let list = request.as_ref().map_or(page.kind.as_str(), |request| request.url.path()).to_owned();
        let continues = request.as_ref().is_some_and(|request| request.has("continue"));
        let is_from_the_start = match self.pages.remove(&list) {
            Some(mut earlier) if continues || request.is_none() => {
                earlier.items.append(&mut page.items);
                page.items = earlier.items;
                true
            }
            abandoned => {
                self.contents.listings.extend(abandoned);
                !continues
            }
        };
        if !is_from_the_start {
            page.extent = Extent::Unknown;
        } else if !is_last {
            self.pages.insert(list, page);
            return Ok(());
        } else if let Some(request) = request {
            page.extent = request.extent();
        }
        self.contents.push(page)
    }
}

impl Request {
    /// From `] GET https://… 200 OK in 4 milliseconds` or `] "Response" verb="GET" url="https://…"`.
    fn of(line: &str) -> Option<Self> {
        let (verb, url) = match line.split_once("] \"Response\" ") {
            Some((_, pairs)) => {
                let value = |key| Some(pairs.split_once(key)?.1.split_once('"')?.0);
                (value("verb=\"")?, value("url=\"")?)
            }
            None => {
                let mut words = line.split_once(".go:")?.1.split_whitespace().skip(1);
                (words.next()?, words.next()?)
            }
        };
        let is_request = verb.bytes().all(|byte| byte.is_ascii_uppercase()) && url.starts_with("http");
        // A host that was blacked out by hand need not be valid.
        let path = url.split_once("://").filter(|_| is_request)?.1;
        Some(Self { is_get: verb == "GET", url: path.get(path.find('/')?..)?.parse().ok()? })
    }

    fn has(&self, parameter: &str) -> bool {
        let mut pairs = form_urlencoded::parse(self.url.query().unwrap_or_default().as_bytes());
        pairs.any(|(name, value)| name == parameter && !value.is_empty())
    }

    fn extent(&self) -> Extent {
        match Vec::from_iter(self.url.path().split('/'))[..] {
            _ if self.has("labelSelector") || self.has("fieldSelector") => Extent::Unknown,
            [.., "namespaces", name, plural] => Extent::Requested { plural: plural.into(), namespace: name.into() },
            [.., plural] => Extent::Requested { plural: plural.into(), namespace: "".into() },
            [] => Extent::Unknown,
        }
    }
}

/// As against a container's log, say, which may be JSON too.
fn is_from_the_api(body: &str) -> bool {
    let members = body.trim_start().strip_prefix('{').unwrap_or_default().trim_start();
    ["\"kind\"", "\"apiVersion\"", "\"major\""].iter().any(|key| members.starts_with(key))
}

/// The lines of a value that began with `<`, up to the ` >` that ends it.
fn indented_block(input: &mut Input) -> Result<String, Fault> {
    let mut block = String::new();
    while let Some(line) = input.line()? {
        if line.trim_ascii_start().starts_with(b">") && !line.starts_with(b"\t") {
            input.skip_line();
            return Ok(block);
        }
        block.extend([&String::from_utf8_lossy(line), "\n"]);
        input.skip_line();
    }
    Err(input.place().fault("the log is cut short in this response"))
}

/// Reads Go's quoted string, as far as a JSON body needs. Nothing, if its end is missing.
fn unquote(quoted: &str) -> Option<String> {
    let (mut text, mut rest) = (String::with_capacity(quoted.len()), quoted.strip_prefix('"')?);
    loop {
        let (plain, special) = rest.split_at(rest.find(['"', '\\'])?);
        text.push_str(plain);
        let Some(escape) = special.strip_prefix('\\') else { return Some(text) };
        let mut characters = escape.chars();
        let letter = characters.next()?;
        rest = characters.as_str();
        let mut code = |digits| {
            let (code, after) = rest.split_at_checked(digits)?;
            rest = after;
            char::from_u32(u32::from_str_radix(code, 16).ok()?)
        };
        text.push(match letter {
            'x' => code(2)?,
            'u' => code(4)?,
            'U' => code(8)?,
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        });
    }
}
