//! Converts custom objects between versions: by a webhook, or by renaming the version.

use std::time::Duration;

use coracle_model::Text;
use coracle_model::json::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Definition, shaping};
use crate::outbound::ClientConfig;
use crate::validation::{Findings, metadata};
use crate::{Api, ApiError, Reason, Result};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Webhook {
    client_config: ClientConfig,
    conversion_review_versions: Vec<Text>,
}

impl Api {
    /// Brings those of `objects` that are of another version to `api_version`, in one call.
    pub(crate) async fn convert_custom(
        &self,
        definition: &Definition,
        objects: &mut [Value],
        api_version: &str,
    ) -> Result<()> {
        let mut foreign = Vec::from_iter(objects.iter_mut().filter(|object| object["apiVersion"] != api_version));
        let Some(first) = foreign.first() else { return Ok(()) };
        if let Some(webhook) = &definition.webhook {
            let source = format!("{}, Kind={}", first["apiVersion"].text(), first["kind"].text());
            self.review(webhook, &mut foreign, api_version).await.map_err(|cause| {
                ApiError::new(Reason::InternalError, format_args!("conversion webhook for {source} failed: {cause}"))
            })?;
        }
        for object in foreign {
            object.set("apiVersion", api_version);
            if let Some(schema) = definition.schema_of(object) {
                shaping::prune(schema, object).map_err(ApiError::internal)?;
            }
        }
        Ok(())
    }

    async fn review(&self, webhook: &Webhook, objects: &mut [&mut Value], api_version: &str) -> Result<(), String> {
        let version = webhook.conversion_review_versions.iter().find(|it| matches!(it.as_str(), "v1" | "v1beta1"));
        let (version, uid) = (version.map_or("v1", Text::as_str), self.chance.lock().uid());
        let review = json!({
            "kind": "ConversionReview", "apiVersion": format!("apiextensions.k8s.io/{version}"),
            "request": {"uid": uid, "desiredAPIVersion": api_version, "objects": objects},
        });
        let mut reply =
            self.call_webhook(&webhook.client_config, TIMEOUT, &review).await.map_err(|it| it.to_string())?;
        let mut response = reply.remove("response");
        if response.is_null() {
            return Err("no response provided".to_owned());
        }
        if version == "v1" {
            expect("apiVersion", &review["apiVersion"], &reply["apiVersion"])?;
            expect("kind", &review["kind"], &reply["kind"])?;
            expect("response.uid", &review["request"]["uid"], &response["uid"])?;
        }
        let result = &response["result"];
        if result["status"] != "Success" {
            let standard = format!("response.result.status was '{}', not 'Success'", result["status"].text());
            return Err(result["message"].as_str().map_or(standard, str::to_owned));
        }
        let converted = response.items_at("convertedObjects");
        if converted.len() != objects.len() {
            return Err(format!("returned {} objects, expected {}", converted.len(), objects.len()));
        }
        objects.iter_mut().zip(converted).enumerate().try_for_each(|(index, (object, converted))| {
            accept(object, converted.take(), api_version)
                .map_err(|cause| format!("returned invalid object at index {index}: {cause}"))
        })
    }
}

fn expect(what: &str, expected: &Value, found: &Value) -> Result<(), String> {
    let (expected, found) = (expected.text(), found.text());
    if expected == found { Ok(()) } else { Err(format!("expected {what} {expected:?}, got {found:?}")) }
}

/// Of the metadata, a webhook may change only labels and annotations.
fn accept(object: &mut Value, mut converted: Value, api_version: &str) -> Result<(), String> {
    expect("apiVersion", &api_version.into(), &converted["apiVersion"])?;
    expect("kind", &object["kind"], &converted["kind"])?;
    for member in ["name", "namespace", "uid"] {
        expect(member, &object["metadata"][member], &converted["metadata"][member])?;
    }
    if crate::patch::extent(&converted).1 > crate::MAX_DEPTH {
        return Err("it nests too deep".to_owned());
    }
    let errors = Findings::of(&converted, |converted| {
        metadata::labels(converted.get("metadata").get("labels"));
        metadata::annotations(converted.get("metadata").get("annotations"));
    });
    if let Some(error) = errors.first() {
        return Err(error.to_string());
    }
    let mut kept = object.remove("metadata");
    for member in ["labels", "annotations"] {
        kept.set(member, converted.at("metadata").remove(member));
    }
    converted.set("metadata", kept);
    *object = converted;
    Ok(())
}
