//! Gets and lists.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_model::{Key, Object, Revision, Text};
use coracle_store::{RevisionError, Scope};
use serde::{Deserialize, Serialize};

use crate::{Api, ApiError, Reason, Request, Result, Selection};

/// How many objects a selective list reads from the store at a time.
const SCAN_STEP: usize = 2048;

#[derive(Clone, Debug, Default)]
pub struct ListOptions {
    pub limit: Option<usize>,
    /// The `continue` of the page before.
    pub continuation: Option<String>,
    pub freshness: Freshness,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Freshness {
    #[default]
    Latest,
    NotOlderThan(Revision),
    Exact(Revision),
}

pub struct List {
    pub objects: Vec<Arc<Object>>,
    pub revision: Revision,
    pub continuation: Option<String>,
    /// How many objects the later pages hold. Known only where there are some, and no selector.
    pub remaining: Option<usize>,
}

impl Api {
    /// The object as it is stored, which [`Self::present`] brings to the version of the request.
    pub fn get(&self, request: &Request) -> Result<Arc<Object>> {
        self.store.get(&request.key).ok_or_else(|| ApiError::not_found(&request.key))
    }

    /// [`Self::list`] in the version of the request, whose fields the selection then names.
    pub async fn list_served(&self, request: &Request, selection: &Selection, options: &ListOptions) -> Result<List> {
        if !request.kind.is_converted() {
            return self.list(request, selection, options);
        }
        let (wider, mut options, mut objects) = (selection.of_metadata(), options.clone(), Vec::new());
        loop {
            let mut page = self.list(request, &wider, &options)?;
            self.present_all(&request.kind, &mut page.objects).await?;
            page.objects.retain(|object| selection.matches(object));
            options.limit = options.limit.map(|limit| limit - page.objects.len());
            objects.append(&mut page.objects);
            if page.continuation.is_none() || options.limit == Some(0) {
                return Ok(List { objects, remaining: page.remaining.filter(|_| selection.is_everything()), ..page });
            }
            options.continuation = page.continuation;
        }
    }

    /// The objects as they are stored.
    pub fn list(&self, request: &Request, selection: &Selection, options: &ListOptions) -> Result<List> {
        let scope = Scope::new(request.kind.resource, request.key.namespace.clone());
        let resumed = options.continuation.as_deref().map(Continuation::read).transpose()?;
        let (mut at, mut after) = match (&resumed, options.freshness) {
            (Some(it), _) => (Some(it.revision), Some(scope.resource.key(it.namespace.clone(), it.name.clone()))),
            (None, Freshness::Exact(revision)) => (Some(revision), None),
            (None, Freshness::NotOlderThan(asked)) => self.require_revision(asked).map(|()| (None, None))?,
            (None, Freshness::Latest) => (None, None),
        };
        let limit = options.limit.unwrap_or(usize::MAX);
        let step = if selection.is_everything() { limit } else { limit.max(SCAN_STEP) };
        let mut objects = Vec::new();
        loop {
            let page = self.store.list(&scope, after.as_ref(), at, step).map_err(|error| match (&error, &after) {
                (RevisionError::Compacted { .. }, Some(_)) => ApiError::new(Reason::Expired, EXPIRED_CONTINUATION),
                _ => error.into(),
            })?;
            let revision = page.revision;
            let mut unread = page.objects.iter();
            let wanted = limit - objects.len();
            objects.extend(unread.by_ref().filter(|object| selection.matches(object)).take(wanted).cloned());
            let more = page.more || unread.len() > 0;
            if !more || objects.len() == limit {
                let last = objects.last().filter(|_| more).map(|last| &last.key);
                let remaining = match (last.filter(|_| selection.is_everything()), resumed.and_then(|it| it.remaining))
                {
                    (None, _) => None,
                    (Some(_), Some(before)) => Some(before.saturating_sub(objects.len())),
                    (last, None) => Some(self.store.list(&scope, last, Some(revision), usize::MAX)?.objects.len()),
                };
                let continuation = last
                    .cloned()
                    .map(|Key { namespace, name, .. }| Continuation { revision, namespace, name, remaining }.write());
                return Ok(List { objects, revision, continuation, remaining });
            }
            (at, after) = (Some(revision), page.objects.last().map(|last| last.key.clone()));
        }
    }

    pub fn revision(&self) -> Revision {
        self.store.revision()
    }

    pub fn snapshot(&self) -> coracle_store::Snapshot {
        self.store.snapshot()
    }

    /// Refuses a revision that has not been reached.
    pub fn require_revision(&self, asked: Revision) -> Result<()> {
        let current = self.revision();
        if asked > current { Err(RevisionError::Future { asked, current }.into()) } else { Ok(()) }
    }
}

const EXPIRED_CONTINUATION: &str = "The provided continue parameter is too old to display a consistent list result. You can start a new list without the continue parameter.";

/// Where a page ended.
#[derive(Deserialize, Serialize)]
struct Continuation {
    revision: Revision,
    namespace: Text,
    name: Text,
    /// Carried along, so that only the first page counts the rest.
    remaining: Option<usize>,
}

impl Continuation {
    fn write(&self) -> String {
        URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string())
    }

    fn read(token: &str) -> Result<Self> {
        let json = URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
        serde_json::from_slice(&json).map_err(|_| ApiError::bad_request("invalid continue token"))
    }
}

impl From<RevisionError> for ApiError {
    fn from(error: RevisionError) -> Self {
        match error {
            RevisionError::Compacted { .. } => Self::new(Reason::Expired, error),
            RevisionError::Future { .. } => Self::new(Reason::Timeout, format_args!("Timeout: {error}")).with_cause(
                "ResourceVersionTooLarge",
                "Too large resource version",
                "",
            ),
        }
    }
}
