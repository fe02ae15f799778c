//! Agrees with a client to leave HTTP for WebSocket or SPDY.

use coracle_api::{ApiError, Reason, Result};
use coracle_model::World;
use futures_util::future::BoxFuture;
use http::header::{
    AsHeaderName, CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION,
    UPGRADE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::GRACE;
use crate::header;
use crate::reply::{self, Response};

const SPDY: &str = "SPDY/3.1";
const SPDY_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");

pub type Socket = TokioIo<Upgraded>;

pub struct Upgrade<'a> {
    headers: &'a HeaderMap,
    socket: OnUpgrade,
    pub is_websocket: bool,
}

impl<'a> Upgrade<'a> {
    pub fn of(head: &'a Parts) -> Result<Self> {
        let socket = asked(head).ok_or_else(|| ApiError::bad_request("Upgrade request required"))?;
        let headers = &head.headers;
        let is_websocket = lists(headers, UPGRADE, "websocket");
        if !is_websocket && !lists(headers, UPGRADE, SPDY) {
            return Err(ApiError::bad_request(format_args!("unable to upgrade: only to websocket or {SPDY}")));
        }
        if is_websocket
            && (header(headers, SEC_WEBSOCKET_KEY).is_empty() || header(headers, SEC_WEBSOCKET_VERSION) != "13")
        {
            return Err(ApiError::bad_request("unable to upgrade: a WebSocket needs a key, and version 13"));
        }
        Ok(Self { headers, socket, is_websocket })
    }

    /// The first of the client's protocols that is `supported`. A WebSocket that names none gets the empty name.
    pub fn choose(&self, supported: &[&'static str]) -> Result<&'static str> {
        let offered = Vec::from_iter(listed(self.headers, self.protocol_header()));
        match offered.iter().find_map(|offer| supported.iter().find(|name| *name == offer)) {
            Some(name) => Ok(name),
            None if offered.is_empty() && self.is_websocket => Ok(""),
            None if offered.is_empty() => {
                Err(ApiError::bad_request("unable to upgrade: X-Stream-Protocol-Version is required"))
            }
            // The offer is not quoted, as it may hold a token.
            None => Err(ApiError::new(
                Reason::Forbidden,
                format_args!(
                    "unable to upgrade: unable to negotiate protocol: server accepts [{}]",
                    supported.join(" ")
                ),
            )),
        }
    }

    fn protocol_header(&self) -> HeaderName {
        if self.is_websocket { SEC_WEBSOCKET_PROTOCOL } else { SPDY_PROTOCOL }
    }

    /// `serve` gets the connection once the response has been sent.
    pub fn accept(
        self,
        world: &World,
        protocol: &'static str,
        serve: impl for<'s> FnOnce(World, &'s mut Socket) -> BoxFuture<'s, ()> + Send + 'static,
    ) -> Result<Response> {
        let mut response = reply::with_code(101, Response::default());
        let headers = response.headers_mut();
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static(if self.is_websocket { "websocket" } else { SPDY }));
        if !protocol.is_empty() {
            headers.insert(self.protocol_header(), HeaderValue::from_static(protocol));
        }
        if self.is_websocket {
            let proof = derive_accept_key(header(self.headers, SEC_WEBSOCKET_KEY).as_bytes());
            headers.insert(SEC_WEBSOCKET_ACCEPT, proof.try_into().map_err(ApiError::internal)?);
        }
        let (socket, own_world) = (self.socket, world.clone());
        world.spawn(async move {
            let Ok(mut socket) = socket.await.map(TokioIo::new) else { return };
            serve(own_world.clone(), &mut socket).await;
            // Some clients take an end that TLS has not announced for a failure.
            tokio::select! {
                biased;
                _ = socket.shutdown() => {}
                () = own_world.real_sleep(GRACE) => {}
            }
        });
        Ok(response)
    }
}

/// The connection to come, if the client asks for another protocol.
pub fn asked(head: &Parts) -> Option<OnUpgrade> {
    head.extensions.get().filter(|_| lists(&head.headers, CONNECTION, "upgrade")).cloned()
}

/// The items of a header that may be repeated, or be a list with commas.
pub fn listed(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

fn lists(headers: &HeaderMap, name: HeaderName, item: &str) -> bool {
    listed(headers, name).any(|it| it.eq_ignore_ascii_case(item))
}
