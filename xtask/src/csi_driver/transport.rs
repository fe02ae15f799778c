//! Serves gRPC on a Unix socket.

use std::{convert::Infallible, fs, path::Path};

use anyhow::Result;
use http::{Request, Response};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::UnixListener;
use tonic::{Status, body::Body, server::Grpc};
use tonic_prost::ProstCodec;

pub async fn serve<F>(socket: &Path, route: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static) -> Result<()>
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    socket.parent().map(fs::create_dir_all).transpose()?;
    drop(fs::remove_file(socket));
    let listener = UnixListener::bind(socket)?;
    let service = service_fn(move |request| {
        let reply = route(request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service.clone()));
    }
}

/// An error is the status Internal.
pub async fn answer<Q, A, F>(request: Request<Incoming>, handle: impl Fn(Q) -> F + Send) -> Response<Body>
where
    Q: Message + Default + 'static,
    A: Message + 'static,
    F: Future<Output = Result<A>> + Send,
{
    let service = tower::service_fn(move |request: tonic::Request<Q>| {
        let outcome = handle(request.into_inner());
        async { outcome.await.map(tonic::Response::new).map_err(|error| Status::internal(format!("{error:#}"))) }
    });
    Grpc::new(ProstCodec::default()).unary(service, request).await
}
