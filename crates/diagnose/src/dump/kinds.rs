//! Finds the resource of each kind that a file names, with no server to ask.

use std::collections::BTreeMap;

use coracle_model::Text;
use coracle_model::json::Json;

use super::listing::Listing;
use crate::Kind;
use crate::intake::{Item, current_group};

/// By group and name.
pub struct Kinds(BTreeMap<(Text, Text), Kind>);

impl Kinds {
    /// Those that `listings` have or define.
    pub fn of(listings: &[Listing]) -> Self {
        let items = || listings.iter().flat_map(|listing| &listing.items);
        let mut kinds = Self(BTreeMap::new());
        items().filter(|item| item.kind == "CustomResourceDefinition").filter_map(defined).for_each(|it| kinds.add(it));
        Kind::examined().for_each(|kind| kinds.add(kind));
        let served = coracle_api::kinds::built_in();
        let lists = listings.iter().filter(|it| !it.kind.is_empty()).map(|it| (it.group.as_str(), &it.kind, None));
        for (group, name, sample) in items().map(|item| (item.group(), &item.kind, Some(item))).chain(lists) {
            if kinds.get(group, name).is_some() {
                continue;
            }
            let group = current_group(group, name);
            kinds.add(match served.iter().find(|kind| kind.group() == group && kind.name == *name) {
                Some(kind) => Kind {
                    name: name.clone(),
                    resource: kind.resource,
                    namespaced: kind.namespaced,
                    short_names: kind.short_names.clone(),
                },
                None => guessed(group, name, sample),
            });
        }
        kinds
    }

    pub fn get(&self, group: &str, name: &Text) -> Option<&Kind> {
        self.0.get(&(current_group(group, name).into(), name.clone()))
    }

    pub fn all(&self) -> impl Iterator<Item = &Kind> {
        self.0.values()
    }

    fn add(&mut self, kind: Kind) {
        self.0.insert((kind.resource.group().into(), kind.name.clone()), kind);
    }
}

fn defined(definition: &Item) -> Option<Kind> {
    let spec = &definition.to_value()["spec"];
    let names = &spec["names"];
    Some(Kind {
        name: names["kind"].as_str()?.into(),
        resource: Kind::resource_of(spec["group"].as_str()?, names["plural"].as_str()?),
        namespaced: spec["scope"] != "Cluster",
        short_names: names["shortNames"].items().iter().map(|name| name.text().into()).collect(),
    })
}

fn guessed(group: &str, name: &Text, sample: Option<&Item>) -> Kind {
    let singular = name.to_lowercase().replace('.', "");
    let plural = match singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if ["s", "x", "ch", "sh"].iter().any(|ending| singular.ends_with(ending)) => singular + "es",
        None => singular + "s",
    };
    Kind {
        name: name.clone(),
        resource: Kind::resource_of(group, &plural),
        namespaced: sample.is_none_or(|item| item.to_value()["metadata"]["namespace"].is_string()),
        short_names: Vec::new(),
    }
}
