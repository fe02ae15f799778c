//! The rules of requests, limits and resource claims, of containers and of the pod as a whole.

use coracle_model::Quantity;
use coracle_model::json::Json;
use coracle_model::names;
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::spec::Surroundings;
use super::{annotations, totals};
use crate::kinds::resource_list::{self, amount, amounts, is_huge_pages};
use crate::validation::{Fault, Field};

pub fn validate_container(container: Field, pod: &Surroundings) {
    requirements(container.get("resources"), resource_list::validate_container_name, &pod.claims);
    let Some(policies) = container.optional("resizePolicy") else { return };
    let mut seen = FxHashSet::default();
    for policy in policies.each() {
        let [resource, restart] = ["resourceName", "restartPolicy"].map(|it| policies.showing(&policy.value[it]));
        if !seen.insert(resource.text()) {
            policy.showing(resource.value).duplicate();
        }
        resource.must_be_set_to_one_of(&["cpu", "memory"]);
        restart.must_be_set_to_one_of(&["NotRequired", "RestartContainer"]);
        if pod.spec["restartPolicy"] == "Never" && restart.text() != "NotRequired" {
            restart.invalid("must be 'NotRequired' when `restartPolicy` is 'Never'");
        }
    }
}

fn requirements(resources: Field, name_rule: fn(Field, &str), pod_claims: &FxHashSet<&str>) {
    if resources.is_zero() {
        return;
    }
    let (limits, requests) = (resources.get("limits"), resources.get("requests"));
    let (mut has_huge_pages, mut has_cpu_or_memory) = (false, false);
    for (name, quantity) in limits.entries().chain(requests.entries()) {
        name_rule(quantity, name);
        resource_list::validate_amount(quantity, name);
        has_cpu_or_memory |= name == "cpu" || name == "memory";
        if let Some(page_size) = name.strip_prefix("hugepages-") {
            has_huge_pages = true;
            let page_size = page_size.parse::<Quantity>().unwrap_or_default();
            if page_size.units() <= 0
                || page_size.millis() % 1000 != 0
                || amount(&quantity).units() % page_size.units() != 0
            {
                quantity.invalid(format_args!("{} is not positive integer multiple of {name}", quantity.text()));
            }
        }
    }
    for (name, request) in amounts(&requests) {
        let must_match = is_huge_pages(name) || !resource_list::is_native(name);
        let relation = match limits.value.get(name).map(amount) {
            None if must_match => {
                limits.required("Limit must be set for non overcommitable resources");
                continue;
            }
            Some(limit) if must_match && request != limit => "equal",
            Some(limit) if request > limit => "less than or equal",
            _ => continue,
        };
        let detail = format!("must be {relation} to {name} limit of {}", limits[name].text());
        requests.invalid_value(request.to_string(), detail);
    }
    if has_huge_pages && !has_cpu_or_memory {
        resources.forbidden("HugePages require cpu or memory");
    }
    resources.optional("claims").into_iter().for_each(|claims| claim_uses(claims, pod_claims));
}

fn claim_uses(claims: Field, of_pod: &FxHashSet<&str>) {
    let (mut used, mut partly_used) = (FxHashSet::default(), FxHashSet::default());
    for claim in claims.each() {
        let (name, request) = (claim.value["name"].text(), claim.value["request"].text());
        if name.is_empty() {
            claim.required("");
            continue;
        }
        let is_wholly_used = used.contains(&(name, ""));
        if !request.is_empty() && !is_wholly_used {
            claim.get("request").must_pass(names::dns_label);
        }
        if is_wholly_used || request.is_empty() && partly_used.contains(name) {
            claim.report(Fault::Duplicate, Some(name.into()), "");
        } else if used.contains(&(name, request)) {
            claim.report(Fault::Duplicate, Some(format!("{name}/{request}").into()), "");
        }
        used.insert((name, request));
        partly_used.insert(name);
        if !of_pod.contains(name) {
            let mut known = Vec::from_iter(of_pod.iter().copied());
            known.sort_unstable();
            let known = if known.is_empty() { " which is empty".to_owned() } else { format!(": {}", known.join(", ")) };
            let detail = format!("must be one of the names in pod.spec.resourceClaims{known}");
            claim.report(Fault::NotFound, Some(name.into()), detail);
        }
    }
}

