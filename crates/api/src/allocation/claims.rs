//! The objects that record who holds an address or a node port. Creating one is the compare-and-swap.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::json::Json;
use coracle_model::{Key, Object, Resource, time};
use coracle_store::{Write, WriteError};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::Api;

const ADDRESSES: Resource = Resource::new("ipaddresses.networking.k8s.io");
/// Stored, but not served.
const PORTS: Resource = Resource::new("nodeports.coracle.dev");
/// A claim that its Service does not use after this long was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Address(Ipv4Addr),
    Port(i64),
}

impl Claim {
    pub fn ports_of(spec: &Value) -> impl Iterator<Item = i64> {
        let ports = spec["ports"].items().iter().map(|port| &port["nodePort"]);
        ports.chain([&spec["healthCheckNodePort"]]).map(Json::int).filter(|&port| port != 0)
    }

    fn all_of(service: Option<&Object>) -> BTreeSet<Self> {
        let spec = service.map(|service| service.to_value().remove("spec")).unwrap_or_default();
        let addresses = spec["clusterIPs"].items().iter().filter_map(|ip| ip.text().parse().ok());
        addresses.map(Self::Address).chain(Self::ports_of(&spec).map(Self::Port)).collect()
    }

    fn key(self) -> Key {
        match self {
            Self::Address(address) => ADDRESSES.key("", address.to_string()),
            Self::Port(port) => PORTS.key("", port.to_string()),
        }
    }
}

fn holder(record: &Object) -> Key {
    let parent = &record.to_value()["spec"]["parentRef"];
    Resource::SERVICES.key(parent["namespace"].text(), parent["name"].text())
}

impl Api {
    pub(super) fn is_free(&self, claim: Claim, owner: &Key) -> bool {
        self.store.get(&claim.key()).is_none_or(|record| holder(&record) == *owner || self.is_abandoned(claim, &record))
    }

    fn is_abandoned(&self, claim: Claim, record: &Object) -> bool {
        record.meta.creation_timestamp.is_some_and(|made| time::between(made, self.world.now()) > ABANDONED_AFTER)
            && !Claim::all_of(self.store.get(&holder(record)).as_deref()).contains(&claim)
    }

    /// Writes a Service, having claimed what it gains. Afterwards it releases what the stored Service does not use.
    pub(crate) async fn write_service(&self, write: Write) -> Result<Arc<Object>, WriteError> {
        let (key, wanted) = match &write {
            Write::Create(object) | Write::Update { object, .. } => (object.key.clone(), Claim::all_of(Some(object))),
            Write::Delete { last, .. } => (last.key.clone(), BTreeSet::new()),
        };
        let held = Claim::all_of(self.store.get(&key).as_deref());
        let claimed = join_all(wanted.difference(&held).map(|&claim| self.claim(claim, &key))).await;
        let outcome = match claimed.into_iter().collect() {
            Ok(()) => self.store.write(write).await,
            Err(error) => Err(error),
        };
        let used = Claim::all_of(self.store.get(&key).as_deref());
        join_all(wanted.union(&held).filter(|claim| !used.contains(claim)).map(|&claim| self.release(claim, &key)))
            .await;
        outcome
    }

    async fn claim(&self, claim: Claim, owner: &Key) -> Result<(), WriteError> {
        let key = claim.key();
        let (api_version, kind) = if key.resource == ADDRESSES {
            ("networking.k8s.io/v1", "IPAddress")
        } else {
            ("coracle.dev/internal", "NodePort")
        };
        let record = json!({
            "apiVersion": api_version, "kind": kind,
            "metadata": {
                "name": key.name, "uid": self.chance.lock().uid(), "creationTimestamp": time::format(self.world.now()),
                "labels": {"ipaddress.kubernetes.io/ip-family": "IPv4", "ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io"},
            },
            "spec": {"parentRef": {"resource": "services", "namespace": owner.namespace, "name": owner.name}},
        });
        let object = Object::new(key.resource, &record).map_err(|error| WriteError::Disk(error.to_string()))?;
        let write = match self.store.get(&key) {
            None => Write::Create(object),
            Some(old) if self.is_free(claim, owner) => Write::Update { object, expected: old.revision },
            Some(_) => return Err(WriteError::Conflict),
        };
        self.store
            .write(write)
            .await
            .map(drop)
            .map_err(|error| if error == WriteError::Exists { WriteError::Conflict } else { error })
    }

    async fn release(&self, claim: Claim, owner: &Key) {
        if let Some(record) = self.store.get(&claim.key()).filter(|record| holder(record) == *owner) {
            // One that stays behind counts as abandoned in the end.
            let _ = self.store.write(Write::Delete { last: Object::clone(&record), expected: record.revision }).await;
        }
    }
}
