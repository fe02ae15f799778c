//! Every reason for which a claim stays Pending.

use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Labels, Resource, Text};
use coracle_scheduler::storage::{self, CLASSES, Claim, Class, NodeDrivers, VOLUMES, Volume};
use serde_json::json;

use crate::why::action::Action;
use crate::why::prose;
use crate::why::stage::{PATIENCE_SECONDS, Stage};
use crate::why::trial::Goal;
use crate::why::trouble::{Cause, Lead};

/// An unbound claim.
struct Case<'a> {
    stage: &'a Stage,
    claim: &'a Typed<Claim>,
    key: &'a Key,
    name: String,
    /// What a fix must achieve.
    goal: Goal,
}

pub fn leads(stage: &Stage, claim: &Typed<Claim>) -> Vec<Lead> {
    let case = Case::new(stage, claim, Goal::Mends(claim.key().clone()));
    let class = stage.snapshot.get::<Class>("", claim.class());
    let cause = match &class {
        _ if !claim.spec.volume_name.is_empty() => case.named_volume(),
        Some(class) if class.waits_for_consumer() && claim.selected_node().is_none() && !case.is_reserved() => {
            return case.consumers(class);
        }
        _ if case.free_volumes().next().is_some() && claim.selected_node().is_none() => {
            Cause::passing(case.key, format!("{} is about to be bound", case.name))
        }
        Some(class) if class.provisions() => case.provisioning(class),
        Some(_) => case.no_volume(),
        None if !stage.sees(CLASSES, "") => case.as_reported(),
        None => case.no_class(),
    };
    vec![cause.into()]
}

/// Nodes refuse `pod` as no volume can be found or made there for this claim, which waits for it.
pub fn unserved(stage: &Stage, key: &Key, pod: &Key) -> Option<Cause> {
    let claim = stage.snapshot.get::<Claim>(&key.namespace, &key.name)?;
    let (case, class) =
        (Case::new(stage, &claim, Goal::Runs(vec![pod.clone()])), stage.snapshot.get::<Class>("", claim.class())?);
    if let Some(node) = claim.selected_node() {
        let message = format!("{} is promised to node {node}, where pod {} does not fit", case.name, pod.name);
        let release = stage.patch(key, json!({"metadata": {"annotations": {storage::SELECTED_NODE: null}}}));
        return Some(case.cause("ClaimPromised", "metadata.annotations", message).try_fix(
            "Let the scheduler choose again",
            release,
            case.goal,
        ));
    }
    if !class.provisions() {
        return case.free_volumes().next().is_none().then(|| case.no_volume());
    }
    let zones = prose::some_of(class.zones());
    let message = format!(
        "class {} makes volumes only where its allowedTopologies say{}{zones}, and pod {} fits on no node there",
        class.name(),
        if zones.is_empty() { "" } else { ", in " },
        pod.name
    );
    Some(Cause::new(class.key(), "TopologyNotAllowed", message).at("allowedTopologies"))
}

impl<'a> Case<'a> {
    fn new(stage: &'a Stage, claim: &'a Typed<Claim>, goal: Goal) -> Self {
        Self { stage, claim, key: claim.key(), name: stage.name(claim.key()), goal }
    }

    fn cause(&self, reason: &'static str, field: &str, message: String) -> Cause {
        Cause::new(self.key, reason, message).at(field)
    }

