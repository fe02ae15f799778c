//! An operation on a disk takes the time, and meets the failure, that annotations ask for. Each attempt is measured.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use coracle_model::time::{self, Timestamp};
use coracle_model::{Object, Text, World};
use coracle_reconcile::Context;
use coracle_scheduler::storage::Metadata;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::StorageTimes;

const LONGEST_BACK_OFF_SECONDS: i64 = 120;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Provision,
    Attach,
    Mount,
    Expand,
    Detach,
    Delete,
}

impl Operation {
    /// In annotations, and in the metric.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Provision => ("provision", "volume_provision"),
            Self::Attach => ("attach", "volume_attach"),
            Self::Mount => ("mount", "volume_mount"),
            Self::Expand => ("expand", "expand_volume"),
            Self::Detach => ("detach", "volume_detach"),
            Self::Delete => ("delete", "volume_delete"),
        }
    }
}

pub struct Request<'a> {
    pub operation: Operation,
    pub subject: &'a Object,
    /// It tells apart several of one operation on one subject.
    pub part: &'a str,
    pub plugin: String,
    /// The objects whose annotations count, the one that wins first.
    pub sources: &'a [Arc<Object>],
    /// A reason of the caller's own why it must fail.
    pub obstacle: Option<String>,
}

#[derive(Clone)]
pub enum Progress {
    Until(Timestamp),
    /// `is_new` is for the first who asks.
    Failed {
        cause: String,
        retry: Timestamp,
        is_new: bool,
    },
    Done,
}

#[derive(Default)]
struct Attempt {
    started: Option<Timestamp>,
    failures: u32,
    outcome: Option<Progress>,
}

/// By the UID of their subject. One that was under way at a restart starts over.
#[derive(Clone, Default)]
pub struct Attempts(Arc<Mutex<FxHashMap<Text, OfSubject>>>);

type OfSubject = BTreeMap<(Operation, Text), Attempt>;

impl Attempts {
    pub fn forget(&self, uid: &str) {
        self.0.lock().remove(uid);
    }
}

pub struct Operations {
    pub attempts: Attempts,
    pub times: StorageTimes,
    world: World,
}

impl Operations {
    pub fn new(context: &Context) -> Self {
        Self { attempts: Attempts::default(), times: StorageTimes::register(context), world: context.world.clone() }
    }

    /// Starts the operation, or says how far it has come. Once it is done it stays so.
    pub fn pursue(&self, request: Request) -> Progress {
        match self.await_end(&request) {
            Break(progress) => progress,
            Continue(cause) => self.end(&request, cause),
        }
    }

    /// [`Self::pursue`] for one that also has real `work`, which is done if nothing else fails it.
    pub async fn perform(&self, request: Request<'_>, work: impl Future<Output = Result<(), String>>) -> Progress {
        match self.await_end(&request) {
            Break(progress) => progress,
            Continue(None) => self.end(&request, work.await.err()),
            Continue(cause) => self.end(&request, cause),
        }
    }

    fn with_attempt<T>(&self, request: &Request, act: impl FnOnce(&mut Attempt) -> T) -> T {
        let mut attempts = self.attempts.0.lock();
        let of_subject = attempts.entry(request.subject.meta.uid.clone()).or_default();
        act(of_subject.entry((request.operation, request.part.into())).or_default())
    }

    /// Goes on when the attempt is due to end, with the cause if it is to fail.
    fn await_end(&self, request: &Request) -> ControlFlow<Progress, Option<String>> {
        let (now, (name, _)) = (self.world.now(), request.operation.names());
        let started = self.with_attempt(request, |attempt| {
            attempt.outcome.take_if(|outcome| matches!(outcome, Progress::Failed { retry, .. } if *retry <= now));
            attempt.outcome.clone().map_or_else(|| Continue(*attempt.started.get_or_insert(now)), Break)
        })?;
        let (Request { sources, obstacle, .. }, delay_key) = (request, format!("coracle.dev/{name}-delay"));
        let delay = setting(sources, &delay_key).map_or(Ok(Duration::ZERO), |text| time::parse_duration(&text));
        let due = time::after(started, *delay.as_ref().unwrap_or(&Duration::ZERO));
        if now < due && obstacle.is_none() {
            return Break(Progress::Until(due));
        }
        let injected = || setting(sources, &format!("coracle.dev/{name}-failure")).map(String::from);
        Continue(
            obstacle.clone().or_else(|| delay.err().map(|error| format!("{delay_key}: {error}"))).or_else(injected),
        )
    }

    fn end(&self, request: &Request, cause: Option<String>) -> Progress {
        let (now, (_, metric)) = (self.world.now(), request.operation.names());
        self.with_attempt(request, |attempt| {
            self.times.observe(metric, request.plugin.clone(), attempt.started.take().unwrap_or(now), cause.is_none());
            let Some(cause) = cause else { return attempt.outcome.insert(Progress::Done).clone() };
            let retry = time::after_seconds(now, 2_i64.saturating_pow(attempt.failures).min(LONGEST_BACK_OFF_SECONDS));
            attempt.failures = attempt.failures.saturating_add(1);
            attempt.outcome = Some(Progress::Failed { cause: cause.clone(), retry, is_new: false });
            Progress::Failed { cause, retry, is_new: true }
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotated {
    metadata: Metadata,
}

fn setting(sources: &[Arc<Object>], key: &str) -> Option<Text> {
    sources.iter().find_map(|source| source.view::<Annotated>().metadata.annotations.get(key).cloned())
}
