//! The objects that a step acts on.

use std::sync::Arc;

use coracle_model::Resource;

use crate::flaw::{Flaw, Within};
use crate::format::{self, Choice, Nodes};
use crate::selection::Selection;
use crate::site::{Kind, Site};

pub struct Targets {
    pub kind: Arc<Kind>,
    pub selection: Selection,
    /// The pods whose nodes are meant.
    pub hosting: Option<Selection>,
    pub limit: Option<usize>,
}

impl Targets {
    pub fn of_kind(kind: &str, choice: Choice, limit: Option<usize>, site: &Site) -> Result<Self, Flaw> {
        let kind = site.kind(kind).within("kind")?;
        Ok(Self { selection: each_of(kind.clone(), choice, site)?, kind, hosting: None, limit })
    }

    pub fn written(targets: format::Targets, site: &Site) -> Result<Self, Flaw> {
        Self::of_kind(&targets.objects.kind, targets.objects.choice, targets.limit, site)?.deliberate()
    }

    pub fn named(resource: Resource, name: String, namespace: Option<String>, site: &Site) -> Result<Self, Flaw> {
        Self::of_kind(resource.as_str(), Choice { name: Some(name), namespace, ..Choice::default() }, None, site)
    }

    pub fn nodes(nodes: Nodes, site: &Site) -> Result<Self, Flaw> {
        match nodes {
            Nodes::Named(names) => {
                let names = Vec::from_iter(names.indexed().into_iter().map(|it| it.1));
                Self::named(Resource::NODES, names.join(","), None, site)
            }
            Nodes::Chosen(nodes) => {
                let hosting = nodes.hosting.map(|pods| each_of(site.kind("pods")?, pods, site));
                let hosting = hosting.transpose().within("hosting")?;
                Self { hosting, ..Self::of_kind("nodes", nodes.choice, nodes.limit, site)? }.deliberate()
            }
        }
    }

    /// Refuses to take every object by accident.
    pub fn deliberate(self) -> Result<Self, Flaw> {
        if self.selection.is_everything() && self.hosting.is_none() && self.limit.is_none() {
            return Err(Flaw::new(
                "say which are meant, such as by `name` or `selector`. For all, write `name: \"*\"`",
            ));
        }
        Ok(self)
    }
}

fn each_of(kind: Arc<Kind>, choice: Choice, site: &Site) -> Result<Selection, Flaw> {
    let selection = Selection::new(kind, choice, site)?;
    if selection.overall.is_some() {
        Err(Flaw::at("cel", "here it must be about each `object`"))
    } else {
        Ok(selection)
    }
}
