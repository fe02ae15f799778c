//! Finds and writes the slices that one controller manages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::{Client, Result};
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::{Typed, View};
use coracle_model::{Key, Labels, Object, Resource, Text};
use coracle_reconcile::{Context, Queue, together};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::packing::{Draft, Policy, Wanted, pack};
use super::slice::Slice;
use crate::writes::{is_namespace_closing, write_all};

/// When the change that led to the last write happened. Proxies measure their delay by it.
pub const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";
const MANAGER_LABEL: &str = "endpointslice.kubernetes.io/managed-by";

/// The metadata of all the slices of one Service.
pub struct Heading<'a> {
    /// The Service, or its Endpoints.
    pub owner: &'a Object,
    pub labels: Labels,
    pub annotations: Annotations,
}

pub enum Annotations {
    /// Only [`TRIGGER_TIME`] is set, and only on the slices that are written anyway.
    TriggeredAt(Option<Timestamp>),
    Exactly(BTreeMap<Text, Text>),
}

/// By the Service that their label names, and then by name.
type Shelves = FxHashMap<Key, BTreeMap<Text, Arc<Object>>>;

pub struct SliceWriter {
    client: Client,
    manager: &'static str,
    shelves: Arc<Mutex<Shelves>>,
}

impl SliceWriter {
    /// Queues the key of a Service when one of its slices changes.
    pub fn watch(context: &Context, queue: &Queue, manager: &'static str) -> Self {
        let shelves = Arc::new(Mutex::new(Shelves::default()));
        let (shared, queue) = (shelves.clone(), queue.clone());
        let service_of = move |slice: &Arc<Object>| {
            let labels = &slice.meta.labels;
            let name =
                labels.get(Labels::SERVICE_NAME).filter(|_| labels.get(MANAGER_LABEL).is_some_and(|it| it == manager));
            Some(Resource::SERVICES.key(slice.namespace().clone(), name?.clone()))
        };
        context.cache.listen(&[Slice::RESOURCE], move |_, change| {
            let (slice, mut shelves) = (&change.object, shared.lock());
            if let Some(service) = change.previous.as_ref().and_then(service_of)
                && let Some(shelf) = shelves.get_mut(&service)
            {
                shelf.remove(slice.name());
                if shelf.is_empty() {
                    shelves.remove(&service);
                }
                queue.add(service);
            }
            if let Some(service) = change.current().filter(|slice| !slice.meta.is_terminating()).and_then(service_of) {
                shelves.entry(service.clone()).or_default().insert(slice.name().clone(), slice.clone());
                queue.add(service);
            }
        });
        Self { client: context.client.clone(), manager, shelves }
    }

    pub fn of(&self, service: &Key) -> Vec<Typed<Slice>> {
        let shelf = self.shelves.lock().get(service).cloned();
        shelf.into_iter().flat_map(BTreeMap::into_values).map(Typed::new).collect()
    }

    pub async fn delete(&self, slices: &[Typed<Slice>]) -> Result<()> {
        write_all(slices.iter().map(|slice| self.client.delete(&slice.object))).await
    }

    /// Makes `slices` hold what is wanted (see [`pack`]), and returns the revisions of those that there are then.
    pub async fn write(
        &self,
        mut heading: Heading<'_>,
        slices: Vec<Typed<Slice>>,
        wanted: Wanted,
        scope: Option<&FxHashSet<Text>>,
        policy: Policy,
    ) -> Result<BTreeSet<u64>> {
        let owner = heading.owner;
        let inherited = heading.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        heading.labels =
            inherited.chain([(Labels::SERVICE_NAME, owner.name().as_str()), (MANAGER_LABEL, self.manager)]).collect();
        let is_owned = |slice: &Typed<Slice>| slice.meta().owner_references.iter().any(|it| it.uid == owner.meta.uid);
        let (owned, strays): (Vec<_>, Vec<_>) = slices.into_iter().partition(is_owned);
        let mut packing = pack(owned, wanted, scope, policy, |slice| heading.fits(slice));
        if owner.meta.is_terminating() {
            // The garbage collector may be deleting them, or setting them free.
            packing.write.retain(|draft| draft.slice.is_some());
        } else {
            packing.delete.extend(strays);
        }

        let mut revisions = BTreeSet::from_iter(packing.keep.iter().map(|slice| slice.object.revision));
        for outcome in together(packing.write.iter().map(|draft| self.write_one(&heading, draft))).await {
            match outcome {
                Err(error) if is_namespace_closing(&error) => {}
                outcome => drop(revisions.insert(outcome?.revision)),
            }
        }
        self.delete(&packing.delete).await.map(|()| revisions)
    }

    async fn write_one(&self, heading: &Heading<'_>, draft: &Draft) -> Result<Arc<Object>> {
        let fill = |slice: &mut Value| {
            slice.set("ports", json!(draft.shape.ports));
            slice.set("endpoints", json!(draft.endpoints));
            heading.apply(slice.at("metadata"));
        };
        if let Some(slice) = &draft.slice {
            return self.client.edit(&slice.object, fill).await;
        }
        let owner = heading.owner;
        let mut slice = json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": draft.shape.address_type,
            "metadata": {
                "generateName": format!("{}-", owner.name()), "namespace": owner.namespace(),
                "ownerReferences": [owner.as_controller()],
            },
        });
        fill(&mut slice);
        self.client.create(slice).await
    }
}

impl Heading<'_> {
    fn fits(&self, slice: &Typed<Slice>) -> bool {
        slice.meta().labels == self.labels
            && !matches!(&self.annotations, Annotations::Exactly(wanted) if *wanted != slice.metadata.annotations)
    }

    fn apply(&self, metadata: &mut Value) {
        metadata.set("labels", json!(self.labels));
        match &self.annotations {
            Annotations::TriggeredAt(time) => {
                metadata.at("annotations").set(TRIGGER_TIME, time.map(|it| it.to_string()))
            }
            Annotations::Exactly(annotations) => metadata.set("annotations", json!(annotations)),
        }
    }
}
