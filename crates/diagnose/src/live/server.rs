//! Reads from an API server. There is no way to send it anything but GET.

use std::time::Duration;

use coracle_model::Text;
use http::Request;
use http::header::ACCEPT;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::Kind;
use crate::intake::{Document, Fault, Item};

const PAGE_SIZE: usize = 500;
/// Of a request that was throttled, or a list that expired between two pages.
const TRIES: u32 = 4;
const THROTTLED_PAUSE: Duration = Duration::from_secs(1);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    Whole,
    Metadata,
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("the server did not answer in time")]
    Late,
    #[error("the answer is not a Kubernetes API's: {0}")]
    Garbled(Fault),
    #[error(transparent)]
    Failed(Box<kube::Error>),
}

impl RequestError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }
}

pub trait Transport {
    async fn get(&self, path: &str, detail: Detail) -> Result<String, RequestError>;
}

impl Transport for kube::Client {
    async fn get(&self, path: &str, detail: Detail) -> Result<String, RequestError> {
        let accepted = match detail {
            Detail::Whole => "application/json",
            Detail::Metadata => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        };
        let request = Request::get(path).header(ACCEPT, accepted).body(Vec::new());
        let answer = async { self.request_text(request.map_err(kube::Error::HttpError)?).await };
        answer.await.map_err(|error| match error {
            kube::Error::Api(status) => RequestError::Refused { code: status.code, message: status.message },
            error => RequestError::Failed(Box::new(error)),
        })
    }
}

/// A kind, in the version that is asked for.
#[derive(Clone)]
pub struct Served {
    pub kind: Kind,
    pub api_version: Text,
}

impl Served {
    /// As a current cluster serves it.
    pub fn usual(kind: Kind) -> Self {
        let api_version = match kind.resource.group() {
            "" => "v1".into(),
            group @ "coracle.dev" => format!("{group}/v1alpha1").into(),
            group => format!("{group}/v1").into(),
        };
        Self { kind, api_version }
    }

    fn path(&self, namespace: &str) -> String {
        let (root, plural) = (root_of(&self.api_version), self.kind.resource.plural());
        match namespace {
            "" => format!("{root}/{plural}"),
            _ => format!("{root}/namespaces/{}/{plural}", utf8_percent_encode(namespace, SEGMENT)),
        }
    }

    /// A list's items have no type, or that of bare metadata.
    fn typed(&self, mut item: Item) -> Item {
        (item.kind, item.api_version) = (self.kind.name.clone(), self.api_version.clone());
        item
    }
}

pub fn root_of(api_version: &str) -> String {
    if api_version.contains('/') { format!("/apis/{api_version}") } else { format!("/api/{api_version}") }
}

pub struct Server<'a, T> {
    pub transport: &'a T,
    /// For each request.
    pub patience: Duration,
}

impl<T: Transport> Server<'_, T> {
    pub async fn value(&self, path: &str) -> Result<Value, RequestError> {
        Ok(self.document(path, Detail::Whole).await?.head.to_value())
    }

    pub async fn object(&self, served: &Served, namespace: &str, name: &str) -> Result<Item, RequestError> {
        let path = format!("{}/{}", served.path(namespace), utf8_percent_encode(name, SEGMENT));
        Ok(served.typed(self.document(&path, Detail::Whole).await?.head))
    }

    /// An empty `namespace` means all.
    pub async fn list(&self, served: &Served, namespace: &str, detail: Detail) -> Result<Vec<Item>, RequestError> {
        let first = format!("{}?limit={PAGE_SIZE}", served.path(namespace));
        let (mut items, mut path, mut tries) = (Vec::new(), first.clone(), 1);
        loop {
            match self.document(&path, detail).await {
                Err(error) if error.code() == Some(410) && tries < TRIES => {
                    (items, path, tries) = (Vec::new(), first.clone(), tries + 1);
                }
                page => {
                    let page = page?;
                    let token = page.continuation();
                    items.extend(page.items.into_iter().map(|item| served.typed(item)));
                    let Some(token) = token else { return Ok(items) };
                    path = form_urlencoded::Serializer::new(first.clone()).append_pair("continue", &token).finish();
                }
            }
        }
    }

    #[expect(clippy::disallowed_methods, reason = "a client of a live cluster waits in real time")]
    async fn document(&self, path: &str, detail: Detail) -> Result<Document, RequestError> {
        let mut tries = 1;
        loop {
            let answer = tokio::time::timeout(self.patience, self.transport.get(path, detail)).await;
            match answer.unwrap_or(Err(RequestError::Late)) {
                Err(error) if error.code() == Some(429) && tries < TRIES => {
                    tokio::time::sleep(THROTTLED_PAUSE * tries).await
                }
                answer => return Document::parse(answer?.as_bytes()).map_err(RequestError::Garbled),
            }
            tries += 1;
        }
    }
}
