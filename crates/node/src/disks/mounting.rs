//! Whether the volumes that a pod has from claims are ready for it.

use coracle_model::time::Timestamp;
use coracle_model::views::{PodState, Typed, View};
use coracle_model::{Key, Object, Resource, Text};
use coracle_scheduler::storage::{
    ATTACHMENTS, Attachment, CLAIMS, CSI_DRIVERS, CSI_NODES, Claim, Driver, Mount, NodeDrivers, STANDARD_DRIVER,
    VOLUMES, Volume,
};
use coracle_scheduler::{ClaimCause, ClaimProblem};

use super::StorageTimes;
use super::operations::{Operation, Progress, Request};
use crate::{Agent, Runtime};

/// What a pod may wait for.
pub const AWAITED: [Resource; 5] = [ATTACHMENTS, CLAIMS, CSI_DRIVERS, CSI_NODES, VOLUMES];

const AFFINITY_STEP: &str = "NodeAffinity check";

#[derive(Default)]
pub struct Mounting {
    pub is_pending: bool,
    pub failures: Vec<String>,
    pub next_look: Option<Timestamp>,
}

/// Why one volume is not mounted: a failure to tell of, and a time to look again.
#[derive(Default)]
pub struct Hitch(Option<String>, Option<Timestamp>);

/// `is_used` says whether a container uses the volume of that name.
pub fn mount(agent: &Agent, runtime: &dyn Runtime, pod: &Object, is_used: impl Fn(&str) -> bool) -> Mounting {
    let mut mounting = Mounting::default();
    for mount in Mount::all_of(pod).iter().filter(|mount| is_used(&mount.name)) {
        if let Err(Hitch(failure, next_look)) = (Look { agent, runtime, pod }).mount(mount) {
            mounting.is_pending = true;
            mounting.failures.extend(failure);
            mounting.next_look = mounting.next_look.into_iter().chain(next_look).min();
        }
    }
    mounting
}

struct Look<'a> {
    agent: &'a Agent,
    runtime: &'a dyn Runtime,
    pod: &'a Object,
}

impl Look<'_> {
    /// The pod is queued when the object next changes.
    fn watch<V: View>(&self, key: Key) -> Option<Typed<V>> {
        self.agent.awaited.lock().add(&self.pod.key, key.clone());
        self.agent.context.cache.object(&key).map(Typed::new)
    }

    fn mount(&self, mount: &Mount) -> Result<(), Hitch> {
        let volume = self.volume_of(mount).map_err(|cause| {
            let Mount { name, claim, .. } = mount;
            let lists =
                format!("unmounted volumes=[{name}], unattached volumes=[], failed to process volumes=[{name}]");
            Hitch(
                Some(format!("Unable to attach or mount volumes: {lists}: error processing PVC {claim}: {cause}")),
                None,
            )
        })?;
        let volume = volume.ok_or_else(Hitch::default)?;
        self.runtime.mount(&ClaimedVolume { look: self, volume })
    }

    /// Nothing between the binder's last two writes.
    fn volume_of(&self, mount: &Mount) -> Result<Option<Typed<Volume>>, String> {
        let problem = |cause| ClaimProblem { claim: mount.claim.clone(), cause }.to_string();
        let claim = self.watch::<Claim>(mount.claim.clone()).ok_or_else(|| problem(ClaimCause::Missing))?;
        let name = &claim.spec.volume_name;
        if claim.meta().is_terminating() {
            return Err("PVC is being deleted".into());
        } else if !mount.accepts(&claim.object, &self.pod.meta.uid) {
            return Err(problem(ClaimCause::NotOwnedBy(self.pod.key.clone())));
        } else if claim.is_bound() && claim.status.phase == "Pending" {
            return Ok(None);
        } else if claim.status.phase != "Bound" {
            return Err("PVC is not bound".into());
        }
        self.watch(VOLUMES.key("", name.clone()))
            .map(Some)
            .ok_or_else(|| problem(ClaimCause::VolumeMissing(name.clone())))
    }
}

