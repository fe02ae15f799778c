//! Calls mutating and validating admission webhooks.

mod verdict;

use std::sync::Arc;
use std::time::Duration;

use coracle_model::fleet::Cluster;
use coracle_model::json::Json;
use coracle_model::{Resource, Text};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use verdict::Verdict;

use super::equivalent;
use super::expressions::{Conditions, Inputs};
use super::matching::{self, Rule, Selectors};
use super::review::Review;
use crate::outbound::{CallError, ClientConfig};
use crate::{Api, ApiError, Patch, Plugin, Request, Result};

pub const MUTATING: Resource = Resource::new("mutatingwebhookconfigurations.admissionregistration.k8s.io");
pub const VALIDATING: Resource = Resource::new("validatingwebhookconfigurations.admissionregistration.k8s.io");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    webhooks: Vec<Arc<Webhook>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    name: Text,
    client_config: ClientConfig,
    rules: Vec<Rule>,
    match_policy: Text,
    #[serde(flatten)]
    selectors: Selectors,
    match_conditions: Conditions,
    failure_policy: Text,
    reinvocation_policy: Text,
    timeout_seconds: u64,
    admission_review_versions: Vec<Text>,
}

/// One request's passes through the mutating webhooks.
pub struct Mutators {
    webhooks: Vec<Arc<Webhook>>,
    /// The places of those that have been called and ask to hear of later changes.
    attentive: Vec<usize>,
    /// How many of `attentive` have seen an object that has changed since.
    outdated: usize,
}

impl Mutators {
    pub fn new(api: &Api) -> Self {
        Self { webhooks: configured(api, MUTATING), attentive: Vec::new(), outdated: 0 }
    }

    /// Calls each in turn, and returns whether any changed the object.
    pub async fn first_pass(
        &mut self,
        api: &Api,
        request: &Request,
        object: &mut Value,
        old: Option<&Value>,
    ) -> Result<bool> {
        let mut any_changed = false;
        for (place, webhook) in self.webhooks.iter().enumerate() {
            let Some(changed) = webhook.mutate(api, request, object, old).await? else { continue };
            if changed {
                (any_changed, self.outdated) = (true, self.attentive.len());
            }
            if webhook.reinvocation_policy == "IfNeeded" {
                self.attentive.push(place);
            }
        }
        Ok(any_changed)
    }

    /// Calls again those that ask for it and have not seen the object as it is. `changed` is whether it has changed
    /// since the first pass.
    pub async fn second_pass(
        &self,
        api: &Api,
        request: &Request,
        object: &mut Value,
        old: Option<&Value>,
        mut changed: bool,
    ) -> Result<()> {
        for (order, &place) in self.attentive.iter().enumerate() {
            if changed || order < self.outdated {
                changed |= self.webhooks[place].mutate(api, request, object, old).await? == Some(true);
            }
        }
        Ok(())
    }
}

/// The mutating webhooks cannot change a deletion or a connection, but they are told of it and may refuse it.
pub async fn announce(api: &Api, review: Review<'_>) -> Result<()> {
    for webhook in configured(api, MUTATING) {
        if webhook.consult(api, review).await?.is_some_and(|verdict| verdict.patch.is_some()) {
            return Err(webhook.blame("attempted to modify the object, which is not supported for this operation"));
        }
    }
    Ok(())
}

/// Calls the validating webhooks side by side.
pub async fn validate(api: &Api, review: Review<'_>) -> Result<()> {
    let webhooks = configured(api, VALIDATING);
    let verdicts = join_all(webhooks.iter().map(|webhook| webhook.consult(api, review))).await;
    verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))
}

pub fn are_configured(api: &Api) -> bool {
    [MUTATING, VALIDATING].iter().any(|&resource| !api.cache.objects(resource, "").is_empty())
}

/// In the order of their configurations' names.
fn configured(api: &Api, resource: Resource) -> Vec<Arc<Webhook>> {
    let plugin =
        if resource == MUTATING { Plugin::MutatingAdmissionWebhook } else { Plugin::ValidatingAdmissionWebhook };
    if !api.runs(plugin) {
        return Vec::new();
    }
    api.cache.objects(resource, "").iter().flat_map(|it| it.view::<Configuration>().webhooks.clone()).collect()
}

impl Webhook {
    /// Whether it changed the object, or `None` if it was not heard.
    async fn mutate(
        &self,
        api: &Api,
        request: &Request,
        object: &mut Value,
        old: Option<&Value>,
    ) -> Result<Option<bool>> {
        let review = Review::of_write(request, object, old);
        let Some(Verdict { patch, shown }) = self.consult(api, review).await? else { return Ok(None) };
        let Some(patch) = patch else { return Ok(Some(false)) };
        let mut patched = shown;
        let bad_patch = |error| self.blame(format_args!("returned a bad patch: {error}"));
        Patch::json(patch).and_then(|patch| patch.apply(None, &mut patched)).map_err(bad_patch)?;
        equivalent::take_back(api, request, &mut patched).await?;
        request.redecode(&mut patched).map_err(bad_patch)?;
        patched.at("metadata").set("resourceVersion", object["metadata"]["resourceVersion"].clone());
        Ok(Some(std::mem::replace(object, patched) != *object))
    }

    fn blame(&self, fault: impl std::fmt::Display) -> ApiError {
        ApiError::internal(format_args!("admission webhook {:?} {fault}", self.name))
    }

    /// Its consent, or `None` if the write is not its business or it may be passed over.
    async fn consult(&self, api: &Api, review: Review<'_>) -> Result<Option<Verdict>> {
        let kind = matching::matching_kind(api, &self.rules, &self.match_policy, &review);
        let Some(kind) = kind.filter(|_| !matching::is_exempt(&review) && self.selectors.matches(api, &review)) else {
            return Ok(None);
        };
        let version = self.admission_review_versions.iter().find(|it| matches!(it.as_str(), "v1" | "v1beta1"));
        let mut sent = json!({"kind": "AdmissionReview", "apiVersion": format!("admission.k8s.io/{}", version.map_or("v1", Text::as_str))});
        sent.set("request", review.to_json(api));
        equivalent::show(api, review.request, &kind, sent.at("request")).await?;
        let (request, none) = (review.request, &Value::Null);
        match self
            .match_conditions
            .hold(Inputs { api, request, review: &sent["request"], namespace: none, params: none }.session())
        {
            Ok(true) => {}
            Err(cause) if self.failure_policy != "Ignore" => {
                return Err(super::forbid(request, review.states().next().unwrap_or(none), cause));
            }
            _ => return Ok(None),
        }

        let reply = api.call_webhook(&self.client_config, Duration::from_secs(self.timeout_seconds), &sent).await;
        let name = &self.name;
        match reply.and_then(|reply| Verdict::read(name, review.request, sent, reply)) {
            Ok(verdict) => verdict.map(Some),
            Err(cause @ CallError::Simulated(_)) if skips_simulated(api) => {
                review.request.warn(format!("admission webhook {name:?} was skipped: {cause}"));
                Ok(None)
            }
            Err(cause) if self.failure_policy == "Ignore" => {
                tracing::warn!(webhook = %name, %cause, "a webhook failed, and its policy is to ignore that");
                Ok(None)
            }
            Err(cause) => Err(ApiError::internal(format_args!(
                "failed calling webhook {name:?}: failed to call webhook: {cause}"
            ))),
        }
    }
}

fn skips_simulated(api: &Api) -> bool {
    api.cache.list::<Cluster>("").iter().all(|cluster| cluster.spec.skip_simulated_webhooks != Some(false))
}
