//! Accepts TLS connections, and speaks HTTP/1.1 or HTTP/2 on each.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use coracle_api::Api;
use coracle_model::World;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, RwLock, RwLockWriteGuard};
use tokio_rustls::TlsAcceptor;

use crate::authenticate::user_of_certificate;
use crate::controls::{Controls, Slot};
use crate::{Pki, PkiError, Server, limits};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// As when the process is out of file descriptors.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
/// After this long, a connection is probed or, if it has never had a request, closed.
const SILENCE: Duration = Duration::from_secs(90);
const STREAMS_PER_CONNECTION: u32 = 1000;

/// The way from listeners to a server. It and its connections outlast a reset, which replaces the server.
#[derive(Clone)]
pub struct Gate {
    server: Arc<RwLock<Arc<Server>>>,
    controls: Slot,
    load: limits::Load,
    tls: TlsAcceptor,
    world: World,
}

/// New requests wait while this lives. Those under way go on, and so do watches.
pub struct Pause<'a>(RwLockWriteGuard<'a, Arc<Server>>);

impl Pause<'_> {
    /// Later requests go to `api`.
    pub fn switch_to(&mut self, api: Arc<Api>, pki: &Pki) {
        *self.0 = Arc::new(self.0.successor(api, pki));
    }
}

impl Server {
    /// Serves until the world stops.
    pub fn listen(self, listener: TcpListener, pki: &Pki) -> Result<Gate, PkiError> {
        let gate = Gate {
            controls: self.controls.clone(),
            load: self.load.clone(),
            tls: TlsAcceptor::from(Arc::new(pki.tls()?)),
            world: self.api.world().whole(),
            server: Arc::new(RwLock::new(Arc::new(self))),
        };
        gate.world.spawn(gate.clone().serve(listener));
        Ok(gate)
    }
}

impl Gate {
    /// It never returns.
    pub async fn serve(self, listener: TcpListener) {
        let gate = Arc::new(self);
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(gate.world.spawn(gate.clone().converse(stream))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    gate.world.real_sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                }
            }
        }
    }

    pub async fn pause(&self) -> Pause<'_> {
        Pause(self.server.write().await)
    }

    /// Only the first call counts.
    pub fn attach(&self, controls: Weak<dyn Controls>) {
        let _ = self.controls.set(controls);
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) {
        let Some(_counted) = self.load.connect() else { return };
        let world = self.world.clone();
        let _ = stream.set_nodelay(true);
        // Or a client on a machine that has vanished would count for ever.
        let _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(SILENCE));
        let stream = tokio::select! {
            biased;
            handshake = self.tls.accept(stream) => match handshake {
                Ok(stream) => stream,
                Err(error) => return tracing::info!(%error, "a TLS handshake failed"),
            },
            () = world.real_sleep(HANDSHAKE_TIMEOUT) => return,
        };
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let peer = certificate.and_then(|der| user_of_certificate(der)).map(Arc::new);
        let is_multiplexed = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        let overdue = Arc::new(Notify::new());
        let (hang_up, is_used) = (overdue.clone(), AtomicBool::new(false));
        let (is_used, silence) = (&is_used, world.real_sleep(SILENCE));
        let unused = async {
            silence.await;
            if is_used.load(Relaxed) {
                std::future::pending().await
            }
        };
        let service = service_fn(move |request| {
            is_used.store(true, Relaxed);
            let (gate, peer, hang_up) = (self.clone(), peer.clone(), hang_up.clone());
            // Boxed, because hyper keeps room for the future in every connection.
            Box::pin(async move {
                let server = gate.server.read().await.clone();
                let response = server.handle(peer, request).await;
                Ok::<_, Infallible>(limits::with_deadline(response, &gate.world, &hang_up))
            })
        });
        let mut http = auto::Builder::new(Spawner(world));
        http.http2().max_concurrent_streams(STREAMS_PER_CONNECTION);
        let connection = pin!(http.serve_connection_with_upgrades(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            outcome = in_batches(connection, is_multiplexed) => if let Err(error) = outcome {
                tracing::debug!(%error, "a connection ended badly");
            },
            () = unused => {}
            () = overdue.notified() => tracing::info!("closed a connection that left a large reply unread"),
        }
    }
}

/// A stream that has something to send wakes its connection, which would run next and write just that. If it lets the
/// other tasks go first, one write carries what all its streams have.
fn in_batches<F: Future>(mut connection: Pin<&mut F>, is_multiplexed: bool) -> impl Future<Output = F::Output> {
    let mut has_waited = false;
    poll_fn(move |context| {
        has_waited = is_multiplexed && !has_waited;
        if has_waited {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        connection.as_mut().poll(context)
    })
}

#[derive(Clone)]
struct Spawner(World);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}
