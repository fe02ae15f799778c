//! For the controllers that keep one object of a fixed name in every namespace.

use coracle_api::{Reason, Result};
use coracle_model::json::Json;
use coracle_model::{Resource, Text};
use coracle_reconcile::{Context, Queue};
use serde_json::Value;

use crate::writes::is_namespace_closing;

/// The namespaces that are new, or whose object of this resource and name has changed.
pub fn watch_fixture(context: &Context, resource: Resource, name: &'static str) -> Queue<Text> {
    let queue = Queue::default();
    let namespaces = queue.clone();
    context.cache.listen(&[Resource::NAMESPACES, resource], move |_, change| {
        let key = &change.object.key;
        if key.resource == resource && key.name == name {
            namespaces.add(key.namespace.clone());
        } else if key.resource == Resource::NAMESPACES && change.previous.is_none() {
            namespaces.add(key.name.clone());
        }
    });
    queue
}

/// Creates `manifest`, unless the namespace is going or someone else was quicker.
pub async fn create_within(context: &Context, namespace: &str, mut manifest: Value) -> Result<()> {
    manifest.at("metadata").set("namespace", namespace);
    match context.client.create(manifest).await {
        Err(error)
            if is_namespace_closing(&error) || matches!(error.reason, Reason::NotFound | Reason::AlreadyExists) =>
        {
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}
