//! Which writes a webhook or a policy is about.

use std::sync::Arc;

use coracle_model::selector::Selector;
use coracle_model::{Labels, Resource, Text};
use serde::Deserialize;
use serde_json::Value;

use super::review::Review;
use crate::Api;
use crate::kind::Kind;

/// The group of webhooks' and policies' own configuration. Were they to cover it, they could lock themselves in.
const EXEMPT_GROUP: &str = "admissionregistration.k8s.io";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rule {
    operations: Vec<Text>,
    api_groups: Vec<Text>,
    api_versions: Vec<Text>,
    resources: Vec<Text>,
    /// Only policies have these.
    resource_names: Vec<Text>,
    scope: Option<Text>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selectors {
    namespace_selector: Selector,
    object_selector: Selector,
}

pub(crate) fn is_exempt(review: &Review) -> bool {
    review.request.kind.group() == EXEMPT_GROUP
}

/// The version of the written kind that one of `rules` names: the request's own or, unless the match policy is
/// `Exact`, another that serves the same objects.
pub(crate) fn matching_kind(api: &Api, rules: &[Rule], match_policy: &str, review: &Review) -> Option<Arc<Kind>> {
    let own = &review.request.kind;
    let is_named = |kind: &Kind| rules.iter().any(|rule| rule.matches(kind, review));
    if is_named(own) {
        return Some(own.clone());
    }
    let is_equivalent = |kind: &&Arc<Kind>| match_policy != "Exact" && kind.resource == own.resource && is_named(kind);
    api.catalog().all().iter().find(is_equivalent).cloned()
}

impl Rule {
    fn matches(&self, kind: &Kind, review: &Review) -> bool {
        let covers = |listed: &[Text], asked: &str| listed.iter().any(|item| item == "*" || item == asked);
        let subresource = review.subresource();
        let names_resource = |listed: &Text| {
            let (resource, sub) = listed.split_once('/').unwrap_or((listed, ""));
            (resource == "*" || resource == kind.resource.plural()) && (sub == "*" || sub == subresource)
        };
        self.resources.iter().any(names_resource)
            && covers(&self.operations, review.operation().name())
            && covers(&self.api_groups, kind.group())
            && covers(&self.api_versions, kind.version())
            && self.scope.as_deref() != Some(if kind.namespaced { "Cluster" } else { "Namespaced" })
            && (self.resource_names.is_empty() || self.resource_names.iter().any(|name| name == review.name()))
    }
}

impl Selectors {
    pub(crate) fn matches(&self, api: &Api, review: &Review) -> bool {
        let labels = |object: &Value| Labels::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        let (selector, key) = (&self.namespace_selector, &review.request.key);
        let in_namespace = match key.resource {
            _ if selector.is_empty() => true,
            Resource::NAMESPACES => {
                review.states().next().is_some_and(|namespace| selector.matches(&labels(namespace)))
            }
            _ if key.namespace.is_empty() => true,
            _ => api
                .cache
                .object(&Resource::NAMESPACES.key("", key.namespace.clone()))
                .is_some_and(|it| selector.matches(&it.meta.labels)),
        };
        in_namespace
            && (self.object_selector.is_empty()
                || review.states().any(|object| self.object_selector.matches(&labels(object))))
    }
}
