//! APIService: defaults, validation and columns.

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use coracle_model::{Resource, conditions};
use serde_json::{Value, json};

use super::cells;
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind {
        categories: vec!["api-extensions".into()],
        subresources: vec![Subresource::Status],
        allows_blind_update: false,
        ..Kind::cluster_scoped("apiregistration.k8s.io/v1", "APIService", Resource::API_SERVICES, ApiService)
    }
}

struct ApiService;

impl Rules for ApiService {
    fn set_defaults(&self, service: &mut Value) {
        if let Some(reference) = service.at("spec").get_mut("service") {
            reference.set_default("port", 443);
        }
    }

    fn prepare_create(&self, service: &mut Value, now: Timestamp) {
        if service["spec"]["service"].is_null() {
            let local = json!({"type": "Available", "status": "True", "reason": "Local", "message": "Local APIServices are always available"});
            conditions::set(service.at("status"), local, now);
        }
    }

    fn name_problems(&self, name: &str) -> Problems {
        names::path_segment(name)
    }

    fn validate(&self, service: Field) {
        let spec = service.get("spec");
        let (group, version) = (spec.get("group"), spec.get("version"));
        let expected = format!("{}.{}", version.text(), group.text());
        if service["metadata"]["name"] != expected {
            service
                .get("metadata")
                .get("name")
                .invalid(format_args!("must be `spec.version+\".\"+spec.group`: {expected:?}"));
        }
        if group.is_zero() && version.text() != "v1" {
            group.required("only v1 may have an empty group and it better be legacy kube");
        }
        group.must_pass_if_present(names::dns_subdomain);
        version.must_pass(names::dns_1035_label);
        for (priority, most) in [(spec.get("groupPriorityMinimum"), 20000), (spec.get("versionPriority"), 1000)] {
            if !(1..=most).contains(&priority.int()) {
                priority.invalid(format_args!("must be positive and less than {most}"));
            }
        }

        let (authorities, insecure) = (spec.get("caBundle"), spec.get("insecureSkipTLSVerify"));
        let Some(reference) = spec.optional("service") else {
            if !authorities.is_zero() {
                authorities.invalid("local APIs may not have a caBundle");
            }
            if insecure.is_true() {
                insecure.invalid("local APIs may not have insecureSkipTLSVerify");
            }
            return;
        };
        reference.must_have(&["namespace", "name"]);
        reference.get("port").must_be_within(1..=65535);
        if insecure.is_true() && !authorities.is_zero() {
            insecure.invalid("may not be true if caBundle is present");
        }
    }

    fn validate_status_update(&self, service: Field, _old: &Value) {
        for condition in service.get("status").get("conditions").each() {
            condition.get("status").must_be_one_of(&["True", "False", "Unknown"]);
        }
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Service"), Column::text("Available"), Column::AGE]
    }

    fn cells(&self, service: &Value, now: Timestamp) -> Vec<Value> {
        let backend =
            service["spec"].get("service").map(|it| format!("{}/{}", it["namespace"].text(), it["name"].text()));
        let available = match conditions::find(&service["status"], "Available") {
            None => "Unknown".to_owned(),
            Some(it) if it["status"] == "True" || it["reason"].is_zero() => it["status"].text().to_owned(),
            Some(it) => format!("{} ({})", it["status"].text(), it["reason"].text()),
        };
        vec![cells::name(service), backend.unwrap_or("Local".to_owned()).into(), available.into(), age(service, now)]
    }
}
