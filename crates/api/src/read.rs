//! Gets and lists.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_model::{Key, Object, Revision, Text};
use coracle_store::{RevisionError, Scope};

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
                return Ok(List { objects, ..page });
            }
            options.continuation = page.continuation;
        }
    }

    /// The objects as they are stored.
    pub fn list(&self, request: &Request, selection: &Selection, options: &ListOptions) -> Result<List> {
        let scope = Scope::new(request.kind.resource, request.key.namespace.clone());
        let (mut at, mut after) = match (&options.continuation, options.freshness) {
            (Some(token), _) => read_continuation(&scope, token).map(|(at, after)| (at, Some(after)))?,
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
                let continuation = objects.last().filter(|_| more).map(|last| write_continuation(revision, &last.key));
                return Ok(List { objects, revision, continuation });
            }
            (at, after) = (Some(revision), page.objects.last().map(|last| last.key.clone()));
        }
    }

    pub fn revision(&self) -> Revision {
        self.store.revision()
    }

    /// Refuses a revision that has not been reached.
    pub fn require_revision(&self, asked: Revision) -> Result<()> {
        let current = self.revision();
        if asked > current { Err(RevisionError::Future { asked, current }.into()) } else { Ok(()) }
    }
}

const EXPIRED_CONTINUATION: &str = "The provided continue parameter is too old to display a consistent list result. You can start a new list without the continue parameter.";

fn write_continuation(revision: Revision, last: &Key) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::json!([revision, last.namespace, last.name]).to_string())
}

fn read_continuation(scope: &Scope, token: &str) -> Result<(Option<Revision>, Key)> {
    let json = URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
    let (revision, namespace, name): (Revision, Text, Text) =
        serde_json::from_slice(&json).map_err(|_| ApiError::bad_request("invalid continue token"))?;
    Ok((Some(revision), scope.resource.key(namespace, name)))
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
