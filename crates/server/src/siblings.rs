//! What a server does because others share its store: it catches up before it answers, and passes what only the nodes
//! know on to the leader, which runs them.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_api::auth::{MASTERS, User};
use coracle_api::nodes::metrics;
use coracle_api::{ApiError, Reason, Result};
use http::request::Parts;
use http::{HeaderValue, Method, Request};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::query::Query;
use crate::reply::{self, Response};
use crate::route::Route;
use crate::{Pki, PkiError, Server, body, channels, proxy};

/// Whom a request was passed on for. It counts only from an administrator, who may act as anyone anyway.
const CALLER: &str = "coracle-caller";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

type Peer = Option<Arc<User>>;
/// The leader's host and port.
type FindLeader = Box<dyn Fn() -> Option<(String, u16)> + Send + Sync>;

pub struct Siblings {
    leader: FindLeader,
    tls: TlsConnector,
}

impl Server {
    pub fn among_others(self, pki: &Pki, leader: FindLeader) -> Result<Self, PkiError> {
        Ok(Self { siblings: Some(Siblings { leader, tls: Arc::new(pki.admin_tls()?).into() }), ..self })
    }

    /// Either answers the request, or hands it back to be served here.
    pub(crate) async fn consult(
        &self,
        siblings: &Siblings,
        peer: Peer,
        request: Request<Incoming>,
    ) -> ControlFlow<Response, (Peer, Request<Incoming>)> {
        let (mut head, body) = request.into_parts();
        let is_admin = peer.as_ref().is_some_and(|user| user.groups.iter().any(|group| group == MASTERS));
        let caller = head.headers.remove(CALLER).filter(|_| is_admin);
        let route = Route::parse(head.uri.path());
        let prepare = async {
            let _waiting = self.load.wait()?;
            if !self.may_be_stale(&route, &head) {
                self.api.catch_up().await?;
            }
            let peer = match &caller {
                Some(caller) => Some(read_caller(caller)?),
                None => peer,
            };
            if !self.is_for_leader(&route) {
                return Ok((peer, None));
            } else if caller.is_some() {
                return Err(unavailable("it has changed"));
            }
            let user = self.authenticate(peer, &head.headers)?;
            Ok((None, Some((self.connect(siblings).await?, write_caller(&user)?))))
        };
        ControlFlow::Break(match prepare.await {
            Ok((peer, None)) => return ControlFlow::Continue((peer, Request::from_parts(head, body))),
            Ok((_, Some((leader, caller)))) => {
                let mut request = Request::new(body);
                *request.method_mut() = head.method.clone();
                *request.uri_mut() = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
                *request.headers_mut() = proxy::headers::for_pod(&head, head.uri.path());
                request.headers_mut().insert(CALLER, caller);
                reply::with_warnings(proxy::exchange(self.api.world(), leader, request, &head).await, &[])
            }
            Err(error) => {
                body::discard(self.api.world(), body).await;
                reply::refusal(&error)
            }
        })
    }

    /// A write may not: its admission reads other objects, and one that changes nothing never reaches the store.
    fn may_be_stale(&self, route: &Route, head: &Parts) -> bool {
        match route {
            Route::Other(path) => ["livez", "metrics", "version"].contains(&path.trim_matches('/')),
            Route::Resource(_) => {
                let query = Query::parse(head.uri.query().unwrap_or_default());
                let asked = query.text("resourceVersion").parse();
                head.method == Method::GET && asked.is_ok_and(|asked: u64| asked <= self.api.revision())
            }
        }
    }

    fn is_for_leader(&self, route: &Route) -> bool {
        let Route::Resource(path) = route else { return false };
        let is_of_nodes = channels::of(path).is_some()
            || proxy::of(path).is_some()
            || (path.group == metrics::GROUP && self.serves_metrics());
        is_of_nodes && self.api.has_nodes() && self.api.nodes().is_none()
    }

    async fn connect(&self, siblings: &Siblings) -> Result<SendRequest<Incoming>> {
        let (host, port) = (siblings.leader)().ok_or_else(|| unavailable("none is elected yet"))?;
        let open = async {
            let socket = TcpStream::connect((host.as_str(), port)).await?;
            socket.set_nodelay(true)?;
            siblings.tls.connect(ServerName::try_from(host.clone()).map_err(std::io::Error::other)?, socket).await
        };
        let socket = tokio::select! {
            biased;
            socket = open => socket,
            () = self.api.world().real_sleep(CONNECT_TIMEOUT) => Err(std::io::ErrorKind::TimedOut.into()),
        };
        let socket = socket.map_err(|cause| unavailable(format_args!("{host}, port {port}: {cause}")))?;
        proxy::handshake(self.api.world(), socket).await
    }
}

/// In one piece, because HTTP would trim or refuse some names.
fn write_caller(user: &User) -> Result<HeaderValue> {
    STANDARD.encode(serde_json::to_vec(user).map_err(ApiError::internal)?).try_into().map_err(ApiError::internal)
}

fn read_caller(header: &HeaderValue) -> Result<Arc<User>> {
    let json = STANDARD.decode(header).unwrap_or_default();
    serde_json::from_slice(&json).map_err(|_| ApiError::bad_request(format_args!("malformed header {CALLER}")))
}

fn unavailable(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(Reason::ServiceUnavailable, format_args!("cannot reach the leader, which runs the nodes: {cause}"))
}
