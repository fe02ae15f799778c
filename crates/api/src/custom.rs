//! Custom resources: the kinds that CustomResourceDefinitions add while the cluster runs.

mod cleanup;
mod columns;
mod definition;
pub(crate) mod embedded;
pub(crate) mod formats;
mod json_path;
mod layout;
mod lists;
pub(crate) mod naming;
pub(crate) mod pattern;
mod registry;
mod rules;
pub(crate) mod schema;
pub(crate) mod shaping;
#[cfg(test)]
mod tests;
pub(crate) mod values;
mod webhook;

use std::sync::Arc;

pub(crate) use columns::{COLUMN_FORMATS, COLUMN_TYPES};
use coracle_model::{Key, Resource};
pub(crate) use definition::Definition;
pub(crate) use registry::Registry;
pub use rules::Custom;

use crate::auth::{MASTERS, User};
use crate::kind::Subresource;
use crate::{Api, Request, Result};

pub const DEFINITIONS: Resource = Resource::new("customresourcedefinitions.apiextensions.k8s.io");
/// Keeps a deleted definition until its objects have gone.
pub(crate) const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

impl Api {
    /// A request of the API server's own.
    fn own_request(&self, key: &Key, subresource: Option<Subresource>) -> Result<Request> {
        let user = Arc::new(User::authenticated("system:apiserver", [MASTERS.into()]));
        let mut request = self.request(user, key)?.with_subresource(subresource);
        request.manager = "kube-apiserver".into();
        Ok(request)
    }
}
