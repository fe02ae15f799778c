//! Applies the user's manifests on the server's side, so that a field which is taken out of one goes.

use coracle_api::{Client, Mutation, Result, bootstrap};
use coracle_model::Resource;
use coracle_model::json::Json;
use serde_json::{Value, json};

use crate::{Manifest, ManifestError};

/// Kinds that others cannot be created without. They go first, wherever they are written.
const PREREQUISITES: [&str; 4] = ["CustomResourceDefinition", "Namespace", "PriorityClass", "ServiceAccount"];

pub fn in_order(manifests: &[Manifest]) -> Vec<&Manifest> {
    let mut ordered: Vec<_> = manifests.iter().collect();
    ordered.sort_by_key(|manifest| {
        PREREQUISITES.iter().position(|kind| manifest.object["kind"] == *kind).unwrap_or(usize::MAX)
    });
    ordered
}

/// Returns the API's warnings.
pub async fn all(client: &Client, manifests: &[Manifest]) -> Result<Vec<String>, ManifestError> {
    let mut warnings = Vec::new();
    let catalog = client.api().catalog();
    let manifests = Manifest::translate_kops(manifests, |version, kind| catalog.by_type(version, kind).is_some())?;
    for manifest in in_order(&manifests) {
        let said = one(client, manifest.object.clone()).await.map_err(|refusal| manifest.refused(&refusal))?;
        warnings
            .extend(manifest.remarks.iter().chain(&said).map(|warning| format!("{}: {warning}", manifest.place(""))));
    }
    Ok(warnings)
}

pub async fn one(client: &Client, mut object: Value) -> Result<Vec<String>> {
    let (api, mut request) = (client.api(), client.request_for(&object)?);
    // A manifest that was saved from a cluster carries that cluster's.
    for member in ["resourceVersion", "uid", "managedFields"] {
        object.at("metadata").remove(member);
    }
    if request.kind.resource == Resource::PODS {
        // Its controller has not started yet.
        let metadata = json!({"name": "default", "namespace": request.key.namespace});
        bootstrap::create_missing(
            client,
            [json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})],
        )
        .await?;
    }
    request.key.name = object["metadata"]["name"].text().into();
    if request.key.name.is_empty() {
        api.create(&request, object).await?;
    } else {
        api.update(&request, Mutation::Apply { manifest: object, force: true }).await?;
    }
    Ok(request.take_warnings())
}
