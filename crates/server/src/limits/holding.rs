//! Keeps something alive for as long as any of a reply is in memory.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use coracle_model::World;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::PATIENCE;
use crate::reply::Response;

pub fn until_sent<T: Send + Sync + 'static>(response: Response, held: T) -> Response {
    response.map(|inner| Holding { inner, held: Arc::new(held) }.boxed_unsync())
}

struct Holding<B, T> {
    inner: B,
    held: Arc<T>,
}

impl<T: Send + Sync + 'static> Body for Holding<UnsyncBoxBody<Bytes, hyper::Error>, T> {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.inner).poll_frame(context);
        if !self.inner.is_end_stream() {
            return frame;
        }
        // hyper drops a body as soon as it has the last bytes, however long those wait for the client.
        frame.map_ok(|frame| frame.map_data(|inner| Bytes::from_owner(Holding { inner, held: self.held.clone() })))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl<T> AsRef<[u8]> for Holding<Bytes, T> {
    fn as_ref(&self) -> &[u8] {
        &self.inner
    }
}

/// Closes a connection, unless it is dropped in time. Nothing else frees what a stalled client has not read.
pub struct Deadline(AbortHandle);

impl Deadline {
    pub fn new(world: &World, hang_up: &Arc<Notify>) -> Self {
        let (expiry, hang_up) = (world.real_sleep(PATIENCE), hang_up.clone());
        Self(world.spawn(async move {
            expiry.await;
            hang_up.notify_one();
        }))
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        self.0.abort();
    }
}
