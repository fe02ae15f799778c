//! How components in this process write. It is the same path as over HTTP, without the socket.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Key, Object, Text};
use serde_json::{Value, json};

use crate::auth::{MASTERS, User};
use crate::kind::Subresource;
use crate::{Api, ApiError, DeleteOptions, Deleted, FieldValidation, Mutation, Preconditions, Request, Result};

/// When a call returns, the cache holds its write. Calls that are awaited together share one commit.
///
/// Calls that take an `&Object` are about that object alone: if another has taken its name, they fail.
#[derive(Clone)]
pub struct Client {
    api: Arc<Api>,
    user: Arc<User>,
    component: Text,
}

impl Client {
    /// `component` is the name that it acts under, such as `kube-scheduler`.
    pub fn new(api: Arc<Api>, component: &str) -> Self {
        let user = Arc::new(User::authenticated(format!("system:{component}"), [MASTERS.into()]));
        Self { api, user, component: component.into() }
    }

    pub fn api(&self) -> &Arc<Api> {
        &self.api
    }

    /// `manifest` names its `apiVersion`, its `kind` and, unless that is `default`, its namespace.
    pub async fn create(&self, manifest: Value) -> Result<Arc<Object>> {
        self.api.create(&self.request_for(&manifest)?, manifest).await
    }

    /// A request for the collection that `manifest` belongs to.
    pub fn request_for(&self, manifest: &Value) -> Result<Request> {
        let (api_version, name) = (manifest["apiVersion"].text(), manifest["kind"].text());
        let kind = self.api.catalog().by_type(api_version, name).cloned();
        let kind = kind.ok_or_else(|| {
            let message = format!("no matches for kind {name:?} in version {api_version:?}");
            ApiError::bad_request(&message).with_cause("FieldValueNotSupported", &message, "kind")
        })?;
        let stated = manifest["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let namespace = if kind.namespaced { stated.unwrap_or("default") } else { "" };
        Ok(self.signed(Request::new(self.user.clone(), kind, namespace, "")))
    }

    /// Applies `edit` to the object's latest revision, again if another write wins a race. An edit that changes
    /// nothing writes nothing. To insist on the revision that was read, set `metadata.resourceVersion`.
    pub async fn edit(&self, object: &Object, edit: impl Fn(&mut Value) + Sync) -> Result<Arc<Object>> {
        self.edit_subresource(object, None, edit).await
    }

    /// [`Self::edit`] through the `status` subresource. `edit` is given the whole object.
    pub async fn edit_status(&self, object: &Object, edit: impl Fn(&mut Value) + Sync) -> Result<Arc<Object>> {
        self.edit_subresource(object, Some(Subresource::Status), edit).await
    }

    pub async fn edit_subresource(
        &self,
        object: &Object,
        subresource: Option<Subresource>,
        edit: impl Fn(&mut Value) + Sync,
    ) -> Result<Arc<Object>> {
        let request = self.request(&object.key)?.with_subresource(subresource);
        Ok(self.api.update(&request, Mutation::Edit(&object.meta.uid, &edit)).await?.object)
    }

    /// It is no failure that the object has gone.
    pub async fn lift_finalizer(&self, object: &Object, finalizer: &str) -> Result<()> {
        let lift = |it: &mut Value| {
            let others = it["metadata"]["finalizers"].items().iter().filter(|it| **it != finalizer);
            let others: Vec<_> = others.cloned().collect();
            it.at("metadata").set("finalizers", others);
        };
        crate::unless_gone(self.edit(object, lift).await)
    }

    pub async fn delete(&self, object: &Object) -> Result<Deleted> {
        self.delete_with(object, DeleteOptions::default()).await
    }

    pub async fn delete_with(&self, object: &Object, mut options: DeleteOptions) -> Result<Deleted> {
        options.preconditions.get_or_insert_with(Preconditions::default).uid = Some(object.meta.uid.clone());
        self.api.delete(&self.request(&object.key)?, &options).await
    }

    pub async fn bind(&self, pod: &Object, node: &str) -> Result<()> {
        let binding = json!({"metadata": {"uid": pod.meta.uid}, "target": {"kind": "Node", "name": node}});
        self.act(pod, Subresource::Binding, binding).await
    }

    pub async fn evict(&self, pod: &Object) -> Result<()> {
        self.evict_with_grace(pod, None).await
    }

    /// `seconds` takes the place of the pod's own grace period.
    pub async fn evict_with_grace(&self, pod: &Object, seconds: Option<i64>) -> Result<()> {
        let mut options = json!({"preconditions": {"uid": pod.meta.uid}});
        options.set("gracePeriodSeconds", seconds);
        self.act(pod, Subresource::Eviction, json!({"deleteOptions": options})).await
    }

    async fn act(&self, object: &Object, subresource: Subresource, body: Value) -> Result<()> {
        self.api.act(&self.request(&object.key)?.with_subresource(Some(subresource)), body).await.map(drop)
    }

    /// A request for one object. A misspelt field in it is an error.
    pub fn request(&self, key: &Key) -> Result<Request> {
        Ok(self.signed(self.api.request(self.user.clone(), key)?))
    }

    fn signed(&self, mut request: Request) -> Request {
        request.field_validation = FieldValidation::Strict;
        request.manager = self.component.clone();
        request
    }
}
