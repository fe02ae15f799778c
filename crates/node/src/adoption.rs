//! What a twin's node has from its original, in place of what its Instance would give it.

use std::net::Ipv4Addr;

use coracle_model::{Imported, Labels, Object, Text};
use serde::Deserialize;

use crate::heartbeat::Spec;
use crate::network::Subnet;
use crate::pod::Amounts;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Original {
    metadata: Metadata,
    spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub capacity: Amounts,
    pub allocatable: Amounts,
    addresses: Vec<Address>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    r#type: Text,
    address: Text,
}

impl Original {
    /// Nothing for a node that has registered here.
    pub fn of(node: &Object, imported: Option<&Imported>) -> Option<Self> {
        imported?.has(&node.meta.uid).then(|| node.parse())
    }

    pub fn subnet(&self) -> Option<Subnet> {
        let mut internal = self.status.addresses.iter().filter(|it| it.r#type == "InternalIP");
        let address = internal.find_map(|it| it.address.parse::<Ipv4Addr>().ok());
        Subnet::adopted(self.metadata.annotations.get(Imported::POD_RANGE).unwrap_or(&self.spec.pod_cidr), address)
    }
}
