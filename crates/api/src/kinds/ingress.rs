//! Ingress: validation and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use coracle_model::time::Timestamp;
use serde_json::Value;
use serde_json::json;

use super::cells;
use crate::kind::{Column, Kind, Rules, Subresource, age};
use crate::validation::{Field, addresses, ports};

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
const WILDCARD: &str = r"a wildcard DNS-1123 subdomain must start with '*.', followed by a valid DNS subdomain, which must consist of lower case alphanumeric characters, '-' or '.' and end with an alphanumeric character (e.g. '*.example.com', regex used for validation is '\*\.[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ing".into()],
        subresources: vec![Subresource::Status],
        has_generation: true,
        ..Kind::namespaced("networking.k8s.io/v1", "Ingress", Resource::new("ingresses.networking.k8s.io"), Ingress)
    }
}

struct Ingress;

impl Rules for Ingress {
    fn prepare_create(&self, ingress: &mut Value, _now: Timestamp) {
        ingress.set("status", json!({"loadBalancer": {}}));
    }

    fn validate(&self, ingress: Field) {
        validate_spec(ingress.get("spec"));
        let (annotations, class) = (&ingress.value["metadata"]["annotations"], &ingress["spec"]["ingressClassName"]);
        let annotation = ingress.get("annotations").showing(annotations).dotted_key(CLASS_ANNOTATION);
        if !annotation.is_null() && !class.is_null() && annotation.value != class {
            annotation.invalid("must match `ingressClassName` when both are specified");
        }
    }

    fn validate_update(&self, ingress: Field, _old: &Value) {
        validate_spec(ingress.get("spec"));
    }

    fn validate_status_update(&self, ingress: Field, _old: &Value) {
        ingress.get("status").get("loadBalancer").get("ingress").each().for_each(addresses::validate_ingress_point);
    }

    fn warnings(&self, ingress: &Value, old: Option<&Value>) -> Vec<String> {
        let is_annotated = !ingress["metadata"]["annotations"][CLASS_ANNOTATION].is_null();
        Vec::from_iter((old.is_none() && is_annotated && ingress["spec"]["ingressClassName"].is_null()).then(|| {
            format!("annotation {CLASS_ANNOTATION:?} is deprecated, please use 'spec.ingressClassName' instead")
        }))
    }

    fn status_warnings(&self, ingress: &Value) -> Vec<String> {
        addresses::ingress_point_warnings(ingress)
    }

    fn columns(&self) -> Vec<Column> {
        let own = ["Class", "Hosts", "Address", "Ports"].map(Column::text);
        [Column::NAME].into_iter().chain(own).chain([Column::AGE]).collect()
    }

    fn cells(&self, ingress: &Value, now: Timestamp) -> Vec<Value> {
        let spec = &ingress["spec"];
        let rules = spec["rules"].items();
        let hosts = rules.iter().enumerate().filter_map(|(index, rule)| Some((index, rule["host"].as_str()?)));
        // After a third host, every rule counts as one more, with a host or without.
        let count = match hosts.clone().nth(2) {
            Some((third, _)) if third + 1 < rules.len() => rules.len(),
            _ => 0,
        };
        vec![
            cells::name(ingress),
            cells::text_or(&spec["ingressClassName"], "<none>"),
            cells::first_three_or(hosts.map(|(_, host)| host.to_owned()), count, "*"),
            cells::load_balancer(&ingress["status"]).join(",").into(),
            if spec["tls"].is_null() { "80" } else { "80, 443" }.into(),
            age(ingress, now),
        ]
    }
}

/// A reference to an object of any kind.
pub fn validate_reference(reference: Field) {
    reference.get("apiGroup").must_pass_if_present(names::dns_subdomain);
    for member in ["kind", "name"] {
        reference.get(member).must_be_set_and_pass(names::path_segment);
    }
}