    /// Why `volume` does not suit the claim, whoever has it.
    fn faults(&self, volume: &Typed<Volume>) -> Vec<String> {
        let (claim, modes) = (self.claim, |modes: &[Text]| prose::some_of(modes));
        let fault = |mismatch| match mismatch {
            storage::Mismatch::Size => format!("has {} of the {} asked for", volume.size(), claim.request()),
            storage::Mismatch::Class => format!("is of class {:?}, not {:?}", volume.class(), claim.class()),
            storage::Mismatch::AccessMode => {
                format!("offers {}, not {}", modes(&volume.spec.access_modes), modes(&claim.spec.access_modes))
            }
            storage::Mismatch::VolumeMode => format!("has volumeMode {}", volume.spec.volume_mode),
            storage::Mismatch::AttributesClass => "has another volumeAttributesClassName".to_owned(),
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

    fn is_free(&self, volume: &Typed<Volume>) -> bool {
        volume.claim().is_none() || volume.is_meant_for(&self.claim.object)
    }

    fn is_reserved(&self) -> bool {
        self.free_volumes().any(|volume| volume.claim().is_some())
    }

    fn free_volumes(&self) -> impl Iterator<Item = Typed<Volume>> {
        self.stage.snapshot.list::<Volume>("").filter(|volume| self.is_free(volume) && self.faults(volume).is_empty())
    }

    /// A claim's spec cannot change. As it has no volume, nothing is lost with it.
    fn remade(&self, spec: serde_json::Value) -> Action {
        self.stage.recreate(self.key, json!({"spec": spec}))
    }

    fn named_volume(&self) -> Cause {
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
                Some(meant) => cause.try_fix(
                    format!("Name volume {meant}"),
                    self.remade(json!({"volumeName": meant})),
                    self.goal.clone(),
                ),
                None => cause,
            };
        };
        let faults = self.faults(&volume);
        if faults.is_empty() && self.is_free(&volume) {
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
        let claim = volume.claim().filter(|_| !self.is_free(volume))?;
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
                storage::Mismatch::Size => spec.set("resources", json!({"requests": {"storage": volume.size()}})),
                storage::Mismatch::Class => spec.set("storageClassName", volume.class().as_str()),
                storage::Mismatch::AccessMode => spec.set("accessModes", json!(volume.spec.access_modes)),
                storage::Mismatch::VolumeMode => spec.set("volumeMode", volume.spec.volume_mode.as_str()),
                storage::Mismatch::AttributesClass => return cause,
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
        let (summary, remake) = match spec.is_zero() {
            true => (format!("Offer volume {} again, with its old data", volume.name()), Action::default()),
            false => (format!("Make the claim anew, asking for what volume {} has", volume.name()), self.remade(spec)),
        };
        cause.try_fix(summary, release.and(remake), self.goal.clone())
    }

    /// Adds what is wrong with the volumes that come nearest.
    fn with_near_misses(&self, cause: Cause) -> Cause {
        let unused = self
            .stage
            .snapshot
            .list::<Volume>("")
            .filter(|it| it.status.phase != "Bound" || *it.class() == self.claim.class());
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

    fn no_volume(&self) -> Cause {
        if !self.stage.sees(VOLUMES, "") {
            return self.as_reported();
        }
        let message = format!("no free volume suits {}, and class {} makes none", self.name, self.claim.class());
        self.with_near_misses(self.cause("NoMatchingVolume", "spec", message))
            .advise("Create a volume for it", Action::default())
    }

    fn no_class(&self) -> Cause {
        let (stage, name) = (self.stage, &self.name);
        let classes = Vec::from_iter(stage.snapshot.list::<Class>(""));
        let nearest =
            prose::nearest(self.claim.class(), classes.iter().map(|it| it.name().as_str())).map(str::to_owned);
        let cause = match self.claim.stated_class().map(Text::as_str) {
            None => self.cause(
                "NoDefaultClass",
                "spec.storageClassName",
                format!("{name} names no class, none was the default, and no free volume suits it"),
            ),
            Some("") => self.cause(
                "NoMatchingVolume",
                "spec.storageClassName",
                format!("{name} asks for a volume of no class, and no free one suits it"),
            ),
            Some(class) => self.cause(
                "NoSuchClass",
                "spec.storageClassName",
                format!("{name} names the class {class}, which does not exist{}", prose::suggestion(&nearest)),
            ),
        };
        let cause = cause.detail(
            (!classes.is_empty())
                .then(|| format!("The classes are {}", prose::some_of(classes.iter().map(Typed::name)))),
        );
        let likeliest = classes
            .iter()
            .filter(|it| it.provisions())
            .max_by_key(|it| (nearest.as_deref() == Some(it.name()), it.is_default()));
        let cause = likeliest.into_iter().fold(cause, |cause, class| {
            let spec = json!({"storageClassName": class.name()});
            let action = if self.claim.stated_class().is_none() {
                stage.patch(self.key, json!({"spec": spec}))
            } else {
                self.remade(spec)
            };
            cause.try_fix(format!("Use the class {}", class.name()), action, self.goal.clone())
        });
        self.with_near_misses(cause)
    }

    /// Its class leaves it to the scheduler to say where the volume is to be.
    fn consumers(&self, class: &Typed<Class>) -> Vec<Lead> {
        let users = Vec::from_iter(self.stage.users_of(self.key).into_iter().filter(Typed::is_active));
        let (pinned, waiting): (Vec<_>, Vec<_>) = users.iter().partition(|pod| !pod.node_name.is_empty());
        match pinned.first() {
            Some(pod) if waiting.is_empty() => vec![self.passed_by(pod, class).into()],
            None if waiting.is_empty() && !self.stage.sees(Resource::PODS, &self.key.namespace) => {
                vec![self.as_reported().into()]
            }
            None if waiting.is_empty() => {
                let message = format!(
                    "{} waits for its first pod, as class {} is WaitForFirstConsumer, and no pod uses it",
                    self.name,
                    class.name()
                );
                vec![self.cause("NoConsumer", "", message).deliberate().into()]
            }
            _ if self.stage.is_trial() => vec![Cause::passing(self.key, "it waits for the scheduler").into()],
            _ => waiting.iter().map(|pod| pod.key().clone().into()).collect(),
        }
    }

    fn passed_by(&self, pod: &Typed<PodState>, class: &Typed<Class>) -> Cause {
        let (stage, node, family) = (self.stage, &pod.node_name, self.stage.family_of(pod.key()));
        let message = format!(
            "pod {} sets nodeName and so passes the scheduler by, but class {} is WaitForFirstConsumer, so only the scheduler would have claim {} bound",
            pod.name(),
            class.name(),
            self.key.name
        );
        let labels = stage.placement.host(node).map(|host| &host.node.labels);
        let pin = match labels.and_then(|it| it.get(Labels::HOSTNAME)) {
            Some(hostname) => json!({"nodeName": null, "nodeSelector": {Labels::HOSTNAME: hostname}}),
            None => json!({"nodeName": null}),
        };
        let summary = if pin["nodeSelector"].is_null() {
            "Let the scheduler choose the node".to_owned()
        } else {
            format!("Ask for node {node} by a selector, in place of nodeName")
        };
        let cause = Cause::new(&family, "NodeNameBypassesScheduler", message)
            .at(crate::why::owner::field(&family, "spec.nodeName"));
        let cause = cause.try_fix(
            summary,
            stage.change_template(pod.key(), json!({"spec": pin})),
            Goal::Runs(vec![pod.key().clone()]),
        );
        match self.free_volumes().find(|volume| labels.is_some_and(|it| volume.reaches(it))) {
            Some(volume) => cause.try_fix(
                format!("Bind the claim to volume {} by hand", volume.name()),
                stage.patch(self.key, json!({"spec": {"volumeName": volume.name()}})),
                self.goal.clone(),
            ),
            None if class.provisions() && labels.is_some_and(|it| class.allows(it)) => cause.try_fix(
                "Name the node on the claim, as the scheduler would",
                stage.annotate(self.key, storage::SELECTED_NODE, node),
                self.goal.clone(),
            ),
            None => cause,
        }
    }

    fn provisioning(&self, class: &Typed<Class>) -> Cause {
        let (stage, driver) = (self.stage, storage::driver_for(&class.provisioner));
        let registrations = Vec::from_iter(stage.snapshot.list::<NodeDrivers>(""));
        let is_registered = |node: Option<&Text>| {
            registrations.iter().any(|it| it.has(driver) && node.is_none_or(|node| it.name() == node))
        };
        let node = self.claim.selected_node();
        // No CSI driver has a slash in its name.
        if !driver.contains('/') && stage.sees(Resource::CSI_NODES, "") && !is_registered(node) {
            return super::unregistered(stage, driver, node.map(Text::as_str))
                .detail([format!("So nothing makes the volumes of class {}", class.name())]);
        }
        if let Some(node) = node.filter(|node| stage.lacks(&Resource::NODES.key("", (*node).clone()))) {
            let release = stage.patch(self.key, json!({"metadata": {"annotations": {storage::SELECTED_NODE: null}}}));
            let message = format!("{} is promised to node {node}, which is gone", self.name);
            return self.cause("ClaimPromised", "metadata.annotations", message).try_fix(
                "Let the scheduler choose again",
                release,
                self.goal.clone(),
            );
        }
        if self.claim.spec.selector.is_some() {
            let message =
                format!("no free volume suits {}, and none is made for a claim that has a selector", self.name);
            return self.with_near_misses(self.cause("NoMatchingVolume", "spec.selector", message));
        }
        if let Some(event) = stage.event(&self.claim.object, &["ProvisioningFailed"]) {
            return self.cause(
                "ProvisioningFailed",
                "",
                format!("{driver} cannot make a volume for {}: {}", self.name, prose::quoted(&event.message)),
            );
        }
        match stage.has_lasted(self.claim.meta().creation_timestamp, PATIENCE_SECONDS) && !stage.is_trial() {
            true => Cause::new(
                class.key(),
                "ProvisionerSilent",
                format!(
                    "the provisioner {driver} has not answered {}: it is not installed, or does not run",
                    self.name
                ),
            )
            .at("provisioner"),
            false => Cause::passing(self.key, format!("{} waits for {driver} to make its volume", self.name)),
        }
    }

    /// For when the snapshot lacks what would tell.
    fn as_reported(&self) -> Cause {
        let said = self
            .stage
            .events_about(&self.claim.object)
            .next()
            .map(|event| format!("Its last event: {}", prose::quoted(&event.message)));
        self.cause(
            crate::why::trouble::UNEXPLAINED,
            "",
            format!("{} is not bound, and the cause lies in what could not be checked", self.name),
        )
        .detail(said)
    }
}
