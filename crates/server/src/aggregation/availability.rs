//! Keeps the Available condition of each APIService that another server serves.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::Result;
use coracle_api::outbound::CallError;
use coracle_model::json::Json;
use coracle_model::views::Typed;
use coracle_model::{Key, Resource, Text, conditions, time};
use coracle_reconcile::{Context, Next, Queue};
use rustc_hash::FxHashMap;
use serde_json::json;

use super::{Aggregator, ApiService};

/// A server can come or go with no object changing.
const RECHECK_HEALTHY: Duration = Duration::from_secs(30);
const RECHECK_FAILING: Duration = Duration::from_secs(2);

pub fn start(context: &Context, aggregator: Arc<Aggregator>) {
    let (queue, backing) = (Queue::default(), [Resource::ENDPOINTS, Resource::ENDPOINT_SLICES]);
    let (changed, mut namespaces) = (queue.clone(), FxHashMap::<Key, Text>::default());
    let resources = [&[Resource::API_SERVICES, Resource::SERVICES, Resource::PODS], &backing[..]].concat();
    context.cache.listen(&resources, move |_, change| {
        let key = &change.object.key;
        if key.resource != Resource::API_SERVICES {
            namespaces
                .iter()
                .filter(|(_, it)| **it == key.namespace)
                .for_each(|(service, _)| changed.add(service.clone()));
        } else if let Some(backend) = change
            .current()
            .and_then(|it| Some(it.view::<ApiService>().spec.server.service.as_ref()?.namespace.clone()))
        {
            namespaces.insert(key.clone(), backend);
            changed.add(key.clone());
        } else {
            namespaces.remove(key);
            changed.add(key.clone());
        }
    });
    let worker = context.clone();
    context.run("apiservice-availability", queue, move |key| check(worker.clone(), aggregator.clone(), key));
}

async fn check(context: Context, aggregator: Arc<Aggregator>, key: Key) -> Result<Next> {
    let Some(service) = context.cache.object(&key).map(Typed::<ApiService>::new).filter(|it| it.is_remote()) else {
        aggregator.discovered.lock().remove(&key.name);
        return Ok(Next::OnChange);
    };
    let outcome = aggregator.discover(&service).await;
    let backend = service.spec.server.service.as_ref().map(|it| format!("service/{} in {:?}", it.name, it.namespace));
    let backend = backend.unwrap_or_default();
    let (available, reason, message) = match &outcome {
        Ok(_) => (true, "Passed", "all checks passed".to_owned()),
        // Charts wait for this condition, as they do for their simulated pods.
        Err(cause @ CallError::Simulated(_)) => (true, "Simulated", cause.to_string()),
        Err(CallError::NoService(_)) => (false, "ServiceNotFound", format!("{backend} is not present")),
        Err(CallError::NoPort { port, .. }) => {
            (false, "ServicePortError", format!("{backend} is not listening on port {port}"))
        }
        Err(CallError::NoEndpoints { has_slices: false, .. }) => {
            (false, "EndpointsNotFound", format!("cannot find endpointslices for {backend}"))
        }
        Err(CallError::NoEndpoints { .. }) => {
            (false, "MissingEndpoints", format!("endpointslices for {backend} have no addresses"))
        }
        Err(cause @ CallError::Failed(_)) => (false, "FailedDiscoveryCheck", cause.to_string()),
    };
    aggregator.discovered.lock().insert(key.name, outcome);
    let condition = json!({"type": "Available", "status": if available { "True" } else { "False" }, "reason": reason, "message": message});
    let now = context.world.now();
    // Servers that disagreed would answer each other's writes for ever.
    if context.client.api().etcd().is_none_or(|etcd| etcd.leads()) {
        let record = |service: &mut serde_json::Value| conditions::set(service.at("status"), condition.clone(), now);
        context.client.edit_status(&service.object, record).await?;
    }
    Ok(Next::At(time::after(now, if available { RECHECK_HEALTHY } else { RECHECK_FAILING })))
}
