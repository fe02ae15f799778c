//! `httpGet`.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONNECTION, HOST, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Uri, response};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::{Dialer, HOOK_AGENT, Outcome, PROBE_AGENT, Place, tls};
use crate::runtime::spec::HttpGet;

const MOST_REDIRECTS: usize = 10;
const MOST_BODY_BYTES: usize = 10 << 10;
const NOT_IN_A_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
struct Url {
    is_tls: bool,
    place: Place,
    /// With the query.
    path: String,
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http{}://{}{}", if self.is_tls { "s" } else { "" }, self.place, self.path)
    }
}

impl Url {
    fn of(place: Place, get: &HttpGet) -> Self {
        let path = format!("/{}", get.path.strip_prefix('/').unwrap_or(&get.path));
        Self { is_tls: get.scheme == "HTTPS", place, path }
    }

    /// Nothing for another host.
    fn redirected(&self, location: &str) -> Option<Self> {
        let location = match location.strip_prefix("//") {
            Some(rest) => &format!("http{}://{rest}", if self.is_tls { "s" } else { "" }),
            None => location,
        };
        let absolute = location.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some());
        let Some(uri) = absolute else {
            let own = self.path.split('?').next().unwrap_or_default();
            let folder = own.rsplit_once('/').map_or("", |(folder, _)| folder);
            let path = if location.starts_with('/') { location.into() } else { format!("{folder}/{location}") };
            return Some(Self { path, ..self.clone() });
        };
        uri.host().filter(|host| host.trim_matches(['[', ']']) == self.place.host)?;
        let is_tls = uri.scheme_str() == Some("https");
        let place = Place { port: uri.port_u16().unwrap_or(if is_tls { 443 } else { 80 }), ..self.place.clone() };
        Some(Self { is_tls, place, path: uri.path_and_query().map_or("/".into(), ToString::to_string) })
    }
}

pub async fn probe(dialer: &impl Dialer, place: Place, get: &HttpGet, limit: Duration) -> Outcome {
    let url = Url::of(place, get);
    let late = || format!("Get \"{url}\": context deadline exceeded (Client.Timeout exceeded while awaiting headers)");
    match timeout(limit, fetch(dialer, url.clone(), get, PROBE_AGENT)).await.unwrap_or_else(|_| Err(late())) {
        Ok((reply, _)) if reply.status.is_success() => Outcome::Passed,
        Ok((reply, body)) if reply.status.is_redirection() => {
            Outcome::Doubtful(format!("Probe terminated redirects, Response body: {}", String::from_utf8_lossy(&body)))
        }
        Ok((reply, _)) => Outcome::Failed(format!("HTTP probe failed with statuscode: {}", reply.status.as_u16())),
        Err(cause) => Outcome::Failed(cause),
    }
}

/// Any reply will do.
pub async fn hook(dialer: &impl Dialer, place: Place, get: &HttpGet) -> Outcome {
    fetch(dialer, Url::of(place, get), get, HOOK_AGENT).await.map_or_else(Outcome::Failed, |_| Outcome::Passed)
}

/// Follows redirects that stay on the host.
async fn fetch(
    dialer: &impl Dialer,
    mut url: Url,
    get: &HttpGet,
    agent: &'static str,
) -> Result<(response::Parts, Bytes), String> {
    for _ in 0..MOST_REDIRECTS {
        let (reply, body) = ask(dialer, &url, get, agent).await.map_err(|cause| format!("Get \"{url}\": {cause}"))?;
        let location = reply.headers.get(LOCATION).filter(|_| reply.status.is_redirection());
        match location.and_then(|location| url.redirected(location.to_str().ok()?)) {
            Some(next) => url = next,
            None => return Ok((reply, body)),
        }
    }
    Err(format!("Get \"{url}\": stopped after {MOST_REDIRECTS} redirects"))
}

async fn ask(
    dialer: &impl Dialer,
    url: &Url,
    get: &HttpGet,
    agent: &'static str,
) -> Result<(response::Parts, Bytes), Error> {
    let mut request = Request::get(utf8_percent_encode(&url.path, NOT_IN_A_PATH).to_string()).body(Empty::new())?;
    *request.headers_mut() = headers(url, get, agent)?;
    let stream = dialer.dial(&url.place).await?;
    match url.is_tls {
        true => exchange(tls::connect(&url.place.host, stream).await?, request).await,
        false => exchange(stream, request).await,
    }
}

