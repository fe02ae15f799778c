//! What an established CustomResourceDefinition says, for as long as its spec and its names stay the same.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use coracle_model::json::Json;
use coracle_model::{Object, Resource, Revision, Text};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use super::columns::PrinterColumn;
use super::naming::Names;
use super::schema::Schema;
use super::webhook::Webhook;
use super::{Custom, shaping};
use crate::cel::SchemaRules;
use crate::kind::{Kind, Subresource};
use crate::subresources::scale::ScalePaths;

pub struct Definition {
    pub resource: Resource,
    pub(super) names: Names,
    namespaced: bool,
    versions: Vec<Arc<Version>>,
    /// Absent where versions differ only in name.
    pub(super) webhook: Option<Webhook>,
    /// Objects written since then have the shape of these schemas already.
    since: Revision,
    pub(super) terminating: AtomicBool,
    retired: AtomicBool,
    retirement: Notify,
}

pub(super) struct Version {
    pub api_version: Text,
    served: bool,
    storage: bool,
    has_status: bool,
    pub scale: Option<ScalePaths>,
    pub columns: Vec<PrinterColumn>,
    /// Without their leading dots.
    pub selectable_fields: Vec<Text>,
    pub deprecation: Option<String>,
    source: Option<Box<RawValue>>,
    /// Made on first use, so that a cluster with many definitions starts as fast as one with none.
    schema: OnceLock<Schema>,
    rules: OnceLock<Option<SchemaRules>>,
}

#[derive(Default, Deserialize)]
struct Manifest {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    group: Text,
    scope: Text,
    versions: Vec<VersionSpec>,
    conversion: ConversionSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConversionSpec {
    webhook: Option<Webhook>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VersionSpec {
    name: Text,
    served: bool,
    storage: bool,
    deprecated: bool,
    deprecation_warning: Option<String>,
    schema: Option<Box<RawValue>>,
    subresources: Value,
    additional_printer_columns: Vec<Value>,
    selectable_fields: Vec<Value>,
}

impl Definition {
    pub(super) fn new(object: &Object, names: Names) -> Self {
        let spec = object.parse::<Manifest>().spec;
        let version = |version: &VersionSpec| Version {
            api_version: format!("{}/{}", spec.group, version.name).into(),
            served: version.served,
            storage: version.storage,
            has_status: !version.subresources["status"].is_null(),
            scale: ScalePaths::deserialize(&version.subresources["scale"]).ok(),
            columns: PrinterColumn::all(&version.additional_printer_columns),
            selectable_fields: Vec::from_iter(
                version.selectable_fields.iter().map(|field| field["jsonPath"].text().trim_start_matches('.').into()),
            ),
            deprecation: version.deprecated.then(|| spec.deprecation(version, &names.kind)),
            source: version.schema.clone(),
            schema: OnceLock::new(),
            rules: OnceLock::new(),
        };
        Self {
            resource: Resource::intern(object.name()),
            namespaced: spec.scope == "Namespaced",
            versions: spec.versions.iter().map(version).map(Arc::new).collect(),
            webhook: spec.conversion.webhook,
            names,
            since: object.revision,
            terminating: AtomicBool::new(false),
            retired: AtomicBool::new(false),
            retirement: Notify::new(),
        }
    }

    /// One for each version, and whether it is served. The stored version comes first.
    pub(super) fn kinds(self: &Arc<Self>) -> Vec<(Arc<Kind>, bool)> {
        let kind = |version: &Arc<Version>| {
            let custom = Custom { definition: self.clone(), version: version.clone() };
            let subresources =
                [(Subresource::Status, version.has_status), (Subresource::Scale, version.scale.is_some())];
            let kind = Kind {
                namespaced: self.namespaced,
                short_names: self.names.short_names.clone(),
                categories: self.names.categories.clone(),
                subresources: subresources.into_iter().filter_map(|(it, has)| has.then_some(it)).collect(),
                has_generation: true,
                allows_blind_update: false,
                custom: Some(custom.clone()),
                ..Kind::namespaced(&version.api_version, &self.names.kind, self.resource, custom)
            };
            (Arc::new(kind), version.served)
        };
        let (stored, others): (Vec<_>, Vec<_>) = self.versions.iter().partition(|version| version.storage);
        stored.into_iter().chain(others).map(kind).collect()
    }

    pub fn stored_version(&self) -> &str {
        self.versions.iter().find(|version| version.storage).map_or("", |version| &version.api_version)
    }

    pub(super) fn schema_of(&self, object: &Value) -> Option<&Schema> {
        self.versions.iter().find(|version| object["apiVersion"] == *version.api_version).map(|it| it.schema())
    }

    /// Whether the stored object may lack a default, or have a field that is no longer known.
    pub fn postdates(&self, object: &Object) -> bool {
        object.revision <= self.since
    }

    /// Prunes and defaults an object by the schema of its own version.
    pub fn reshape(&self, object: &mut Value) {
        if let Some(schema) = self.schema_of(object) {
            // A malformed embedded object that is stored already must stay readable, or it could not be repaired.
            drop(shaping::prune(schema, object));
            shaping::set_defaults(schema, object);
        }
    }

    pub(super) fn retire(&self) {
        self.retired.store(true, Ordering::SeqCst);
        self.retirement.notify_waiters();
    }

    /// Waits until the definition has changed or gone.
    pub async fn retired(&self) {
        let retirement = self.retirement.notified();
        if !self.retired.load(Ordering::SeqCst) {
            retirement.await;
        }
    }
}

impl Spec {
    fn deprecation(&self, version: &VersionSpec, kind: &str) -> String {
        let rank = |version: &'_ VersionSpec| crate::kind::version_rank(&version.name);
        let successors = self.versions.iter().filter(|it| it.served && !it.deprecated && rank(it) < rank(version));
        let advice = successors.min_by_key(|it| rank(it)).map(|it| format!("; use {}/{} {kind}", self.group, it.name));
        let standard = format!("{}/{} {kind} is deprecated{}", self.group, version.name, advice.unwrap_or_default());
        version.deprecation_warning.clone().unwrap_or(standard)
    }
}

impl Version {
    pub fn schema(&self) -> &Schema {
        self.schema.get_or_init(|| Schema::root(&self.schema_source()))
    }

    pub fn rules(&self) -> Option<&SchemaRules> {
        self.rules.get_or_init(|| SchemaRules::compile(&self.schema_source())).as_ref()
    }

    pub fn schema_source(&self) -> Value {
        let holder = self.source.as_ref().and_then(|source| serde_json::from_str::<Value>(source.get()).ok());
        holder.unwrap_or_default().remove("openAPIV3Schema")
    }
}
