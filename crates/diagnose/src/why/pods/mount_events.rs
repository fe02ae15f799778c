//! What the node or the attacher has said of a pod's volumes.

use coracle_scheduler::storage::NodeDrivers;

use super::Patient;
use crate::why::claims::{self, VolumeFailure};
use crate::why::trouble::Cause;
use crate::why::{owner, prose};

const ATTACH: &str = "FailedAttachVolume";
const FAILURES: [&str; 3] = ["FailedMount", "FailedMapVolume", ATTACH];

impl Patient<'_> {
    /// A timeout only follows from a failure that was told before.
    pub(super) fn reported_failure(&self) -> Option<Cause> {
        let (stage, node, name) = (self.stage, self.node(), self.name());
        let events =
            Vec::from_iter(stage.events_about(self.object).filter(|it| FAILURES.contains(&it.reason.as_str())));
        let event = events.iter().find(|it| !it.message.starts_with("Unable to attach or mount")).or(events.first())?;
        let failure = VolumeFailure::parse(&event.message);
        let is_listed = |driver: &&str| stage.snapshot.get::<NodeDrivers>("", node).is_some_and(|it| it.has(driver));
        if let Some(driver) = failure.as_ref().and_then(VolumeFailure::unknown_driver).filter(|it| !is_listed(it)) {
            return Some(claims::unregistered(stage, driver, Some(node)));
        }
        let (reason, verb) = if event.reason == ATTACH { ("AttachFailed", "attach") } else { ("MountFailed", "mount") };
        let message = match failure {
            Some(failure) => format!("pod {name} cannot {verb} volume {} on node {node}: {failure}", failure.volume),
            None => format!("pod {name} cannot have a volume on node {node}: {}", prose::quoted(&event.message)),
        };
        let own = || Cause::new(&self.family, reason, message).at(owner::field(&self.family, "spec.volumes"));
        Some(self.missing_reference(&event.message).unwrap_or_else(own))
    }
}
