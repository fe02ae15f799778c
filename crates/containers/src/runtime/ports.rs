//! Connections to a pod's ports: from inside it for `port-forward`, and from its node for the proxy.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use coracle_api::nodes::{Pending, Ports, Reader, Writer};
use coracle_api::{ApiError, Reason, Result};
use tokio::net::TcpStream;

use super::pod::{Ground, Pod};

struct PodPorts(Arc<Ground>);

/// Nothing unless the pod has its network.
pub fn of(pod: &Pod) -> Option<Arc<dyn Ports>> {
    let ground = pod.ground.get().filter(|_| !pod.ending.is_cancelled())?;
    Some(Arc::new(PodPorts(ground.clone())))
}

impl Ports for PodPorts {
    fn dial_inside(&self, port: u16) -> Pending<(Reader, Writer)> {
        let namespace = self.0.namespace.clone();
        Box::pin(async move {
            let mut connection = namespace.connect((Ipv4Addr::LOCALHOST, port).into()).await;
            if connection.is_err() {
                connection = namespace.connect((Ipv6Addr::LOCALHOST, port).into()).await.or(connection);
            }
            halves(connection, &format!("failed to connect to localhost:{port} inside the pod"))
        })
    }

    fn dial_address(&self, port: u16) -> Pending<(Reader, Writer)> {
        let (node, address) = (self.0.site.namespace.clone(), SocketAddr::from((self.0.address, port)));
        Box::pin(async move { halves(node.connect(address).await, &format!("dial tcp {address}: connect")) })
    }
}

fn halves(connection: io::Result<TcpStream>, step: &str) -> Result<(Reader, Writer)> {
    let failure = |error: io::Error| ApiError::new(Reason::ServiceUnavailable, format!("{step}: {}", error.kind()));
    let stream = connection.map_err(failure)?;
    let _ = stream.set_nodelay(true);
    let (reader, writer) = stream.into_split();
    Ok((Box::pin(reader), Box::pin(writer)))
}
