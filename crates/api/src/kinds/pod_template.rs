//! PodTemplate: a template on its own.

use coracle_model::Resource;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::cells;
use super::pod::template;
use crate::kind::{Column, Kind, Rules};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind {
        has_generation: true,
        returns_deleted: true,
        ..Kind::namespaced("v1", "PodTemplate", Resource::new("podtemplates"), PodTemplate)
    }
}

struct PodTemplate;

impl Rules for PodTemplate {
    fn set_defaults(&self, object: &mut Value) {
        template::set_defaults(object);
    }

    fn prepare_create(&self, object: &mut Value, _now: Timestamp) {
        template::drop_gated_fields(object);
    }

    fn prepare_update(&self, object: &mut Value, _old: &Value) {
        template::drop_gated_fields(object);
    }

    fn starts_new_generation(&self, object: &Value, old: &Value) -> bool {
        object["template"] != old["template"]
    }

    fn validate(&self, object: Field) {
        template::validate(object);
    }

    fn warnings(&self, object: &Value, old: Option<&Value>) -> Vec<String> {
        template::warnings(object, old, &["template"])
    }

    fn columns(&self) -> Vec<Column> {
        [Column::NAME].into_iter().chain(template::COLUMNS).chain([Column::text("Pod Labels")]).collect()
    }

    fn cells(&self, object: &Value, _now: Timestamp) -> Vec<Value> {
        let [containers, images] = template::cells(object);
        vec![cells::name(object), containers, images, cells::labels(&object["template"]["metadata"]["labels"])]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn a_template_has_no_ephemeral_containers() {
        let spec =
            json!({"containers": [{"name": "a", "image": "a"}], "ephemeralContainers": [{"name": "b", "image": "b"}]});
        let created = Trial::create(kind(), json!({"template": {"spec": spec}}));
        assert_eq!(created.blamed, ["template.spec.ephemeralContainers Forbidden"]);
        assert_eq!(created.cell("Pod Labels"), "<none>");
    }
}
