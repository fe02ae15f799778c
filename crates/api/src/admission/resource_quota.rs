//! Charges a write to its namespace's quotas. It is the last step, so that what others refuse is not charged.

use coracle_model::Resource;

use super::{Attempt, forbid};
use crate::kind::Subresource;
use crate::quota::{Claim, Demand, Refusal};
use crate::{Api, ApiError, Plugin, Request, Result};

pub async fn charge(api: &Api, request: &Request, attempt: Attempt<'_>) -> Result<Option<Claim>> {
    let (resource, namespace) = (request.kind.resource, &request.key.namespace);
    let (object, old) = match (resource, request.subresource, attempt) {
        (_, None, Attempt::Create(object)) if request.kind.namespaced => (object, None),
        // A node reports what has happened already.
        (Resource::PODS, Some(Subresource::Status), _) => return Ok(None),
        (
            Resource::PODS | Resource::SERVICES | Resource::PERSISTENT_VOLUME_CLAIMS,
            _,
            Attempt::Update { object, old },
        ) => (object, Some(old)),
        _ => return Ok(None),
    };
    if api.cache.objects(Resource::RESOURCE_QUOTAS, namespace).is_empty() || !api.runs(Plugin::ResourceQuota) {
        return Ok(None);
    }
    let Some(demand) = Demand::new(resource, object, old) else { return Ok(None) };
    Box::pin(api.claim_usage(namespace, demand, request.dry_run)).await.map_err(|refusal| match refusal {
        Refusal::ByQuota(cause) => forbid(request, object, cause),
        Refusal::ByStore(error) => ApiError::internal(error),
    })
}
