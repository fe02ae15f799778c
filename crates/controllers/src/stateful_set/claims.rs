//! The claims of a StatefulSet's pods. The retention policy picks their owner, and the garbage collector does the rest.

use std::sync::Arc;

use coracle_api::{ApiError, Reason, Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::views::View;
use coracle_model::{Object, OwnerReference, Resource};
use coracle_reconcile::{Context, Queue, Recorder};
use serde_json::{Value, json};

use super::manifest::{self, claim_name, pod_name, split_name};
use super::view::{Fate, Set, StatefulSet};
use crate::family::remove_owners;
use crate::writes::is_namespace_closing;

pub struct Claims {
    context: Context,
    events: Recorder,
}

impl Claims {
    /// Queues a set when a claim that may be in the way of one of its pods goes, or changes hands.
    pub fn watch(context: &Context, queue: &Queue, events: Recorder) -> Self {
        let queue = queue.clone();
        context.cache.listen(&[Resource::PERSISTENT_VOLUME_CLAIMS], move |cache, change| {
            let claim = &change.object;
            let had_other_owners = |before: &Arc<Object>| before.meta.owner_references != claim.meta.owner_references;
            let is_news = change.deleted || change.previous.as_ref().is_some_and(had_other_owners);
            let Some((stem, _)) = split_name(claim.name()).filter(|_| is_news) else { return };
            // The template's name and the set's can both hold dashes.
            for (dash, _) in stem.match_indices('-') {
                let key = StatefulSet::RESOURCE.key(claim.namespace().clone(), &stem[dash + 1..]);
                if cache.object(&key).is_some() {
                    queue.add(key);
                }
            }
        });
        Self { context: context.clone(), events }
    }

    fn find(&self, set: &Set, template: &Value, ordinal: i64) -> Option<Arc<Object>> {
        let name = claim_name(set, template, ordinal);
        self.context.cache.object(&Resource::PERSISTENT_VOLUME_CLAIMS.key(set.key().namespace.clone(), name))
    }

    fn existing(&self, set: &Set, ordinal: i64) -> Vec<Arc<Object>> {
        set.spec.volume_claim_templates.iter().filter_map(|template| self.find(set, template, ordinal)).collect()
    }

    /// For an ordinal that has no pod: whether the garbage collector has yet to take the claims of its last one.
    pub fn go_with_an_earlier_pod(&self, set: &Set, ordinal: i64) -> bool {
        let is_pod = |owner: &OwnerReference| owner.kind == "Pod" && owner.name == pod_name(set, ordinal);
        set.spec.retention.when_scaled == Fate::Delete
            && self.existing(set, ordinal).iter().any(|claim| claim.meta.owner_references.iter().any(is_pod))
    }

    pub fn must_be_staying(&self, set: &Set, ordinal: i64) -> Result<()> {
        match self.existing(set, ordinal).iter().find(|claim| claim.meta.is_terminating()) {
            Some(claim) => Err(ApiError::new(Reason::Conflict, format_args!("pvc {} is being deleted", claim.name()))),
            None => Ok(()),
        }
    }

    pub async fn create_missing(&self, set: &Set, ordinal: i64) -> Result<()> {
        for template in &set.spec.volume_claim_templates {
            if self.find(set, template, ordinal).is_some() {
                continue;
            }
            let claim = claim_name(set, template, ordinal);
            let pod = format!("Pod {} in StatefulSet {}", pod_name(set, ordinal), set.name());
            match self.context.client.create(manifest::claim(set, template, ordinal)).await {
                Ok(_) => {
                    self.events.normal(&set.object, "SuccessfulCreate", format!("create Claim {claim} {pod} success"));
                }
                Err(error) if is_namespace_closing(&error) => break,
                Err(error) => {
                    let message = format!("create Claim {claim} for {pod} failed error: {error}");
                    self.events.warning(&set.object, "FailedCreate", message);
                    return Err(ApiError::new(error.reason, format_args!("failed to create PVC {claim}: {error}")));
                }
            }
        }
        Ok(())
    }

    /// Gives the claims of `pod` to the pod, to the set, or to nobody. Returns whether any changed hands.
    pub async fn apply_retention(&self, set: &Set, ordinal: i64, pod: &Arc<Object>) -> Result<bool> {
        let retention = &set.spec.retention;
        let heir = if retention.when_scaled == Fate::Delete && !set.ordinals().contains(&ordinal) {
            Some(&**pod)
        } else {
            (retention.when_deleted == Fate::Delete).then_some(&*set.object)
        };
        let mut has_changed = false;
        for claim in self.existing(set, ordinal) {
            has_changed |= self.hand_over(&claim, [&set.object, pod], heir).await?;
        }
        Ok(has_changed)
    }

    async fn hand_over(&self, claim: &Object, [set, pod]: [&Arc<Object>; 2], heir: Option<&Object>) -> Result<bool> {
        let owners = &claim.meta.owner_references;
        let is_ours = |uid: &str| set.meta.uid == uid || pod.meta.uid == uid;
        let is_namesake = |owner: &OwnerReference| {
            !is_ours(&owner.uid) && [set, pod].iter().any(|it| owner.kind == it.kind && owner.name == *it.name())
        };
        // It belongs to an earlier set or pod, and is about to follow it.
        if owners.iter().any(is_namesake) {
            return Ok(false);
        }
        let has_rival = claim.meta.controller().is_some_and(|controller| !is_ours(&controller.uid));
        let wanted = heir.filter(|_| !has_rival).map(Object::as_controller);
        if owners.iter().filter(|owner| is_ours(&owner.uid)).eq(&wanted) {
            return Ok(false);
        }
        if has_rival {
            let message = format!("PersistentVolumeClaim {} has another controller, so it is retained", claim.name());
            self.events.warning(set, "ConflictingController", message);
        }
        let edit = |claim: &mut Value| {
            remove_owners(claim, is_ours);
            wanted.iter().for_each(|owner| claim.at("metadata").push_to("ownerReferences", json!(owner)));
        };
        unless_gone(self.context.client.edit(claim, edit).await).map(|()| true)
    }
}
