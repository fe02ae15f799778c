//! Admission: the steps that may change or refuse a write because of other objects. They run in upstream's order.

mod certificates;
mod claim_resize;
mod default_class;
mod device_admin;
mod equivalent;
pub(crate) mod expressions;
mod limit_ranger;
mod matching;
mod namespace_lifecycle;
mod node_fault;
mod one_cluster;
mod pod_security;
pub(crate) mod policies;
mod priority;
mod resource_quota;
mod review;
mod runtime_class;
mod service_account;
mod storage_protection;
mod taints;
pub(crate) mod webhooks;

use coracle_model::{Object, Resource};
use review::Review;
use serde_json::Value;
pub use storage_protection::protection_finalizer;
use webhooks::Mutators;

use crate::auth::escalation;
use crate::custom::Custom;
use crate::kind::Subresource;
use crate::quota::Claim;
use crate::subresources::scale;
use crate::{Api, ApiError, DeleteOptions, Plugin, Request, Result};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// A write in its final form.
#[derive(Clone, Copy)]
pub(crate) enum Attempt<'a> {
    Create(&'a Value),
    Update { object: &'a Value, old: &'a Value },
    Delete(&'a Object, &'a DeleteOptions),
}

impl Api {
    /// Runs before validation. `old` is absent for a create.
    pub(crate) async fn mutate(&self, request: &Request, object: &mut Value, old: Option<&Value>) -> Result<()> {
        self.mutate_built_in(request, object, old).await?;
        if !webhooks::are_configured(self) {
            return Ok(());
        }
        if request.subresource != Some(Subresource::Scale) {
            return Box::pin(self.mutate_by_webhooks(request, object, old)).await;
        }
        let mut scale = scale::view(&request.kind, object);
        Box::pin(self.mutate_by_webhooks(request, &mut scale, old.map(|old| scale::view(&request.kind, old)).as_ref()))
            .await?;
        *object = scale::applied(request, &scale, object.take())?;
        Ok(())
    }

    /// What a webhook adds, such as a container, gets its defaults and a second turn of the built-in steps.
    async fn mutate_by_webhooks(&self, request: &Request, object: &mut Value, old: Option<&Value>) -> Result<()> {
        let mut mutators = Mutators::new(self);
        if mutators.first_pass(self, request, object, old).await? {
            let before = object.clone();
            self.mutate_built_in(request, object, old).await?;
            let changed = *object != before;
            mutators.second_pass(self, request, object, old, changed).await?;
        }
        Ok(())
    }

    async fn mutate_built_in(&self, request: &Request, object: &mut Value, old: Option<&Value>) -> Result<()> {
        let cache = &self.cache;
        if old.is_none() && request.subresource.is_none() && self.runs(Plugin::NamespaceLifecycle) {
            namespace_lifecycle::require_open_namespace(cache, request, object)?;
        }
        match (request.kind.resource, request.subresource, old) {
            (Resource::PODS, None, None) => {
                if self.runs(Plugin::LimitRanger) {
                    limit_ranger::set_defaults(cache, request, object);
                }
                if self.runs(Plugin::ServiceAccount) {
                    service_account::attach(self, request, object).await?;
                }
                self.under(Plugin::Priority, || priority::resolve(cache, request, object))?;
                if self.runs(Plugin::DefaultTolerationSeconds) {
                    taints::tolerate_failing_nodes(object);
                }
                self.under(Plugin::RuntimeClass, || runtime_class::apply(cache, request, object))?;
            }
            (Resource::PODS, None, Some(old)) => {
                if self.runs(Plugin::Priority) {
                    priority::keep(object, old);
                }
                if self.runs(Plugin::DefaultTolerationSeconds) {
                    taints::tolerate_failing_nodes(object);
                }
            }
            (Resource::SIGNING_REQUESTS, ..) => certificates::confine(request, object, old)?,
            (Resource::NODES, None, None) if self.runs(Plugin::TaintNodesByCondition) => taints::mark_not_ready(object),
            (
                resource @ (Resource::PERSISTENT_VOLUME_CLAIMS
                | Resource::PERSISTENT_VOLUMES
                | Resource::VOLUME_ATTRIBUTES_CLASSES),
                None,
                None,
            ) => {
                if resource == Resource::PERSISTENT_VOLUME_CLAIMS && self.runs(Plugin::DefaultStorageClass) {
                    default_class::choose_storage_class(cache, object);
                }
                if self.runs(Plugin::StorageObjectInUseProtection) {
                    storage_protection::protect(resource, object);
                }
            }
            (Resource::INGRESSES, None, None) if self.runs(Plugin::DefaultIngressClass) => {
                default_class::choose_ingress_class(cache, object)
            }
            _ => {}
        }
        Ok(())
    }

