//! What the cluster that a scenario is meant for has to offer.

use std::sync::{Arc, LazyLock};

use coracle_api::kind::Subresource;
use coracle_model::json::Json;
use coracle_model::{Resource, Text, schema};
use serde_json::Value;

use crate::flaw::Flaw;
use crate::layout::Layout;
use crate::words;

#[derive(Clone)]
pub struct Site {
    /// Of those that answer to one word, the first is meant.
    pub kinds: Vec<Arc<Kind>>,
    /// For what names none.
    pub namespace: Text,
    /// How many nodes it has, if it is live.
    pub live_nodes: Option<usize>,
}

pub struct Kind {
    pub names: coracle_diagnose::Kind,
    pub api_version: Text,
    pub is_scalable: bool,
    /// For a kind whose definition the scenario applies.
    pub custom_schema: Option<Value>,
}

impl Site {
    /// A fresh cluster in virtual time.
    pub fn simulated() -> Self {
        static KINDS: LazyLock<Vec<Arc<Kind>>> = LazyLock::new(|| {
            let mut kinds = coracle_api::kinds::built_in();
            kinds.retain(|kind| kind.is_stored);
            kinds.sort_by_key(|kind| kind.translation.is_some());
            let describe = |kind: coracle_api::kind::Kind| Kind {
                is_scalable: kind.has(Subresource::Scale),
                api_version: kind.api_version,
                names: coracle_diagnose::Kind {
                    name: kind.name,
                    resource: kind.resource,
                    namespaced: kind.namespaced,
                    short_names: kind.short_names,
                },
                custom_schema: None,
            };
            kinds.into_iter().map(describe).map(Arc::new).collect()
        });
        Self { kinds: KINDS.clone(), namespace: "default".into(), live_nodes: None }
    }

    /// Adds the kinds that `manifest` defines, if it is a definition.
    pub fn learn(&mut self, manifest: &Value) {
        let spec = &manifest["spec"];
        let mut versions = Vec::from_iter(spec["versions"].items());
        versions.retain(|_| manifest["kind"] == "CustomResourceDefinition");
        versions.sort_by_key(|version| !version["storage"].is_true());
        self.kinds.extend(versions.into_iter().map(|version| {
            let (group, names) = (spec["group"].text(), &spec["names"]);
            Arc::new(Kind {
                names: coracle_diagnose::Kind {
                    name: names["kind"].text().into(),
                    resource: Resource::intern(&format!("{}.{group}", names["plural"].text())),
                    namespaced: spec["scope"] != "Cluster",
                    short_names: names["shortNames"].items().iter().map(|it| it.text().into()).collect(),
                },
                api_version: format!("{group}/{}", version["name"].text()).into(),
                is_scalable: version["subresources"]["scale"].is_object(),
                custom_schema: Some(version["schema"]["openAPIV3Schema"].clone()),
            })
        }));
    }

    /// The kind that kubectl would take `word` for.
    pub fn kind(&self, word: &str) -> Result<Arc<Kind>, Flaw> {
        self.kinds.iter().find(|kind| kind.names.answers_to(word)).cloned().ok_or_else(|| self.unknown(word))
    }

    pub fn kind_of(&self, manifest: &Value) -> Result<Arc<Kind>, Flaw> {
        let (name, version) = (manifest["kind"].text(), manifest["apiVersion"].text());
        let namesakes = || self.kinds.iter().filter(|kind| kind.names.name == name);
        namesakes().find(|kind| kind.api_version == version).cloned().ok_or_else(|| match namesakes().next() {
            Some(kind) => Flaw::at("apiVersion", format!("{name} is served as {}", kind.api_version)),
            None if name.is_empty() => Flaw::new("`kind` is missing"),
            None => Flaw::at("kind", self.unknown(name).message),
        })
    }

    pub fn serves(&self, api_version: &str, name: &str) -> bool {
        self.kinds.iter().any(|kind| kind.api_version == api_version && kind.names.name == name)
    }

    pub fn is_coracle(&self) -> bool {
        self.kinds.iter().any(|kind| kind.resource() == Resource::NODE_FAULTS)
    }

    fn unknown(&self, word: &str) -> Flaw {
        let known = self.kinds.iter().flat_map(|kind| [kind.names.name.as_str(), kind.resource().plural()]);
        Flaw::new(format!("the cluster has no kind {word:?}{}", words::suggestion(word, known)))
    }
}

impl Kind {
    pub fn resource(&self) -> Resource {
        self.names.resource
    }

    pub fn layout(&self) -> Layout<'_> {
        match (schema::message_for(&self.api_version, &self.names.name), &self.custom_schema) {
            (Some(message), _) => Layout::BuiltIn(schema::Shape::Message(message)),
            (None, Some(schema)) => Layout::CustomObject(schema),
            (None, None) => Layout::Free,
        }
    }

    pub fn takes_strategic_patches(&self) -> bool {
        matches!(self.layout(), Layout::BuiltIn(_)) && self.resource().group() != "coracle.dev"
    }
}
