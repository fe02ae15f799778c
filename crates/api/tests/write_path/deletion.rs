use coracle_api::{DeleteOptions, Propagation, Reason};
use coracle_model::json::Json;
use coracle_model::{Resource, time};

use super::*;

#[tokio::test]
async fn the_last_finalizer_takes_the_object_with_it() {
    let client = start(Outside::default()).await;
    let map = config_map(&client, "name: a").await.unwrap();
    let options = DeleteOptions { propagation_policy: Some(Propagation::Foreground), ..DeleteOptions::default() };
    let marked = client.delete_with(&map, options).await.unwrap();
    assert!(!marked.gone && marked.object.meta.has_finalizer("foregroundDeletion"));

    let add = client.edit(&map, |map| map.at("metadata").push_to("finalizers", "example.com/late")).await;
    assert_eq!(add.unwrap_err().reason, Reason::Invalid);
    client.edit(&map, |map| drop(map.at("metadata").remove("finalizers"))).await.unwrap();
    assert!(client.api().cache().object(&map.key).is_none());
}

#[tokio::test]
async fn a_grace_period_only_ever_shrinks() {
    let client = start(Outside::default()).await;
    let (pod, start) = (pod(&client, "web", "one").await, client.api().world().now());
    for (asked, left, gone) in [(None, 30, false), (Some(60), 30, false), (Some(5), 5, false), (Some(0), 0, true)] {
        let options = DeleteOptions { grace_period_seconds: asked, ..DeleteOptions::default() };
        let deleted = client.delete_with(&pod, options).await.unwrap();
        assert_eq!(
            (deleted.object.meta.deletion_timestamp, deleted.gone),
            (Some(time::after_seconds(start, left)), gone)
        );
    }
}

#[tokio::test]
async fn a_namespace_on_its_way_out_takes_nothing_new() {
    let client = start(Outside::default()).await;
    let namespace = create(&client, "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}").await.unwrap();
    assert!(!client.delete(&namespace).await.unwrap().gone);
    assert!(config_map(&client, "name: a, namespace: shop").await.unwrap_err().has_cause("NamespaceTerminating"));

    let default = client.api().cache().object(&Resource::NAMESPACES.key("", "default")).unwrap();
    assert_eq!(client.delete(&default).await.err().unwrap().reason, Reason::Forbidden);
}
