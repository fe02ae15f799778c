//! Shows a write to a webhook or a policy that asked for another version of its resource.

use coracle_model::json::Json;
use serde_json::{Value, json};

use crate::kind::Kind;
use crate::{Api, Request, Result};

/// Rewrites an AdmissionRequest for the version `asked`. Its `requestKind` and `requestResource` stay.
pub async fn show(api: &Api, request: &Request, asked: &Kind, review: &mut Value) -> Result<()> {
    if asked.api_version == request.kind.api_version {
        return Ok(());
    }
    let (group, version) = (asked.group(), asked.version());
    review.set("resource", json!({"group": group, "version": version, "resource": asked.resource.plural()}));
    if request.body_type().0 == request.kind.api_version {
        review.set("kind", json!({"group": group, "version": version, "kind": asked.name}));
        for member in ["object", "oldObject"] {
            if !review[member].is_null() {
                api.convert(&request.kind, asked, review.at(member)).await?;
            }
        }
    }
    Ok(())
}

/// Brings an object that the webhook has patched back to the version of the request.
pub async fn take_back(api: &Api, request: &Request, object: &mut Value) -> Result<()> {
    let shown = api.catalog().by_type(object["apiVersion"].text(), &request.kind.name).cloned();
    match shown.filter(|kind| kind.resource == request.kind.resource && kind.api_version != request.kind.api_version) {
        Some(shown) => api.convert(&shown, &request.kind, object).await,
        None => Ok(()),
    }
}
