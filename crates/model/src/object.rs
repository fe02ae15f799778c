//! A stored object: a small parsed header and its JSON, immutable and shared.

use std::any::Any;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::json::Json;
use crate::{Key, Meta, OwnerReference, Resource, Text};

/// The place of a write in the cluster's one history. It rises, but may skip.
pub type Revision = u64;

#[derive(Debug, thiserror::Error)]
pub enum MalformedObject {
    #[error("the object has no name")]
    Unnamed,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

/// The body is `{"kind":…,"apiVersion":…,"metadata":{…},…}` with all other keys sorted, so equal objects have equal
/// bytes. It holds neither `resourceVersion` nor `managedFields`: encoding splices them in.
pub struct Object {
    pub key: Key,
    /// Zero until the store commits the object.
    pub revision: Revision,
    pub meta: Meta,
    pub kind: Text,
    pub api_version: Text,
    body: Arc<[u8]>,
    /// Of the body's `"metadata":{…}` member.
    metadata: std::ops::Range<usize>,
    managed_fields: Option<Arc<[u8]>>,
    views: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

const METADATA_OPENING: &[u8] = br#""metadata":{"#;

impl Object {
    pub fn new(resource: Resource, value: &Value) -> Result<Self, MalformedObject> {
        let metadata = &value["metadata"];
        if metadata["name"].text().is_empty() {
            return Err(MalformedObject::Unnamed);
        }
        let mut body = Vec::with_capacity(4096);
        body.extend_from_slice(br#"{"kind":"#);
        serde_json::to_writer(&mut body, value["kind"].text())?;
        body.extend_from_slice(br#","apiVersion":"#);
        serde_json::to_writer(&mut body, value["apiVersion"].text())?;
        body.push(b',');
        let start = body.len();
        body.extend_from_slice(METADATA_OPENING);
        write_members(&mut body, metadata, &["resourceVersion", "managedFields"])?;
        body.push(b'}');
        let end = body.len();
        write_members(&mut body, value, &["kind", "apiVersion", "metadata"])?;
        body.push(b'}');
        let managed_fields = &metadata["managedFields"];
        Ok(Self {
            key: resource.key(metadata["namespace"].text(), metadata["name"].text()),
            revision: 0,
            meta: Meta::deserialize(metadata)?,
            kind: value["kind"].text().into(),
            api_version: value["apiVersion"].text().into(),
            body: body.into(),
            metadata: start..end,
            managed_fields: match managed_fields.items() {
                [] => None,
                _ => Some(serde_json::to_vec(managed_fields)?.into()),
            },
            views: Mutex::default(),
        })
    }

    /// Rebuilds an object from what [`Self::body`] and [`Self::managed_fields`] gave.
    pub fn restore(
        resource: Resource,
        revision: Revision,
        body: &[u8],
        managed_fields: Option<&[u8]>,
    ) -> Result<Self, MalformedObject> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'a> {
            kind: Text,
            api_version: Text,
            #[serde(borrow)]
            metadata: &'a RawValue,
        }
        #[derive(Deserialize)]
        struct Names {
            name: Text,
            #[serde(default)]
            namespace: Text,
        }
        let Envelope { kind, api_version, metadata } = serde_json::from_slice(body)?;
        let metadata = metadata.get();
        let Names { name, namespace } = serde_json::from_str(metadata)?;
        let brace = metadata.as_ptr().addr() - body.as_ptr().addr();
        Ok(Self {
            key: Key { resource, namespace, name },
            revision,
            meta: serde_json::from_str(metadata)?,
            kind,
            api_version,
            body: body.into(),
            metadata: (brace + 1).saturating_sub(METADATA_OPENING.len())..brace + metadata.len(),
            managed_fields: managed_fields.map(Arc::from),
            views: Mutex::default(),
        })
    }

    pub fn name(&self) -> &Text {
        &self.key.name
    }

    pub fn namespace(&self) -> &Text {
        &self.key.namespace
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }

    pub fn managed_fields(&self) -> Option<&[u8]> {
        self.managed_fields.as_deref()
    }

    /// The same object with other managed fields, as a JSON list.
    pub fn with_managed_fields(self, managed_fields: Option<Arc<[u8]>>) -> Self {
        Self { managed_fields, ..self }
    }

    /// For [`Self::with_managed_fields`] on a later revision that has the same owners.
    pub fn share_managed_fields(&self) -> Option<Arc<[u8]>> {
        self.managed_fields.clone()
    }

    /// Whether the two differ in nothing but their revision.
    pub fn same_content(&self, other: &Self) -> bool {
        self.body == other.body && self.managed_fields == other.managed_fields
    }

    /// The bytes that the object's JSON takes.
    pub fn size(&self) -> usize {
        self.body.len() + self.managed_fields().map_or(0, <[u8]>::len)
    }

    /// Appends the object as clients see it.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        self.splice(0..self.body.len(), out);
    }

    /// Appends the object without its `kind` and `apiVersion`, as in a list of a built-in kind.
    pub fn write_list_item(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        self.splice(self.metadata.start..self.body.len(), out);
    }

    /// Appends the member `"metadata":{…}`.
    pub fn write_metadata(&self, out: &mut Vec<u8>) {
        self.splice(self.metadata.clone(), out);
    }

