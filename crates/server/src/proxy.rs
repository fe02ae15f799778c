//! The `proxy` subresources: passes a request on to a pod, and its response back.

pub mod headers;
mod node;
mod target;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::auth::User;
use coracle_api::{ApiError, Reason, Result};
use coracle_model::{Resource, World};
use http::header::LOCATION;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::ServerName;
use serde_json::{Value, json};
use target::{Name, Target};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use crate::query::Query;
use crate::reply::{self, Response};
use crate::route::{ResourcePath, Route};
use crate::streams::upgrade;
use crate::{Server, body, method_not_allowed, outbound, unknown_path};

const SUBRESOURCE: &str = "proxy";
const OPTIONS: [(Resource, &str); 3] = [
    (Resource::NODES, "NodeProxyOptions"),
    (Resource::PODS, "PodProxyOptions"),
    (Resource::SERVICES, "ServiceProxyOptions"),
];
/// In a path that is given by the `path` parameter.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// What is proxied to, and the kind of its options.
pub type Subject = (Resource, &'static str);

pub fn of(path: &ResourcePath) -> Option<Subject> {
    let is_proxy = path.subresource == SUBRESOURCE && path.group.is_empty() && path.version == "v1" && !path.watch;
    OPTIONS.into_iter().find(|&(resource, _)| {
        is_proxy && resource.plural() == path.plural && (resource == Resource::NODES) == path.namespace.is_empty()
    })
}

/// The entry for discovery.
pub fn resource(parent: Resource) -> Option<Value> {
    let (_, kind) = OPTIONS.into_iter().find(|&(resource, _)| resource == parent)?;
    Some(json!({
        "name": format!("{}/{SUBRESOURCE}", parent.plural()), "singularName": "", "kind": kind,
        "namespaced": parent != Resource::NODES, "verbs": ["create", "delete", "get", "patch", "update"],
    }))
}

impl Server {
    pub(crate) async fn serve_proxy(
        &self,
        peer: Option<Arc<User>>,
        subject: Subject,
        path: &ResourcePath,
        head: &Parts,
        body: Incoming,
    ) -> Response {
        let (mut body, mut warnings) = (Some(body), Vec::new());
        let outcome = self.proxy(peer, subject, path, head, &mut body, &mut warnings).await;
        if let Some(unsent) = body {
            body::discard(self.api.world(), unsent).await;
        }
        reply::with_warnings(outcome, &warnings)
    }

    async fn proxy(
        &self,
        peer: Option<Arc<User>>,
        (resource, kind): Subject,
        path: &ResourcePath,
        head: &Parts,
        body: &mut Option<Incoming>,
        warnings: &mut Vec<String>,
    ) -> Result<Response> {
        let user = self.authenticate(peer, &head.headers)?;
        let query = Query::parse(head.uri.query().unwrap_or_default());
        self.authorize(&user, verb(&head.method)?, path, &query)?;
        let (prefix, rest) = split(head.uri.path()).ok_or_else(unknown_path)?;
        let rest = match (rest, query.text("path")) {
            ("", stated) if !stated.is_empty() => {
                format!("/{}", utf8_percent_encode(stated.trim_start_matches('/'), ESCAPED))
            }
            (rest, _) => rest.to_owned(),
        };
        let options = if rest.is_empty() { json!({}) } else { json!({"path": rest}) };
        self.admit_connection(user, path, kind, options, warnings).await?;

        let name = Name::parse(resource, &path.name)?;
        let target = match resource {
            Resource::NODES => return node::serve(&self.api, &name, &head.method, &rest),
            Resource::PODS => Target::of_pod(&self.api, &path.namespace, &name)?,
            _ => Target::of_service(&self.api, &path.namespace, &name, &self.turns)?,
        };
        let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        if rest.is_empty() && matches!(head.method, Method::GET | Method::HEAD) && upgrade::asked(head).is_none() {
            // Relative links only work below the slash.
            let mut response = reply::with_code(301, Response::default());
            let location = HeaderValue::try_from(format!("{prefix}/{query}")).map_err(ApiError::bad_request)?;
            response.headers_mut().insert(LOCATION, location);
            return Ok(response);
        }
        let uri = format!("/{}{query}", rest.strip_prefix('/').unwrap_or_default());
        let uri = Uri::try_from(uri).map_err(ApiError::bad_request)?;
        let world = self.api.world();
        let sender = tokio::select! {
            biased;
            sender = connect(world, &target, name.is_tls) => sender?,
            () = world.real_sleep(CONNECT_TIMEOUT) => return Err(unreachable("timed out")),
        };
        let mut request = http::Request::new(body.take().ok_or_else(unknown_path)?);
        (*request.method_mut(), *request.uri_mut()) = (head.method.clone(), uri);
        *request.headers_mut() = headers::for_pod(head, &format!("{prefix}{rest}"));
        let mut response = exchange(world, sender, request, head).await?;
        headers::relocate(response.headers_mut(), head, &target.address, prefix);
        Ok(response)
    }
}

fn verb(method: &Method) -> Result<&'static str> {
    Ok(match *method {
        Method::GET | Method::HEAD => "get",
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        // Only a rule for every verb allows it.
        Method::OPTIONS => "",
        _ => return Err(method_not_allowed()),
    })
}

