//! Holds pods to the Pod Security Standard that their namespace is labelled with.

mod baseline;
mod policy;
mod restricted;
mod subject;

use std::collections::{BTreeMap, BTreeSet};

use coracle_cache::Cache;
use coracle_model::json::Json;
use coracle_model::{Resource, Text};
use policy::{Level, Policy, Standard};
use serde_json::Value;
use subject::{Subject, Violation, plural};

use super::forbid;
use crate::kinds::pod::ALL_CONTAINERS;
use crate::write::check;
use crate::{Request, Result};

const MAX_PODS_REVIEWED: usize = 3000;

pub fn judge_pod(cache: &Cache, request: &Request, pod: &Value) -> Result<()> {
    let Policy { enforce, warn } = policy_for(cache, request);
    if let Some(violations) = describe(enforce, pod) {
        return Err(forbid(request, pod, format_args!("violates PodSecurity {violations}")));
    }
    if warn != enforce {
        warn_of(request, warn, pod);
    }
    Ok(())
}

/// A pod that is there already is judged again only when it would run something new.
pub fn runs_other_images(pod: &Value, old: &Value) -> bool {
    fn images(pod: &Value) -> impl Iterator<Item = &Value> {
        ALL_CONTAINERS.iter().flat_map(|list| pod["spec"][list].items()).map(|container| &container["image"])
    }
    !images(pod).eq(images(old))
}

/// Warns of a workload whose pods would be refused or warned of. Other kinds pass.
pub fn judge_template(cache: &Cache, request: &Request, object: &Value) {
    let template = match request.kind.resource.as_str() {
        "podtemplates" => &object["template"],
        "cronjobs.batch" => &object["spec"]["jobTemplate"]["spec"]["template"],
        "daemonsets.apps"
        | "deployments.apps"
        | "jobs.batch"
        | "replicasets.apps"
        | "replicationcontrollers"
        | "statefulsets.apps" => &object["spec"]["template"],
        _ => return,
    };
    warn_of(request, policy_for(cache, request).warn, template);
}

pub fn judge_namespace(cache: &Cache, request: &Request, namespace: &Value, old: Option<&Value>) -> Result<()> {
    let [labels, old_labels] = [namespace, old.unwrap_or(&Value::Null)].map(|it| &it["metadata"]["labels"]);
    check(request, namespace, |it| policy::validate_labels(it.get("metadata").get("labels"), old_labels))?;
    let [now, before] = [labels, old_labels].map(|labels| Policy::of(|key| labels[key].as_str()).enforce);
    if old.is_some() && now.level != Level::Privileged && (now.level > before.level || now.minor != before.minor) {
        review_existing_pods(cache, request, now);
    }
    Ok(())
}

fn review_existing_pods(cache: &Cache, request: &Request, standard: Standard) {
    let namespace = &request.key.name;
    let pods = cache.objects(Resource::PODS, namespace);
    let total = pods.len();
    if total > MAX_PODS_REVIEWED {
        request.warn(format!(
            "new PodSecurity enforce level only checked against the first {MAX_PODS_REVIEWED} of {total} existing pods"
        ));
    }
    // Replicas are alike, so they come last.
    let mut owners = BTreeSet::new();
    let (distinct, replicas): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| pod.meta.controller().is_none_or(|owner| owners.insert(owner.uid.clone())));
    let mut by_reasons: BTreeMap<String, BTreeSet<&Text>> = BTreeMap::new();
    for pod in distinct.into_iter().chain(replicas).take(MAX_PODS_REVIEWED) {
        let reasons: Vec<_> = violations(standard, &pod.to_value()).into_iter().map(|it| it.reason).collect();
        if !reasons.is_empty() {
            by_reasons.entry(reasons.join(", ")).or_default().insert(pod.name());
        }
    }
    if !by_reasons.is_empty() {
        request.warn(format!(
            "existing pods in namespace {namespace:?} violate the new PodSecurity enforce level \"{standard}\""
        ));
    }
    let lines = by_reasons.into_iter().filter_map(|(reasons, mut names)| {
        let first = names.pop_first()?;
        Some(match names.len() {
            0 => format!("{first}: {reasons}"),
            others => format!("{first} (and {others} other {}): {reasons}", plural("pod", others)),
        })
    });
    BTreeSet::from_iter(lines).into_iter().for_each(|line| request.warn(line));
}

fn policy_for(cache: &Cache, request: &Request) -> Policy {
    let namespace = cache.object(&Resource::NAMESPACES.key("", request.key.namespace.clone()));
    Policy::of(|key| namespace.as_ref()?.meta.labels.get(key).map(Text::as_str))
}

fn warn_of(request: &Request, standard: Standard, pod: &Value) {
    if let Some(violations) = describe(standard, pod) {
        request.warn(format!("would violate PodSecurity {violations}"));
    }
}

fn describe(standard: Standard, pod: &Value) -> Option<String> {
    let listed: Vec<_> = violations(standard, pod).iter().map(|it| format!("{} ({})", it.reason, it.detail)).collect();
    (!listed.is_empty()).then(|| format!("\"{standard}\": {}", listed.join(", ")))
}

fn violations(standard: Standard, pod: &Value) -> Vec<Violation> {
    let subject = Subject { pod, minor: standard.minor.unwrap_or(u64::MAX) };
    match standard.level {
        Level::Privileged => Vec::new(),
        Level::Baseline => baseline::violations(subject, false).collect(),
        Level::Restricted => baseline::violations(subject, true).chain(restricted::violations(subject)).collect(),
    }
}