/// Returns the names of the pod's claims.
pub fn validate_pod_claims<'a>(spec: Field<'a>, pod_metadata: Option<&Value>) -> FxHashSet<&'a str> {
    let mut seen = FxHashSet::default();
    let Some(claims) = spec.optional("resourceClaims") else { return seen };
    if pod_metadata.is_some_and(annotations::is_mirror) {
        claims.nowhere().key("").forbidden("static pods do not support resource claims");
    }
    for claim in claims.each() {
        let name = claim.get("name");
        if name.must_be_set() {
            if seen.insert(name.text()) { name.must_pass(names::dns_label) } else { name.duplicate() }
        }
        let sources = ["resourceClaimName", "resourceClaimTemplateName"].map(|member| claim.optional(member));
        match sources {
            [None, None] => claim.invalid("must specify one of: `resourceClaimName`, `resourceClaimTemplateName`"),
            [Some(_), Some(_)] => {
                claim.invalid("at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified");
            }
            _ => {}
        }
        sources.into_iter().flatten().for_each(|source| source.must_pass(names::dns_subdomain));
    }
    seen
}

pub fn validate_overhead(overhead: Field) {
    let as_limits = Value::from_iter([("limits", overhead.value.clone())]);
    requirements(overhead.showing(&as_limits), resource_list::validate_container_name, &FxHashSet::default());
}

pub fn validate_pod_level(spec: Field, pod: &Surroundings) {
    spec.optional("overhead").into_iter().for_each(validate_overhead);
    let Some(resources) = spec.optional("resources") else { return };
    if spec["os"]["name"] == "windows" {
        return resources.forbidden("may not be set for a windows pod");
    }
    if let Some(claims) = resources.optional("claims") {
        claims.forbidden("claims may not be set for Resources at pod-level");
    }
    requirements(resources, pod_level_name, &pod.claims);
    must_cover_containers(resources, &spec);
}

fn pod_level_name(quantity: Field, name: &str) {
    if resource_list::validate_name(quantity, name) && !resource_list::is_pod_level(name) {
        quantity.showing(&name.into()).not_supported(&["cpu", "hugepages-", "memory"]);
    }
}

fn must_cover_containers(resources: Field, spec: &Value) {
    for side in ["requests", "limits"] {
        for (name, total) in totals::of_containers(spec, side) {
            let own = resources.get(side).key(&name);
            if !own.is_null() && total > amount(&own) && (side == "requests" || is_huge_pages(&name)) {
                own.invalid(format_args!("must be greater than or equal to aggregate container {side} of {total}"));
            }
        }
    }
    for (index, container) in spec["containers"].items().iter().enumerate() {
        for (name, limit) in amounts(&container["resources"]["limits"]) {
            if let Some(own) = resources["limits"].get(name).map(amount).filter(|own| limit > *own) {
                let blamed = resources.get("containers").index(index).key(name).get("limits");
                blamed.invalid_value(
                    limit.to_string(),
                    format_args!("must be less than or equal to pod limits of {own}"),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::{blamed_in_container, blamed_in_spec};

    #[test]
    fn an_extended_resource_is_whole_and_not_overcommitted() {
        assert_eq!(
            blamed_in_container(json!({"resources": {"requests": {"example.com/gpu": "500m"}}})),
            ["resources.requests[example.com/gpu] Invalid", "resources.limits Required"]
        );
    }

    #[test]
    fn a_pods_own_budget_covers_its_containers() {
        let spec = json!({
            "resources": {"requests": {"cpu": "1"}},
            "containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": "2"}}}],
        });
        assert_eq!(blamed_in_spec(spec), ["spec.resources.requests[cpu] Invalid"]);
    }
}
