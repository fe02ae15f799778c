//! The `binding` subresource: gives a pod its node.

use coracle_model::conditions;
use coracle_model::json::Json;
use serde_json::{Value, json};

use crate::write::check;
use crate::{Api, ApiError, Preconditions, Request, Result};

impl Api {
    pub(super) async fn bind(&self, request: &Request, binding: &Value) -> Result<()> {
        check(request, binding, |binding| {
            let target = binding.get("target");
            target.optional("kind").into_iter().for_each(|kind| kind.must_be_one_of(&["Node"]));
            target.get("name").must_be_set();
        })?;
        let stated = |member| binding["metadata"][member].as_str().map(Into::into);
        let preconditions = Preconditions { uid: stated("uid"), resource_version: stated("resourceVersion") };
        self.rewrite(request, |old, pod| {
            preconditions.check(old)?;
            let (name, spec) = (old.name(), &pod["spec"]);
            let refuse = |cause: String| {
                let subresource = coracle_model::Resource::new("pods/binding");
                Err(ApiError::conflict(&subresource.key("", name.clone()), cause))
            };
            if old.meta.is_terminating() {
                return refuse(format!("pod {name} is being deleted, cannot be assigned to a host"));
            } else if let Some(node) = spec["nodeName"].as_str() {
                return refuse(format!("pod {name} is already assigned to node {node:?}"));
            } else if !spec["schedulingGates"].is_zero() {
                return refuse(format!("pod {name} has non-empty .spec.schedulingGates"));
            }
            pod.at("spec").set("nodeName", binding["target"]["name"].clone());
            for (key, value) in binding["metadata"]["annotations"].members() {
                pod.at("metadata").at("annotations").set(key, value.clone());
            }
            let scheduled = json!({"type": "PodScheduled", "status": "True", "lastProbeTime": null});
            conditions::set(pod.at("status"), scheduled, self.world.now());
            Ok(())
        })
        .await?;
        Ok(())
    }
}
