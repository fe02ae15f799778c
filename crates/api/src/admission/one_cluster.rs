//! There is at most one Cluster, so that it is clear which settings apply.

use coracle_cache::Cache;
use coracle_model::Resource;
use coracle_model::json::Json;
use serde_json::Value;

use super::forbid;
use crate::{Request, Result};

/// One of the same name is left to be refused as existing already.
pub fn refuse_another(cache: &Cache, request: &Request, cluster: &Value) -> Result<()> {
    match cache.objects(Resource::CLUSTERS, "").iter().find(|other| other.name() != cluster["metadata"]["name"].text())
    {
        Some(other) => {
            Err(forbid(request, cluster, format!("there may be only one Cluster: change {:?} instead", other.name())))
        }
        None => Ok(()),
    }
}
