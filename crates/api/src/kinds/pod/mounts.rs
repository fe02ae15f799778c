//! The rules of a container's volume mounts and devices.

use coracle_model::json::Json;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::spec::Surroundings;
use crate::kinds::storage::paths;
use crate::validation::Field;

/// The volumes and the paths that one of the two lists takes. Only a volume's last path counts.
struct Taken<'a> {
    volumes: FxHashSet<&'a str>,
    paths: FxHashSet<&'a str>,
}

impl<'a> Taken<'a> {
    fn by(list: &'a Value, path: &str) -> Self {
        let last: FxHashMap<_, _> = list.items().iter().map(|it| (it["name"].text(), it[path].text())).collect();
        Self { volumes: last.keys().copied().collect(), paths: last.into_values().collect() }
    }
}

pub fn validate(container: Field, pod: &Surroundings) {
    if let Some(list) = container.optional("volumeMounts") {
        mounts(list, &container, pod);
    }
    if let Some(list) = container.optional("volumeDevices") {
        devices(list, &Taken::by(&container["volumeMounts"], "mountPath"), pod);
    }
}

fn mounts(list: Field, container: &Value, pod: &Surroundings) {
    let devices = Taken::by(&container["volumeDevices"], "devicePath");
    let mut seen = FxHashSet::default();
    for mount in list.each() {
        let (name, path) = (mount.get("name"), mount.get("mountPath"));
        name.must_be_set();
        if !pod.volumes.contains_key(name.text()) {
            name.not_found();
        }
        path.must_be_set();
        if !seen.insert(path.text()) {
            path.invalid("must be unique");
        }
        if devices.volumes.contains(name.text()) {
            name.invalid("must not already exist in volumeDevices");
        }
        if devices.paths.contains(path.text()) {
            path.invalid("must not already exist as a path in volumeDevices");
        }
        // Upstream blames the remaining members without the mount's index.
        let unindexed = list.showing(mount.value);
        unindexed.optional("subPath").into_iter().for_each(paths::must_descend);
        if let Some(expression) = unindexed.optional("subPathExpr") {
            if !mount["subPath"].is_null() {
                mount.get("subPathExpr").invalid("subPathExpr and subPath are mutually exclusive");
            }
            paths::must_descend(expression);
        }
        mount_options(unindexed, container["securityContext"]["privileged"].is_true());
    }
}

fn mount_options(mount: Field, is_privileged: bool) {
    let propagation = mount.optional("mountPropagation");
    if let Some(propagation) = propagation {
        propagation.must_be_one_of(&["Bidirectional", "HostToContainer", "None"]);
        if propagation.text() == "Bidirectional" && !is_privileged {
            propagation.forbidden("Bidirectional mount propagation is available only to privileged containers");
        }
    }
    let Some(recursive) = mount.optional("recursiveReadOnly") else { return };
    recursive.must_be_one_of(&["Disabled", "Enabled", "IfPossible"]);
    if matches!(recursive.text(), "Enabled" | "IfPossible") {
        if !mount["readOnly"].is_true() {
            recursive.forbidden("may only be specified when readOnly is true");
        }
        if propagation.is_some_and(|propagation| propagation.text() != "None") {
            recursive.forbidden("may only be specified when mountPropagation is None or not specified");
        }
    }
}

fn devices(list: Field, mounts: &Taken, pod: &Surroundings) {
    let (mut names, mut seen_paths) = (FxHashSet::default(), FxHashSet::default());
    for device in list.each() {
        let (name, path) = (device.get("name"), device.get("devicePath"));
        name.must_be_set();
        if !name.is_zero() && !names.insert(name.text()) {
            name.invalid("must be unique");
        }
        match pod.volumes.get(name.text()) {
            None => name.not_found(),
            Some(volume) if volume["persistentVolumeClaim"].is_null() && volume["ephemeral"].is_null() => {
                name.invalid("can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode");
            }
            Some(_) => {}
        }
        path.must_be_set();
        if paths::steps_back(path.text()) {
            path.invalid("can not contain backsteps ('..')");
        } else if !seen_paths.insert(path.text()) {
            path.invalid("must be unique");
        }
        if mounts.volumes.contains(name.text()) {
            name.invalid("must not already exist in volumeMounts");
        }
        if mounts.paths.contains(path.text()) {
            path.invalid("must not already exist as a path in volumeMounts");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::blamed_in_spec;

    #[test]
    fn an_invalid_volume_cannot_be_mounted() {
        let mount = json!({"name": "data", "mountPath": "/data", "subPath": "../up"});
        let spec = json!({
            "volumes": [{"name": "data", "hostPath": {}}],
            "containers": [{"name": "main", "image": "app", "volumeMounts": [mount]}],
        });
        assert_eq!(
            blamed_in_spec(spec),
            [
                "spec.volumes[0].hostPath.path Required",
                "spec.containers[0].volumeMounts[0].name NotFound",
                "spec.containers[0].volumeMounts.subPath Invalid",
            ]
        );
    }
}
