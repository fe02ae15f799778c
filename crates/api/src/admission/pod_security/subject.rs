//! A pod under judgement, and the words for the parts of it that are at fault.

use std::collections::BTreeSet;
use std::fmt::Display;

use coracle_model::json::Json;
use serde_json::Value;

use crate::kinds::pod::ALL_CONTAINERS;

pub struct Violation {
    pub reason: String,
    pub detail: String,
}

impl Violation {
    pub fn new(reason: impl Into<String>, detail: String) -> Self {
        Self { reason: reason.into(), detail }
    }
}

/// A pod or a template, and the version of Kubernetes 1.x whose rules apply.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub pod: &'a Value,
    pub minor: u64,
}

/// Who has set something that is forbidden, and to what.
#[derive(Default)]
pub struct Culprits<'a> {
    pub pod: bool,
    pub containers: Vec<&'a str>,
    pub values: BTreeSet<String>,
}

impl<'a> Subject<'a> {
    pub fn spec(self) -> &'a Value {
        &self.pod["spec"]
    }

    pub fn containers(self) -> impl Iterator<Item = &'a Value> {
        ALL_CONTAINERS.into_iter().flat_map(move |list| self.spec()[list].items())
    }

    /// The containers in which `offences` finds any.
    pub fn blame<I>(self, offences: impl Fn(&'a Value) -> I) -> Option<Culprits<'a>>
    where
        I: IntoIterator<Item: Display>,
    {
        self.blame_among(None, offences)
    }

    /// The containers whose security context is at fault.
    pub fn blame_contexts(self, is_at_fault: impl Fn(&Value) -> bool) -> Option<Culprits<'a>> {
        self.blame(|container| is_at_fault(&container["securityContext"]).then_some(""))
    }

    /// For a setting that the security contexts of both pod and containers have.
    pub fn blame_setting(self, path: &str, is_forbidden: impl Fn(&Value) -> bool) -> Option<Culprits<'a>> {
        self.blame_among(Some(self.spec()), |holder| {
            holder["securityContext"].pointer(path).filter(|&value| is_forbidden(value)).map(Json::text)
        })
    }

    pub fn blame_among<I>(self, spec: Option<&'a Value>, offences: impl Fn(&'a Value) -> I) -> Option<Culprits<'a>>
    where
        I: IntoIterator<Item: Display>,
    {
        let mut values = BTreeSet::new();
        let mut offends = |holder: &'a Value| {
            let found: Vec<_> = offences(holder).into_iter().map(|value| value.to_string()).collect();
            let any = !found.is_empty();
            values.extend(found);
            any
        };
        let pod = spec.is_some_and(&mut offends);
        let containers: Vec<_> = self.containers().filter(|&it| offends(it)).map(|it| it["name"].text()).collect();
        (pod || !containers.is_empty()).then_some(Culprits { pod, containers, values })
    }

    /// The containers that add other capabilities than these.
    pub fn added_capabilities(self, allowed: &[&str]) -> Option<String> {
        let it = self.blame(|container| {
            let added = container["securityContext"]["capabilities"]["add"].items().iter().map(Json::text);
            added.filter(|capability| !allowed.contains(capability))
        })?;
        Some(format!("{it} must not include {} in securityContext.capabilities.add", quoted(&it.values)))
    }
}

impl Culprits<'_> {
    /// Such as `container "a" uses`.
    pub fn using(&self) -> String {
        format!("{self} {}", use_or_uses(self.containers.len()))
    }
}

impl Display for Culprits<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.pod, self.containers.as_slice()) {
            (_, []) => f.write_str("pod"),
            (true, names) => write!(f, "pod and {}", named("container", names)),
            (false, names) => f.write_str(&named("container", names)),
        }
    }
}

pub fn plural(noun: &str, count: usize) -> String {
    format!("{noun}{}", if count == 1 { "" } else { "s" })
}

pub fn use_or_uses(count: usize) -> &'static str {
    if count == 1 { "uses" } else { "use" }
}

pub fn quoted(items: impl IntoIterator<Item: Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| format!("\"{item}\""))).join(", ")
}

/// Such as `volumes "a", "b"`.
pub fn named(noun: &str, names: impl IntoIterator<Item: Display, IntoIter: ExactSizeIterator>) -> String {
    let names = names.into_iter();
    format!("{} {}", plural(noun, names.len()), quoted(names))
}
