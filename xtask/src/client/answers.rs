//! Replies as JSON whatever their status, and watches event by event.

use anyhow::{Context, Result, ensure};
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::timeout;

use super::{Client, Connection, JSON, PATIENCE};

impl Connection {
    /// The status code and the body. A patch is a merge patch, and null is no body.
    pub async fn answer(&mut self, method: Method, path: &str, body: &Value) -> Result<(u16, Value)> {
        let media_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (head, body) = self.send(method, path, media_type, body.into()).await?.into_parts();
        let body = timeout(PATIENCE, body.collect()).await??.to_bytes();
        Ok((head.status.as_u16(), serde_json::from_slice(&body)?))
    }

    /// Like [`Self::answer`], but a status other than 2xx is an error.
    pub async fn expect(&mut self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let (code, answer) = self.answer(method.clone(), path, body).await?;
        ensure!((200..300).contains(&code), "{method} {path}: {code}: {}", answer["message"]);
        Ok(answer)
    }

    pub async fn read(&mut self, path: &str) -> Result<Value> {
        self.expect(Method::GET, path, &Value::Null).await
    }
}

/// A watch, on a connection of its own.
pub struct Events {
    body: Incoming,
    unread: Vec<u8>,
    _connection: Connection,
}

impl Client {
    /// `collection` is a path with a query.
    pub async fn watch(&self, collection: &str, after: u64) -> Result<Events> {
        let mut connection = self.connect().await?;
        let path = format!("{collection}&watch=true&resourceVersion={after}");
        let response = connection.send(Method::GET, &path, JSON, Default::default()).await?;
        ensure!(response.status().is_success(), "GET {path}: {}", response.status());
        Ok(Events { body: response.into_body(), unread: Vec::new(), _connection: connection })
    }
}

impl Events {
    /// Safe to cancel. The watch's end is an error.
    pub async fn next(&mut self) -> Result<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let event = serde_json::from_slice(&self.unread[..end]);
                self.unread.drain(..=end);
                return Ok(event?);
            }
            let frame = timeout(PATIENCE, self.body.frame()).await.context("the watch is silent")?;
            self.unread.extend_from_slice(&frame.context("the watch has ended")??.into_data().unwrap_or_default());
        }
    }
}

/// Of an object or a list.
pub fn revision(object: &Value) -> Result<u64> {
    let text = object["metadata"]["resourceVersion"].as_str();
    Ok(text.with_context(|| format!("no resourceVersion in {object}"))?.parse()?)
}

/// Of a list.
pub fn items(list: &Value) -> &[Value] {
    list["items"].as_array().map_or(&[], Vec::as_slice)
}
