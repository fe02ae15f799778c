//! Asks a server which kinds it has, and in which versions.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::server::{Served, Server, Transport, root_of};
use super::survey::CONCURRENT_REQUESTS;
use crate::Kind;
use crate::intake::current_group;

pub struct Discovered {
    pub served: Served,
    /// Its objects can be listed and deleted, so they can be stuck on their way out. Metrics and reviews cannot.
    pub is_kept: bool,
}

/// Each kind in its most preferred version. A group that does not answer is left out.
pub async fn discover(server: &Server<'_, impl Transport>) -> Vec<Discovered> {
    let groups = server.value("/apis").await.unwrap_or_default();
    let mut versions = vec!["v1"];
    for group in groups["groups"].items() {
        let preferred = &group["preferredVersion"];
        let others = group["versions"].items().iter().filter(|version| *version != preferred);
        versions.extend([preferred].into_iter().chain(others).filter_map(|version| version["groupVersion"].as_str()));
    }
    let read = async |api_version| {
        let list = server.value(&root_of(api_version)).await.unwrap_or_default();
        Vec::from_iter(list["resources"].items().iter().filter_map(|resource| discovered(api_version, resource)))
    };
    let mut kinds = stream::iter(versions).map(read).buffered(CONCURRENT_REQUESTS).concat().await;
    let mut seen = BTreeSet::new();
    kinds.retain(|it| seen.insert(it.served.kind.resource));
    kinds
}

fn discovered(api_version: &str, resource: &Value) -> Option<Discovered> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let (plural, name) = (resource["name"].as_str()?, resource["kind"].as_str()?);
    let allows = |verb| resource["verbs"].items().iter().any(|it| it == verb);
    let kind = || Kind {
        name: name.into(),
        resource: Kind::resource_of(group, plural),
        namespaced: resource["namespaced"].is_true(),
        short_names: resource["shortNames"].items().iter().map(|name| name.text().into()).collect(),
    };
    (!plural.contains('/') && current_group(group, name) == group).then(|| Discovered {
        served: Served { kind: kind(), api_version: api_version.into() },
        is_kept: allows("list") && allows("delete"),
    })
}
