//! `healthCheckNodePort`: each node says whether it has endpoints of a Service, in kube-proxy's words.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::{Key, World};
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, RwLock};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::services::Catalog;
use super::topology::Topology;

/// For each port. Each connection takes a file descriptor.
const MOST_AT_ONCE: usize = 16;
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);

/// The listeners, by node and address.
#[derive(Default)]
pub struct HealthChecks(Mutex<BTreeMap<(String, SocketAddrV4), DropGuard>>);

struct Check {
    catalog: Arc<RwLock<Catalog>>,
    node: String,
    port: u16,
}

impl HealthChecks {
    /// Opens and closes listeners as the Services and nodes now require. It blocks.
    pub fn update(&self, topology: &Topology, world: &World) {
        let mut open = self.0.lock();
        let ports = Vec::from_iter(topology.catalog.read().all().filter_map(|(_, service)| service.health_port));
        let mut earlier = std::mem::take(&mut *open);
        for (node, address, namespace) in topology.node_places() {
            for &port in &ports {
                let place = (node.clone(), SocketAddrV4::new(address, port));
                let listen = || -> io::Result<DropGuard> {
                    let listener = namespace.enter(|| std::net::TcpListener::bind(place.1))?;
                    listener.set_nonblocking(true)?;
                    let check = Arc::new(Check { catalog: topology.catalog.clone(), node: node.clone(), port });
                    let serving = check.serve(TcpListener::from_std(listener)?, world.clone());
                    let closing = CancellationToken::new();
                    let serving = closing.clone().run_until_cancelled_owned(serving);
                    world.spawn(async { _ = serving.await });
                    Ok(closing.drop_guard())
                };
                match earlier.remove(&place).map_or_else(listen, Ok) {
                    Ok(listener) => drop(open.insert(place, listener)),
                    // A pod on the node's network has the port. The Service works all the same.
                    Err(error) => tracing::warn!(node, port, %error, "cannot open a healthCheckNodePort"),
                }
            }
        }
    }
}

impl Check {
    async fn serve(self: Arc<Self>, listener: TcpListener, world: World) {
        let places = Arc::new(Semaphore::new(MOST_AT_ONCE));
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((client, _)) = listener.accept().await else {
                // Out of file descriptors, for now.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let check = self.clone();
            world.spawn(async move {
                let answer = service_fn(|_| std::future::ready(Ok::<_, Infallible>(check.answer())));
                let exchange = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(client), answer);
                // A client that has gone needs no answer.
                drop((timeout(CLIENT_PATIENCE, exchange).await, place));
            });
        }
    }

    fn answer(&self) -> Response<String> {
        let catalog = self.catalog.read();
        let found = catalog.all().find(|(_, service)| service.health_port == Some(self.port));
        let count = found.map_or(0, |(_, service)| service.ready_count_on(&self.node));
        let service = found.map(|(Key { namespace, name, .. }, _)| json!({"namespace": namespace, "name": name}));
        let body = json!({"service": service, "localEndpoints": count, "serviceProxyHealthy": true});
        let mut response = Response::new(body.to_string());
        *response.status_mut() = if count == 0 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response.headers_mut().insert("x-load-balancing-endpoint-weight", count.into());
        response
    }
}
