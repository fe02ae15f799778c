//! Publishes the cluster's certificate authority in every namespace, where pods mount it beside their tokens.

use coracle_api::{Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::{Resource, Text};
use coracle_reconcile::{Context, Next};
use serde_json::{Value, json};

use crate::namespace::{self, create_within};

const NAME: &str = "kube-root-ca.crt";
const DESCRIPTION: &str = "The authority that signs the API server's certificate, for clients inside the cluster.";

pub fn start(context: &Context, pem: &str) {
    let (shared, pem) = (context.clone(), Text::from(pem));
    let queue = namespace::watch_fixture(context, Resource::CONFIG_MAPS, NAME);
    context.run("root CA", queue, move |namespace| reconcile(shared.clone(), namespace, pem.clone()));
}

async fn reconcile(context: Context, namespace: Text, pem: Text) -> Result<Next> {
    let fill = |map: &mut Value| {
        map.set("data", json!({"ca.crt": pem}));
        map.at("metadata").at("annotations").set_default("kubernetes.io/description", DESCRIPTION);
    };
    if let Some(map) = context.cache.object(&Resource::CONFIG_MAPS.key(namespace.clone(), NAME)) {
        unless_gone(context.client.edit(&map, fill).await)?;
    } else {
        let mut map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}});
        fill(&mut map);
        create_within(&context, &namespace, map).await?;
    }
    Ok(Next::OnChange)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::Trial;

    #[tokio::test]
    async fn the_certificate_is_restored_after_a_change_or_a_deletion() {
        let trial = Trial::new().await;
        start(&trial, "PEM");
        trial.world.settle().await;
        let map = trial.object(Resource::CONFIG_MAPS, NAME);
        trial.edit(&map, json!({"data": {"ca.crt": "other", "more": "x"}})).await;
        assert_eq!(trial.current(&map).to_value()["data"], json!({"ca.crt": "PEM"}));
        trial.delete(&map).await;
        assert_eq!(trial.current(&map).to_value()["data"], json!({"ca.crt": "PEM"}));
    }
}
