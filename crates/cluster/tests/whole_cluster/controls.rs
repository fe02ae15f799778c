//! Advances and resets of a live cluster, seen from inside its process.

use std::sync::Arc;

use coracle_api::Reason;
use coracle_cluster::{LiveCluster, Settings, Storage};
use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{NodeState, PodState};
use serde_json::json;
use tempfile::TempDir;

use crate::{MINUTE, shop};

async fn start(settings: &Settings) -> (LiveCluster, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (LiveCluster::start(folder.path(), Storage::Memory, None, "test", settings).await.unwrap(), folder)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_reset_frees_all_that_came_before_and_refuses_its_writes() {
    let (live, _folder) = start(&shop()).await;
    live.advance(MINUTE).await.unwrap();
    live.save("open").await.unwrap();
    live.reset("up").await.unwrap();
    live.advance(MINUTE).await.unwrap();
    let earlier = live.client();
    live.reset("open").await.unwrap();

    let late = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "late"}});
    assert_eq!(earlier.create(late.clone()).await.unwrap_err().reason, Reason::ServiceUnavailable);
    live.client().create(late).await.unwrap();
    let api = Arc::downgrade(earlier.api());
    drop(earlier);
    assert_eq!(api.strong_count(), 0);
    assert_eq!(live.client().api().cache().list::<PodState>("default").iter().filter(|pod| pod.ready).count(), 4);
    live.stop().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn resets_in_the_midst_of_work_leave_nothing_of_it() {
    let (live, _folder) = start(&Settings::default()).await;
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let spec = json!({"replicas": 50, "selector": {"matchLabels": labels}, "template": template});
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
    for delay in 0..5 {
        live.client().create(web.clone()).await.unwrap();
        live.client().api().world().sleep(MINUTE / 2000 * delay).await;
        live.reset("default").await.unwrap();
        live.advance(MINUTE).await.unwrap();
        let snapshot = live.client().api().snapshot();
        let mentions_web = |object: &&Arc<coracle_model::Object>| object.name().starts_with("web");
        assert_eq!(snapshot.objects.iter().find(mentions_web).map(|it| &it.key), None);
    }
    live.stop().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_advance_leaves_leases_fresh_and_spares_the_nodes_of_others() {
    let (live, _folder) = start(&Settings::default()).await;
    let client = live.client();
    let (api, status) = (client.api(), json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    client
        .create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}, "status": status}))
        .await
        .unwrap();
    let (revision, started) = (api.revision(), api.world().now());
    live.advance(60 * MINUTE).await.unwrap();

    assert_eq!(api.cache().list::<NodeState>("").iter().filter(|node| node.is_ready()).count(), 4);
    assert!(api.revision() - revision < 360, "Leases were written for each beat");
    let leases = api.cache().objects(Resource::LEASES, "kube-node-lease");
    let renewals =
        leases.iter().map(|lease| lease.to_value()["spec"]["renewTime"].text().parse::<Timestamp>().unwrap());
    assert_eq!(renewals.filter(|&renewed| time::between(started, renewed) > 60 * MINUTE - MINUTE / 4).count(), 3);
    live.stop().await;
}
