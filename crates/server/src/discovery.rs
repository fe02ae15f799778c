//! Tells clients which groups, versions and resources exist: in one aggregated document, or in one for each.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::kind::{Kind, Subresource, version_rank};
use coracle_api::{Catalog, Result};
use coracle_model::json::Json;
use http::header::HOST;
use http::request::Parts;
use serde_json::{Value, json};

use crate::accept::{self, Encoding};
use crate::reply::{self, Response};
use crate::{header, unknown_path};

const AGGREGATED_VERSION: &str = "apidiscovery.k8s.io/v2";
const AGGREGATED_TYPE: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

struct Group<'a> {
    name: &'a str,
    /// The preferred one comes first.
    versions: Vec<Version<'a>>,
}

struct Version<'a> {
    name: &'a str,
    api_version: &'a str,
    kinds: Vec<&'a Kind>,
}

pub fn serve(catalog: &Catalog, path: &[&str], head: &Parts) -> Result<Response> {
    let groups = groups(catalog);
    let group = |name: &str| groups.iter().find(|group| group.name == name).ok_or_else(unknown_path);
    let version =
        |name, version: &str| group(name)?.versions.iter().find(|it| it.name == version).ok_or_else(unknown_path);
    let named = groups.iter().filter(|group| !group.name.is_empty());
    let offer = accept::choose(&head.headers, |it| {
        it.encoding == Encoding::Json && (it.form.is_empty() || it.api_version == AGGREGATED_VERSION)
    });
    let aggregates = offer.is_ok_and(|offer| !offer.form.is_empty());
    let document = match path {
        ["api"] if aggregates => return Ok(aggregated([group("")?].into_iter())),
        ["apis"] if aggregates => return Ok(aggregated(named)),
        [""] => {
            let versions = groups.iter().flat_map(|group| group.versions.iter().map(move |version| (group, version)));
            let roots = versions.map(|(group, it)| {
                format!("/{}/{}", if group.name.is_empty() { "api" } else { "apis" }, it.api_version)
            });
            let others = [
                "/api",
                "/apis",
                "/healthz",
                "/livez",
                "/metrics",
                "/openapi/v2",
                "/openapi/v3",
                "/readyz",
                "/version",
            ];
            json!({"paths": roots.chain(others.map(String::from)).collect::<BTreeSet<_>>()})
        }
        ["api"] => {
            let address = head.uri.authority().map_or(header(&head.headers, HOST), |authority| authority.as_str());
            let addresses = json!([{"clientCIDR": "0.0.0.0/0", "serverAddress": address}]);
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": addresses})
        }
        ["apis"] => {
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": named.map(Group::summary).collect::<Value>()})
        }
        ["apis", name] => {
            let mut summary = group(name)?.summary();
            summary.set("kind", "APIGroup");
            summary.set("apiVersion", "v1");
            summary
        }
        ["api", name] => version("", name)?.resource_list(),
        ["apis", group, name] => version(group, name)?.resource_list(),
        _ => return Err(unknown_path()),
    };
    Ok(reply::json(&document))
}

/// Clients give a name to the first group that has it, so the order is upstream's: core, its own groups, the rest.
fn groups(catalog: &Catalog) -> Vec<Group<'_>> {
    let mut kinds: Vec<&Kind> = catalog.all().iter().map(Arc::as_ref).collect();
    let built_in = BTreeSet::from_iter(kinds.iter().filter(|kind| kind.custom.is_none()).map(|kind| kind.group()));
    kinds.sort_by_cached_key(|kind| {
        let group = kind.group();
        let is_foreign = !built_in.contains(group) || group.contains('.') && !group.ends_with(".k8s.io");
        (is_foreign, group.contains('.'), group, version_rank(kind.version()), kind.resource)
    });
    kinds
        .chunk_by(|a, b| a.group() == b.group())
        .map(|kinds| Group {
            name: kinds[0].group(),
            versions: kinds
                .chunk_by(|a, b| a.api_version == b.api_version)
                .map(|kinds| Version {
                    name: kinds[0].version(),
                    api_version: &kinds[0].api_version,
                    kinds: kinds.to_vec(),
                })
                .collect(),
        })
        .collect()
}

/// The group, version and kind of a subresource's body.
pub fn body_type(kind: &Kind, subresource: Option<Subresource>) -> (&str, &str, &str) {
    let (api_version, name) = subresource.and_then(Subresource::own_type).unwrap_or((&kind.api_version, &kind.name));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    (group, version, name)
}

fn aggregated<'a>(groups: impl Iterator<Item = &'a Group<'a>>) -> Response {
    let response_kind = |kind, subresource| {
        let (group, version, kind) = body_type(kind, subresource);
        json!({"group": group, "version": version, "kind": kind})
    };
    let resource = |kind: &&'a Kind| {
        let subresource = |&it: &Subresource| json!({"subresource": it.name(), "responseKind": response_kind(kind, Some(it)), "verbs": it.verbs()});
        let mut resource = json!({
            "resource": kind.resource.plural(), "singularResource": kind.singular(), "verbs": kind.advertised_verbs(),
            "responseKind": response_kind(kind, None), "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
        });
        set_list(&mut resource, "subresources", kind.subresources.iter().map(subresource).collect());
        with_aliases(kind, resource)
    };
    let version = |version: &Version<'a>| json!({"version": version.name, "resources": version.kinds.iter().map(resource).collect::<Value>(), "freshness": "Current"});
    let group = |group: &Group<'a>| json!({"metadata": {"name": group.name}, "versions": group.versions.iter().map(version).collect::<Value>()});
    let items: Value = groups.map(group).collect();
    let document =
        json!({"kind": "APIGroupDiscoveryList", "apiVersion": AGGREGATED_VERSION, "metadata": {}, "items": items});
    reply::bytes(AGGREGATED_TYPE, document.to_string())
}

impl Group<'_> {
    fn summary(&self) -> Value {
        let versions: Value =
            self.versions.iter().map(|it| json!({"groupVersion": it.api_version, "version": it.name})).collect();
        json!({"name": self.name, "preferredVersion": versions[0], "versions": versions})
    }
}

impl Version<'_> {
    fn resource_list(&self) -> Value {
        let mut resources = Vec::new();
        for kind in &self.kinds {
            let (plural, namespaced) = (kind.resource.plural(), kind.namespaced);
            let singular = kind.singular();
            let resource = json!({"name": plural, "singularName": singular, "namespaced": namespaced, "kind": kind.name, "verbs": kind.advertised_verbs()});
            resources.push(with_aliases(kind, resource));
            for &subresource in &kind.subresources {
                let (group, version, body) = body_type(kind, Some(subresource));
                let name = format!("{plural}/{}", subresource.name());
                let mut resource = json!({"name": name, "singularName": "", "namespaced": namespaced, "kind": body, "verbs": subresource.verbs()});
                if group != kind.group() {
                    resource.set("group", group);
                    resource.set("version", version);
                }
                resources.push(resource);
            }
        }
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": self.api_version, "resources": resources})
    }
}

fn with_aliases(kind: &Kind, mut resource: Value) -> Value {
    set_list(&mut resource, "shortNames", json!(kind.short_names));
    set_list(&mut resource, "categories", json!(kind.categories));
    resource
}

fn set_list(object: &mut Value, member: &str, list: Value) {
    object.set(member, Some(list).filter(|list| !list.is_zero()));
}
