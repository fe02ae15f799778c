//! Why the volumes of a pod that has a node are not attached or mounted.

use std::collections::BTreeMap;
use std::rc::Rc;

use coracle_model::json::Json;
use coracle_model::views::{NodeState, Typed};
use coracle_model::{Key, Resource};
use coracle_scheduler::Pod;
use coracle_scheduler::storage::{Attachment, Claim, Volume};
use serde_json::json;

use super::Patient;
use crate::why::action::Action;
use crate::why::trial::Goal;
use crate::why::trouble::{Cause, Lead, Trouble};
use crate::why::{claims, owner, prose};

const SHARING: &str = "Give each pod a claim, keep them on one node by pod affinity, or use a ReadWriteMany claim";

impl Patient<'_> {
    /// Nothing once a container has run: the volumes come before that.
    pub(super) fn mounts(&self) -> Option<Trouble> {
        let (stage, status) = (self.stage, &self.manifest["status"]);
        if status["phase"] == "Running" || !status["podIP"].is_null() && !self.manifest["spec"]["hostNetwork"].is_true()
        {
            return None;
        }
        stage.sees_claims_of(self.object);
        let pod = Pod::from_object(self.object);
        let lead = |key: &Key| match stage.snapshot.get::<Claim>(&key.namespace, &key.name) {
            None => stage.lacks(key).then(|| claims::missing(stage, &pod, key).into()),
            Some(claim) if claim.status.phase != "Bound" || claim.meta().is_terminating() => Some(key.clone().into()),
            Some(claim) => self.hitch(&claim, &stage.snapshot.get("", &claim.spec.volume_name)?),
        };
        let mut leads = Vec::from_iter(pod.mounts.iter().filter_map(|mount| lead(&mount.claim)));
        leads.extend(self.missing_volume_sources().into_iter().map(Lead::from));
        let inline = self.manifest["spec"]["volumes"].items().iter().filter_map(|it| it["csi"]["driver"].as_str());
        let absent = inline.filter(|driver| claims::lacks_driver(stage, driver, Some(self.node())));
        leads.extend(absent.map(|driver| claims::unregistered(stage, driver, Some(self.node())).into()));
        if leads.is_empty() {
            leads.push(self.reported_failure().or_else(|| claims::slow_driver(stage, self.object))?.into());
        }
        Some(Trouble { symptom: "waits for its volumes".to_owned(), leads })
    }

    pub(super) fn node(&self) -> &str {
        self.manifest["spec"]["nodeName"].text()
    }

    fn hitch(&self, claim: &Typed<Claim>, volume: &Typed<Volume>) -> Option<Lead> {
        let (stage, node) = (self.stage, self.node());
        if stage.placement.host(node).is_some_and(|host| !volume.reaches(&host.node.labels)) {
            let message = format!(
                "pod {} is on node {node}, and its volume {} is in {}",
                self.name(),
                volume.name(),
                claims::place_of(volume)
            );
            let action = self.unpinned();
            let cause =
                Cause::new(&self.family, "VolumeUnreachable", message).at(owner::field(&self.family, "spec.nodeName"));
            return Some(
                cause
                    .try_fix("Let the scheduler choose a node", action, Goal::Runs(vec![self.object.key.clone()]))
                    .into(),
            );
        }
        let driver = &volume.spec.csi.as_ref()?.driver;
        if claims::lacks_driver(stage, driver, Some(node)) {
            return Some(claims::unregistered(stage, driver, Some(node)).into());
        }
        stage.sees(Resource::VOLUME_ATTACHMENTS, "");
        let all = stage.recall(&stage.memory.attachments, (), || {
            let mut all = BTreeMap::<_, Vec<_>>::new();
            stage.snapshot.list::<Attachment>("").for_each(|it| all.entry(it.volume().clone()).or_default().push(it));
            Rc::new(all)
        });
        let attachments = all.get(volume.name()).map(Vec::as_slice).unwrap_or_default();
        match attachments.iter().find(|it| it.spec.node_name == node) {
            Some(own) => own.status.attach_error.as_ref().map(|error| {
                let message = format!(
                    "{driver} cannot attach volume {} to node {node}: {}",
                    volume.name(),
                    prose::quoted(&error.message)
                );
                Cause::new(volume.key(), "AttachFailed", message).into()
            }),
            None if volume.is_shareable() => None,
            None => {
                let users = stage.users_of(claim.key());
                let rival = users.iter().find(|it| {
                    !it.node_name.is_empty() && it.node_name != node && (it.ready || it.meta().is_terminating())
                });
                let holder = attachments.first().map(|it| &it.spec.node_name).or(rival.map(|it| &it.node_name))?;
                Some(self.attached_elsewhere(claim, holder, rival.map(Typed::key)))
            }
        }
    }

    fn attached_elsewhere(&self, claim: &Typed<Claim>, holder: &str, rival: Option<&Key>) -> Lead {
        let (stage, name) = (self.stage, claim.name());
        let user = rival.map(|pod| format!(", where pod {} uses it", pod.name)).unwrap_or_default();
        let message = format!(
            "claim {name} is for one node at a time, and its volume is attached to {holder}{user}, \
             so pod {} cannot have it on {}",
            self.name(),
            self.node()
        );
        let cause = Cause::new(claim.key(), "MultiAttach", message).at("spec.accessModes");
        if stage.snapshot.get::<NodeState>("", holder).is_some_and(|node| !node.is_ready()) {
            let taint = stage
                .kubectl("", &["taint", "node", holder, "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"]);
            let cause = cause
                .detail([format!("Node {holder} is not ready, so it cannot say that it has let go of the volume")]);
            return cause
                .advise(
                    "Once you are sure that the machine is off, have its pods deleted and its volumes detached",
                    Action::command(taint),
                )
                .into();
        }
        match rival.and_then(|pod| stage.snapshot.object(pod)) {
            None => Cause::waiting(
                claim.key(),
                format!("the volume of claim {name} is yet to be detached from node {holder}"),
                stage.has_lasted(self.object.meta.creation_timestamp, 360),
            ),
            Some(rival) if rival.meta.is_terminating() => return rival.key.clone().into(),
            Some(rival)
                if self.family.resource == Resource::DEPLOYMENTS && stage.family_of(&rival.key) == self.family =>
            {
                let goal = Goal::Runs(vec![self.object.key.clone()]);
                let recreate = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
                let (summary, action) = match rival.meta.controller() == self.object.meta.controller() {
                    true => ("Run one replica", stage.scale(&self.family, 1)),
                    false => ("Stop the old pod before the new one starts", stage.patch(&self.family, recreate)),
                };
                cause.try_fix(summary, action, goal).advise(SHARING, Action::default())
            }
            Some(_) => cause.advise(SHARING, Action::default()),
        }
        .into()
    }
}
