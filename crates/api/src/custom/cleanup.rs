//! Deletes the objects of a deleted definition, and lets it go once they have.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Object, Resource, conditions};
use coracle_store::Scope;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::CLEANUP_FINALIZER;
use super::naming::condition;
use crate::kind::Subresource;
use crate::{Api, DeleteOptions, Mutation, Result};

const DELETIONS_IN_FLIGHT: usize = 256;

impl Api {
    /// `resource` is absent for a definition that was never served.
    pub(super) async fn clean_up(&self, definition: &Object, resource: Option<Resource>) -> Result<()> {
        let mut outcome = ("NeverEstablished", "resource was never established");
        if let Some(resource) = resource {
            self.report(definition, true, ("InstanceDeletionInProgress", "CustomResource deletion is in progress"))
                .await?;
            self.empty(resource).await?;
            outcome = ("InstanceDeletionCompleted", "removed all instances");
        }
        self.report(definition, false, outcome).await
    }

    async fn empty(&self, resource: Resource) -> Result<()> {
        let scope = Scope::new(resource, "");
        let page = self.store.list(&scope, None, None, usize::MAX)?;
        let (mut doomed, mut watcher) = (page.objects, self.store.watch(resource, page.revision));
        loop {
            doomed.retain(|object| !object.meta.is_terminating());
            let deletions = stream::iter(doomed).map(|object| self.discard(object));
            deletions.buffer_unordered(DELETIONS_IN_FLIGHT).try_collect::<()>().await?;
            if self.store.list(&scope, None, None, 1)?.objects.is_empty() {
                return Ok(());
            }
            // An object that changed under its deletion comes round again here.
            doomed = watcher.next().await?.iter().filter_map(|change| change.current().cloned()).collect();
        }
    }

    /// Admission is not asked: an operator's webhook has often gone before its definitions do.
    async fn discard(&self, object: Arc<Object>) -> Result<()> {
        self.delete_admitted(&self.own_request(&object.key, None)?, object, &DeleteOptions::default()).await.map(drop)
    }

    async fn report(&self, definition: &Object, goes_on: bool, (reason, message): (&str, &str)) -> Result<()> {
        let record = |object: &mut Value| {
            conditions::set(object.at("status"), condition("Terminating", goes_on, reason, message), self.world.now());
            if let Some(finalizers) = object.at("metadata").at("finalizers").as_array_mut() {
                finalizers.retain(|name| goes_on || name != CLEANUP_FINALIZER);
            }
        };
        let request = self.own_request(&definition.key, Some(Subresource::Status))?;
        self.update(&request, Mutation::Edit(&definition.meta.uid, &record)).await.map(drop)
    }
}
