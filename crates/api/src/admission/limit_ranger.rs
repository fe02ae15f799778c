//! Gives containers their namespace's default resources, and holds pods and claims to its bounds.

use std::collections::BTreeMap;

use coracle_cache::Cache;
use coracle_model::json::Json;
use coracle_model::views::View;
use coracle_model::{Quantity, Resource, Text};
use serde::Deserialize;
use serde_json::Value;

use super::forbid;
use crate::kinds::pod::totals;
use crate::kinds::resource_list::amounts;
use crate::{Request, Result};

const ANNOTATION: &str = "kubernetes.io/limit-ranger";
const CONTAINERS: [(&str, &str); 2] = [("containers", "container"), ("initContainers", "init container")];

type Amounts = BTreeMap<String, Quantity>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct LimitRange {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    limits: Option<Vec<Limit>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: Text,
    default: Amounts,
    default_request: Amounts,
    min: Amounts,
    max: Amounts,
    max_limit_request_ratio: Amounts,
}

impl View for LimitRange {
    const RESOURCE: Resource = Resource::LIMIT_RANGES;
}

/// What one container, pod or claim asks for.
struct Asked {
    requests: Amounts,
    /// Absent for a claim, whose request is all that counts.
    limits: Option<Amounts>,
}

pub fn set_defaults(cache: &Cache, request: &Request, pod: &mut Value) {
    for range in cache.list::<LimitRange>(&request.key.namespace) {
        let Some(limit) = range.spec.limits.iter().flatten().find(|it| it.r#type == "Container") else { continue };
        let mut notes = Vec::new();
        for (list, noun) in CONTAINERS {
            for container in pod.at("spec").items_at(list) {
                for (side, word, defaults) in
                    [("requests", "request", &limit.default_request), ("limits", "limit", &limit.default)]
                {
                    let filled = fill(container, side, defaults).join(", ");
                    if !filled.is_empty() {
                        notes.push(format!("{filled} {word} for {noun} {}", container["name"].text()));
                    }
                }
            }
        }
        if !notes.is_empty() {
            let note = format!("LimitRanger plugin set: {}", notes.join("; "));
            pod.at("metadata").at("annotations").set(ANNOTATION, note);
        }
    }
}

/// Returns the names of the resources that it set.
fn fill<'a>(container: &mut Value, side: &str, defaults: &'a Amounts) -> Vec<&'a str> {
    let is_missing = |name: &&str| container["resources"][side][name].is_null();
    let missing: Vec<_> = defaults.keys().map(String::as_str).filter(is_missing).collect();
    for &name in &missing {
        container.at("resources").at(side).set(name, defaults[name].to_string());
    }
    missing
}

pub fn bound_pod(cache: &Cache, request: &Request, pod: &Value) -> Result<()> {
    let spec = &pod["spec"];
    bound(cache, request, pod, |subject| match subject {
        "Container" => {
            let containers = CONTAINERS.iter().flat_map(|(list, _)| spec[list].items());
            let asked = |it: &Value| Asked { requests: side_of(it, "requests"), limits: Some(side_of(it, "limits")) };
            containers.map(asked).collect()
        }
        "Pod" => {
            vec![Asked { requests: totals::of_pod(spec, "requests"), limits: Some(totals::of_pod(spec, "limits")) }]
        }
        _ => Vec::new(),
    })
}

pub fn bound_claim(cache: &Cache, request: &Request, claim: &Value) -> Result<()> {
    if !claim["metadata"]["deletionTimestamp"].is_null() {
        return Ok(());
    }
    bound(cache, request, claim, |subject| match subject {
        "PersistentVolumeClaim" => vec![Asked { requests: side_of(&claim["spec"], "requests"), limits: None }],
        _ => Vec::new(),
    })
}

fn side_of(holder: &Value, side: &str) -> Amounts {
    amounts(&holder["resources"][side]).map(|(name, amount)| (name.to_owned(), amount)).collect()
}

/// `subjects` gives the parts of `object` that a type of limit is about.
fn bound(cache: &Cache, request: &Request, object: &Value, subjects: impl Fn(&str) -> Vec<Asked>) -> Result<()> {
    for range in cache.list::<LimitRange>(&request.key.namespace) {
        let mut breaches = Vec::new();
        for limit in range.spec.limits.iter().flatten() {
            for breach in subjects(&limit.r#type).iter().flat_map(|asked| limit.breaches(asked)) {
                if !breaches.contains(&breach) {
                    breaches.push(breach);
                }
            }
        }
        match breaches.as_slice() {
            [] => {}
            [breach] => return Err(forbid(request, object, breach)),
            several => return Err(forbid(request, object, format_args!("[{}]", several.join(", ")))),
        }
    }
    Ok(())
}

impl Limit {
    fn breaches(&self, asked: &Asked) -> Vec<String> {
        let subject = &self.r#type;
        let request = |name: &str| ("request", asked.requests.get(name).copied());
        let limit = |name: &str| ("limit", asked.limits.as_ref().and_then(|limits| limits.get(name).copied()));
        let too_little = self.min.iter().filter_map(|(name, &min)| {
            let how = breach(request(name), limit(name), |amount| amount < min)?;
            Some(format!("minimum {name} usage per {subject} is {min}{how}"))
        });
        let too_much = self.max.iter().filter_map(|(name, &max)| {
            let needed = if asked.limits.is_some() { limit(name) } else { request(name) };
            let how = breach(needed, request(name), |amount| amount > max)?;
            Some(format!("maximum {name} usage per {subject} is {max}{how}"))
        });
        let too_far_apart = self.max_limit_request_ratio.iter().filter(|_| asked.limits.is_some());
        let too_far_apart = too_far_apart.filter_map(|(name, most)| {
            let how = match [request(name), limit(name)].map(|(_, amount)| amount.unwrap_or_default().nanos()) {
                [0, _] => "no request is specified or request is 0".to_owned(),
                [_, 0] => "no limit is specified or limit is 0".to_owned(),
                [request, limit] => {
                    let ratio = limit as f64 / request as f64;
                    (ratio * 1000.0 > most.millis() as f64).then(|| format!("provided ratio is {ratio:.6}"))?
                }
            };
            Some(format!("{name} max limit to request ratio per {subject} is {most}, but {how}"))
        });
        too_little.chain(too_much).chain(too_far_apart).collect()
    }
}

/// How a bound is broken. The side `needed` must be stated, and neither side may be beyond it.
fn breach(
    needed: (&str, Option<Quantity>),
    other: (&str, Option<Quantity>),
    is_beyond: impl Fn(Quantity) -> bool,
) -> Option<String> {
    if let (side, None) = needed {
        return Some(format!(".  No {side} is specified"));
    }
    let describe = |(side, amount): (&str, Option<Quantity>)| {
        amount.filter(|&amount| is_beyond(amount)).map(|amount| format!(", but {side} is {amount}"))
    };
    describe(needed).or_else(|| describe(other))
}
