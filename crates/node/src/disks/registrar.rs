//! Keeps the CSINode of each of coracle's nodes, and its entries for the simulated drivers that have registered there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Object, Text};
use coracle_reconcile::Next;
use coracle_scheduler::storage::{CSI_NODES, Driver, STANDARD_DRIVER, SimulatedDriver, ZONE};
use serde_json::{Value, json};

use super::{Disks, is_simulated};

/// It tells the simulated entries from those that someone else has added.
const NODE_ID_PREFIX: &str = "coracle:";
const DELAY: &str = "coracle.dev/registration-delay";
const WITHHELD_FROM: &str = "coracle.dev/withheld-from";

impl Disks {
    pub(super) async fn register(&self, node: &Arc<Object>) -> Result<Next> {
        let is_local = node.view::<NodeState>().is_local();
        if !SimulatedDriver::run_on(&node.meta.labels) && !is_local {
            return Ok(Next::OnChange);
        }
        let (mut limits, next) = self.registered_on(node);
        limits.retain(|name, _| !is_local || name == STANDARD_DRIVER.name);
        let entry = |(name, limit): (&Text, &Option<usize>)| {
            let mut entry =
                json!({"name": name, "nodeID": format!("{NODE_ID_PREFIX}{}", node.name()), "topologyKeys": [ZONE]});
            entry.set("allocatable", limit.map(|count| json!({"count": count})));
            entry
        };
        let wanted: Vec<_> = limits.iter().map(entry).collect();
        let update = |manifest: &mut Value| {
            let present = manifest["spec"]["drivers"].items();
            let stays = |it: &&Value| !it["nodeID"].text().starts_with(NODE_ID_PREFIX) || wanted.contains(it);
            // An entry cannot change, so an outdated one leaves in this write and comes back in the next.
            let added = wanted.iter().filter(|new| present.iter().all(|old| old["name"] != new["name"]));
            let all: Vec<_> = present.iter().filter(stays).chain(added).cloned().collect();
            manifest.at("spec").set("drivers", all);
        };
        match self.context.cache.object(&CSI_NODES.key("", node.name().clone())) {
            Some(existing) if existing.to_value()["spec"]["drivers"].items() == wanted => {}
            Some(existing) => drop(self.context.client.edit(&existing, update).await?),
            None => {
                let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.meta.uid});
                let (metadata, spec) =
                    (json!({"name": node.name(), "ownerReferences": [owner]}), json!({"drivers": wanted}));
                let manifest =
                    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": spec});
                self.context.client.create(manifest).await?;
            }
        }
        Ok(next.into())
    }

    /// Each driver with its attach limit, and when the next one registers.
    fn registered_on(&self, node: &Object) -> (BTreeMap<Text, Option<usize>>, Option<Timestamp>) {
        let mut limits: BTreeMap<_, _> =
            SimulatedDriver::all().map(|it| (it.name.into(), Some(it.attach_limit))).collect();
        let mut later = Vec::new();
        for driver in self.context.cache.list::<Driver>("") {
            let built_in: Option<Option<usize>> = limits.remove(driver.name());
            if built_in.is_none() && !is_simulated(&driver) {
                continue;
            }
            match registration(&driver, node) {
                Ok(Some((due, _))) if self.context.world.now() < due => later.push(due),
                Ok(Some((_, limit))) => drop(limits.insert(driver.name().clone(), limit.or(built_in.flatten()))),
                Ok(None) => {}
                Err(problem) => self.events.warning(&driver.object, "InvalidAnnotation", problem),
            }
        }
        (limits, later.into_iter().min())
    }
}

/// When the driver registers on the node, if ever, and the attach limit that it is given.
fn registration(
    driver: &Typed<Driver>,
    node: &Object,
) -> std::result::Result<Option<(Timestamp, Option<usize>)>, String> {
    let setting = |key| driver.metadata.annotations.get(key);
    let delay = setting(DELAY).map_or(Ok(Duration::ZERO), |text| time::parse_duration(text));
    let delay = delay.map_err(|error| format!("{DELAY}: {error}"))?;
    let limit = driver.attach_limit()?;
    let names_node = |names: &Text| names.split(',').map(str::trim).any(|name| name == "*" || name == node.name());
    let since = driver.meta().creation_timestamp.max(node.meta.creation_timestamp).unwrap_or_default();
    Ok((!setting(WITHHELD_FROM).is_some_and(names_node)).then(|| (time::after(since, delay), limit)))
}
