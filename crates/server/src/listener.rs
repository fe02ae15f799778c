//! Accepts TLS connections, and speaks HTTP/1.1 or HTTP/2 on each.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::World;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::authenticate::user_of_certificate;
use crate::{Pki, PkiError, Server};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// As when the process is out of file descriptors.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const STREAMS_PER_CONNECTION: u32 = 1000;

/// A way for further listeners to reach a server.
#[derive(Clone)]
pub struct Gate {
    server: Arc<Server>,
    tls: TlsAcceptor,
}

impl Gate {
    /// It never returns.
    pub async fn serve(self, listener: TcpListener) {
        let world = self.server.api.world();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(world.spawn(self.server.clone().converse(self.tls.clone(), stream))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    world.sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                }
            }
        }
    }
}

impl Server {
    /// Serves until the world stops.
    pub fn listen(self, listener: TcpListener, pki: &Pki) -> Result<Gate, PkiError> {
        let gate = Gate { tls: TlsAcceptor::from(Arc::new(pki.tls()?)), server: Arc::new(self) };
        gate.server.api.world().spawn(gate.clone().serve(listener));
        Ok(gate)
    }

    async fn converse(self: Arc<Self>, tls: TlsAcceptor, stream: TcpStream) {
        let world = self.api.world().clone();
        let _ = stream.set_nodelay(true);
        let stream = tokio::select! {
            biased;
            handshake = tls.accept(stream) => match handshake {
                Ok(stream) => stream,
                Err(error) => return tracing::info!(%error, "a TLS handshake failed"),
            },
            () = world.sleep(HANDSHAKE_TIMEOUT) => return,
        };
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let peer = certificate.and_then(|der| user_of_certificate(der)).map(Arc::new);
        let service = service_fn(move |request| {
            let (server, peer) = (self.clone(), peer.clone());
            // Boxed, because hyper keeps room for the future in every connection.
            Box::pin(async move { Ok::<_, Infallible>(server.handle(peer, request).await) })
        });
        let mut http = auto::Builder::new(Spawner(world));
        http.http2().max_concurrent_streams(STREAMS_PER_CONNECTION);
        if let Err(error) = http.serve_connection_with_upgrades(TokioIo::new(stream), service).await {
            tracing::debug!(%error, "a connection ended badly");
        }
    }
}

#[derive(Clone)]
struct Spawner(World);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}
