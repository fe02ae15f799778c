//! Brings back the system's namespaces, and the `kubernetes` Service and its endpoints when they are deleted.

use coracle_api::bootstrap;
use coracle_model::Resource;
use coracle_reconcile::{Context, Next, Queue};

pub fn keep(context: &Context) {
    let (queue, client) = (Queue::default(), context.client.clone());
    let lost = queue.clone();
    let kept = [Resource::NAMESPACES, Resource::SERVICES, Resource::ENDPOINTS, Resource::ENDPOINT_SLICES];
    context.cache.listen(&kept, move |_, change| {
        // The other namespaces cannot be deleted.
        if change.deleted && matches!(change.object.name().as_str(), "kube-node-lease" | "kubernetes") {
            lost.add(());
        }
    });
    context.run("system objects", queue, move |()| {
        let client = client.clone();
        async move { bootstrap::ensure(&client).await.map(|()| Next::OnChange) }
    });
}
