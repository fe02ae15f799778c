//! Which headers cross the proxy, and how they change.

use std::net::SocketAddr;

use http::header::{AUTHORIZATION, CONNECTION, COOKIE, EXPECT, HOST, LOCATION, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::authenticate::BEARER_PROTOCOL;
use crate::streams::upgrade::{self, listed};
use crate::{authority, header};

const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub fn end_to_end(headers: &HeaderMap, is_upgrade: bool) -> HeaderMap {
    let mut passed = headers.clone();
    listed(headers, CONNECTION).chain(HOP_BY_HOP).for_each(|name| drop(passed.remove(name)));
    if is_upgrade {
        set(&mut passed, CONNECTION, "Upgrade");
        set(&mut passed, UPGRADE, header(headers, UPGRADE));
    }
    passed
}

/// Nothing that says who the caller is reaches the pod. `path` is the one that the caller knows.
pub fn for_pod(head: &Parts, path: &str) -> HeaderMap {
    let mut passed = end_to_end(&head.headers, upgrade::asked(head).is_some());
    let names_user = |name: &&HeaderName| ["impersonate-", "x-remote-"].iter().any(|it| name.as_str().starts_with(it));
    head.headers.keys().filter(names_user).chain(&[AUTHORIZATION, EXPECT]).for_each(|name| drop(passed.remove(name)));
    let protocols = listed(&head.headers, SEC_WEBSOCKET_PROTOCOL).filter(|it| !it.starts_with(BEARER_PROTOCOL));
    set(&mut passed, SEC_WEBSOCKET_PROTOCOL, Vec::from_iter(protocols).join(", "));
    // HTTP/2 may have sent each on its own.
    let cookies = Vec::from_iter(head.headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes));
    set(&mut passed, COOKIE, cookies.join(&b"; "[..]));
    set(&mut passed, HOST, authority(head));
    for (name, value) in
        [("x-forwarded-host", authority(head)), ("x-forwarded-proto", "https"), ("x-forwarded-uri", path)]
    {
        set(&mut passed, HeaderName::from_static(name), value);
    }
    passed
}

/// Keeps a redirect to the pod itself below `prefix`, where the proxy is.
pub fn relocate(headers: &mut HeaderMap, asked: &Parts, pod: &SocketAddr, prefix: &str) {
    let location = header(headers, LOCATION);
    let is_own = |host: &str| host == authority(asked) || host == pod.to_string();
    let absolute = location.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some());
    let (origin, path) = match absolute.as_ref().and_then(|uri| uri.authority().zip(uri.path_and_query())) {
        Some((host, path)) if is_own(host.as_str()) => (format!("https://{}", authority(asked)), path.as_str()),
        None if location.starts_with('/') && !location.starts_with("//") => (String::new(), location),
        _ => return,
    };
    let moved = format!("{origin}{prefix}{}", path.strip_prefix(prefix).unwrap_or(path));
    set(headers, LOCATION, moved);
}

/// An empty value removes the header.
fn set(headers: &mut HeaderMap, name: HeaderName, value: impl AsRef<[u8]>) {
    match HeaderValue::from_bytes(value.as_ref()) {
        Ok(value) if !value.is_empty() => headers.insert(name, value),
        _ => headers.remove(name),
    };
}
