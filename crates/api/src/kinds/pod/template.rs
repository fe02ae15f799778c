//! The pod template of a workload. Each function takes the object that has the member `template`.

use coracle_model::json::Json;
use serde_json::Value;

use super::{annotations, defaults, gates, spec, warnings};
use crate::kind::Column;
use crate::validation::{Field, metadata};

pub const COLUMNS: [Column; 2] = [Column::text("Containers"), Column::text("Images")];

pub fn set_defaults(holder: &mut Value) {
    holder.get_mut("template").into_iter().for_each(defaults::template);
}

pub fn drop_gated_fields(holder: &mut Value) {
    if let Some(template) = holder.get_mut("template") {
        gates::drop_from_spec(template.at("spec"));
    }
}

pub fn validate(holder: Field) {
    let template = holder.get("template");
    // Upstream blames these without the step `metadata`.
    let (metadata, spec) = (template.showing(&template.value["metadata"]), template.get("spec"));
    metadata::labels(metadata.get("labels"));
    metadata::annotations(metadata.get("annotations"));
    annotations::validate(metadata.get("annotations"), &spec);
    spec::validate(spec, None);
    super::profiles::seccomp_must_match_annotations(spec, &metadata["annotations"]);
    if let Some(list) = spec.optional("ephemeralContainers") {
        list.forbidden("ephemeral containers not allowed in pod template");
    }
}

/// `path` leads from `object` to the template. An update is only warned of where it changes the spec.
pub fn warnings(object: &Value, old: Option<&Value>, path: &[&'static str]) -> Vec<String> {
    match (old, path.first()) {
        (Some(old), Some(spec)) if old[spec] == object[spec] => Vec::new(),
        _ => warnings::of(object, path),
    }
}

pub fn cells(holder: &Value) -> [Value; 2] {
    let containers = holder["template"]["spec"]["containers"].items();
    ["name", "image"].map(|member| Vec::from_iter(containers.iter().map(|it| it[member].text())).join(",").into())
}