fn validate_spec(spec: Field) {
    match spec.optional("defaultBackend") {
        Some(backend) => validate_backend(backend),
        None if spec["rules"].is_null() => {
            spec.invalid_value(Value::Null, "either `defaultBackend` or `rules` must be specified")
        }
        None => {}
    }
    for rule in spec.get("rules").each() {
        if addresses::parse_ip(rule["host"].text()).is_some() {
            rule.get("host").invalid("must be a DNS name, not an IP address");
        }
        rule.get("host").must_pass_if_present(host_problems);
        if let Some(http) = rule.optional("http") {
            http.get("paths").must_be_set();
            http.get("paths").each().for_each(validate_path);
        }
    }
    for tls in spec.get("tls").each() {
        tls.get("hosts").each().for_each(|host| host.must_pass(host_problems));
        tls.get("secretName").must_pass_if_present(names::dns_subdomain);
    }
    spec.get("ingressClassName").must_pass_if_present(names::dns_subdomain);
}

fn host_problems(host: &str) -> Problems {
    if !host.contains('*') {
        return names::dns_subdomain(host);
    }
    match host.strip_prefix("*.") {
        Some(domain) if names::dns_subdomain(domain).is_empty() => names::dns_subdomain(&format!("a.{domain}")),
        _ => vec![WILDCARD.to_owned()],
    }
}

fn validate_path(route: Field) {
    let Some(path_type) = route.optional("pathType") else {
        return route.get("pathType").required("pathType must be specified");
    };
    path_type.must_be_one_of(&["Exact", "ImplementationSpecific", "Prefix"]);
    let path = route.get("path");
    let is_literal = matches!(path_type.text(), "Exact" | "Prefix");
    if (is_literal || path_type.text() == "ImplementationSpecific" && !path.is_null()) && !path.text().starts_with('/')
    {
        path.invalid_value(path.text(), "must be an absolute path");
    }
    if is_literal {
        for part in ["//", "/./", "/../", "%2f", "%2F"].into_iter().filter(|part| path.text().contains(part)) {
            path.invalid(format_args!("must not contain '{part}'"));
        }
        for end in ["/..", "/."].into_iter().filter(|end| path.text().ends_with(end)) {
            path.invalid(format_args!("cannot end with '{end}'"));
        }
    }
    validate_backend(route.get("backend"));
}

fn validate_backend(backend: Field) {
    match (backend.optional("service"), backend.optional("resource")) {
        (Some(_), Some(_)) => backend.invalid_value("", "cannot set both resource and service backends"),
        (None, None) => backend.invalid_value("", "resource or service backend is required"),
        (None, Some(resource)) => validate_reference(resource),
        (Some(service), None) => {
            service.get("name").must_be_set_and_pass(names::dns_1035_label);
            match (service.get("port").optional("name"), service.get("port").optional("number")) {
                (Some(_), Some(_)) => backend.invalid_value("", "cannot set both port name & port number"),
                (None, None) => backend.required("port name or number is required"),
                (Some(name), None) => name.must_pass(ports::name_problems),
                (None, Some(number)) => ports::validate_number(number),
            }
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::kinds::trial::Trial;

    fn routed(host: &str, path: &str) -> Trial {
        let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
        let paths = json!([{"path": path, "pathType": "Prefix", "backend": backend}]);
        Trial::create(kind(), json!({"spec": {"rules": [{"host": host, "http": {"paths": paths}}]}}))
    }

    #[test]
    fn hosts_are_names_and_paths_are_clean() {
        assert_eq!(routed("*.example.com", "/a").blamed, [""; 0]);
        assert_eq!(routed("", "/a").cell("Hosts"), "*");
        for host in ["192.0.2.1", "a.*.com"] {
            assert_eq!(routed(host, "/").blamed, ["spec.rules[0].host Invalid"]);
        }
        for path in ["a", "/a/..", "/a//b"] {
            assert_eq!(routed("a", path).blamed, ["spec.rules[0].http.paths[0].path Invalid"]);
        }
    }
}
