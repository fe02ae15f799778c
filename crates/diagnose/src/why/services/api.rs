//! Why an APIService is not available.

use coracle_model::json::Json;
use coracle_model::{Object, Resource, conditions};

use super::{NO_ENDPOINTS, examine};
use crate::why::prose;
use crate::why::stage::Stage;
use crate::why::trouble::{Cause, Trouble};

pub fn examine_api(stage: &Stage, object: &Object) -> Option<Trouble> {
    let api = object.to_value();
    let failure = conditions::find(&api["status"], "Available").filter(|it| it["status"] == "False")?;
    let backend =
        Resource::SERVICES.key(api["spec"]["service"]["namespace"].text(), api["spec"]["service"]["name"].text());
    let is_at_fault = stage
        .snapshot
        .object(&backend)
        .is_some_and(|service| examine(stage, service).is_some_and(|it| it.symptom == NO_ENDPOINTS));
    let message = format!(
        "{} is not available, which stops discovery and the deletion of namespaces: {}",
        stage.name(&object.key),
        prose::quoted(failure["message"].text())
    );
    let own = Cause::new(&object.key, "APIServiceUnavailable", message)
        .advise("Mend its server, or delete it if it is left over", stage.remove(&object.key));
    Some(Trouble {
        symptom: "not available".to_owned(),
        leads: [own.into()].into_iter().chain(is_at_fault.then(|| backend.into())).collect(),
    })
}