/// The volume that is bound to one of a pod's claims.
pub struct ClaimedVolume<'a> {
    look: &'a Look<'a>,
    volume: Typed<Volume>,
}

impl ClaimedVolume<'_> {
    /// `step` is a kubelet's word for it, such as `SetUp`.
    fn failure(&self, step: &str, cause: &str) -> Hitch {
        Hitch(Some(format!("MountVolume.{step} failed for volume {:?} : {cause}", self.volume.name())), None)
    }

    fn node(&self) -> Text {
        self.look.pod.view::<PodState>().node_name.clone()
    }

    /// Waits until a CSI volume is attached, and its driver has registered on the node.
    pub fn await_driver(&self) -> Result<(), Hitch> {
        let (Self { look, volume }, node) = (self, self.node());
        let Some(csi) = &volume.spec.csi else { return Ok(()) };
        let driver = &csi.driver;
        if look.watch::<Driver>(CSI_DRIVERS.key("", driver.clone())).is_none_or(|driver| driver.attaches()) {
            // Its controller tells the pod why not.
            let attachment = look.watch::<Attachment>(ATTACHMENTS.key("", Attachment::name_for(csi, &node)));
            attachment.filter(Attachment::holds).ok_or_else(Hitch::default)?;
        }
        if !look.watch::<NodeDrivers>(CSI_NODES.key("", node)).ok_or_else(Hitch::default)?.has(driver) {
            let cause = format!("driver name {driver} not found in the list of registered CSI drivers");
            return Err(self.failure("MountDevice", &cause));
        }
        Ok(())
    }

    /// Whether a driver that runs in a pod serves it.
    pub fn has_own_driver(&self) -> bool {
        self.volume.spec.csi.as_ref().is_some_and(|csi| csi.driver != STANDARD_DRIVER.name)
    }

    pub fn check_affinity(&self) -> Result<(), Hitch> {
        self.misplacement()?.map_or(Ok(()), |cause| Err(self.failure(AFFINITY_STEP, &cause)))
    }

    fn misplacement(&self) -> Result<Option<String>, Hitch> {
        let node =
            self.look.agent.context.cache.object(&Resource::NODES.key("", self.node())).ok_or_else(Hitch::default)?;
        Ok((!self.volume.reaches(&node.meta.labels)).then(|| "no matching NodeSelectorTerms".to_owned()))
    }

    /// Checks its affinity, and takes the time and meets the failure that annotations ask for.
    pub fn simulate(&self) -> Result<(), Hitch> {
        let Self { look: Look { agent, pod, .. }, volume } = self;
        let obstacle = self.misplacement()?;
        let step = if obstacle.is_some() { AFFINITY_STEP } else { "SetUp" };
        match agent.disks.operations.pursue(Request {
            operation: Operation::Mount,
            subject: pod,
            part: volume.name(),
            plugin: volume
                .spec
                .csi
                .as_ref()
                .map_or_else(|| in_tree_plugin(volume), |csi| StorageTimes::csi_plugin(&csi.driver)),
            sources: &agent.disks.sources_of(volume),
            obstacle,
        }) {
            Progress::Until(due) => Err(Hitch(None, Some(due))),
            Progress::Failed { cause, retry, .. } => Err(Hitch(self.failure(step, &cause).0, Some(retry))),
            Progress::Done => Ok(()),
        }
    }
}

fn in_tree_plugin(volume: &Typed<Volume>) -> String {
    let manifest = volume.object.to_value();
    let plugins =
        [("local", "local-volume"), ("hostPath", "host-path"), ("nfs", "nfs"), ("iscsi", "iscsi"), ("fc", "fc")];
    let plugin = plugins.iter().find(|(source, _)| manifest["spec"][source].is_object());
    format!("kubernetes.io/{}", plugin.map_or("unknown", |(_, plugin)| plugin))
}
