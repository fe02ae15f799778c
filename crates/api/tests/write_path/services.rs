use std::collections::BTreeSet;

use coracle_api::Reason;
use futures_util::future::join_all;

use super::*;

async fn service(client: &Client, name: &str, spec: &str) -> Result<Arc<Object>> {
    create(
        client,
        &format!("{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{type: NodePort, {spec}}}}}"),
    )
    .await
}

const FIXED: &str = "clusterIP: 10.96.0.10, ports: [{port: 80, nodePort: 30001}]";

#[tokio::test]
async fn services_made_together_share_nothing() {
    let client = start(Outside::default()).await;
    let names: Vec<_> = (0..200).map(|number| format!("s{number}")).collect();
    let services = join_all(names.iter().map(|name| service(&client, name, "ports: [{port: 80}]"))).await;
    let specs: Vec<_> = services.into_iter().map(|service| service.unwrap().to_value()["spec"].take()).collect();
    let values =
        specs.iter().flat_map(|spec| [spec["clusterIP"].to_string(), spec["ports"][0]["nodePort"].to_string()]);
    assert_eq!(values.collect::<BTreeSet<_>>().len(), 400);
}

#[tokio::test]
async fn a_fixed_value_has_one_holder_until_that_goes() {
    let client = start(Outside::default()).await;
    let (first, second) = tokio::join!(service(&client, "a", FIXED), service(&client, "b", FIXED));
    assert!(second.unwrap_err().message.contains("already allocated"));
    assert_eq!(service(&client, "a", FIXED).await.unwrap_err().reason, Reason::AlreadyExists);
    assert!(
        service(&client, "c", "ports: [{port: 80, nodePort: 30001}]")
            .await
            .unwrap_err()
            .message
            .contains("already allocated")
    );

    client.delete(&first.unwrap()).await.unwrap();
    service(&client, "b", FIXED).await.unwrap();
}
