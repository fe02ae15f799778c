//! The rules of a pod's ports, host names and name resolution.

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use rustc_hash::FxHashSet;

use crate::validation::{Fault, Field, addresses, ports};

const MAX_NAME_SERVERS: usize = 3;
const MAX_SEARCH_PATHS: usize = 32;
const MAX_SEARCH_BYTES: usize = 2048;

pub fn validate(spec: Field, is_pod: bool) {
    if spec["hostNetwork"].is_true() {
        for port in spec.get("containers").each().flat_map(|container| container.get("ports").each()) {
            let on_host = port["hostPort"].int();
            if (is_pod || on_host != 0) && on_host != port["containerPort"].int() {
                port.get("hostPort").invalid_value(on_host, "must match `containerPort` when `hostNetwork` is true");
            }
        }
    }
    spec.get("dnsPolicy").must_be_one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    dns_config(spec.get("dnsConfig"), spec["dnsPolicy"] == "None");
    for name in ["hostname", "subdomain"].into_iter().filter_map(|member| spec.optional(member)) {
        name.must_pass(names::dns_label);
    }
    for alias in spec.get("hostAliases").each() {
        alias.get("ip").must_pass(addresses::sloppy_ip);
        alias.get("hostnames").each().for_each(|name| name.must_pass(names::dns_subdomain));
    }
}

fn dns_config(config: Field, is_only_source: bool) {
    if config.is_null() {
        if is_only_source {
            config.required("must provide `dnsConfig` when `dnsPolicy` is None");
        }
        return;
    }
    let (servers, searches) = (config.get("nameservers"), config.get("searches"));
    if is_only_source && servers.is_zero() {
        return servers.required("must provide at least one DNS nameserver when `dnsPolicy` is None");
    }
    if servers.items().len() > MAX_NAME_SERVERS {
        servers.invalid(format_args!("must not have more than {MAX_NAME_SERVERS} nameservers"));
    }
    servers.each().for_each(|server| server.must_pass(addresses::sloppy_ip));
    if searches.items().len() > MAX_SEARCH_PATHS {
        searches.invalid(format_args!("must not have more than {MAX_SEARCH_PATHS} search paths"));
    }
    if searches.items().iter().map(|path| path.text().len() + 1).sum::<usize>() > MAX_SEARCH_BYTES + 1 {
        searches.invalid(format_args!(
            "must not have more than {MAX_SEARCH_BYTES} characters (including spaces) in the search list"
        ));
    }
    for path in searches.each().filter(|path| path.text() != ".") {
        path.text_must_pass(path.text().strip_suffix('.').unwrap_or(path.text()), search_domain);
    }
    for option in config.get("options").each().filter(|option| option["name"].is_zero()) {
        option.required("must not be empty");
    }
}

/// A subdomain whose labels may hold underscores, and start with one.
fn search_domain(domain: &str) -> Problems {
    let is_label = |label: &str| {
        let plain = label.strip_prefix('_').unwrap_or(label).replace('_', "-");
        names::dns_subdomain(&plain).is_empty()
    };
    let too_long = (domain.len() > 253).then_some("must be no more than 253 characters");
    let malformed = (!domain.split('.').all(is_label)).then_some(
        r"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '_', '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is '_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?(\._?[a-z0-9]([-_a-z0-9]*[a-z0-9])?)*')",
    );
    too_long.into_iter().chain(malformed).map(str::to_owned).collect()
}

pub fn validate_ports(list: Field) {
    let mut seen = FxHashSet::default();
    for port in list.each() {
        if let Some(name) = port.optional("name") {
            if !ports::name_problems(name.text()).is_empty() {
                name.must_pass(ports::name_problems);
            } else if !seen.insert(name.text()) {
                name.duplicate();
            }
        }
        let number = port.get("containerPort");
        if number.must_be_set() {
            ports::validate_number(number);
        }
        port.optional("hostPort").into_iter().for_each(ports::validate_number);
        port.get("protocol").must_be_one_of(ports::PROTOCOLS);
    }
}

/// Among containers that run at the same time.
pub fn host_ports_must_differ<'a>(containers: impl Iterator<Item = Field<'a>>) {
    let mut taken = FxHashSet::default();
    for port in containers.filter_map(|container| container.optional("ports")).flat_map(Field::each) {
        let Some(number) = port.optional("hostPort") else { continue };
        let binding = format!("{}/{}/{}", port["protocol"].text(), port["hostIP"].text(), number.int());
        if let Some(binding) = taken.replace(binding) {
            number.report(Fault::Duplicate, Some(binding.into()), "");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::{blamed_in_container, blamed_in_spec};

    #[test]
    fn a_host_port_is_taken_once_for_each_protocol() {
        let port = |protocol| json!({"containerPort": 53, "hostPort": 53, "protocol": protocol});
        let ports = [port("TCP"), port("UDP"), port("TCP")];
        assert_eq!(blamed_in_container(json!({"ports": ports})), ["ports[2].hostPort Duplicate"]);
    }

    #[test]
    fn search_domains_may_have_underscores_and_a_final_dot() {
        let spec = json!({"dnsConfig": {"searches": [".", "_sip._tcp.a_b.example.", "a_"]}});
        assert_eq!(blamed_in_spec(spec), ["spec.dnsConfig.searches[2] Invalid"]);
    }
}
