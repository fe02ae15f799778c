//! Stores copies of another cluster's objects as they are: with their UIDs, times and status, and with no admission.

use std::sync::Arc;

use coracle_model::schema::{self, Mismatch};
use coracle_model::{Object, Resource};
use coracle_store::{Write, WriteError};
use futures_util::future::join_all;
use serde_json::Value;

use crate::kind::Kind;
use crate::{Api, ApiError, Result};

impl Kind {
    /// Gives an object of this built-in kind the form in which it would be stored, so that a later write which changes
    /// nothing is seen to. Unknown fields are dropped.
    pub fn canonize(&self, object: &mut Value) -> std::result::Result<(), Mismatch> {
        if let Some(message) = schema::message_for(&self.api_version, &self.name) {
            schema::conform(message, object)?;
        }
        self.rules.set_defaults(object);
        self.translation.into_iter().for_each(|translation| *object = translation.stored(object));
        Ok(())
    }
}

impl Api {
    /// The objects must be canonical, and their keys free. They share commits.
    pub async fn import(&self, objects: &[Arc<Object>]) -> Result<()> {
        let outcomes = join_all(objects.iter().map(|object| self.import_one(object))).await;
        outcomes.into_iter().try_for_each(|outcome| outcome.map_err(ApiError::unsaved))
    }

    async fn import_one(&self, object: &Object) -> std::result::Result<(), WriteError> {
        let creation = || Write::Create(object.clone());
        if object.key.resource == Resource::SERVICES {
            match Box::pin(self.write_service(creation())).await {
                // Dumps of two moments may give one address to two Services. It stays claimed by the other.
                Err(WriteError::Conflict) => {}
                outcome => return outcome.map(drop),
            }
        }
        self.store.write(creation()).await.map(drop)
    }
}
