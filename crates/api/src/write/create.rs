//! Creates an object.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Object, time};
use coracle_store::Write;
use serde_json::Value;

use super::{check, encode};
use crate::admission::Attempt;
use crate::kind::Subresource;
use crate::managed::Owners;
use crate::validation::metadata;
use crate::{Api, ApiError, Request, Result};

/// A generated name is at most 63 characters, five of them random.
const MAX_NAME_PREFIX: usize = 58;
const NAME_ATTEMPTS: usize = 8;

impl Api {
    pub async fn create(&self, request: &Request, object: Value) -> Result<Arc<Object>> {
        self.create_owned(request, object, Owners::new(request, None, self.world.now())).await
    }

    pub(super) async fn create_owned(
        &self,
        request: &Request,
        mut object: Value,
        mut owners: Owners<'_>,
    ) -> Result<Arc<Object>> {
        let (kind, now) = (&request.kind, self.world.now());
        request.decode_for(&owners, &mut object)?;
        request.place(&mut object)?;
        let metadata = object.at("metadata");
        let has_revision = !metadata.remove("resourceVersion").is_zero();
        metadata.remove("deletionTimestamp");
        metadata.remove("deletionGracePeriodSeconds");
        kind.rules.set_defaults(&mut object);
        if let Some(mut owned) = kind.rules.owned_by_creator(&object) {
            object.at("metadata").remove("managedFields");
            owners.record(None, &mut owned)?;
        } else {
            owners.record(None, &mut object)?;
        }
        let managed_fields = owners.encode();
        self.mutate(request, &mut object, None).await?;

        let metadata = object.at("metadata");
        let generates_name = metadata["name"].is_zero() && !metadata["generateName"].is_zero();
        if generates_name {
            self.generate_name(metadata);
        }
        metadata.set("uid", self.chance.lock().uid());
        metadata.set("creationTimestamp", time::format(now));
        if kind.has_generation {
            metadata.set("generation", 1);
        }
        if kind.has(Subresource::Status) && !kind.rules.accepts_initial_status() {
            object.set("status", kind.empty_status());
        }
        kind.rules.prepare_create(&mut object, now);
        self.allocate(request, &mut object, &Value::Null)?;

        check(request, &object, |object| {
            metadata::object(object.get("metadata"), kind);
            kind.rules.validate(object);
        })?;
        kind.rules.warnings(&object, None).into_iter().for_each(|warning| request.warn(warning));
        let _quota_claim = self.admit(request, Attempt::Create(&object)).await?;
        let caveats = self.outside.caveats.iter().filter(|it| it.resource == kind.resource && (it.holds)(self));
        caveats.filter(|it| object.pointer(it.field).is_some()).for_each(|it| request.warn(it.warning.to_owned()));
        // Upstream finds it only as it stores the object.
        if has_revision && !request.dry_run {
            return Err(ApiError::internal("resourceVersion should not be set on objects to be created"));
        }

        self.convert_for_storage(request, &mut object).await?;
        let mut attempts_left = if generates_name { NAME_ATTEMPTS } else { 1 };
        loop {
            let encoded = encode(kind.resource, &object, managed_fields.clone())?;
            let key = encoded.key.clone();
            if let Some(created) = self.commit(request, Write::Create(encoded)).await? {
                return self.present(kind, created).await;
            }
            if self.store.get(&key).is_none() {
                // The race was not for the name, or its winner has gone already.
                self.allocate(request, &mut object, &Value::Null)?;
                continue;
            }
            attempts_left -= 1;
            if attempts_left == 0 {
                let mut refusal = ApiError::already_exists(&key);
                if self.store.get(&key).is_some_and(|holder| holder.meta.is_terminating()) {
                    refusal.message.insert_str(0, "object is being deleted: ");
                }
                return Err(refusal);
            }
            self.generate_name(object.at("metadata"));
        }
    }

    fn generate_name(&self, metadata: &mut Value) {
        let prefix = metadata["generateName"].text();
        let name =
            format!("{}{}", &prefix[..prefix.floor_char_boundary(MAX_NAME_PREFIX)], self.chance.lock().name_suffix());
        metadata.set("name", name);
    }
}
