//! Why the volumes that exist do not suit a claim, and what would make one do.

use coracle_model::Text;
use coracle_model::json::Json;
use coracle_model::views::Typed;
use coracle_scheduler::storage::{Claim, Mismatch, VOLUMES, Volume};
use serde_json::json;

use super::binding::Case;
use crate::why::action::Action;
use crate::why::prose;
use crate::why::stage::Stage;
use crate::why::trouble::Cause;

/// So many volumes are looked through for those that come nearest.
const MOST_COMPARED: usize = 200;

fn is_free(volume: &Typed<Volume>, claim: &Typed<Claim>) -> bool {
    volume.claim().is_none() || volume.is_meant_for(&claim.object)
}

/// The volumes that could be bound to `claim`, wherever they are.
pub fn free_volumes(stage: &Stage, claim: &Typed<Claim>) -> Vec<Typed<Volume>> {
    let unbound = || stage.snapshot.list::<Volume>("").filter(|it| it.status.phase != "Bound").collect();
    let is_selected =
        |volume: &Typed<Volume>| claim.spec.selector.as_ref().is_none_or(|it| it.matches(&volume.meta().labels));
    let suits = |volume: &&Typed<Volume>| {
        volume.mismatches(claim).next().is_none()
            && is_selected(volume)
            && is_free(volume, claim)
            && !volume.meta().is_terminating()
    };
    stage.recall(&stage.memory.unbound_volumes, (), unbound).iter().filter(suits).cloned().collect()
}

impl Case<'_> {
    /// Why `volume` does not suit the claim, whoever has it.
    fn faults(&self, volume: &Typed<Volume>) -> Vec<String> {
        let (claim, modes) = (self.claim, |modes: &[Text]| prose::some_of(modes));
        let fault = |mismatch| match mismatch {
            Mismatch::Size => format!("has {} of the {} asked for", volume.size(), claim.request()),
            Mismatch::Class => format!("is of class {:?}, not {:?}", volume.class(), claim.class()),
            Mismatch::AccessMode => {
                format!("offers {}, not {}", modes(&volume.spec.access_modes), modes(&claim.spec.access_modes))
            }
            Mismatch::VolumeMode => format!("has volumeMode {}", volume.spec.volume_mode),
            Mismatch::AttributesClass => "has another volumeAttributesClassName".to_owned(),
        };
        let selector = claim
            .spec
            .selector
            .as_ref()
            .filter(|it| !it.matches(&volume.meta().labels) && claim.spec.volume_name.is_empty());
        let leaving = volume.meta().is_terminating().then(|| "is being deleted".to_owned());
        volume
            .mismatches(claim)
            .map(fault)
            .chain(selector.map(|it| format!("is not labelled {it}")))
            .chain(leaving)
            .collect()
    }

    pub(super) fn named_volume(&self) -> Cause {
        let (name, wanted) = (&self.name, VOLUMES.key("", self.claim.spec.volume_name.clone()));
        let Some(volume) = self.stage.snapshot.get::<Volume>("", &wanted.name) else {
            let nearest =
                prose::nearest(&wanted.name, self.stage.snapshot.objects(VOLUMES, "").map(|it| it.name().as_str()))
                    .map(str::to_owned);
            let cause = self.cause(
                "NoSuchVolume",
                "spec.volumeName",
                format!("{name} names volume {}, which does not exist{}", wanted.name, prose::suggestion(&nearest)),
            );
            return match nearest {
                _ if !self.stage.lacks(&wanted) => self.as_reported(),
                Some(meant) => self.or_remade(
                    cause,
                    format!("Name volume {meant}"),
                    Action::default(),
                    json!({"volumeName": meant}),
                ),
                None => cause,
            };
        };
        let faults = self.faults(&volume);
        if faults.is_empty() && is_free(&volume, self.claim) {
            return Cause::passing(self.key, format!("{name} is about to be bound"));
        }
        let message = format!(
            "{name} names volume {}, which {}",
            wanted.name,
            prose::some_of(faults.into_iter().chain(self.taker(&volume)))
        );
        self.adapted(self.cause("VolumeMismatch", "spec.volumeName", message), &volume)
    }

    fn taker(&self, volume: &Typed<Volume>) -> Option<String> {
        let claim = volume.claim().filter(|_| !is_free(volume, self.claim))?;
        Some(match volume.status.phase.as_str() {
            "Released" => format!("is Released, and still names the deleted claim {claim}"),
            _ => format!("belongs to claim {claim}"),
        })
    }

    /// Adds the fix that would give the claim this volume.
    fn adapted(&self, cause: Cause, volume: &Typed<Volume>) -> Cause {
        let mut spec = json!({});
        for mismatch in volume.mismatches(self.claim) {
            match mismatch {
                Mismatch::Size => spec.set("resources", json!({"requests": {"storage": volume.size()}})),
                Mismatch::Class => spec.set("storageClassName", volume.class().as_str()),
                Mismatch::AccessMode => spec.set("accessModes", json!(volume.spec.access_modes)),
                Mismatch::VolumeMode => spec.set("volumeMode", volume.spec.volume_mode.as_str()),
                Mismatch::AttributesClass => return cause,
            }
        }
        if self.claim.spec.selector.as_ref().is_some_and(|it| !it.matches(&volume.meta().labels)) {
            spec.at("selector");
        }
        let is_released = volume.status.phase == "Released";
        let release = if is_released {
            self.stage.patch(volume.key(), json!({"spec": {"claimRef": null}}))
        } else {
            Action::default()
        };
        let name = volume.name();
        match spec.is_zero() {
            true => cause.try_fix(format!("Offer volume {name} again, with its old data"), release, self.goal.clone()),
            false => {
                self.or_remade(cause, format!("Make the claim anew, asking for what volume {name} has"), release, spec)
            }
        }
    }

    /// Adds what is wrong with the volumes that come nearest.
    pub(super) fn with_near_misses(&self, cause: Cause) -> Cause {
        let unused = self
            .stage
            .snapshot
            .list::<Volume>("")
            .filter(|it| it.status.phase != "Bound" || *it.class() == self.claim.class())
            .take(MOST_COMPARED);
        let mut misses =
            Vec::from_iter(unused.map(|it| (Vec::from_iter(self.faults(&it).into_iter().chain(self.taker(&it))), it)));
        misses.sort_by_key(|(faults, volume)| (volume.status.phase == "Bound", faults.len()));
        misses.truncate(3);
        let cause = cause.detail(
            misses.iter().map(|(faults, volume)| format!("Volume {} {}", volume.name(), prose::some_of(faults))),
        );
        misses
            .iter()
            .filter(|(_, it)| it.status.phase != "Bound")
            .take(2)
            .fold(cause, |cause, (_, volume)| self.adapted(cause, volume))
    }
}
