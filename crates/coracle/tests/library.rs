//! The library, as another crate sees it.

use std::net::TcpStream;
use std::time::Duration;

use coracle::Cluster;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kube::{Api, ResourceExt};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const MINUTE: Duration = Duration::from_secs(60);
const GIANT: &str = "
apiVersion: v1
kind: Pod
metadata: {name: giant}
spec: {containers: [{name: main, image: giant, resources: {requests: {cpu: 900}}}]}
";

async fn nodes(cluster: &Cluster) -> Result<Vec<String>> {
    Ok(Api::<Node>::all(cluster.client()).list(&Default::default()).await?.iter().map(Node::name_any).collect())
}

#[tokio::test]
async fn a_pod_gets_a_node() -> Result {
    let cluster = Cluster::start().await?;
    let web = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: nginx}]}}";
    cluster.apply(web).await?;
    cluster.advance(Duration::from_secs(5)).await?;

    let pod = Api::<Pod>::default_namespaced(cluster.client()).get("web").await?;
    assert_eq!(pod.status.unwrap().phase.unwrap(), "Running", "{}", cluster.why().await?);
    Ok(())
}

#[tokio::test]
async fn a_drop_closes_the_port_and_removes_the_files_while_a_watch_is_open() -> Result {
    let cluster = Cluster::start().await?;
    assert_eq!(nodes(&cluster).await?.len(), 3);
    let (kubeconfig, url, client) = (cluster.kubeconfig().to_owned(), cluster.config().cluster_url, cluster.client());
    let pods = Api::<Pod>::all(client.clone());
    let _watch = pods.watch(&Default::default(), "0").await?;
    assert!(kubeconfig.is_file());

    drop(cluster);
    assert!(!kubeconfig.parent().unwrap().exists());
    assert!(TcpStream::connect(url.authority().unwrap().as_str()).is_err());
    assert!(client.apiserver_version().await.is_err());
    Ok(())
}

#[test]
fn it_outlives_the_runtime_that_started_it_and_is_dropped_outside_any() -> Result {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    let cluster = runtime()?.block_on(Cluster::builder().nodes(1).start())?;
    assert_eq!(runtime()?.block_on(nodes(&cluster))?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn clusters_share_nothing_and_a_bare_one_has_no_nodes() -> Result {
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";
    let (bare, whole) =
        tokio::try_join!(Cluster::builder().api_server_only().apply(settings).start(), Cluster::start())?;
    assert_eq!(nodes(&bare).await?.len(), 0);
    let has_settings =
        async |it: &Cluster| Api::<ConfigMap>::default_namespaced(it.client()).get("settings").await.is_ok();
    assert!(has_settings(&bare).await && !has_settings(&whole).await);
    Ok(())
}

#[tokio::test]
async fn a_mistake_is_told_with_its_place() -> Result {
    let refusal = Cluster::builder().apply(GIANT.replace("image:", "imag:")).start().await.unwrap_err();
    assert_eq!(format!("{refusal:?}"), "(manifests):5: Pod giant: spec.containers[0].imag: unknown field");
    let refusal = Cluster::builder().apply_path("absent.yaml").start().await.unwrap_err();
    assert!(refusal.to_string().starts_with("cannot read absent.yaml"), "{refusal}");
    let refusal = Cluster::start().await?.kill("absent").await.unwrap_err();
    assert!(refusal.to_string().starts_with("there is no node \"absent\""), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn local_nodes_are_refused() {
    let group =
        "{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: real}, spec: {provider: local}}";
    let refusal = Cluster::builder().apply(group).start().await.unwrap_err();
    assert!(refusal.to_string().starts_with("local nodes cannot run"), "{refusal}");
}

#[tokio::test]
async fn a_killed_node_is_replaced_and_a_stuck_pod_is_explained() -> Result {
    let cluster = Cluster::builder().nodes(1).start().await?;
    let before = nodes(&cluster).await?;
    cluster.kill(&before[0]).await?;
    cluster.advance(20 * MINUTE).await?;
    let after = nodes(&cluster).await?;
    assert!(after.len() == 1 && after != before, "{before:?} became {after:?}");
    assert!(cluster.why().await?.is_healthy());

    cluster.apply(GIANT).await?;
    cluster.advance(MINUTE).await?;
    assert_eq!(cluster.why().await?.reasons(), ["RequestTooLarge"]);
    Ok(())
}

#[tokio::test]
async fn a_reset_returns_to_a_point_and_the_cluster_goes_on() -> Result {
    let cluster = Cluster::start().await?;
    let pods = Api::<Pod>::default_namespaced(cluster.client());
    for _ in 0..2 {
        cluster.apply(GIANT).await?;
        cluster.save("stuck").await?;
        cluster.reset("up").await?;
        assert!(pods.get_opt("giant").await?.is_none());
    }
    cluster.reset("stuck").await?;
    assert!(pods.get_opt("giant").await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_twin_has_the_nodes_of_its_dump_also_after_a_reset() -> Result {
    let cluster = Cluster::builder().twin_of("../../scenarios/examples/twin-dump.yaml").start().await?;
    cluster.kill("ip-10-1-0-11").await?;
    cluster.advance(20 * MINUTE).await?;
    assert!(!nodes(&cluster).await?.contains(&"ip-10-1-0-11".to_owned()));
    cluster.reset("up").await?;
    cluster.advance(20 * MINUTE).await?;
    assert_eq!(nodes(&cluster).await?, ["ip-10-1-0-11", "ip-10-1-0-12"]);
    Ok(())
}
