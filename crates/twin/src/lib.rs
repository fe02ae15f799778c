//! Turns a snapshot of any cluster into the objects of a simulated one.
//!
//! Two things keep a twin still. Its objects *rest*: no component looks at one until it, or something that bears on it,
//! changes (see [`Imported`]). And what the snapshot lacks is *stood in* for, so that a controller which does wake finds
//! a whole cluster, and moves only what the change calls for. It is tested on whole clusters, in `cluster`.

mod addresses;
mod copying;
mod definitions;
mod draft;
mod groups;
mod nodes;
mod owners;
mod references;
mod revisions;
mod storage;
mod summary;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use coracle_diagnose::{DumpError, LiveCluster, LiveError, Snapshot, Wanted, read_dumps};
use coracle_model::time::Timestamp;
use coracle_model::views::View;
use coracle_model::{Imported, MalformedObject, Object, Resource};
use draft::Draft;
use serde_json::json;
pub use summary::Summary;

#[derive(Debug, thiserror::Error)]
pub enum TwinError {
    #[error(transparent)]
    Dump(#[from] DumpError),
    #[error("cannot read the cluster of the context {context:?}")]
    Live { context: String, source: Box<LiveError> },
    #[error("{original} has nothing to make a twin of: {cause}")]
    Empty { original: String, cause: String },
    #[error("cannot record what was copied")]
    Record(#[from] MalformedObject),
}

/// The objects that a simulated copy of a cluster starts with. Any number of clusters may start from one.
pub struct Twin {
    /// The moment that it shows.
    pub taken: Timestamp,
    /// The [`Imported`] that tells of the others.
    pub record: Arc<Object>,
    pub objects: Vec<Arc<Object>>,
    pub summary: Summary,
}

impl Twin {
    /// Each path is a dump, a folder of dumps, a `-v=10` log, or `-` for standard input.
    pub fn from_dumps(paths: &[PathBuf]) -> Result<Self, TwinError> {
        Self::of(&read_dumps(paths)?)
    }

    /// Reads a live cluster, with GET alone. Without a `kubeconfig` it takes kubectl's.
    pub async fn from_context(kubeconfig: Option<&Path>, context: &str) -> Result<Self, TwinError> {
        let read = async { LiveCluster::open(kubeconfig, Some(context)).await?.snapshot(Wanted::Copy).await };
        Self::of(&read.await.map_err(|error| TwinError::Live { context: context.into(), source: error.into() })?)
    }

    pub fn of(original: &Snapshot) -> Result<Self, TwinError> {
        let mut draft = Draft::new(original);
        let pod_addresses = copying::copy_all(&mut draft);
        if draft.copy.all().next().is_none() && original.kops_groups.is_empty() {
            let gap = [Resource::NODES, Resource::PODS].into_iter().find_map(|it| original.gap(it, ""));
            let cause = draft.summary.first_fault().or(gap.map(|gap| gap.to_string()));
            let cause = cause.unwrap_or_else(|| "it has no objects".into());
            return Err(TwinError::Empty { original: original.cluster.clone(), cause });
        }
        definitions::complete(&mut draft);
        nodes::stand_in(&mut draft);
        let addresses = addresses::assign(&mut draft, &pod_addresses);
        groups::adopt_nodes(&mut draft);
        let families = owners::families(&draft);
        owners::stand_in(&mut draft, &families);
        revisions::complete(&mut draft, &families);
        storage::complete(&mut draft);
        references::stand_in(&mut draft);

        let mut imported = Imported::default();
        draft.copy.all().for_each(|object| imported.add(object, !draft.restless.contains(&object.key)));
        let owners = draft.copy.all().flat_map(|object| &object.meta.owner_references);
        imported.absent_owners = owners.filter(|it| !imported.has(&it.uid)).map(|it| it.uid.clone()).collect();
        imported.addresses = addresses;
        let mut record = json!(imported);
        record["apiVersion"] = "coracle.dev/internal".into();
        record["kind"] = "Import".into();
        record["metadata"] = json!({"name": Imported::key().name});
        Ok(Self {
            taken: draft.copy.taken,
            record: Arc::new(Object::new(Imported::RESOURCE, &record)?),
            objects: draft.copy.all().cloned().collect(),
            summary: draft.summary,
        })
    }
}
