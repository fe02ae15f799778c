//! ValidatingAdmissionPolicyBinding: defaults, validation and columns.

use coracle_model::json::Json;
use coracle_model::names;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::{admission_match, cells};
use crate::admission::policies::BINDINGS;
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::{Field, metadata};

pub fn kind() -> Kind {
    admission_match::kind("ValidatingAdmissionPolicyBinding", BINDINGS, Binding)
}

struct Binding;

impl Rules for Binding {
    fn set_defaults(&self, binding: &mut Value) {
        binding.at("spec").get_mut("matchResources").into_iter().for_each(admission_match::set_defaults);
    }

    fn validate(&self, binding: Field) {
        let spec = binding.get("spec");
        spec.get("policyName").must_be_set_and_pass(names::dns_subdomain);
        spec.optional("paramRef").into_iter().for_each(validate_param_ref);
        spec.optional("matchResources").into_iter().for_each(admission_match::validate);
        let actions = spec.get("validationActions");
        actions.each().for_each(|action| action.must_be_one_of(&["Audit", "Deny", "Warn"]));
        actions.must_not_repeat();
        if actions.is_zero() {
            actions.required("at least one validation action is required");
        } else if ["Deny", "Warn"].iter().all(|&action| actions.items().contains(&action.into())) {
            actions.invalid("must not contain both Deny and Warn");
        }
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("PolicyName"), Column::text("ParamRef"), Column::AGE]
    }

    fn cells(&self, binding: &Value, now: Timestamp) -> Vec<Value> {
        let reference = &binding["spec"]["paramRef"];
        let reference = match (reference["name"].as_str(), reference.get("selector")) {
            (Some(name), _) => format!("{}/{name}", reference["namespace"].as_str().unwrap_or("*")).into(),
            (None, Some(selector)) => cells::selector(selector),
            (None, None) => "<unset>".into(),
        };
        vec![cells::name(binding), binding["spec"]["policyName"].clone(), reference, age(binding, now)]
    }
}

fn validate_param_ref(reference: Field) {
    let (name, selector) = (reference.get("name"), reference.get("selector"));
    name.must_pass_if_present(names::path_segment);
    metadata::label_selector(selector);
    match (name.is_null(), selector.is_null()) {
        (true, true) => reference.required("one of name or selector must be specified"),
        (false, false) => {
            [name, selector].iter().for_each(|it| it.forbidden("name and selector are mutually exclusive"))
        }
        _ => {}
    }
    reference.get("parameterNotFoundAction").must_be_set_to_one_of(&["Deny", "Allow"]);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn a_binding_cannot_both_deny_and_warn() {
        let spec = json!({"policyName": "a", "paramRef": {"name": "b"}, "validationActions": ["Deny", "Warn"]});
        let binding = Trial::create(kind(), json!({"spec": spec}));
        assert_eq!(
            binding.blamed,
            ["spec.paramRef.parameterNotFoundAction Required", "spec.validationActions Invalid"]
        );
        assert_eq!(binding.cell("ParamRef"), "*/b");
    }
}
