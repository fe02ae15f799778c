//! CertificateSigningRequest: validation and columns. Its spec never changes; `approval` decides and `status` issues.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::{self, Timestamp};
use coracle_model::{Resource, conditions, schema};
use serde_json::Value;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::pem::Pem;
use x509_parser::prelude::FromDer;

use super::cells;
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::Field;

const API_VERSION: &str = "certificates.k8s.io/v1";
const NAME: &str = "CertificateSigningRequest";
/// Once set, these stay, and are true.
const VERDICTS: [&str; 3] = ["Approved", "Denied", "Failed"];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["csr".into()],
        subresources: vec![Subresource::Approval, Subresource::Status],
        ..Kind::cluster_scoped(API_VERSION, NAME, Resource::SIGNING_REQUESTS, SigningRequest)
    }
}

struct SigningRequest;

impl Rules for SigningRequest {
    fn prepare_update(&self, request: &mut Value, old: &Value) {
        request.set("spec", old["spec"].clone());
    }

    fn date_status(&self, status: &mut Value, old: &Value, now: Timestamp) {
        for condition in status.items_at("conditions") {
            let unchanged =
                conditions::find(old, condition["type"].text()).filter(|old| old["status"] == condition["status"]);
            condition.set_default("lastTransitionTime", unchanged.map(|old| old["lastTransitionTime"].clone()));
            condition.set_default("lastTransitionTime", time::format(now));
            condition.set_default("lastUpdateTime", time::format(now));
        }
    }

    fn name_problems(&self, name: &str) -> Problems {
        names::path_segment(name)
    }

    fn validate(&self, request: Field) {
        let spec = request.get("spec");
        if let Err(problem) = check_request(spec["request"].text()) {
            spec.get("request").invalid(problem);
        }
        let usages = spec.get("usages");
        usages.must_be_set();
        let message =
            schema::message_for(API_VERSION, NAME).and_then(|it| it.field("spec")?.shape.message()?.field("usages"));
        usages.each().for_each(|usage| usage.must_be_one_of(message.map_or(&[], |field| &field.allowed)));
        usages.must_not_repeat();
        validate_signer(spec.get("signerName"));
        if let Some(seconds) = spec.optional("expirationSeconds").filter(|seconds| seconds.int() < 600) {
            seconds.invalid("may not specify a duration less than 600 seconds (10 minutes)");
        }
    }

    fn validate_status_update(&self, request: Field, old: &Value) {
        let status = request.get("status");
        let listed = status.get("conditions");
        for (place, condition) in listed.each().enumerate() {
            let (name, earlier) = (condition.get("type"), &listed.items()[..place]);
            name.must_be_set();
            let is_verdict = VERDICTS.contains(&name.text());
            condition.get("status").must_be_set_to_one_of(if is_verdict {
                &["True"]
            } else {
                &["False", "True", "Unknown"]
            });
            let follows = |other: &str| earlier.iter().any(|it| it["type"] == other);
            if (name.text() == "Approved" && follows("Denied")) || (name.text() == "Denied" && follows("Approved")) {
                name.invalid("Approved and Denied conditions are mutually exclusive");
            } else if follows(name.text()) {
                name.duplicate();
            }
        }
        for verdict in VERDICTS {
            if conditions::find(&old["status"], verdict).is_some() && conditions::find(&status, verdict).is_none() {
                listed.forbidden(format_args!("updates may not remove a condition of type {verdict:?}"));
            }
        }
        let (certificate, old_certificate) = (status.get("certificate"), &old["status"]["certificate"]);
        if certificate.value != old_certificate {
            let is_certificate = |block: &Pem| block.label == "CERTIFICATE" && block.parse_x509().is_ok();
            if !old_certificate.is_null() {
                certificate.forbidden("updates may not modify existing certificate content");
            } else if !pem_blocks(certificate.text()).is_some_and(|blocks| blocks.iter().all(is_certificate)) {
                certificate
                    .invalid_value("<certificate data>", "must contain only CERTIFICATE PEM blocks, and at least one");
            }
        }
    }

    fn selectable_fields(&self) -> &[&str] {
        &["spec.signerName"]
    }

    fn columns(&self) -> Vec<Column> {
        let own = ["SignerName", "Requestor", "RequestedDuration", "Condition"].map(Column::text);
        [Column::NAME, Column::AGE].into_iter().chain(own).collect()
    }

    fn cells(&self, request: &Value, now: Timestamp) -> Vec<Value> {
        let (spec, status) = (&request["spec"], &request["status"]);
        let has = |name: &&str| conditions::find(status, name).is_some();
        let decision = ["Denied", "Approved"].into_iter().find(has).unwrap_or("Pending");
        let state = [Some(decision), Some("Failed").filter(has), status.get("certificate").map(|_| "Issued")];
        let duration =
            spec["expirationSeconds"].as_i64().map(|seconds| time::age(now, time::after_seconds(now, seconds)));
        vec![
            cells::name(request),
            age(request, now),
            cells::text_or(&spec["signerName"], "<none>"),
            cells::text_or(&spec["username"], ""),
            duration.unwrap_or("<none>".to_owned()).into(),
            cells::joined_or(state.into_iter().flatten(), ""),
        ]
    }
}

/// At least one.
fn pem_blocks(encoded: &str) -> Option<Vec<Pem>> {
    let blocks: Result<Vec<_>, _> = Pem::iter_from_buffer(&STANDARD.decode(encoded).ok()?).collect();
    blocks.ok().filter(|blocks| !blocks.is_empty())
}

fn check_request(encoded: &str) -> Result<(), String> {
    let blocks = pem_blocks(encoded).unwrap_or_default();
    let block = blocks
        .first()
        .filter(|block| block.label == "CERTIFICATE REQUEST")
        .ok_or("PEM block type must be CERTIFICATE REQUEST")?;
    let (_, request) = X509CertificationRequest::from_der(&block.contents).map_err(|error| error.to_string())?;
    request.verify_signature().map_err(|error| error.to_string())
}

fn validate_signer(signer: Field) {
    if !signer.must_be_set() {
        return;
    }
    let Some((domain, path)) = signer.text().split_once('/').filter(|(_, path)| !path.contains('/')) else {
        return signer.invalid("must be a fully qualified domain and path of the form 'example.com/signer-name'");
    };
    domain.split('.').for_each(|label| signer.text_must_pass(label, names::dns_label));
    if !domain.contains('.') {
        signer.invalid_value(domain, "should be a domain with at least two segments separated by dots");
    }
    path.split('.').for_each(|label| signer.text_must_pass(label, names::dns_subdomain));
    signer.must_fit(571);
    if signer.text() == "kubernetes.io/legacy-unknown" {
        signer.invalid("the legacy signerName is not allowed via this API version");
    }
}
