//! Every object at one revision, and its form as text: a line of JSON for the heading, and one for each object.

use std::collections::BTreeSet;
use std::io::{self, BufRead};
use std::sync::Arc;
use std::time::Duration;

use coracle_model::{Object, Resource, Revision};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Store;
use crate::state::State;

const CHUNK_BYTES: usize = 64 << 10;
/// It leaves room to go on within SQLite's signed integers.
const MAX_REVISION: Revision = 1 << 62;

#[derive(Clone)]
pub struct Snapshot {
    pub revision: Revision,
    pub objects: Vec<Arc<Object>>,
    /// How far the cluster's clock had been advanced.
    pub clock_offset: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Heading {
    revision: Revision,
    objects: usize,
    #[serde(default)]
    clock_offset: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    resource: String,
    revision: Revision,
    #[serde(borrow)]
    object: &'a RawValue,
    managed_fields: Option<&'a RawValue>,
}

impl Store {
    /// It shares the objects, so writes wait only while pointers are copied.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.shared.state.read())
    }
}

impl Snapshot {
    pub(crate) fn of(state: &State) -> Self {
        Self {
            revision: state.revision,
            objects: state.objects.all().cloned().collect(),
            clock_offset: state.clock_offset,
        }
    }

    /// The text, made as it is asked for.
    pub fn into_chunks(self) -> impl Iterator<Item = Vec<u8>> + Send {
        let heading =
            json!({"revision": self.revision, "objects": self.objects.len(), "clockOffset": self.clock_offset});
        let heading = format!("{heading}\n");
        let mut objects = self.objects.into_iter();
        std::iter::once(heading.into_bytes()).chain(std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            while chunk.len() < CHUNK_BYTES
                && let Some(object) = objects.next()
            {
                write_line(&object, &mut chunk);
            }
            (!chunk.is_empty()).then_some(chunk)
        }))
    }

    /// Reads `text` to its end, and refuses it unless it is whole.
    pub fn read(text: impl BufRead) -> io::Result<Self> {
        let mut lines = text.lines();
        let heading: Heading = serde_json::from_str(&lines.next().ok_or(io::ErrorKind::UnexpectedEof)??)?;
        let objects = lines.map(|line| read_line(&line?).map(Arc::new)).collect::<io::Result<Vec<_>>>()?;
        if objects.len() != heading.objects {
            return Err(io::Error::other(format!("it has {} of {} objects", objects.len(), heading.objects)));
        }
        let keys = BTreeSet::from_iter(objects.iter().map(|object| &object.key));
        let revisions = objects.iter().map(|object| object.revision).filter(|it| (1..=heading.revision).contains(it));
        if heading.revision > MAX_REVISION
            || keys.len() != objects.len()
            || BTreeSet::from_iter(revisions).len() != objects.len()
        {
            return Err(io::Error::other("its objects are not those of one revision"));
        }
        Ok(Self { revision: heading.revision, objects, clock_offset: heading.clock_offset })
    }
}

fn write_line(object: &Object, out: &mut Vec<u8>) {
    let (resource, revision) = (Value::from(object.key.resource.as_str()), object.revision);
    let opening = format!(r#"{{"resource":{resource},"revision":{revision},"object":"#);
    let managed_fields = object.managed_fields().unwrap_or(b"null");
    [opening.as_bytes(), object.body(), br#","managedFields":"#, managed_fields, b"}\n"]
        .into_iter()
        .for_each(|part| out.extend_from_slice(part));
}

fn read_line(line: &str) -> io::Result<Object> {
    let Line { resource, revision, object, managed_fields } = serde_json::from_str(line)?;
    let managed_fields = managed_fields.map(|fields| fields.get().as_bytes());
    Object::restore(Resource::intern(&resource), revision, object.get().as_bytes(), managed_fields)
        .map_err(io::Error::other)
}
