//! The route by which `coracle image` lists the cluster's images, and loads archives of any size.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{ApiError, Reason, Result};
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;

use crate::query::Query;
use crate::reply::{self, Response};
use crate::{Server, method_not_allowed};

/// GET lists. POST takes an archive, and perhaps `?name=`. Both answer with an array of [`Summary`].
pub const PATH: &str = "/coracle/v1/images";
const LINGER: Duration = Duration::from_secs(5);

pub type Archive<'a> = Pin<Box<dyn AsyncRead + Send + 'a>>;

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub id: String,
    /// In bytes.
    pub size: u64,
}

pub trait Store: Send + Sync {
    fn list(&self) -> Vec<Summary>;

    fn load<'a>(&'a self, archive: Archive<'a>, name: Option<&'a str>) -> BoxFuture<'a, Result<Vec<Summary>>>;
}

impl Server {
    pub fn with_images(self, images: Arc<dyn Store>) -> Self {
        Self { images: Some(images), ..self }
    }

    /// The caller has authorized the request.
    pub(crate) async fn serve_images(
        &self,
        method: &Method,
        query: &Query<'_>,
        body: &mut Incoming,
    ) -> Result<Response> {
        let store = self.images.as_ref().ok_or_else(no_store)?;
        let images = match *method {
            Method::GET => store.list(),
            Method::POST => {
                let archive = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
                store.load(Box::pin(archive), query.get("name")).await?
            }
            _ => return Err(method_not_allowed()),
        };
        Ok(reply::json(&json!(images)))
    }

    /// At once, since the rest may be huge. It reads on for a while, or the client would see only a broken pipe.
    pub(crate) fn refuse_archive(&self, mut rest: Incoming, error: &ApiError) -> Response {
        let world = self.api.world().clone();
        self.api.world().spawn(async move {
            tokio::select! {
                biased;
                () = world.real_sleep(LINGER) => {}
                () = async { while let Some(Ok(_)) = rest.frame().await {} } => {}
            }
        });
        reply::refusal(error)
    }
}

fn no_store() -> ApiError {
    let cause =
        if cfg!(target_os = "linux") { "was built without the feature `containers`" } else { "does not run on Linux" };
    ApiError::new(
        Reason::Foreign { code: 501, name: "" },
        format_args!("this cluster keeps no images, because its coracle {cause}. Simulated nodes need none"),
    )
}
