//! Admin access to devices is granted only in a namespace that is labelled for it.

use coracle_cache::Cache;
use coracle_model::Resource;
use coracle_model::json::Json;
use serde_json::Value;

use super::Attempt;
use crate::write::check;
use crate::{Request, Result};

const LABEL: &str = "resource.kubernetes.io/admin-access";

pub fn require_label(cache: &Cache, request: &Request, attempt: Attempt) -> Result<()> {
    let object = match attempt {
        Attempt::Create(object) => object,
        Attempt::Update { object, old } if old["status"]["allocation"].is_null() && request.subresource.is_some() => {
            object
        }
        _ => return Ok(()),
    };
    let namespace = cache.object(&Resource::NAMESPACES.key("", request.key.namespace.clone()));
    if namespace.is_some_and(|namespace| namespace.meta.labels.get(LABEL).is_some_and(|value| value == "true")) {
        return Ok(());
    }
    check(request, object, |claim| {
        // A template is blamed as the claim that it holds would be.
        let spec: &Value = object["spec"].get("spec").unwrap_or(&object["spec"]);
        let asked = match request.subresource {
            None => claim.get("spec").showing(spec).get("devices").get("requests"),
            Some(_) => claim.get("status").get("allocation").get("devices").get("results"),
        };
        if let Some(entry) =
            asked.each().find(|it| it["adminAccess"].is_true() || it["exactly"]["adminAccess"].is_true())
        {
            entry.get("adminAccess").forbidden(format_args!(
                "admin access to devices requires the `{LABEL}: true` label on the containing namespace"
            ));
        }
    })
}