/// An empty value takes a default header away.
fn headers(url: &Url, get: &HttpGet, agent: &'static str) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();
    for header in &get.http_headers {
        headers
            .try_append(HeaderName::try_from(header.name.as_str())?, HeaderValue::try_from(header.value.as_str())?)?;
    }
    for (name, usual) in [(HOST, &*url.place.to_string()), (USER_AGENT, agent), (ACCEPT, "*/*"), (CONNECTION, "close")]
    {
        match headers.get(&name).map(HeaderValue::is_empty) {
            Some(false) => {}
            Some(true) if name != HOST => drop(headers.remove(name)),
            _ => drop(headers.try_insert(name, usual.try_into()?)?),
        }
    }
    Ok(headers)
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Empty<Bytes>>,
) -> Result<(response::Parts, Bytes), Error> {
    let mut builder = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) = builder.title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let reply = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        // The status has decided. The body is read so that the server sees no reset.
        Ok((head, Limited::new(body, MOST_BODY_BYTES).collect().await.map(|it| it.to_bytes()).unwrap_or_default()))
    };
    tokio::select! {
        biased;
        reply = reply => reply,
        // Its failure reaches the request too.
        never = async { drop(connection.await); std::future::pending().await } => never,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::super::tests::{Direct, PATIENCE, listener};
    use super::*;

    /// The outcome, and the requests that a server with these replies saw.
    async fn against(get: Value, replies: &[&str]) -> (Outcome, Vec<String>) {
        let ((listener, place), get) = (listener().await, from_value(get).unwrap());
        let server = async {
            let mut requests = Vec::new();
            for reply in replies {
                let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
                while !request.ends_with(b"\r\n\r\n") {
                    request.push(stream.read_u8().await.unwrap());
                }
                let reply =
                    format!("HTTP/1.1 {}\r\nContent-Length: 2\r\n\r\nhi", reply.replace("HERE", &place.to_string()));
                stream.write_all(reply.as_bytes()).await.unwrap();
                requests.push(String::from_utf8(request).unwrap());
            }
            requests
        };
        tokio::join!(probe(&Direct, place.clone(), &get, PATIENCE), server)
    }

    #[tokio::test]
    async fn stated_headers_replace_the_usual_ones() {
        let headers = json!([{"name": "host", "value": "shop"}, {"name": "Accept", "value": ""}]);
        let (outcome, requests) = against(json!({"path": "a b?c=1", "httpHeaders": headers}), &["204 OK"]).await;
        assert_eq!(outcome, Outcome::Passed);
        let mut lines = Vec::from_iter(requests[0].trim().lines());
        lines.sort_unstable();
        assert_eq!(
            lines,
            ["Connection: close", "GET /a%20b?c=1 HTTP/1.1", "Host: shop", "User-Agent: kube-probe/1.34"]
        );
    }

    #[tokio::test]
    async fn https_takes_a_certificate_that_nobody_has_signed() {
        let ((listener, place), made) = (listener().await, rcgen::generate_simple_self_signed(["x".into()]).unwrap());
        let config = rustls::ServerConfig::builder_with_provider(tls::crypto()).with_safe_default_protocol_versions();
        let key = made.signing_key.serialize_der().try_into().unwrap();
        let config = config.unwrap().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key);
        let server = async {
            let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config.unwrap()));
            let mut stream = acceptor.accept(listener.accept().await.unwrap().0).await.unwrap();
            stream.read_u8().await.unwrap();
            stream.write_all(b"HTTP/1.1 204 OK\r\n\r\n").await.unwrap();
            stream
        };
        let get = from_value(json!({"scheme": "HTTPS"})).unwrap();
        assert_eq!(tokio::join!(probe(&Direct, place, &get, PATIENCE), server).0, Outcome::Passed);
    }

    #[tokio::test]
    async fn a_redirect_is_followed_on_the_same_host_alone() {
        let replies = ["302 Found\r\nLocation: b", "301 Moved\r\nLocation: http://HERE/c", "503 Busy"];
        let (outcome, requests) = against(json!({"path": "/x/a"}), &replies).await;
        assert_eq!(outcome, Outcome::Failed("HTTP probe failed with statuscode: 503".into()));
        assert!(requests[1].starts_with("GET /x/b ") && requests[2].starts_with("GET /c "), "{requests:?}");
        let (outcome, _) = against(json!({}), &["302 Found\r\nLocation: //elsewhere.invalid/"]).await;
        assert_eq!(outcome, Outcome::Doubtful("Probe terminated redirects, Response body: hi".into()));
    }
}
