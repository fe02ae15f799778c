//! Calls to etcd, over one connection, which moves to the next member when it fails.

use std::error::Error;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::Uri;
use http::uri::PathAndQuery;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::metadata::MetadataValue;
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::messages::{Events, WATCH, Watch};
use super::settings::Endpoint;
use super::{EtcdError, EtcdSettings};

/// Well under the leader's lease, which must outlast a member that hangs.
pub const CALL_LIMIT: Duration = Duration::from_secs(3);
pub const PAUSE: Duration = Duration::from_millis(100);
/// etcd hangs up on a client that pings more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(10);

pub struct Members {
    endpoints: Vec<Endpoint>,
    tls: Option<TlsConnector>,
    /// The member to try next, and the connection in use.
    current: tokio::sync::Mutex<(usize, Option<Link>)>,
    trouble: parking_lot::Mutex<Option<String>>,
}

#[derive(Clone)]
pub struct Link {
    sender: SendRequest<Body>,
    origin: Uri,
    pub failed: CancellationToken,
}

/// Whether etcd has answered, and would answer the same again. After any other failure a write may yet be applied.
pub fn is_refusal(status: &Status) -> bool {
    use Code::{InvalidArgument, NotFound, OutOfRange, PermissionDenied, ResourceExhausted, Unauthenticated};
    let is_final = [InvalidArgument, NotFound, OutOfRange, PermissionDenied, ResourceExhausted, Unauthenticated];
    status.source().is_none() && is_final.contains(&status.code())
}

/// A macro, because the type of the client cannot be named.
macro_rules! client {
    ($link:expr) => {{
        let sender = $link.sender.clone();
        let send = tower::service_fn(move |request| {
            let mut sender = sender.clone();
            async move { sender.send_request(request).await.map_err(|cause| unavailable(&cause)) }
        });
        Grpc::with_origin(send, $link.origin.clone()).max_decoding_message_size(usize::MAX)
    }};
}

impl Members {
    pub fn new(settings: &EtcdSettings) -> Result<Self, EtcdError> {
        let (endpoints, tls) = (settings.endpoints()?, settings.tls()?);
        Ok(Self { endpoints, tls, current: Default::default(), trouble: Default::default() })
    }

    pub fn count(&self) -> usize {
        self.endpoints.len()
    }

    /// The last failure, unless a call has succeeded since.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Sends `request` at most once.
    pub async fn call<A: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<A, Status> {
        self.call_within(CALL_LIMIT, method, request).await
    }

    pub async fn call_within<A: Message + Default + 'static>(
        &self,
        limit: Duration,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<A, Status> {
        let link = self.link().await?;
        let mut client = client!(link);
        let reply = client.unary(Request::new(request), PathAndQuery::from_static(method), ProstCodec::default());
        match timeout(limit, reply).await.unwrap_or_else(|_| Err(silence())) {
            Ok(reply) => {
                *self.trouble.lock() = None;
                Ok(reply.into_inner())
            }
            Err(status) if is_refusal(&status) => Err(status),
            Err(status) => Err(self.give_up(&link, status)),
        }
    }

    /// Sends `request` until etcd answers, so it must be safe to repeat.
    pub async fn insist<A: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + Clone + 'static,
    ) -> Result<A, EtcdError> {
        loop {
            match self.call(method, request.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(status) if is_refusal(&status) => return Err(EtcdError::Refused(status.message().into())),
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    pub async fn watch(&self, watch: Watch) -> Result<(Link, Streaming<Events>), Status> {
        let link = self.link().await?;
        let mut request = Request::new(stream::iter([watch]).chain(stream::pending()));
        // A member that is cut off from the others then ends the watch, instead of falling silent.
        request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
        let mut client = client!(link);
        let events = client.streaming(request, PathAndQuery::from_static(WATCH), ProstCodec::default());
        match timeout(CALL_LIMIT, events).await.unwrap_or_else(|_| Err(silence())) {
            Ok(events) => Ok((link, events.into_inner())),
            Err(status) => Err(self.give_up(&link, status)),
        }
    }

    /// Later calls go to the next member.
    pub fn give_up(&self, link: &Link, status: Status) -> Status {
        if !link.failed.is_cancelled() {
            link.failed.cancel();
            self.note(&link.origin, &status);
        }
        status
    }

    fn note(&self, origin: &Uri, status: &Status) {
        let trouble = format!("{}: {}", origin.to_string().trim_end_matches('/'), status.message());
        if self.trouble.lock().replace(trouble.clone()).is_none() {
            tracing::warn!("etcd does not answer at {trouble}");
        }
    }

    async fn link(&self) -> Result<Link, Status> {
        let (next, current) = &mut *self.current.lock().await;
        if let Some(link) = current.as_ref().filter(|link| !link.failed.is_cancelled()) {
            return Ok(link.clone());
        }
        let endpoint = &self.endpoints[*next];
        *next = (*next + 1) % self.endpoints.len();
        let link = timeout(CALL_LIMIT, self.connect(endpoint)).await.unwrap_or_else(|_| Err(silence()));
        Ok(current.insert(link.inspect_err(|status| self.note(&endpoint.origin, status))?).clone())
    }

    async fn connect(&self, Endpoint { origin, host, port }: &Endpoint) -> Result<Link, Status> {
        let socket = TcpStream::connect((host.as_str(), *port)).await.map_err(|cause| unavailable(&cause))?;
        socket.set_nodelay(true).map_err(|cause| unavailable(&cause))?;
        let sender = match &self.tls {
            None => handshake(socket).await?,
            Some(tls) => {
                let name = host.clone().try_into().map_err(|cause| unavailable(&cause))?;
                handshake(tls.connect(name, socket).await.map_err(|cause| unavailable(&cause))?).await?
            }
        };
        Ok(Link { sender, origin: origin.clone(), failed: CancellationToken::new() })
    }
}

async fn handshake(socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<SendRequest<Body>, Status> {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).keep_alive_timeout(CALL_LIMIT);
    let (sender, connection) = builder.handshake(TokioIo::new(socket)).await.map_err(|cause| unavailable(&cause))?;
    // It outlives the world, so that a leader can resign once its components have stopped.
    tokio::spawn(connection);
    Ok(sender)
}

fn silence() -> Status {
    Status::unavailable("timed out")
}

fn unavailable(cause: &(dyn Error + 'static)) -> Status {
    let causes = std::iter::successors(Some(cause), |&cause| cause.source());
    Status::unavailable(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
