//! Streams a watch. Events are made only as fast as the client reads them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Api, ApiError, EventType, ListOptions, Request, Result, Watch};
use coracle_model::time::{self, Timestamp};
use coracle_model::world::{Sleep, yield_now};
use coracle_model::{Object, World};
use futures_util::stream;
use serde_json::{Value, json};

use crate::accept::Encoding;
use crate::protobuf;
use crate::query::Query;
use crate::render::Renderer;
use crate::reply::{self, Response};

const DEFAULT_DURATION: Duration = Duration::from_secs(3600);
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 64 << 10;

struct Events {
    watch: Watch,
    renderer: Renderer,
    world: World,
    unsent: VecDeque<(EventType, Arc<Object>)>,
    /// Whether a bookmark must mark where the existing objects end.
    marks_initial_end: bool,
    next_bookmark: Timestamp,
    deadline: Timestamp,
    /// For the earlier of the two. It is kept between events, as all timers share one lock.
    alarm: Option<Sleep>,
    ended: bool,
}

pub async fn serve(api: &Arc<Api>, request: &Request, query: &Query<'_>, renderer: Renderer) -> Result<Response> {
    query.check_list_options(true)?;
    let (selection, from) = (query.selection(&request.kind, &request.key.name)?, query.revision()?);
    api.require_revision(from.unwrap_or_default())?;
    let sends_existing = query.flag("sendInitialEvents");
    let (existing, after) = if sends_existing.unwrap_or(from.is_none()) {
        let list = api.list_served(request, &selection, &ListOptions::default()).await?;
        (list.objects, list.revision)
    } else {
        (Vec::new(), from.unwrap_or_else(|| api.revision()))
    };

    let (world, bookmarks) = (api.world().clone(), query.flag("allowWatchBookmarks") == Some(true));
    let duration =
        query.number("timeoutSeconds")?.filter(|&seconds| seconds > 0).map_or(DEFAULT_DURATION, Duration::from_secs);
    let content_type = match renderer.encoding {
        Encoding::Protobuf => "application/vnd.kubernetes.protobuf;stream=watch",
        Encoding::Json | Encoding::Yaml => "application/json",
    };
    let events = Events {
        watch: api.watch(request, selection, after),
        renderer,
        unsent: existing.into_iter().map(|object| (EventType::Added, object)).collect(),
        marks_initial_end: bookmarks && sends_existing == Some(true),
        next_bookmark: if bookmarks { time::after(world.real_now(), BOOKMARK_INTERVAL) } else { Timestamp::MAX },
        deadline: time::after(world.real_now(), duration),
        world,
        alarm: None,
        ended: false,
    };
    let chunks = stream::unfold(Box::new(events), |mut events| async { Some((events.next_chunk().await?, events)) });
    Ok(reply::stream(content_type, chunks))
}

impl Events {
    async fn next_chunk(&mut self) -> Option<Vec<u8>> {
        let mut chunk = Vec::new();
        while chunk.is_empty() && !self.ended && self.world.real_now() < self.deadline {
            if let Err(error) = self.fill(&mut chunk).await {
                self.ended = true;
                self.write_value("ERROR", &error.to_status(), &mut chunk).ok()?;
            }
        }
        (!chunk.is_empty()).then_some(chunk)
    }

    /// Takes one step, which may add nothing to `chunk`.
    async fn fill(&mut self, chunk: &mut Vec<u8>) -> Result<()> {
        if !self.unsent.is_empty() {
            while let Some((event, object)) = self.unsent.pop_front_if(|_| chunk.len() < CHUNK_BYTES) {
                let name = match event {
                    EventType::Added => "ADDED",
                    EventType::Modified => "MODIFIED",
                    EventType::Deleted => "DELETED",
                };
                self.write(name, chunk, |renderer, out| renderer.write_object(&object, out))?;
            }
            if !self.unsent.is_empty() {
                yield_now().await;
            }
        } else if std::mem::take(&mut self.marks_initial_end) {
            self.write_bookmark(json!({"k8s.io/initial-events-end": "true"}), chunk)?;
        } else if self.world.real_now() >= self.next_bookmark {
            self.next_bookmark = time::after(self.world.real_now(), BOOKMARK_INTERVAL);
            self.alarm = None;
            self.write_bookmark(Value::Null, chunk)?;
        } else {
            let due = self.next_bookmark.min(self.deadline);
            let alarm = self.alarm.get_or_insert_with(|| self.world.real_sleep_until(due));
            tokio::select! {
                biased;
                events = self.watch.next() => match events? {
                    Some(events) => self.unsent = events.into(),
                    None => self.ended = true,
                },
                () = alarm => {}
            }
        }
        Ok(())
    }

    fn write_bookmark(&mut self, annotations: Value, chunk: &mut Vec<u8>) -> Result<()> {
        let bookmark = self.renderer.bookmark(self.watch.progress(), annotations);
        self.write_value("BOOKMARK", &bookmark, chunk)
    }

    fn write_value(&mut self, event: &str, value: &Value, chunk: &mut Vec<u8>) -> Result<()> {
        self.write(event, chunk, |_, out| out.extend_from_slice(value.to_string().as_bytes()))
    }

    fn write(
        &mut self,
        event: &str,
        chunk: &mut Vec<u8>,
        object: impl FnOnce(&mut Renderer, &mut Vec<u8>),
    ) -> Result<()> {
        if self.renderer.encoding == Encoding::Protobuf {
            let mut json = Vec::new();
            object(&mut self.renderer, &mut json);
            let object = serde_json::from_slice(&json).map_err(ApiError::internal)?;
            chunk.extend(protobuf::encode_watch_event(event, &object).map_err(ApiError::internal)?);
        } else {
            [r#"{"type":""#, event, r#"","object":"#].iter().for_each(|text| chunk.extend_from_slice(text.as_bytes()));
            object(&mut self.renderer, chunk);
            chunk.extend_from_slice(b"}\n");
        }
        Ok(())
    }
}
