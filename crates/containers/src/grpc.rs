//! One gRPC call, on a connection of its own.

use std::error::Error;

use http::Uri;
use http::uri::PathAndQuery;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::client::Grpc;
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

pub async fn call<Q: Message + 'static, A: Message + Default + 'static>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    origin: Uri,
    method: &'static str,
    request: Request<Q>,
) -> Result<A, Status> {
    let (sender, connection) =
        http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.map_err(unavailable)?;
    let send = tower::service_fn(move |request| {
        let mut sender = sender.clone();
        async move { sender.send_request(request).await.map_err(unavailable) }
    });
    let mut client = Grpc::with_origin(send, origin);
    tokio::select! {
        biased;
        reply = client.unary(request, PathAndQuery::from_static(method), ProstCodec::default()) => Ok(reply?.into_inner()),
        // Its failure reaches the request too.
        never = async { drop(connection.await); std::future::pending().await } => never,
    }
}

pub fn unavailable(cause: impl Error) -> Status {
    Status::unavailable(format!("connection error: {cause}"))
}

/// As Go prints it, which is what people search for.
pub fn describe(status: &Status) -> String {
    let code = if status.code() == Code::Cancelled { "Canceled".into() } else { format!("{:?}", status.code()) };
    format!("rpc error: code = {code} desc = {}", status.message())
}
