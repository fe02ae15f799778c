//! Holds a write to the ValidatingAdmissionPolicies that are bound to it.

mod params;
mod policy;

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Object, Resource, Text};
pub(super) use params::require_access;
use params::{Misconfiguration, ParamRef};
use policy::{Policy, Violation};
use serde::Deserialize;
use serde_json::{Value, json};

use super::equivalent;
use super::expressions::Inputs;
use super::matching::{self, Rule, Selectors};
use super::review::Review;
use crate::kind::Kind;
use crate::{Api, ApiError, Plugin, Reason, Result};

pub(crate) const POLICIES: Resource = Resource::new("validatingadmissionpolicies.admissionregistration.k8s.io");
pub(crate) const BINDINGS: Resource = Resource::new("validatingadmissionpolicybindings.admissionregistration.k8s.io");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Binding {
    spec: BindingSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BindingSpec {
    policy_name: Text,
    param_ref: Option<ParamRef>,
    match_resources: MatchResources,
    validation_actions: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MatchResources {
    resource_rules: Vec<Rule>,
    exclude_resource_rules: Vec<Rule>,
    match_policy: Text,
    #[serde(flatten)]
    selectors: Selectors,
}

impl MatchResources {
    /// The version of the written kind that they are about, if they are about the write.
    fn cover(&self, api: &Api, review: &Review) -> Option<Arc<Kind>> {
        let named = |rules| matching::matching_kind(api, rules, &self.match_policy, review);
        let kind =
            if self.resource_rules.is_empty() { review.request.kind.clone() } else { named(&self.resource_rules)? };
        (named(&self.exclude_resource_rules).is_none() && self.selectors.matches(api, review)).then_some(kind)
    }
}

pub fn are_bound(api: &Api) -> bool {
    !api.cache.objects(BINDINGS, "").is_empty()
}

/// Every binding has its say, so that all warnings are given. The first denial is the answer.
pub async fn validate(api: &Api, review: Review<'_>) -> Result<()> {
    let kind = &review.request.kind;
    // A policy over these could keep itself from being removed, or callers from being let in.
    if [POLICIES, BINDINGS].contains(&kind.resource)
        || !api.runs(Plugin::ValidatingAdmissionPolicy)
        || matches!(kind.group(), "authentication.k8s.io" | "authorization.k8s.io")
    {
        return Ok(());
    }
    let mut verdict = Ok(());
    for binding in api.cache.objects(BINDINGS, "") {
        let name = binding.view::<Binding>().spec.policy_name.clone();
        if let Some(policy) = api.cache.object(&POLICIES.key("", name)) {
            verdict = verdict.and(enforce(api, review, &policy, &binding).await);
        }
    }
    verdict
}

async fn enforce(api: &Api, review: Review<'_>, policy: &Object, binding: &Object) -> Result<()> {
    let (request, names) = (review.request, (policy.name(), binding.name()));
    let (policy, binding) = (policy.view::<Policy>(), &binding.view::<Binding>().spec);
    let asked = policy.constraints.cover(api, &review);
    let Some(asked) = asked.filter(|_| binding.match_resources.cover(api, &review).is_some()) else { return Ok(()) };
    let policy_alone = format!("ValidatingAdmissionPolicy '{}'", names.0);
    let subject = format!("{policy_alone} with binding '{}'", names.1);

    let mut shown = review.to_json(api);
    let all_params = match equivalent::show(api, request, &asked, &mut shown).await {
        Ok(()) => params::find(api, &policy.param_kind, binding.param_ref.as_ref(), &request.key.namespace).await,
        Err(unconverted) => Err(Misconfiguration::of_binding(unconverted)),
    };
    let all_params = match all_params {
        Ok(all_params) => all_params,
        Err(fault) => {
            let subject = if fault.is_policys { &policy_alone } else { &subject };
            return policy.failure(fault.to_string()).map_or(Ok(()), |it| Err(denial(&review, subject, it)));
        }
    };
    let namespace = api.cache.object(&Resource::NAMESPACES.key("", request.key.namespace.clone()));
    let namespace = &namespace.map(|it| it.to_served_value()).unwrap_or_default();

    let asks_to = |action| binding.validation_actions.iter().any(|it| it == action);
    let mut verdict = Ok(());
    for violation in
        all_params.iter().flat_map(|params| policy.judge(Inputs { api, request, review: &shown, namespace, params }))
    {
        if asks_to("Audit") {
            tracing::info!(object = %request.key, reason = violation.message, "{subject} failed");
        }
        if asks_to("Warn") && !violation.always_denies {
            request.warn(format!("Validation failed for {subject}: {}", violation.message));
        }
        if asks_to("Deny") || violation.always_denies {
            verdict = verdict.and_then(|()| Err(denial(&review, &subject, violation)));
        }
    }
    verdict
}

fn denial(review: &Review, subject: &str, violation: Violation) -> ApiError {
    let message = format!("{subject} denied request: {}", violation.message);
    let mut refusal = super::forbid(review.request, review.states().next().unwrap_or(&Value::Null), &message);
    refusal.details.push_to("causes", json!({"message": message}));
    refusal.reason = match violation.reason.as_str() {
        "Forbidden" => Reason::Forbidden,
        "Unauthorized" => Reason::Unauthorized,
        "RequestEntityTooLarge" => Reason::RequestEntityTooLarge,
        _ => Reason::Invalid,
    };
    refusal
}
