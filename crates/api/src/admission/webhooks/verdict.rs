//! Reads an admission webhook's reply.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_model::json::Json;
use serde_json::Value;

use crate::outbound::CallError;
use crate::{ApiError, Reason, Request, Result};

/// A webhook's consent.
pub struct Verdict {
    /// The operations of a JSON patch, if there are any.
    pub patch: Option<Value>,
    /// The object as it was sent, which the patch is relative to.
    pub shown: Value,
}

impl Verdict {
    /// The outer error is a failed call, which the failure policy may forgive. The inner one is a denial.
    pub fn read(
        webhook: &str,
        request: &Request,
        mut sent: Value,
        mut reply: Value,
    ) -> Result<Result<Self>, CallError> {
        let invalid =
            |cause: &dyn std::fmt::Display| CallError::Failed(format!("received invalid webhook response: {cause}"));
        let response = reply.remove("response");
        if !response.is_object() {
            return Err(invalid(&"webhook response was absent"));
        }
        if sent["apiVersion"] == "admission.k8s.io/v1" {
            let (expected, found) = (&sent["request"]["uid"], response["uid"].text());
            if expected != found {
                return Err(invalid(&format_args!("expected response.uid={expected}, got {found:?}")));
            } else if reply["apiVersion"] != sent["apiVersion"] || reply["kind"] != sent["kind"] {
                return Err(invalid(&"expected webhook response of admission.k8s.io/v1, Kind=AdmissionReview"));
            } else if !response["patch"].is_zero() && response["patchType"] != "JSONPatch" {
                return Err(invalid(&"webhook returned response.patch but not response.patchType"));
            }
        }
        response["warnings"].items().iter().for_each(|warning| request.warn(warning.text().to_owned()));
        if !response["allowed"].is_true() {
            return Ok(Err(denial(webhook, &response["status"])));
        }
        let patch = STANDARD.decode(response["patch"].text()).map_err(|error| invalid(&error))?;
        let patch = (!patch.is_empty())
            .then(|| serde_json::from_slice::<Value>(&patch))
            .transpose()
            .map_err(|error| invalid(&error))?;
        Ok(Ok(Self { patch: patch.filter(|patch| !patch.is_zero()), shown: sent.at("request").remove("object") }))
    }
}

fn denial(webhook: &str, status: &Value) -> ApiError {
    let denied = format!("admission webhook {webhook:?} denied the request");
    let message =
        match [&status["message"], &status["reason"]].map(Json::text).into_iter().find(|text| !text.is_empty()) {
            Some(explanation) => format!("{denied}: {explanation}"),
            None => format!("{denied} without explanation"),
        };
    let code = u16::try_from(status["code"].int()).ok().filter(|code| (400..600).contains(code)).unwrap_or(400);
    let reason = Reason::foreign(code, status["reason"].text());
    ApiError { reason, message, details: status["details"].clone() }
}
