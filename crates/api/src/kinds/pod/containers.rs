//! The rules of regular, init and ephemeral containers.

use coracle_model::json::Json;
use coracle_model::names;
use rustc_hash::FxHashSet;

use super::spec::Surroundings;
use super::{PROBES, environment, is_sidecar, mounts, network, probes, resources, security};
use crate::validation::Field;

/// All that an ephemeral container may have.
const EPHEMERAL_MEMBERS: [&str; 17] = [
    "args",
    "command",
    "env",
    "envFrom",
    "image",
    "imagePullPolicy",
    "name",
    "securityContext",
    "stdin",
    "stdinOnce",
    "targetContainerName",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "tty",
    "volumeDevices",
    "volumeMounts",
    "workingDir",
];

pub fn validate<'a>(spec: Field<'a>, pod: &Surroundings) {
    let mut names = FxHashSet::default();
    let regular = spec.get("containers");
    regular.must_be_set();
    for container in regular.each() {
        any(container, pod);
        if !names.insert(container.value["name"].text()) {
            container.get("name").duplicate();
        }
        probes::validate(container, pod);
    }
    network::host_ports_must_differ(regular.each());

    let init = spec.get("initContainers");
    for container in init.each() {
        any(container, pod);
        name_must_be_new(container, &mut names);
        // Init containers run one by one. Upstream blames each as if it were the first.
        network::host_ports_must_differ([init.index(0).showing(container.value)].into_iter());
        init_only(container, pod);
    }

    if let Some(list) = spec.optional("ephemeralContainers") {
        let targets = names.clone();
        for container in list.each() {
            any(container, pod);
            name_must_be_new(container, &mut names);
            ephemeral_only(container, &targets);
        }
    }
}

fn name_must_be_new<'a>(container: Field<'a>, names: &mut FxHashSet<&'a str>) {
    let name = container.get("name");
    if names.contains(name.text()) {
        name.duplicate();
    } else if !name.is_zero() {
        names.insert(name.text());
    }
}

fn any(container: Field, pod: &Surroundings) {
    container.get("name").must_be_set_and_pass(names::dns_label);
    container.get("image").must_be_set();
    container.get("terminationMessagePolicy").must_be_one_of(&["File", "FallbackToLogsOnError"]);
    container.optional("ports").into_iter().for_each(network::validate_ports);
    environment::validate(container);
    mounts::validate(container, pod);
    container.get("imagePullPolicy").must_be_one_of(&["Always", "IfNotPresent", "Never"]);
    resources::validate_container(container, pod);
    if let Some(context) = container.optional("securityContext") {
        security::validate_container(context, pod.spec);
    }
}

fn init_only(container: Field, pod: &Surroundings) {
    if is_sidecar(&container) {
        return probes::validate(container, pod);
    }
    for member in ["lifecycle"].into_iter().chain(PROBES).filter_map(|member| container.optional(member)) {
        member.forbidden("may not be set for init containers without restartPolicy=Always");
    }
}

fn ephemeral_only(container: Field, targets: &FxHashSet<&str>) {
    const REFUSAL: &str = "cannot be set for an Ephemeral Container";
    if let Some(target) = container.optional("targetContainerName").filter(|name| !targets.contains(name.text())) {
        target.not_found();
    }
    for (member, value) in container.value.members() {
        let is_blank = member == "resources" && value.is_zero();
        if !is_blank && !EPHEMERAL_MEMBERS.contains(&member.as_str()) {
            container.dotted_key(member).forbidden(REFUSAL);
        }
    }
    for mount in container.get("volumeMounts").each() {
        ["subPath", "subPathExpr"].into_iter().filter_map(|it| mount.optional(it)).for_each(|it| it.forbidden(REFUSAL));
    }
}

/// A template may have such an image, for some controller to replace.
pub fn image_must_be_trimmed(container: Field) {
    let image = container.get("image");
    if image.text().trim() != image.text() {
        image.invalid("must not have leading or trailing whitespace");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::blamed_in_spec;

    #[test]
    fn names_are_unique_across_the_lists_of_containers() {
        let spec = json!({"initContainers": [{"name": "main", "image": "setup"}]});
        assert_eq!(blamed_in_spec(spec), ["spec.initContainers[0].name Duplicate"]);
    }

    #[test]
    fn only_a_sidecar_among_init_containers_has_probes() {
        let mut init = json!({"name": "proxy", "image": "proxy", "startupProbe": {"tcpSocket": {"port": 80}}});
        assert_eq!(
            blamed_in_spec(json!({"initContainers": [init]})),
            ["spec.initContainers[0].startupProbe Forbidden"]
        );
        init["restartPolicy"] = "Always".into();
        assert_eq!(blamed_in_spec(json!({"initContainers": [init]})), [""; 0]);
    }
}
