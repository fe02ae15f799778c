//! Provisions, attaches, grows and deletes the driver's volumes. It looks at all of them several times a second.

use std::{fs, path::Path, time::Duration};

use anyhow::Result;
use coracle_model::json::Json;
use http::Method;
use serde_json::{Value, json};

use super::{DATA, NAME, TOPOLOGY_KEY};
use crate::client::{Client, Connection, JSON};

const VOLUMES: &str = "/api/v1/persistentvolumes";
const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";
const PAUSE: Duration = Duration::from_millis(300);

pub async fn run() -> Result<()> {
    let client = Client::in_pod()?;
    loop {
        if let Err(error) = async { Api(client.connect().await?).look().await }.await {
            eprintln!("{error:#}");
        }
        tokio::time::sleep(PAUSE).await;
    }
}

struct Api(Connection);

impl Api {
    async fn look(&mut self) -> Result<()> {
        let volumes = self.get(VOLUMES).await?;
        let claims = self.get("/api/v1/persistentvolumeclaims").await?;
        let is_ours = |it: &&Value| annotation(it, "volume.kubernetes.io/storage-provisioner") == NAME;
        for claim in claims["items"].items().iter().filter(is_ours) {
            let name = format!("pvc-{}", claim["metadata"]["uid"].text());
            match volumes["items"].items().iter().find(|it| it["metadata"]["name"] == name) {
                None => self.provision(claim, &name).await?,
                Some(volume) if volume["spec"]["capacity"] != claim["spec"]["resources"]["requests"] => {
                    self.grow(claim, &name).await?
                }
                Some(_) => {}
            }
        }
        let attachments = self.get(ATTACHMENTS).await?;
        for it in attachments["items"].items().iter().filter(|it| it["spec"]["attacher"] == NAME) {
            if !it["status"]["attached"].is_true() {
                let metadata = json!({"attached": it["spec"]["source"]["persistentVolumeName"]});
                let path = format!("{ATTACHMENTS}/{}/status", it["metadata"]["name"].text());
                self.patch(&path, json!({"status": {"attached": true, "attachmentMetadata": metadata}})).await?;
            }
        }
        let is_due = |it: &&Value| it["spec"]["csi"]["driver"] == NAME && it["status"]["phase"] == "Released";
        for name in volumes["items"].items().iter().filter(is_due).map(|it| it["metadata"]["name"].text()) {
            self.0.call(Method::DELETE, &format!("{VOLUMES}/{name}"), JSON, Default::default()).await?;
            fs::remove_dir_all(Path::new(DATA).join(name))?;
        }
        Ok(())
    }

    /// As the real sidecar, it needs the chosen node to have the driver.
    async fn provision(&mut self, claim: &Value, name: &str) -> Result<()> {
        let (node, spec) = (annotation(claim, "volume.kubernetes.io/selected-node"), &claim["spec"]);
        let listing = self.get(&format!("/apis/storage.k8s.io/v1/csinodes/{node}")).await?;
        if listing["spec"]["drivers"].items().iter().all(|driver| driver["name"] != NAME) {
            return Ok(());
        }
        let class =
            self.get(&format!("/apis/storage.k8s.io/v1/storageclasses/{}", spec["storageClassName"].text())).await?;
        fs::create_dir_all(Path::new(DATA).join(name))?;
        let [claim_name, namespace, uid] = ["name", "namespace", "uid"].map(|field| &claim["metadata"][field]);
        let term = json!({"matchExpressions": [{"key": TOPOLOGY_KEY, "operator": "In", "values": [node]}]});
        let volume = json!({
            "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": NAME}},
            "spec": {
                "accessModes": spec["accessModes"], "volumeMode": spec["volumeMode"], "storageClassName": spec["storageClassName"],
                "capacity": spec["resources"]["requests"], "persistentVolumeReclaimPolicy": "Delete",
                "claimRef": {"name": claim_name, "namespace": namespace, "uid": uid},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
                "csi": {
                    "driver": NAME, "volumeHandle": name, "volumeAttributes": class["parameters"],
                    "nodeStageSecretRef": {"name": "key", "namespace": namespace},
                },
            },
        });
        self.0.post(VOLUMES, volume.to_string()).await.map(drop)
    }

    async fn grow(&mut self, claim: &Value, volume: &str) -> Result<()> {
        let size = &claim["spec"]["resources"]["requests"];
        self.patch(&format!("{VOLUMES}/{volume}"), json!({"spec": {"capacity": size}})).await?;
        let [namespace, name] = ["namespace", "name"].map(|field| claim["metadata"][field].text());
        let status = json!({"conditions": [{"type": "Resizing", "status": "True"}], "allocatedResources": size, "allocatedResourceStatuses": {"storage": "NodeResizePending"}});
        self.patch(
            &format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}/status"),
            json!({"status": status}),
        )
        .await
    }

    async fn get(&mut self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.0.get(path).await?)?)
    }

    async fn patch(&mut self, path: &str, patch: Value) -> Result<()> {
        self.0.call(Method::PATCH, path, "application/merge-patch+json", patch.to_string().into()).await.map(drop)
    }
}

fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"]["annotations"][key].text()
}
