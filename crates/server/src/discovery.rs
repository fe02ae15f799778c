//! Tells clients which groups, versions and resources exist: in one aggregated document, or in one for each.

use std::collections::BTreeSet;

use coracle_api::kind::{Kind, Subresource, version_rank};
use coracle_api::{Catalog, Result};
use coracle_model::json::Json;
use coracle_model::{Resource, Text};
use http::request::Parts;
use serde_json::{Value, json};

use crate::accept::{self, Encoding};
use crate::reply::{self, Response};
use crate::{authority, channels, proxy, unknown_path};

const AGGREGATED_VERSION: &str = "apidiscovery.k8s.io/v2";
const AGGREGATED_TYPE: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A group at one version.
pub struct Version {
    pub group: Text,
    pub name: Text,
    /// As in an APIResourceList. Absent where the server behind it does not answer.
    pub resources: Option<Vec<Value>>,
}

/// `remote` are the versions of aggregated servers.
pub fn serve(catalog: &Catalog, remote: Vec<Version>, path: &[&str], head: &Parts) -> Result<Response> {
    let versions = versions(catalog, remote);
    let groups: Vec<_> = versions.chunk_by(|a, b| a.group == b.group).collect();
    let group = |name: &str| groups.iter().copied().find(|group| group[0].group == name).ok_or_else(unknown_path);
    let version = |name, version: &str| group(name)?.iter().find(|it| it.name == version).ok_or_else(unknown_path);
    let named = groups.iter().copied().filter(|group| !group[0].group.is_empty());
    let offer = accept::choose(&head.headers, |it| {
        it.encoding == Encoding::Json && (it.form.is_empty() || it.api_version == AGGREGATED_VERSION)
    });
    let aggregates = offer.is_ok_and(|offer| !offer.form.is_empty());
    let document = match path {
        ["api"] if aggregates => return Ok(aggregated([group("")?].into_iter())),
        ["apis"] if aggregates => return Ok(aggregated(named)),
        [""] => {
            let roots = versions
                .iter()
                .map(|it| format!("/{}/{}", if it.group.is_empty() { "api" } else { "apis" }, it.api_version()));
            let others = [
                "/.well-known/openid-configuration",
                "/api",
                "/apis",
                "/healthz",
                "/livez",
                "/metrics",
                "/openapi/v2",
                "/openapi/v3",
                "/openid/v1/jwks",
                "/readyz",
                "/version",
            ];
            json!({"paths": roots.chain(others.map(String::from)).collect::<BTreeSet<_>>()})
        }
        ["api"] => {
            let addresses = json!([{"clientCIDR": "0.0.0.0/0", "serverAddress": authority(head)}]);
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": addresses})
        }
        ["apis"] => {
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": named.map(summary).collect::<Value>()})
        }
        ["apis", name] => {
            let mut summary = summary(group(name)?);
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
/// A group's preferred version comes first.
fn versions(catalog: &Catalog, mut versions: Vec<Version>) -> Vec<Version> {
    let mut kinds: Vec<&Kind> = catalog.all().iter().map(AsRef::as_ref).collect();
    kinds.sort_by_key(|kind| (&kind.api_version, kind.resource));
    for kinds in kinds.chunk_by(|a, b| a.api_version == b.api_version) {
        let (group, name) = (kinds[0].group().into(), kinds[0].version().into());
        if !versions.iter().any(|remote| remote.group == group && remote.name == name) {
            versions.push(Version {
                group,
                name,
                resources: Some(kinds.iter().flat_map(|kind| resources(kind)).collect()),
            });
        }
    }
    let built_in = BTreeSet::from_iter(kinds.iter().filter(|kind| kind.custom.is_none()).map(|kind| kind.group()));
    let rank = |group: &str| {
        (!built_in.contains(group) || group.contains('.') && !group.ends_with(".k8s.io"), group.contains('.'))
    };
    versions.sort_by(|a, b| {
        (rank(&a.group), &a.group, version_rank(&a.name)).cmp(&(rank(&b.group), &b.group, version_rank(&b.name)))
    });
    versions
}

/// The group, version and kind of a subresource's body.
pub fn body_type(kind: &Kind, subresource: Option<Subresource>) -> (&str, &str, &str) {
    let (api_version, name) = subresource.and_then(Subresource::own_type).unwrap_or((&kind.api_version, &kind.name));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    (group, version, name)
}

/// The entries of a kind and of its subresources.
pub fn resources(kind: &Kind) -> impl Iterator<Item = Value> {
    let (plural, namespaced) = (kind.resource.plural(), kind.namespaced);
    let mut own = json!({
        "name": plural, "singularName": kind.singular(), "namespaced": namespaced, "kind": kind.name,
        "verbs": kind.advertised_verbs(),
    });
    set_list(&mut own, "shortNames", json!(kind.short_names));
    set_list(&mut own, "categories", json!(kind.categories));
    let channels = (kind.resource == Resource::PODS).then(channels::resources).into_iter().flatten();
    std::iter::once(own).chain(channels).chain(proxy::resource(kind.resource)).chain(kind.subresources.iter().map(
        move |&subresource| {
            let (group, version, body) = body_type(kind, Some(subresource));
            let mut entry = json!({
                "name": format!("{plural}/{}", subresource.name()), "singularName": "", "namespaced": namespaced,
                "kind": body, "verbs": subresource.verbs(),
            });
            if group != kind.group() {
                entry.set("group", group);
                entry.set("version", version);
            }
            entry
        },
    ))
}

fn summary(group: &[Version]) -> Value {
    let versions: Value =
        group.iter().map(|it| json!({"groupVersion": it.api_version(), "version": it.name})).collect();
    json!({"name": group[0].group, "preferredVersion": versions[0], "versions": versions})
}

fn aggregated<'a>(groups: impl Iterator<Item = &'a [Version]>) -> Response {
    let item = |group: &[Version]| json!({"metadata": {"name": group[0].group}, "versions": group.iter().map(Version::aggregated).collect::<Value>()});
    let mut document = json!({"kind": "APIGroupDiscoveryList", "apiVersion": AGGREGATED_VERSION, "metadata": {}});
    document.set("items", groups.map(item).collect::<Value>());
    reply::bytes(AGGREGATED_TYPE, document.to_string())
}

impl Version {
    fn api_version(&self) -> String {
        if self.group.is_empty() { self.name.to_string() } else { format!("{}/{}", self.group, self.name) }
    }

    fn resource_list(&self) -> Value {
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": self.api_version(), "resources": self.resources})
    }

    fn aggregated(&self) -> Value {
        let Some(entries) = &self.resources else { return json!({"version": self.name, "freshness": "Stale"}) };
        let response_kind = |entry: &Value| {
            let (group, version) =
                (entry["group"].as_str().unwrap_or(&self.group), entry["version"].as_str().unwrap_or(&self.name));
            json!({"group": group, "version": version, "kind": entry["kind"]})
        };
        let resource = |entry: &Value| {
            let mut resource = json!({
                "resource": entry["name"], "singularResource": entry["singularName"].text(), "verbs": entry["verbs"],
                "responseKind": response_kind(entry),
                "scope": if entry["namespaced"].is_true() { "Namespaced" } else { "Cluster" },
            });
            let subresource = |other: &Value| {
                let name = other["name"].text().strip_prefix(entry["name"].text())?.strip_prefix('/')?;
                Some(json!({"subresource": name, "responseKind": response_kind(other), "verbs": other["verbs"]}))
            };
            set_list(&mut resource, "subresources", entries.iter().filter_map(subresource).collect());
            ["shortNames", "categories"].iter().for_each(|member| resource.set(member, entry[member].clone()));
            resource
        };
        let resources: Value =
            entries.iter().filter(|entry| !entry["name"].text().contains('/')).map(resource).collect();
        json!({"version": self.name, "resources": resources, "freshness": "Current"})
    }
}

fn set_list(object: &mut Value, member: &str, list: Value) {
    object.set(member, Some(list).filter(|list| !list.is_zero()));
}
