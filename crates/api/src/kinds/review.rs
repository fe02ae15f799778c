//! The kinds that ask a question instead of storing an object: validation.

use coracle_model::Resource;
use coracle_model::json::Json;

use crate::kind::{Kind, Rules};
use crate::validation::Field;

pub fn kinds() -> [Kind; 7] {
    const AUTHENTICATION: &str = "authentication.k8s.io/v1";
    const AUTHORIZATION: &str = "authorization.k8s.io/v1";
    [
        ("v1", "Binding", "bindings", Question::Other),
        (AUTHENTICATION, "SelfSubjectReview", "selfsubjectreviews.authentication.k8s.io", Question::Other),
        (AUTHENTICATION, "TokenReview", "tokenreviews.authentication.k8s.io", Question::Other),
        (
            AUTHORIZATION,
            "LocalSubjectAccessReview",
            "localsubjectaccessreviews.authorization.k8s.io",
            Question::LocalAccess,
        ),
        (
            AUTHORIZATION,
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews.authorization.k8s.io",
            Question::OwnAccess,
        ),
        (AUTHORIZATION, "SelfSubjectRulesReview", "selfsubjectrulesreviews.authorization.k8s.io", Question::Other),
        (AUTHORIZATION, "SubjectAccessReview", "subjectaccessreviews.authorization.k8s.io", Question::Access),
    ]
    .map(|(api_version, name, resource, question)| Kind {
        namespaced: name == "Binding" || question == Question::LocalAccess,
        verbs: &["create"],
        ..Kind::cluster_scoped(api_version, name, Resource::new(resource), question)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Question {
    Access,
    LocalAccess,
    OwnAccess,
    Other,
}

impl Rules for Question {
    fn validate(&self, review: Field) {
        if *self == Self::Other {
            return;
        }
        let spec = review.get("spec");
        let (resource, path) = (spec.get("resourceAttributes"), spec.get("nonResourceAttributes"));
        match (resource.is_null(), path.is_null()) {
            (false, false) => path.invalid("cannot be specified in combination with resourceAttributes"),
            (true, true) => {
                resource.invalid("exactly one of nonResourceAttributes or resourceAttributes must be specified")
            }
            _ => {}
        }
        if *self != Self::OwnAccess && spec["user"].is_zero() && spec["groups"].is_zero() {
            spec.get("user").invalid_value("", "at least one of user or group must be specified");
        }
        let is_local = *self == Self::LocalAccess;
        if review["metadata"].members().any(|(member, value)| !(value.is_zero() || is_local && member == "namespace")) {
            review.get("metadata").invalid(if is_local {
                "must be empty except for namespace"
            } else {
                "must be empty"
            });
        }
        if is_local && !resource.is_null() && resource["namespace"] != review["metadata"]["namespace"] {
            resource.get("namespace").invalid("must match metadata.namespace");
        }
        if is_local && !path.is_null() {
            path.invalid("disallowed on this kind of request");
        }
    }
}