    /// Runs after validation, and leaves the object as it is. A create keeps the claim until it has committed.
    pub(crate) async fn admit(&self, request: &Request, attempt: Attempt<'_>) -> Result<Option<Claim>> {
        self.admit_by_namespace_policy(request, attempt)?;
        self.admit_built_in(request, attempt)?;
        if webhooks::are_configured(self) || policies::are_bound(self) {
            Box::pin(self.admit_by_configuration(request, attempt)).await?;
        }
        resource_quota::charge(self, request, attempt).await
    }

    /// For a `subresource` that is a connection, such as `exec`. Its `options` are shown as the object.
    pub async fn admit_connection(&self, request: &Request, subresource: &str, options: &Value) -> Result<()> {
        let review = Review { connection: Some(subresource), ..Review::of_write(request, options, None) };
        webhooks::announce(self, review).await?;
        policies::validate(self, review).await?;
        webhooks::validate(self, review).await
    }

    async fn admit_by_configuration(&self, request: &Request, attempt: Attempt<'_>) -> Result<()> {
        let (made, made_old);
        let review = match attempt {
            Attempt::Create(object) => Review::of_write(request, object, None),
            Attempt::Update { object, old } if request.subresource == Some(Subresource::Scale) => {
                (made, made_old) = (scale::view(&request.kind, object), scale::view(&request.kind, old));
                Review::of_write(request, &made, Some(&made_old))
            }
            Attempt::Update { object, old } => Review::of_write(request, object, Some(old)),
            Attempt::Delete(old, options) => {
                made_old = old.to_value();
                let review =
                    Review { request, object: None, old: Some(&made_old), deletion: Some(options), connection: None };
                webhooks::announce(self, review).await?;
                review
            }
        };
        policies::validate(self, review).await?;
        webhooks::validate(self, review).await
    }

    /// The limits and standards that a namespace sets for its workloads and claims.
    fn admit_by_namespace_policy(&self, request: &Request, attempt: Attempt<'_>) -> Result<()> {
        let cache = &self.cache;
        let (object, old) = match attempt {
            Attempt::Create(object) => (object, None),
            Attempt::Update { object, old } => (object, Some(old)),
            Attempt::Delete(..) => return Ok(()),
        };
        let bound_pod = || self.under(Plugin::LimitRanger, || limit_ranger::bound_pod(cache, request, object));
        let judge_pod = || self.under(Plugin::PodSecurity, || pod_security::judge_pod(cache, request, object));
        let restrict_secrets =
            || self.under(Plugin::ServiceAccount, || service_account::restrict_secrets(cache, request, object));
        match (request.kind.resource, request.subresource, old) {
            (Resource::PODS, None, None) => {
                bound_pod()?;
                restrict_secrets()?;
                judge_pod()?;
                self.under(Plugin::RuntimeClass, || runtime_class::require_its_overhead(cache, request, object))?;
            }
            (Resource::PODS, None, Some(old)) if pod_security::runs_other_images(object, old) => judge_pod()?,
            (Resource::PODS, Some(Subresource::EphemeralContainers), Some(old)) if object["spec"] != old["spec"] => {
                restrict_secrets()?;
                judge_pod()?;
            }
            (Resource::PODS, Some(Subresource::Resize), _) => bound_pod()?,
            (Resource::PERSISTENT_VOLUME_CLAIMS, None, _) => {
                self.under(Plugin::LimitRanger, || limit_ranger::bound_claim(cache, request, object))?;
                if let Some(old) = old.filter(|_| self.runs(Plugin::PersistentVolumeClaimResize)) {
                    claim_resize::require_expandable_class(cache, request, object, old)?;
                }
            }
            _ if !self.runs(Plugin::PodSecurity) => {}
            (Resource::NAMESPACES, None, _) => pod_security::judge_namespace(cache, request, object, old)?,
            (_, None, _) => pod_security::judge_template(cache, request, object),
            _ => {}
        }
        Ok(())
    }

