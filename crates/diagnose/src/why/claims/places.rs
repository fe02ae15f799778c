//! Where a pod's volumes let it run.

use coracle_model::json::Json;
use coracle_model::views::Typed;
use coracle_model::{Key, Text};
use coracle_scheduler::Pod;
use coracle_scheduler::storage::{Claim, Class, Volume};

use super::matching::free_volumes;
use crate::why::prose;
use crate::why::stage::Stage;

/// The kinds of volume that are not attached to a node.
const UNATTACHED: [&str; 3] = ["hostPath", "local", "nfs"];

fn claims_of(stage: &Stage, pod: &Pod) -> impl Iterator<Item = Typed<Claim>> {
    pod.mounts.iter().filter_map(|mount| stage.snapshot.get(&mount.claim.namespace, &mount.claim.name))
}

/// The claims of a pod that are bound, or whose only possible volumes are in one place, with such a volume.
pub fn volumes_of(stage: &Stage, pod: &Pod) -> Vec<(Key, Typed<Volume>)> {
    let volume = |claim: &Typed<Claim>| {
        if !claim.spec.volume_name.is_empty() {
            return stage.snapshot.get::<Volume>("", &claim.spec.volume_name);
        }
        stage.snapshot.get::<Class>("", claim.class()).filter(|class| !class.provisions())?;
        let mut free = free_volumes(stage, claim).into_iter();
        free.next().filter(|first| free.all(|other| constraints(&other) == constraints(first)))
    };
    claims_of(stage, pod).filter_map(|claim| Some((claim.key().clone(), volume(&claim)?))).collect()
}

/// The zones that its volumes are in or may be made in. There are none if any will do.
pub fn zones_for(stage: &Stage, pod: &Pod) -> Vec<Text> {
    let unbound = claims_of(stage, pod).filter(|claim| claim.spec.volume_name.is_empty());
    let classes = Vec::from_iter(unbound.filter_map(|claim| stage.snapshot.get::<Class>("", claim.class())));
    let allowed = classes.iter().flat_map(|class| class.zones()).cloned();
    volumes_of(stage, pod).iter().flat_map(|(_, volume)| zones_of(volume)).chain(allowed).collect()
}

/// An unbound claim, and a volume that it could have on `node`.
pub fn free_volume_at(stage: &Stage, claim: &Key, node: &str) -> Option<(Typed<Claim>, Typed<Volume>)> {
    let claim =
        stage.snapshot.get::<Claim>(&claim.namespace, &claim.name).filter(|it| it.spec.volume_name.is_empty())?;
    let labels = &stage.placement.host(node)?.node.labels;
    let volume = free_volumes(stage, &claim).into_iter().find(|volume| Volume::serves(volume, labels))?;
    Some((claim, volume))
}

/// Another node than the pod's own, where a pod has a disk of this one's that is for one node at a time.
pub fn rival_node(stage: &Stage, pod: &Key) -> Option<Text> {
    let pod = stage.placeable(pod)?;
    let is_exclusive = |claim: &Typed<Claim>| match stage.snapshot.get::<Volume>("", &claim.spec.volume_name) {
        Some(volume) => {
            let spec = volume.object.to_value().remove("spec");
            !volume.is_shareable() && UNATTACHED.iter().all(|kind| spec[kind].is_null())
        }
        None => !claim.spec.access_modes.iter().any(|mode| mode.ends_with("Many")),
    };
    let users = claims_of(stage, pod).filter(is_exclusive).flat_map(|claim| stage.users_of(claim.key()));
    users.filter(|it| it.ready).map(|it| it.node_name.clone()).find(|node| *node != pod.node_name)
}

/// The node labels that a volume asks for, with their values.
fn constraints(volume: &Typed<Volume>) -> Vec<(Text, Vec<Text>)> {
    let manifest = volume.object.to_value();
    let terms = manifest["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].items().iter();
    let rules = terms.flat_map(|term| term["matchExpressions"].items()).filter(|it| it["operator"] == "In");
    let rules =
        rules.map(|it| (it["key"].text().into(), it["values"].items().iter().map(|it| it.text().into()).collect()));
    let labels = volume.meta().labels.iter().filter(|(key, _)| key.ends_with("/zone"));
    rules.chain(labels.map(|(key, zones)| (key.clone(), zones.split("__").map(Text::from).collect()))).collect()
}

fn zones_of(volume: &Typed<Volume>) -> Vec<Text> {
    constraints(volume).into_iter().find(|(key, _)| key.ends_with("/zone")).map(|(_, zones)| zones).unwrap_or_default()
}

/// Such as `zone us-east-2c`.
pub fn place_of(volume: &Typed<Volume>) -> String {
    match (zones_of(volume), constraints(volume).first()) {
        (zones, _) if !zones.is_empty() => format!("zone {}", prose::some_of(zones)),
        (_, Some((key, values))) => format!("{key}={}", prose::some_of(values)),
        (_, None) => "a place that its node affinity names".to_owned(),
    }
}
