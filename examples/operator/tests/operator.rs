//! Each test has a cluster of its own, so they run side by side.

use std::time::Duration;

use coracle::Cluster;
use example_operator::{Website, WebsiteSpec};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::runtime::wait::await_condition;
use kube::{Api, CustomResourceExt, ResourceExt};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A cluster of two nodes with the operator, and a Website that is ready.
async fn serve_blog() -> Result<Cluster> {
    let cluster = Cluster::builder().nodes(2).apply(serde_json::to_string(&Website::crd())?).start().await?;
    tokio::spawn(example_operator::run(cluster.client()));
    let blog = Website::new("blog", WebsiteSpec { image: "nginx:1.27".into(), replicas: 2 });
    Api::default_namespaced(cluster.client()).create(&Default::default(), &blog).await?;
    until_ready(&cluster, 2).await?;
    Ok(cluster)
}

/// A wait that fails says what the cluster is stuck on.
async fn until_ready(cluster: &Cluster, count: i32) -> Result {
    let has_count = |site: Option<&Website>| site.and_then(|it| it.status.as_ref()).is_some_and(|it| it.ready == count);
    let wait = await_condition(Api::default_namespaced(cluster.client()), "blog", has_count);
    match tokio::time::timeout(Duration::from_secs(60), wait).await {
        Ok(outcome) => Ok(outcome.map(drop)?),
        Err(_) => panic!("blog never had {count} ready pods. {}", cluster.why().await?),
    }
}

#[tokio::test]
async fn the_status_follows_an_outage() -> Result {
    let cluster = serve_blog().await?;
    let nodes = Api::<Node>::all(cluster.client()).list(&Default::default()).await?;
    for node in &nodes {
        cluster.partition(&node.name_any()).await?;
    }
    cluster.advance(Duration::from_secs(120)).await?;
    until_ready(&cluster, 0).await?;

    for node in &nodes {
        cluster.heal(&node.name_any()).await?;
    }
    cluster.advance(Duration::from_secs(60)).await?;
    until_ready(&cluster, 2).await
}

#[tokio::test]
async fn deleting_a_website_removes_its_pods() -> Result {
    let cluster = serve_blog().await?;
    Api::<Website>::default_namespaced(cluster.client()).delete("blog", &Default::default()).await?;
    cluster.advance(Duration::from_secs(60)).await?;
    assert_eq!(Api::<Pod>::default_namespaced(cluster.client()).list(&Default::default()).await?.items.len(), 0);
    Ok(())
}
