//! Finds the documents and the log lines in a text, and passes over whatever else it has.

use memchr::memmem;

use super::listing::{Contents, Extent, Listing};
use super::log::Log;
use super::yaml;
use crate::intake::{Document, Fault, Input};
use crate::kops;

const LOGS_START: &[u8] = b"==== START logs for container ";
const LOGS_END: &[u8] = b"==== END logs for container ";
pub const TABLE_ADVICE: &str = "a table says too little, so run `kubectl get` with `-o json`";

pub fn contents(mut input: Input) -> Result<Contents, Fault> {
    let (mut contents, mut log, mut report) = (Contents::default(), Log::default(), kops::Printout::default());
    while input.has_more()? {
        let place = input.place();
        let document = if starts_json(input.rest()) {
            Document::read(&mut input)?
        } else if yaml::top_key(input.line()?.unwrap_or_default()).is_some() {
            yaml::read(&mut input)?
        } else if input.rest().starts_with(LOGS_START) {
            skip_container_logs(&mut input)?;
            continue;
        } else {
            // A log that was copied from a web page has no-break spaces.
            let line = String::from_utf8_lossy(input.line()?.unwrap_or_default()).replace('\u{a0}', " ");
            input.skip_line();
            if !log.read(&line, place, &mut input)? {
                if is_json_remnant(line.trim()) {
                    return Err(place.fault("this is the middle of some JSON whose beginning is missing"));
                }
                report.read(&line);
                contents.advice = contents.advice.or(is_table(&line).then_some(TABLE_ADVICE));
            }
            continue;
        };
        Listing::of(document)?.map(|listing| contents.push(listing)).transpose()?;
    }
    let mut all = log.finish(contents.is_empty())?;
    if !all.is_empty() {
        // kubectl printed what it had logged, and only the log tells what was asked for.
        contents.listings.iter_mut().for_each(|listing| listing.extent = Extent::Unknown);
    }
    name_empty_lists(&mut contents.listings);
    all.append(Contents { cluster: report.cluster, groups: report.groups, ..Contents::default() });
    all.append(contents);
    Ok(all)
}

/// A shell's prompt may begin with a bracket too.
fn starts_json(text: &[u8]) -> bool {
    let mut marks = text.iter().filter(|byte| !matches!(byte, b' ' | b'\t' | b'\r'));
    matches!((marks.next(), marks.next()), (Some(b'{'), Some(b'"' | b'\n') | None) | (Some(b'['), Some(b'{' | b'\n')))
}

fn is_json_remnant(line: &str) -> bool {
    let is_member =
        line.strip_prefix('"').and_then(|rest| rest.split_once('"')).is_some_and(|it| it.1.starts_with(':'));
    is_member || matches!(line, "," | "}" | "}," | "]" | "],") || line.starts_with(",{")
}

/// The heading of `kubectl get`, or the first line of `kubectl describe`.
fn is_table(line: &str) -> bool {
    matches!(line.split_whitespace().next(), Some("NAME" | "NAMESPACE" | "Name:"))
}

/// A log whose last line has no end runs into the mark.
fn skip_container_logs(input: &mut Input) -> Result<(), Fault> {
    while let Some(line) = input.line()? {
        let is_last = memmem::find(line, LOGS_END).is_some();
        input.skip_line();
        if is_last {
            return Ok(());
        }
    }
    Err(input.place().fault("the dump is cut short in a container's log"))
}

/// `cluster-info dump` prints each namespace's lists together, from its events to its pods.
fn name_empty_lists(listings: &mut [Listing]) {
    for run in listings.chunk_by_mut(|before, after| before.kind != "Pod" && after.kind != "Event") {
        let is_dumped =
            run.first().is_some_and(|it| it.kind == "Event") && run.last().is_some_and(|it| it.kind == "Pod");
        let Some(item) = run.iter().find_map(|listing| listing.items.first()).filter(|_| is_dumped) else { continue };
        let dumped = item.to_value()["metadata"]["namespace"].as_str().map(Into::into);
        for listing in run {
            if let Extent::OneKind { namespace } = &mut listing.extent {
                namespace.clone_from(&dumped);
            }
        }
    }
}