    fn splice(&self, range: std::ops::Range<usize>, out: &mut Vec<u8>) {
        let closing_brace = self.metadata.end - 1;
        out.reserve(self.size() + 64);
        out.extend_from_slice(&self.body[range.start..closing_brace]);
        if self.revision != 0 {
            // Writing to a vector cannot fail.
            let _ = write!(out, r#","resourceVersion":"{}""#, self.revision);
        }
        if let Some(managed_fields) = self.managed_fields() {
            out.extend_from_slice(br#","managedFields":"#);
            out.extend_from_slice(managed_fields);
        }
        out.extend_from_slice(&self.body[closing_brace..range.end]);
    }

    /// The whole object as a tree, without `resourceVersion` and `managedFields`. Slow and large: prefer a view.
    pub fn to_value(&self) -> Value {
        self.parse()
    }

    /// The object as clients see it, as a tree.
    pub fn to_served_value(&self) -> Value {
        let mut json = Vec::new();
        self.write_json(&mut json);
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// Reads the fields that `T` names. If one has another type, that is noted and `T` is its default.
    pub fn parse<T: DeserializeOwned + Default>(&self) -> T {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| {
            // What is stored has passed its schema, so there the fault is in `T`.
            if self.revision != 0 {
                let view = std::any::type_name::<T>();
                tracing::error!(%error, view, key = %self.key, "cannot read a stored object");
                debug_assert!(false, "{view} cannot read {}: {error}", self.key);
            }
            self.views.lock().push(Arc::new(error));
            T::default()
        })
    }

    /// Why some [`Self::parse`] has failed, as it may for an object that was read from a file.
    pub fn misreading(&self) -> Option<Arc<serde_json::Error>> {
        self.known_view()
    }

    /// [`Self::parse`], done once for each revision and shared by all who ask.
    pub fn view<T: DeserializeOwned + Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.known_view().unwrap_or_else(|| {
            let view = Arc::new(self.parse::<T>());
            let mut views = self.views.lock();
            views.reserve_exact(1);
            views.push(view.clone());
            view
        })
    }

    fn known_view<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.views.lock().iter().find(|view| view.is::<T>()).and_then(|view| view.clone().downcast().ok())
    }

    /// The reference that objects managed by this one carry.
    pub fn as_controller(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            name: self.key.name.clone(),
            uid: self.meta.uid.clone(),
            controller: true,
            block_owner_deletion: true,
        }
    }
}

fn write_members(out: &mut Vec<u8>, object: &Value, except: &[&str]) -> serde_json::Result<()> {
    for (key, value) in object.as_object().into_iter().flat_map(Map::iter) {
        if except.contains(&key.as_str()) {
            continue;
        }
        if out.last() != Some(&b'{') {
            out.push(b',');
        }
        serde_json::to_writer(&mut *out, key)?;
        out.push(b':');
        serde_json::to_writer(&mut *out, value)?;
    }
    Ok(())
}

impl Clone for Object {
    fn clone(&self) -> Self {
        Self {
            key: self.key.clone(),
            revision: self.revision,
            meta: self.meta.clone(),
            kind: self.kind.clone(),
            api_version: self.api_version.clone(),
            body: self.body.clone(),
            metadata: self.metadata.clone(),
            managed_fields: self.managed_fields.clone(),
            views: Mutex::new(self.views.lock().clone()),
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} at {}", self.kind, self.key, self.revision)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sample() -> Value {
        json!({
            "apiVersion": "v1", "kind": "ConfigMap", "data": {"b": "2", "a": "1"},
            "metadata": {"name": "a", "namespace": "shop", "resourceVersion": "7", "labels": {"app": "web"},
                         "managedFields": [{"manager": "helm"}]},
        })
    }

    #[test]
    fn the_body_has_sorted_keys_and_no_revision() {
        let object = Object::new(Resource::CONFIG_MAPS, &sample()).unwrap();
        assert_eq!(
            str::from_utf8(object.body()).unwrap(),
            r#"{"kind":"ConfigMap","apiVersion":"v1","metadata":{"labels":{"app":"web"},"name":"a","namespace":"shop"},"data":{"a":"1","b":"2"}}"#
        );
    }

    #[test]
    fn a_restored_object_is_served_whole() {
        let made = Object::new(Resource::CONFIG_MAPS, &sample()).unwrap();
        let object = Object::restore(Resource::CONFIG_MAPS, 7, made.body(), made.managed_fields()).unwrap();
        assert_eq!((&object.key, &object.meta, &object.metadata), (&made.key, &made.meta, &made.metadata));
        assert_eq!(object.to_served_value(), sample());

        let mut item = Vec::new();
        object.write_list_item(&mut item);
        let item: Value = serde_json::from_slice(&item).unwrap();
        assert_eq!(item, json!({"metadata": sample()["metadata"], "data": sample()["data"]}));
    }

    #[test]
    fn a_view_is_made_once() {
        let object = Object::new(Resource::CONFIG_MAPS, &sample()).unwrap();
        assert!(Arc::ptr_eq(&object.view::<Value>(), &object.view::<Value>()));
    }
}
