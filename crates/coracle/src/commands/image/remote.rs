//! The requests of `coracle image`.

use std::io;

use anyhow::Result;
use bytes::Bytes;
use coracle_server::images::{PATH, Summary};
use futures_util::{Stream, TryStreamExt};
use http::{Method, Request};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;

use crate::commands::own_routes::{OwnRoutes, uri};

pub struct Remote(pub OwnRoutes);

impl Remote {
    pub async fn list(&mut self) -> Result<Vec<Summary>> {
        self.0.ask(Method::GET, PATH, None).await
    }

    pub async fn load(
        &mut self,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
        name: Option<&str>,
    ) -> Result<Vec<Summary>> {
        let body = StreamBody::new(archive.map_ok(Frame::data)).boxed_unsync();
        let request = Request::post(uri(PATH, name.map(|name| ("name", name)))).body(body)?;
        self.0.call(request, "cannot send the archive").await
    }
}
