//! Publishes the pods that each Service selects, as EndpointSlices and as Endpoints.
//!
//! A pass costs what changed: it rewrites the slices of the pods that did, and Endpoints are bounded in size. Only a
//! change of the Service, or of a slice by someone else, has it look at all the Service's pods.

mod backend;
mod directory;
mod mirror;
mod packing;
mod service;
mod slice;
mod slice_writer;
mod subsets;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::{Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::{Typed, View};
use coracle_model::{Key, Labels, Resource, Text};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use directory::{Directory, Errand};
use packing::{Policy, Wanted};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use service::Service;
use slice::Slice;
use slice_writer::{Annotations, Heading, SliceWriter, TRIGGER_TIME};
use subsets::Endpoints;

use crate::namespace::create_within;
use crate::pods::rest_after;

const MANAGER_LABEL: (&str, &str) = ("endpoints.kubernetes.io/managed-by", "endpoint-controller");
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";
const POLICY: Policy = Policy { capacity: 100, keeps_placeholder: true };

/// The revisions of a Service and of its slices.
type Imprint = BTreeSet<u64>;

struct Controller {
    context: Context,
    directory: Arc<Mutex<Directory>>,
    slices: SliceWriter,
    /// What the last pass over each Service left, if it succeeded.
    imprints: Mutex<FxHashMap<Key, Imprint>>,
    slice_events: Recorder,
    events: Recorder,
}

pub fn start(context: &Context) {
    let queue = Queue::default();
    let services = queue.clone();
    // An edit of Endpoints stands until the next pass. One that outlived its Service is found at the start.
    context.cache.listen(&[Endpoints::RESOURCE], move |_, change| {
        let endpoints = &change.object;
        if change.deleted || (change.previous.is_none() && endpoints.meta.labels.contains(MANAGER_LABEL.0)) {
            services.add(Resource::SERVICES.key(endpoints.namespace().clone(), endpoints.name().clone()));
        }
    });
    let controller = Arc::new(Controller {
        context: context.clone(),
        directory: Directory::watch(context, &queue),
        slices: SliceWriter::watch(context, &queue, "endpointslice-controller.k8s.io"),
        imprints: Mutex::default(),
        slice_events: context.recorder("endpoint-slice-controller"),
        events: context.recorder("endpoint-controller"),
    });
    context.run("endpoints", queue, move |key| controller.clone().reconcile(key));
    mirror::start(context);
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Context { cache, client, world } = &self.context;
        let (imprint, slices) = (self.imprints.lock().remove(&key), self.slices.of(&key));
        let is_in_step = |service: &Typed<Service>| {
            imprint == Some(slices.iter().map(|it| it.object.revision).chain([service.object.revision]).collect())
        };
        let errand = self.directory.lock().errand(&key, is_in_step);
        let Some(errand) = errand else {
            // The slices of a Service are left to the garbage collector. If it only loses its selector, all stays.
            if let Some(endpoints) = cache.get::<Endpoints>(&key.namespace, &key.name)
                && cache.object(&key).is_none()
            {
                unless_gone(client.delete(&endpoints.object).await)?;
            }
            return Ok(Next::OnChange);
        };
        let sliced = self.write_slices(&errand, slices).await.map(|mut imprint| {
            imprint.insert(errand.service.object.revision);
            self.imprints.lock().insert(key, imprint);
        });
        let listed = self.write_endpoints(&errand).await;
        rest_after(world, errand.foremost.len()).await;
        sliced.and(listed).map(|()| Next::OnChange)
    }

    async fn write_slices(&self, errand: &Errand, slices: Vec<Typed<Slice>>) -> Result<Imprint> {
        let (service, mut wanted) = (&errand.service, Wanted::default());
        let warn = |cause: String| {
            let message = format!("Error updating Endpoint Slices for Service {}: {cause}", service.key());
            self.slice_events.warning(&service.object, "FailedToUpdateEndpointSlices", message);
        };
        for pod in &errand.pods {
            let node = self.context.cache.object(&Resource::NODES.key("", pod.node_name.clone()));
            if node.is_none() && !service.publishes_unready() {
                warn(format!(
                    "skipping Pod {} for Service {}: Node {} Not Found",
                    pod.name,
                    service.key(),
                    pod.node_name
                ));
                continue;
            }
            let zone =
                node.and_then(|node| node.meta.labels.get(Labels::ZONE).filter(|zone| !zone.is_empty()).cloned());
            wanted.add(service.ports_of(pod), service.endpoint_of(pod, zone));
        }
        let annotations = Annotations::TriggeredAt(errand.trigger);
        let heading = Heading { owner: &service.object, labels: service.labels(), annotations };
        let written = self.slices.write(heading, slices, wanted, errand.scope.as_ref(), POLICY).await;
        written.inspect_err(|error| warn(error.to_string()))
    }

    async fn write_endpoints(&self, errand: &Errand) -> Result<()> {
        let (service, key) = (&errand.service, errand.service.key());
        let (subsets, is_truncated) = subsets::of_pods(service, &errand.foremost);
        let inherited = service.labels();
        let own = (Text::from(MANAGER_LABEL.0), Text::from(MANAGER_LABEL.1));
        let labels: Labels = inherited.iter().map(|(key, value)| (key.clone(), value.clone())).chain([own]).collect();
        let fill = |endpoints: &mut Value| {
            endpoints.set("subsets", json!(subsets));
            endpoints.at("metadata").set("labels", json!(labels));
            let annotations = endpoints.at("metadata").at("annotations");
            annotations.set(TRIGGER_TIME, errand.trigger.as_ref().map(Timestamp::to_string));
            annotations.set(OVER_CAPACITY, is_truncated.then_some("truncated"));
        };
        let Some(known) = self.context.cache.get::<Endpoints>(&key.namespace, &key.name) else {
            let mut endpoints = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": key.name}});
            fill(&mut endpoints);
            return create_within(&self.context, &key.namespace, endpoints).await.inspect_err(|error| {
                let message = format!("Failed to create endpoint for service {key}: {error}");
                self.events.warning(&service.object, "FailedToCreateEndpoint", message);
            });
        };
        let was_truncated = known.metadata.annotations.contains_key(OVER_CAPACITY);
        if known.subsets == subsets && known.meta().labels == labels && was_truncated == is_truncated {
            return Ok(());
        }
        unless_gone(self.context.client.edit(&known.object, fill).await).inspect_err(|error| {
            let message = format!("Failed to update endpoint {key}: {error}");
            self.events.warning(&known.object, "FailedToUpdateEndpoint", message);
        })
    }
}
