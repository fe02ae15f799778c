//! What kOps knows of a cluster: its groups from a state store or a printed report, and their machines from AWS.

mod aws;
mod manifest;
mod printout;
mod store;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use aws::AutoScaling;
use coracle_model::json::Json;
pub use manifest::Manifest;
pub use printout::Printout;
use store::Store;

use crate::{GapCause, Snapshot};

pub const API_GROUP: &str = "kops.k8s.io";
/// What the API's name resolves to until a control-plane node has published its address.
pub const PLACEHOLDERS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(203, 0, 113, 123)), IpAddr::V6(Ipv6Addr::new(0xfd00, 0xdead, 0xadd, 0, 0, 0, 0, 0))];

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum KopsError {
    #[error("the state store {0:?} is not supported: give an s3://, gs:// or file:// address")]
    Scheme(String),
    #[error("cannot find credentials for AWS")]
    Credentials(#[source] Cause),
    #[error("cannot read the state store {store}: {message}")]
    Store { store: String, message: String },
    #[error("the state store {store} has no cluster {cluster:?}")]
    NoCluster { store: String, cluster: String },
    #[error("{file} in the state store is malformed: {message}")]
    Malformed { file: String, message: String },
    #[error("cannot list the Auto Scaling groups in {region}")]
    AutoScaling { region: String, source: Cause },
}

/// A cluster as its state store describes it.
pub struct KopsCluster {
    name: String,
    manifests: Vec<Manifest>,
    cloud: Result<AutoScaling, GapCause>,
}

impl KopsCluster {
    /// Reads the store, once.
    pub async fn load(store: &str, name: &str) -> Result<Self, KopsError> {
        let store = Store::open(store).await?;
        let spec = &store.cluster(name).await?["spec"];
        let provider = &spec["cloudProvider"];
        let provider = provider.members().next().map_or(provider.text(), |(name, _)| name);
        let region = spec["subnets"].items().iter().find_map(|subnet| aws::region_of(subnet["zone"].text()));
        let cloud = match (provider, region) {
            ("aws", Some(region)) => Ok(AutoScaling::new(region).await),
            ("aws", None) => Err(GapCause::Refused("no subnet of the cluster names its zone".to_owned())),
            _ => Err(GapCause::Refused(format!("only AWS is asked for its machines, and the cloud is {provider:?}"))),
        };
        Ok(Self { name: name.to_owned(), manifests: store.groups(name).await?, cloud })
    }

    /// Gives the snapshot this cluster's groups, with the machines that they have now. If the cloud cannot be asked,
    /// it still gets the groups.
    pub async fn describe(&self, snapshot: &mut Snapshot) -> Result<(), KopsError> {
        snapshot.cluster.clone_from(&self.name);
        snapshot.kops_groups = self.manifests.iter().map(Manifest::to_stored_group).collect();
        match &self.cloud {
            Err(cause) => snapshot.cloud_gap = Some(cause.clone()),
            Ok(cloud) => {
                let scaling_groups = cloud.groups_of(&self.name).await?;
                let groups = snapshot.kops_groups.iter_mut().zip(&self.manifests);
                for (group, _) in groups.filter(|(_, manifest)| manifest.has_scaling_group()) {
                    aws::fill(group, &self.name, &scaling_groups);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn a_store_in_a_folder_gives_groups_and_another_cloud_is_a_gap() {
        let folder = tempfile::Builder::new().prefix("state store").tempdir().unwrap();
        let groups = folder.path().join("shop.example.com/instancegroup");
        fs::create_dir_all(&groups).unwrap();
        fs::write(groups.with_file_name("config"), "spec: {cloudProvider: gce}").unwrap();
        fs::write(groups.join("a"), "metadata: {name: a}\nspec: {role: Master, zones: [z]}").unwrap();
        let store = format!("file://{}/", folder.path().display());

        let mut snapshot = Snapshot::new("context", Default::default());
        KopsCluster::load(&store, "shop.example.com").await.unwrap().describe(&mut snapshot).await.unwrap();
        let table = crate::validate(&snapshot).to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        for part in ["cluster shop.example.com", "a ControlPlane 1 1 z", "Machine only AWS is asked"] {
            assert!(table.contains(part), "{table}");
        }

        assert!(matches!(KopsCluster::load(&store, "other").await, Err(KopsError::NoCluster { .. })));
        assert!(matches!(KopsCluster::load("vault://a", "other").await, Err(KopsError::Scheme(_))));
        fs::write(groups.join("b"), "metadata: {name: b}\nspec: {minSize: many}").unwrap();
        let error = KopsCluster::load(&store, "shop.example.com").await.err().unwrap().to_string();
        assert!(error.starts_with("shop.example.com/instancegroup/b in the state store is malformed"), "{error}");
    }
}