    fn admit_built_in(&self, request: &Request, attempt: Attempt<'_>) -> Result<()> {
        match (request.kind.resource, attempt) {
            (_, Attempt::Create(object)) if request.kind.custom.as_ref().is_some_and(Custom::is_terminating) => {
                Err(forbid(request, object, "create not allowed while custom resource definition is terminating"))
            }
            (policies::POLICIES | policies::BINDINGS, _) => policies::require_access(self, request, attempt),
            (Resource::CLUSTERS, Attempt::Create(object)) => one_cluster::refuse_another(&self.cache, request, object),
            (Resource::NODE_FAULTS, Attempt::Create(object)) => {
                node_fault::require_subjects(&self.cache, request, object, None)
            }
            (Resource::NODE_FAULTS, Attempt::Update { object, old }) if object["spec"] != old["spec"] => {
                node_fault::require_subjects(&self.cache, request, object, Some(old))
            }
            (Resource::NAMESPACES, Attempt::Delete(namespace, _)) if self.runs(Plugin::NamespaceLifecycle) => {
                namespace_lifecycle::protect_system_namespace(namespace)
            }
            (Resource::PRIORITY_CLASSES, Attempt::Create(object)) if self.runs(Plugin::Priority) => {
                priority::require_one_default(&self.cache, request, object)
            }
            (Resource::PRIORITY_CLASSES, Attempt::Update { object, old })
                if object["globalDefault"] != old["globalDefault"] && self.runs(Plugin::Priority) =>
            {
                priority::require_one_default(&self.cache, request, object)
            }
            (Resource::SIGNING_REQUESTS, Attempt::Create(csr)) if self.runs(Plugin::CertificateSubjectRestriction) => {
                certificates::refuse_masters(request, csr)
            }
            (Resource::SIGNING_REQUESTS, Attempt::Update { object, old }) => {
                certificates::require_signer_permission(self, request, object, old)
            }
            (resource, Attempt::Create(object)) if resource.group() == RBAC_GROUP => {
                escalation::prevent(self, request, object, None)
            }
            (resource, Attempt::Update { object, old }) if resource.group() == RBAC_GROUP => {
                escalation::prevent(self, request, object, Some(old))
            }
            (Resource::PRIORITY_CLASSES, Attempt::Delete(class, _)) => priority::protect_system_class(class),
            (Resource::RESOURCE_CLAIMS | Resource::RESOURCE_CLAIM_TEMPLATES, _) => {
                device_admin::require_label(&self.cache, request, attempt)
            }
            _ => Ok(()),
        }
    }
}

/// Refuses `object`, which may not have its name yet.
fn forbid(request: &Request, object: &Value, cause: impl std::fmt::Display) -> ApiError {
    let metadata = &object["metadata"];
    let asked = Some(request.key.name.as_str()).filter(|name| !name.is_empty());
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).or(asked).unwrap_or("Unknown");
    ApiError::forbidden(request.kind.resource, name, cause)
}
