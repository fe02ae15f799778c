//! The rules of a container's environment variables.

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};

use super::downward;
use crate::kinds::keyed_data;
use crate::validation::Field;

const ONLY_ONE: &str = "may not have more than one field specified at a time";

pub fn validate(container: Field) {
    for variable in container.get("env").each() {
        variable.get("name").must_be_set_and_pass(variable_name);
        if let Some(source) = variable.optional("valueFrom") {
            value_source(source, !variable["value"].is_null());
        }
    }
    container.optional("envFrom").into_iter().for_each(imports);
}

fn variable_name(name: &str) -> Problems {
    if name.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'=') {
        return Problems::new();
    }
    vec!["a valid environment variable name must consist only of printable ASCII characters other than '='".to_owned()]
}

fn value_source(source: Field, has_literal: bool) {
    source.optional("fieldRef").into_iter().for_each(|it| downward::pod_field(it, downward::VARIABLE_FIELDS));
    source.optional("resourceFieldRef").into_iter().for_each(|it| downward::container_resource(it, false));
    for reference in ["configMapKeyRef", "secretKeyRef"].into_iter().filter_map(|it| source.optional(it)) {
        reference.get("name").must_pass(names::dns_subdomain);
        reference.get("key").must_be_set_and_pass(keyed_data::key_problems);
    }
    let detail = match source.members().count() {
        0 => "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`",
        _ if has_literal => "may not be specified when `value` is not empty",
        1 => return,
        _ => ONLY_ONE,
    };
    source.invalid_value("", detail);
}

fn imports(list: Field) {
    for import in list.each() {
        import.optional("prefix").into_iter().for_each(|prefix| prefix.must_pass(variable_name));
        let sources = ["configMapRef", "secretRef"].map(|member| import.optional(member));
        for source in sources.into_iter().flatten() {
            source.get("name").must_be_set_and_pass(|name| names::prefix(name, names::dns_subdomain));
        }
        match sources {
            [None, None] => list.invalid_value("", "must specify one of: `configMapRef` or `secretRef`"),
            [Some(_), Some(_)] => list.invalid_value("", ONLY_ONE),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::blamed_in_container;

    #[test]
    fn a_variable_has_one_source() {
        let source = json!({"fieldRef": {"fieldPath": "metadata.labels['app']"}});
        assert_eq!(blamed_in_container(json!({"env": [{"name": "1 odd.name", "valueFrom": source}]})), [""; 0]);
        assert_eq!(
            blamed_in_container(json!({"env": [{"name": "A", "value": "a", "valueFrom": source}], "envFrom": [{}]})),
            ["env[0].valueFrom Invalid", "envFrom Invalid"]
        );
    }
}
