//! A definition's `spec.conversion`. Upstream blames its fields by the names that they had in `v1beta1`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_model::conditions;
use coracle_model::json::Json;
use coracle_model::names;
use serde_json::Value;

use crate::validation::{Field, client_config};

pub fn set_defaults(conversion: &mut Value) {
    if let Some(service) = conversion.pointer_mut("/webhook/clientConfig/service") {
        service.set_absent("port", 443);
    }
    if conversion["webhook"].members().all(|(_, member)| member.is_null()) {
        conversion.remove("webhook");
    }
}

pub fn validate(spec: Field, old: &Value) {
    let conversion = spec.get("conversion");
    let (strategy, webhook) = (conversion.get("strategy"), &conversion.value["webhook"]);
    let config = conversion.get("webhookClientConfig").showing(&webhook["clientConfig"]);
    let versions = conversion.get("conversionReviewVersions").showing(&webhook["conversionReviewVersions"]);
    strategy.must_be_set_to_one_of(&["None", "Webhook"]);
    if strategy.text() != "None" && spec["preserveUnknownFields"].is_true() {
        strategy.invalid("must be None if spec.preserveUnknownFields is true");
    }
    if strategy.text() != "Webhook" {
        let set = [config, versions].into_iter().filter(|field| !field.is_null());
        return set.for_each(|field| field.forbidden("should not be set when strategy is not set to Webhook"));
    }
    if config.is_null() {
        config.required("required when strategy is set to Webhook");
    } else {
        client_config::validate(config);
    }
    // Charts install a placeholder, which is replaced later. Only a working bundle may not be spoiled.
    let is_established = conditions::find(&old["status"], "Established").is_some_and(|it| it["status"] == "True");
    let old_bundle = &old["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"];
    if is_established && is_usable(old_bundle) && !is_usable(&config["caBundle"]) {
        config.get("caBundle").invalid("unable to load root certificates: unable to parse bytes as PEM block");
    }
    validate_review_versions(versions);
}

fn is_usable(bundle: &Value) -> bool {
    let pem = STANDARD.decode(bundle.text()).unwrap_or_default();
    pem.is_empty() || String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----")
}

fn validate_review_versions(versions: Field) {
    if versions.is_zero() {
        return versions.required("");
    }
    let mut seen = std::collections::BTreeSet::new();
    for version in versions.each() {
        match seen.insert(version.text()) {
            true => version.must_pass(names::dns_1035_label),
            false => version.invalid("duplicate version"),
        }
    }
    if !seen.contains("v1") && !seen.contains("v1beta1") {
        versions.invalid("must include at least one of v1, v1beta1");
    }
}
