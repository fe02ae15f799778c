//! The rules of a pod spec, in a pod or in a template.

use coracle_model::json::Json;
use coracle_model::names;
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::{affinity, containers, network, operating_system, placement, resources, security, volumes};
use crate::validation::{Field, metadata};

/// What a container may refer to, and what it must agree with.
pub struct Surroundings<'a> {
    pub spec: &'a Value,
    /// The volumes that passed validation.
    pub volumes: volumes::ByName<'a>,
    pub claims: FxHashSet<&'a str>,
}

/// `pod_metadata` is absent for a template.
pub fn validate<'a>(spec: Field<'a>, pod_metadata: Option<&'a Value>) {
    let surroundings = Surroundings {
        spec: spec.value,
        volumes: volumes::validate(spec.get("volumes"), pod_metadata.map_or("", |metadata| metadata["name"].text())),
        claims: resources::validate_pod_claims(spec, pod_metadata),
    };
    containers::validate(spec, &surroundings);
    resources::validate_pod_level(spec, &surroundings);
    network::validate(spec, pod_metadata.is_some());
    spec.get("restartPolicy").must_be_one_of(&["Always", "OnFailure", "Never"]);
    metadata::labels(spec.get("nodeSelector"));
    security::validate_pod(spec);
    spec.optional("affinity").into_iter().for_each(affinity::validate);
    for gate in spec.get("readinessGates").each() {
        gate.get("conditionType").must_pass(names::qualified_name);
    }
    placement::validate(spec);
    for member in ["serviceAccountName", "nodeName", "priorityClassName", "runtimeClassName"] {
        spec.optional(member).into_iter().for_each(|name| name.must_pass(names::dns_subdomain));
    }
    if let Some(deadline) = spec.optional("activeDeadlineSeconds") {
        deadline.must_be_within(1..=i32::MAX.into());
    }
    operating_system::validate(spec);
}
