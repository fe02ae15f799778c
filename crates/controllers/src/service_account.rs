//! Keeps a service account named `default` in every namespace.

use coracle_api::Result;
use coracle_model::{Resource, Text};
use coracle_reconcile::{Context, Next};
use serde_json::json;

use crate::namespace::{self, create_within};

const NAME: &str = "default";

pub fn start(context: &Context) {
    let shared = context.clone();
    let queue = namespace::watch_fixture(context, Resource::SERVICE_ACCOUNTS, NAME);
    context.run("service account", queue, move |namespace| reconcile(shared.clone(), namespace));
}

async fn reconcile(context: Context, namespace: Text) -> Result<Next> {
    if context.cache.object(&Resource::SERVICE_ACCOUNTS.key(namespace.clone(), NAME)).is_none() {
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": NAME}});
        create_within(&context, &namespace, account).await?;
    }
    Ok(Next::OnChange)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::Trial;

    #[tokio::test]
    async fn a_namespace_gets_its_account_and_gets_it_back() {
        let trial = Trial::new().await;
        trial.create("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}").await;
        let account = || trial.cache.object(&Resource::SERVICE_ACCOUNTS.key("shop", NAME)).unwrap();
        let first = account();
        trial.delete(&first).await;
        assert_ne!(account().meta.uid, first.meta.uid);
    }
}
