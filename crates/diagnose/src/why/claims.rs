//! Why a claim is not bound, and where a volume is.

mod binding;
mod consumers;
mod drivers;
mod failure;
mod matching;
mod places;

use std::sync::Arc;

pub use binding::unserved;
use coracle_model::json::Json;
use coracle_model::views::Typed;
use coracle_model::{Key, Object, conditions};
use coracle_scheduler::Pod;
use coracle_scheduler::storage::{CLAIMS, Claim, VOLUMES};
pub use drivers::{lacks_driver, slow_driver, unregistered};
pub use failure::VolumeFailure;
pub use places::{free_volume_at, place_of, rival_node, volumes_of, zones_for};
use serde_json::json;

use super::action::Action;
use super::prose;
use super::stage::Stage;
use super::trial::Goal;
use super::trouble::{Cause, Trouble};

pub fn examine(stage: &Stage, object: &Arc<Object>) -> Option<Trouble> {
    let claim = Typed::<Claim>::new(object.clone());
    let (key, volume) = (&object.key, VOLUMES.key("", claim.spec.volume_name.clone()));
    if claim.status.phase == "Lost" || claim.is_bound() && stage.lacks(&volume) {
        let message = format!("{} was bound to volume {}, which is gone", stage.name(key), volume.name);
        let cause = Cause::new(key, "VolumeLost", message).at("spec.volumeName");
        return Some(Trouble::new(
            "lost",
            cause.advise(
                "Create the volume again under its name, or delete the claim and make a new one",
                Action::default(),
            ),
        ));
    }
    if !claim.is_bound() && claim.status.phase != "Bound" {
        return Some(Trouble { symptom: "not bound".to_owned(), leads: binding::leads(stage, &claim) });
    }
    claim.wants_to_grow().then(|| Trouble::new("has not grown", expansion(stage, &claim)))
}

fn expansion(stage: &Stage, claim: &Typed<Claim>) -> Cause {
    let (key, name) = (claim.key(), stage.name(claim.key()));
    let awaits_node = conditions::find(&claim.object.to_value()["status"], "FileSystemResizePending").is_some();
    match stage.event(&claim.object, &["VolumeResizeFailed", "FileSystemResizeFailed"]) {
        Some(event) => {
            Cause::new(key, "ResizeFailed", format!("{name} cannot grow: {}", prose::quoted(&event.message)))
                .at("spec.resources.requests.storage")
        }
        None if awaits_node => Cause::passing(key, format!("{name} grows once a pod mounts it")),
        None => Cause::passing(key, format!("{name} is growing")),
    }
}

pub fn examine_volume(stage: &Stage, object: &Object) -> Option<Trouble> {
    let (volume, name) = (object.to_value(), stage.name(&object.key));
    let cause = match volume["status"]["phase"].text() {
        "Failed" => Cause::new(
            &object.key,
            "ReclaimFailed",
            format!("{name} cannot be reclaimed: {}", prose::quoted(volume["status"]["message"].text())),
        ),
        "Released" => match stage.event(object, &["VolumeFailedDelete"]) {
            Some(event) => Cause::new(
                &object.key,
                "ReclaimFailed",
                format!("{name} cannot be deleted: {}", prose::quoted(&event.message)),
            ),
            None => Cause::new(
                &object.key,
                "VolumeReleased",
                format!("{name} still names a claim that is gone, so no other can have it"),
            )
            .at("spec.claimRef")
            .deliberate()
            .advise("Offer it again, with its old data", stage.patch(&object.key, json!({"spec": {"claimRef": null}}))),
        },
        _ => return None,
    };
    Some(Trouble::new(volume["status"]["phase"].text().to_lowercase(), cause))
}

/// A claim that `pod` names does not exist.
pub fn missing(stage: &Stage, pod: &Pod, claim: &Key) -> Cause {
    let others = stage.snapshot.objects(CLAIMS, &claim.namespace).map(|it| it.name().as_str());
    let nearest = prose::nearest(&claim.name, others).map(str::to_owned);
    let message = format!(
        "{} does not exist, and pod {} needs it{}",
        stage.name(claim),
        pod.key.name,
        prose::suggestion(&nearest)
    );
    let cause = Cause::new(claim, "MissingReference", message).advise("Create the claim", Action::default());
    let Some((meant, mount)) = nearest.zip(pod.mounts.iter().find(|it| it.claim == *claim)) else { return cause };
    let patch = json!({"spec": {"volumes": [{"name": mount.name, "persistentVolumeClaim": {"claimName": meant}}]}});
    cause.try_fix(
        format!("Use claim {meant}"),
        stage.change_template(&pod.key, patch),
        Goal::Runs(vec![pod.key.clone()]),
    )
}
