//! Empties a namespace that is being deleted, says what remains, and then lets it go.

mod fixtures;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::kind::Subresource;
use coracle_api::{ApiError, DeleteOptions, Propagation, Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::PodState;
use coracle_model::{Object, Resource, Text, conditions};
use coracle_reconcile::{Context, Next, Queue};
pub use fixtures::{create_within, watch_fixture};
use serde_json::{Value, json};

use crate::writes::write_all;

/// In a namespace's `spec.finalizers` until it is empty.
const FINALIZER: &str = "kubernetes";

pub fn start(context: &Context) {
    let queue = Queue::default();
    let namespaces = queue.clone();
    context.cache.listen(&[], move |cache, change| {
        let object = &change.object;
        let name = if object.key.resource == Resource::NAMESPACES { object.name() } else { object.namespace() };
        let is_news = change.deleted || change.previous.as_ref().is_none_or(|before| before.meta != object.meta);
        let is_going =
            || cache.object(&Resource::NAMESPACES.key("", name.clone())).is_none_or(|it| it.meta.is_terminating());
        if is_news && !name.is_empty() && is_going() {
            namespaces.add(name.clone());
        }
    });
    context.let_copies_rest(&queue, |name| Some(Resource::NAMESPACES.key("", name.clone())));
    let shared = context.clone();
    context.run("namespace", queue, move |name| reconcile(shared.clone(), name));
}

async fn reconcile(context: Context, name: Text) -> Result<Next> {
    let namespace = context.cache.object(&Resource::NAMESPACES.key("", name.clone()));
    if namespace.as_ref().is_some_and(|namespace| !namespace.meta.is_terminating()) {
        return Ok(Next::OnChange);
    }
    // A create that was admitted just before the deletion can outlive its namespace, so one that is gone is swept too.
    let remains = sweep(&context, &name).await;
    let now = context.world.now();
    if let Some(namespace) = namespace {
        let report = |namespace: &mut Value| {
            for condition in remains.conditions(&name, now) {
                conditions::set(namespace.at("status"), condition, now);
            }
        };
        unless_gone(context.client.edit_status(&namespace, report).await)?;
        if remains.objects.is_empty() {
            unless_gone(
                context.client.edit_subresource(&namespace, Some(Subresource::Finalize), lift_finalizer).await,
            )?;
        }
    }
    let next = remains.pods_due().filter(|due| now < *due);
    remains.failures.into_iter().next().map_or(Ok(next.into()), Err)
}

fn lift_finalizer(namespace: &mut Value) {
    if let Some(Value::Array(finalizers)) = namespace.at("spec").get_mut("finalizers") {
        finalizers.retain(|name| name != FINALIZER);
    }
}

/// Pods go first, so that none runs on without the policies and secrets that it relies on.
async fn sweep(context: &Context, namespace: &str) -> Remains {
    let Context { cache, client, .. } = context;
    let catalog = client.api().catalog();
    let deletable = catalog.all().iter().filter(|kind| kind.namespaced && kind.verbs.contains(&"delete"));
    let others: BTreeSet<_> = deletable.map(|kind| kind.resource).filter(|&it| it != Resource::PODS).collect();
    let options = DeleteOptions { propagation_policy: Some(Propagation::Background), ..DeleteOptions::default() };
    let mut remains = Remains::default();
    for stage in [BTreeSet::from([Resource::PODS]), others] {
        for &resource in &stage {
            let objects = cache.objects(resource, namespace);
            let unmarked = objects.iter().filter(|object| !object.meta.is_terminating());
            let outcome = write_all(unmarked.map(|object| client.delete_with(object, options.clone()))).await;
            remains.failures.extend(outcome.err());
        }
        remains.objects.extend(stage.iter().flat_map(|&resource| cache.objects(resource, namespace)));
        if !remains.objects.is_empty() {
            break;
        }
    }
    remains
}

#[derive(Default)]
struct Remains {
    objects: Vec<Arc<Object>>,
    /// At most one for each resource.
    failures: Vec<ApiError>,
}

impl Remains {
    /// When the last grace period ends, if pods remain and no finalizer explains that.
    fn pods_due(&self) -> Option<Timestamp> {
        let is_free_pod = |it: &Arc<Object>| it.key.resource == Resource::PODS && it.meta.finalizers.is_empty();
        let running = self.objects.iter().filter(|pod| !pod.view::<PodState>().phase.is_finished());
        self.objects.iter().all(is_free_pod).then(|| running.filter_map(|pod| pod.meta.deletion_timestamp).max())?
    }

    fn conditions(&self, namespace: &str, now: Timestamp) -> [Value; 5] {
        let mut failures: Vec<_> = self.failures.iter().map(ApiError::to_string).collect();
        if self.pods_due().is_some_and(|due| due <= now) {
            failures
                .push(format!("unexpected items still remain in namespace: {namespace} for gvr: /v1, Resource=pods"));
        }
        // Upstream begins to count what remains once the pods have gone.
        let counted = self.objects.iter().filter(|object| object.key.resource != Resource::PODS);
        let failures = (!failures.is_empty()).then(|| {
            format!("Failed to delete all resource types, {} remaining: {}", failures.len(), failures.join(", "))
        });
        let resources = tally(counted.clone().map(|object| object.key.resource), |resource, count| {
            format!("{}.{} has {count} resource instances", resource.plural(), resource.group())
        });
        let finalizers = tally(counted.flat_map(|object| &object.meta.finalizers), |name, count| {
            format!("{name} in {count} resource instances")
        });
        [
            condition(
                "NamespaceDeletionDiscoveryFailure",
                ("ResourcesDiscovered", "All resources successfully discovered"),
                None,
            ),
            condition(
                "NamespaceDeletionGroupVersionParsingFailure",
                ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
                None,
            ),
            condition(
                "NamespaceDeletionContentFailure",
                ("ContentDeleted", "All content successfully deleted, may be waiting on finalization"),
                failures.map(|message| ("ContentDeletionFailed", message)),
            ),
            condition(
                "NamespaceContentRemaining",
                ("ContentRemoved", "All content successfully removed"),
                resources.map(|list| ("SomeResourcesRemain", format!("Some resources are remaining: {list}"))),
            ),
            condition(
                "NamespaceFinalizersRemaining",
                ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
                finalizers.map(|list| {
                    ("SomeFinalizersRemain", format!("Some content in the namespace has finalizers remaining: {list}"))
                }),
            ),
        ]
    }
}

/// Describes each distinct item with its count, or gives `None` where there are no items.
fn tally<T: Ord>(items: impl Iterator<Item = T>, describe: impl Fn(T, usize) -> String) -> Option<String> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let parts: Vec<_> = counts.into_iter().map(|(item, count)| describe(item, count)).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// `fine` and `trouble` are each a reason and a message.
fn condition(name: &str, fine: (&str, &str), trouble: Option<(&str, String)>) -> Value {
    match trouble {
        Some((reason, message)) => json!({"type": name, "status": "True", "reason": reason, "message": message}),
        None => json!({"type": name, "status": "False", "reason": fine.0, "message": fine.1}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::{Trial, workload};

    #[tokio::test]
    async fn a_namespace_goes_with_all_that_it_holds_once_finalizers_allow() {
        let trial = Trial::new().await;
        let namespace = trial.create("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}").await;
        trial
            .create(&workload("Deployment", "replicas: 3").replace("{name: web}", "{name: web, namespace: shop}"))
            .await;
        let held = "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: shop, finalizers: [a.b/c]}}";
        let held = trial.create(held).await;
        trial.delete(&namespace).await;

        let status = &trial.status(&namespace);
        let message = |name| conditions::find(status, name).unwrap()["message"].text();
        assert_eq!(
            message("NamespaceContentRemaining"),
            "Some resources are remaining: configmaps. has 1 resource instances"
        );
        assert!(message("NamespaceFinalizersRemaining").ends_with("remaining: a.b/c in 1 resource instances"));

        trial.edit(&held, json!({"metadata": {"finalizers": null}})).await;
        assert!(!trial.exists(&namespace));
        for kind in trial.client.api().catalog().all() {
            assert!(trial.cache.objects(kind.resource, "shop").is_empty(), "{} remain", kind.resource);
        }
    }

    #[tokio::test]
    async fn nothing_else_goes_while_a_pod_remains() {
        let trial = Trial::new().await;
        let namespace = trial.create("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}").await;
        let secret = trial.create("{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: shop}}").await;
        let pod = trial.create_pod("name: slow, namespace: shop", "nodeName: a").await;
        trial.delete(&namespace).await;
        let failure =
            || conditions::find(&trial.status(&namespace), "NamespaceDeletionContentFailure").unwrap().clone();
        assert_eq!(failure()["status"], "False");
        trial.advance(30).await;
        assert_eq!(failure()["reason"], "ContentDeletionFailed");
        assert!(trial.exists(&secret));
        trial.remove(&pod).await;
        assert!(!trial.exists(&secret) && !trial.exists(&namespace));
    }
}