/// Cuts a path after the subresource, with its escapes as they are. The namespace and the name may be `proxy` too.
fn split(path: &str) -> Option<(&str, &str)> {
    let mut cuts = path.match_indices("/proxy").take(3).map(|(place, found)| path.split_at(place + found.len()));
    cuts.find(|(prefix, rest)| {
        (rest.is_empty() || rest.starts_with('/'))
            && matches!(Route::parse(prefix), Route::Resource(it) if it.subresource == SUBRESOURCE && !it.overlong)
    })
}

async fn connect(world: &World, target: &Target, is_tls: bool) -> Result<SendRequest<Incoming>> {
    let (reader, writer) = target.ports.dial_address(target.address.port()).await.map_err(unreachable)?;
    let socket = tokio::io::join(reader, writer);
    if !is_tls {
        return handshake(world, socket).await;
    }
    // As upstream, which has no way to know who signs a pod's certificate.
    let tls = outbound::trusting(None).map_err(ApiError::internal)?.with_no_client_auth();
    let socket = TlsConnector::from(Arc::new(tls)).connect(ServerName::from(target.address.ip()), socket);
    handshake(world, socket.await.map_err(unreachable)?).await
}

pub async fn handshake(
    world: &World,
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<SendRequest<Incoming>> {
    let (sender, connection) = http1::handshake(TokioIo::new(socket)).await.map_err(unreachable)?;
    // The request or the response's body is told of a failure.
    world.spawn(async move { drop(connection.with_upgrades().await) });
    Ok(sender)
}

pub async fn exchange(
    world: &World,
    mut sender: SendRequest<Incoming>,
    request: http::Request<Incoming>,
    asked: &Parts,
) -> Result<Response> {
    let mut answer = sender.send_request(request).await.map_err(unreachable)?;
    let is_upgraded = answer.status() == StatusCode::SWITCHING_PROTOCOLS;
    if is_upgraded {
        let client = upgrade::asked(asked).ok_or_else(|| unreachable("it switched protocols unasked"))?;
        let pod = hyper::upgrade::on(&mut answer);
        world.spawn(async move {
            if let (Ok(client), Ok(pod)) = (client.await, pod.await) {
                let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(pod)).await;
            }
        });
    }
    let (head, body) = answer.into_parts();
    let mut response = Response::new(body.boxed_unsync());
    (*response.status_mut(), *response.headers_mut()) = (head.status, headers::end_to_end(&head.headers, is_upgraded));
    Ok(response)
}

fn unreachable(cause: impl Display) -> ApiError {
    ApiError::new(Reason::ServiceUnavailable, format_args!("error trying to reach service: {cause}"))
}

#[cfg(test)]
mod tests;
