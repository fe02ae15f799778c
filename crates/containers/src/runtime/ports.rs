//! Connections to a pod's ports, from inside its network namespace.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use coracle_api::nodes::{Pending, Ports, Reader, Writer};
use coracle_api::{ApiError, Reason};

use super::pod::{Ground, Pod};

struct PodPorts(Arc<Ground>);

/// Nothing unless the pod has its network.
pub fn of(pod: &Pod) -> Option<Arc<dyn Ports>> {
    let ground = pod.ground.get().filter(|_| !pod.ending.is_cancelled())?;
    Some(Arc::new(PodPorts(ground.clone())))
}

impl Ports for PodPorts {
    fn dial(&self, port: u16) -> Pending<(Reader, Writer)> {
        let ground = self.0.clone();
        Box::pin(async move {
            let mut connection = ground.namespace.connect((Ipv4Addr::LOCALHOST, port).into()).await;
            // The proxy comes this way too, and its servers may listen on the pod's address alone.
            for address in [IpAddr::from(Ipv6Addr::LOCALHOST), ground.address.into()] {
                if connection.is_err() {
                    connection = ground.namespace.connect((address, port).into()).await.or(connection);
                }
            }
            let stream = connection.map_err(|error| {
                let message = format!("failed to connect to localhost:{port} inside the pod: {}", error.kind());
                ApiError::new(Reason::ServiceUnavailable, message)
            })?;
            let _ = stream.set_nodelay(true);
            let (reader, writer) = stream.into_split();
            Ok((Box::pin(reader) as Reader, Box::pin(writer) as Writer))
        })
    }
}
