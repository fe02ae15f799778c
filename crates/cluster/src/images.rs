//! Offers the image store to the server.

use coracle_api::{ApiError, Result};
use coracle_containers::images::{Image, Images};
use coracle_server::images::{Archive, Store, Summary};
use futures_util::future::BoxFuture;

pub struct Served(pub Images);

impl Store for Served {
    fn list(&self) -> Vec<Summary> {
        summarize(self.0.list())
    }

    fn load<'a>(&'a self, archive: Archive<'a>, name: Option<&'a str>) -> BoxFuture<'a, Result<Vec<Summary>>> {
        Box::pin(async move { self.0.load(archive, name).await.map(summarize).map_err(ApiError::bad_request) })
    }
}

fn summarize(images: Vec<Image>) -> Vec<Summary> {
    images.into_iter().map(|Image { name, id, size, .. }| Summary { name, id, size }).collect()
}
