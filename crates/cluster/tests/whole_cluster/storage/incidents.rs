//! Storage failures from real clusters' test runs.

use super::*;

#[tokio::test]
async fn a_local_volumes_pod_runs_on_its_node_once_that_has_room() {
    let site = Site::new(&[]).await;
    let node = site.node(1);
    let affinity = format!(
        "{{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}]}}}}"
    );
    let spec = format!(
        "{{storageClassName: local, accessModes: [ReadWriteOnce], capacity: {{storage: 2Gi}}, local: {{path: /link}}, nodeAffinity: {affinity}}}"
    );
    let volume = format!("{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: folder}}, spec: {spec}}}");
    let class = storage(
        "StorageClass",
        "local",
        "",
        "provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer",
    );
    let pinned = |name: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{nodeName: {node}, containers: [{{name: main, image: app}}]}}}}"
        )
    };
    let fillers = site.0.api().cache().pods_on(&node).len()..110;
    site.create(&fillers.map(|number| pinned(&format!("filler-{number}"))).collect::<Vec<_>>()).await;
    site.create(&[pinned("prepare"), class, volume, claim("data", "storageClassName: local"), pod("user", "data", "")])
        .await;
    site.assert_told("prepare", "OutOfpods", "used: 110, capacity: 110");
    site.assert_told(
        "user",
        "FailedScheduling",
        "1 Too many pods, 2 node(s) didn't find available persistent volumes to bind",
    );

    site.delete(Resource::PODS, "filler-109").await;
    assert!(site.pod("user").ready && site.pod("user").node_name == node);
    assert_eq!(site.get(CLAIMS, "data").to_value()["spec"]["volumeName"], "folder");
}

#[tokio::test]
async fn a_driver_that_does_not_register_is_named_with_its_node_and_serves_once_it_does() {
    let (name, drivers) = ("hostpath.csi.k8s.io", Resource::CSI_DRIVERS);
    let driver = storage("CSIDriver", name, "coracle.dev/simulate: 'true', coracle.dev/withheld-from: '*'", "spec: {}");
    let class = storage("StorageClass", "csi", "", &format!("provisioner: {name}"));
    let site = Site::new(&[driver, class, claim("data", "storageClassName: csi"), pod("user", "data", "")]).await;
    let node = site.pod("user").node_name.clone();
    site.assert_told("user", "FailedAttachVolume", &format!("CSINode {node} does not contain driver {name}"));

    let annotations = json!({"coracle.dev/simulate": "true", "coracle.dev/registration-delay": "5m"});
    site.edit(drivers, name, |driver| driver.at("metadata").set("annotations", annotations.clone())).await;
    site.advance(3 * MINUTE).await;
    assert!(!site.pod("user").ready);
    site.advance(3 * MINUTE + 10 * SECOND).await;
    assert!(site.pod("user").ready);
}

#[tokio::test]
async fn each_operation_on_a_disk_of_the_default_class_is_counted_once() {
    let site = Site::new(&[]).await;
    let report = || {
        let mut report = String::new();
        prometheus_client::encoding::text::encode(&mut report, &site.0.api().metrics()).unwrap();
        report
    };
    for round in 1..=2 {
        site.create(&[claim("data", ""), pod("user", "data", "")]).await;
        assert!(site.pod("user").ready);
        assert!(report().contains(r#"pv_collector_bound_pv_count{storage_class="standard"} 1"#));
        site.delete(Resource::PODS, "user").await;
        site.delete(CLAIMS, "data").await;
        assert!(site.all(VOLUMES).is_empty() && !report().contains("pv_collector_bound_pv_count{"));
        for operation in ["provision", "attach", "mount", "detach", "delete"] {
            let labels = format!(
                r#"operation_name="volume_{operation}",status="success",volume_plugin="kubernetes.io/csi:disk.coracle.dev""#
            );
            let line = format!("storage_operation_duration_seconds_count{{migrated=\"false\",{labels}}} {round}\n");
            assert!(report().contains(&line), "{line}");
        }
    }
}
