//! Every reason for which a claim stays Pending.

use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Resource, Text};
use coracle_scheduler::storage::{self, CLASSES, Claim, Class, VOLUMES, Volume};
use serde_json::{Value, json};

use super::matching;
use crate::why::action::Action;
use crate::why::prose;
use crate::why::stage::Stage;
use crate::why::trial::Goal;
use crate::why::trouble::{Cause, Lead, UNEXPLAINED};

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// An unbound claim.
pub(super) struct Case<'a> {
    pub stage: &'a Stage,
    pub claim: &'a Typed<Claim>,
    pub key: &'a Key,
    pub name: String,
    /// What a fix must achieve.
    pub goal: Goal,
}

pub fn leads(stage: &Stage, claim: &Typed<Claim>) -> Vec<Lead> {
    let case = Case::new(stage, claim, Goal::Mends(claim.key().clone()));
    let class = stage.snapshot.get::<Class>("", claim.class());
    let free = case.free_volumes();
    let cause = match &class {
        _ if !claim.spec.volume_name.is_empty() => case.named_volume(),
        Some(class)
            if class.waits_for_consumer()
                && claim.selected_node().is_none()
                && free.iter().all(|it| it.claim().is_none()) =>
        {
            return case.consumers();
        }
        _ if !free.is_empty() && claim.selected_node().is_none() => {
            Cause::passing(case.key, format!("{} is about to be bound", case.name))
        }
        Some(class) if class.provisions() => case.provisioning(class),
        Some(_) => case.no_volume(),
        None if !stage.sees(CLASSES, "") => match stage.events_about(&claim.object).next() {
            Some(event) if event.reason == "WaitForFirstConsumer" && case.has_pinned_user() => return case.consumers(),
            Some(event) if event.reason == "ProvisioningFailed" => case.failed("its provisioner", &event.message),
            _ => case.as_reported(),
        },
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
        return case.free_volumes().is_empty().then(|| case.no_volume());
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

    pub(super) fn cause(&self, reason: &'static str, field: &str, message: String) -> Cause {
        Cause::new(self.key, reason, message).at(field)
    }

    fn free_volumes(&self) -> Vec<Typed<Volume>> {
        matching::free_volumes(self.stage, self.claim)
    }

    /// It comes from a template, which would make it again as it was, and the next one no better.
    fn is_templated(&self) -> bool {
        let is_stateful = |pod: &Typed<PodState>| {
            pod.meta().controller().is_some_and(|it| it.kind == "StatefulSet")
                && self.key.name.ends_with(pod.name().as_str())
        };
        self.claim.meta().controller().is_some() || self.stage.users_of(self.key).iter().any(is_stateful)
    }

    /// A claim's spec cannot change. As it has no volume, nothing is lost with it.
    pub(super) fn or_remade(&self, cause: Cause, summary: String, first: Action, spec: Value) -> Cause {
        if self.is_templated() {
            return cause.advise(format!("{summary}: mend the template that it comes from, and delete it"), first);
        }
        let action = first.and(self.stage.recreate(self.key, json!({"spec": spec})));
        match self.stage.users_of(self.key).iter().find(|pod| !pod.node_name.is_empty()) {
            Some(pod) => cause.advise(format!("{summary}, once pod {} is deleted", pod.name()), action),
            None => cause.try_fix(summary, action, self.goal.clone()),
        }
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
        self.with_near_misses(likeliest.into_iter().fold(cause, |cause, class| self.or_of_class(cause, class)))
    }

    fn or_of_class(&self, cause: Cause, class: &Typed<Class>) -> Cause {
        let (stage, name, goal) = (self.stage, class.name(), self.goal.clone());
        let (summary, spec) = (format!("Use the class {name}"), json!({"storageClassName": name}));
        match self.claim.stated_class() {
            None if self.is_templated() => {
                let action = stage.patch(self.key, json!({"spec": spec})).and(stage.annotate(
                    class.key(),
                    DEFAULT_CLASS,
                    "true",
                ));
                cause.try_fix(format!("{summary}, and make it the default for the claims to come"), action, goal)
            }
            None => cause.try_fix(summary, stage.patch(self.key, json!({"spec": spec})), goal),
            Some(missing) if self.is_templated() && !missing.is_empty() => cause.try_fix(
                format!("Create the class {missing} as a copy of {name}"),
                stage.copy(class.key(), missing),
                goal,
            ),
            Some(_) => self.or_remade(cause, summary, Action::default(), spec),
        }
    }

    fn provisioning(&self, class: &Typed<Class>) -> Cause {
        let (stage, driver) = (self.stage, storage::driver_for(&class.provisioner));

        let node = self.claim.selected_node();
        if let Some(node) = node.filter(|node| stage.lacks(&Resource::NODES.key("", (*node).clone()))) {
            let release = stage.patch(self.key, json!({"metadata": {"annotations": {storage::SELECTED_NODE: null}}}));
            let message = format!("{} is promised to node {node}, which is gone", self.name);
            return self.cause("ClaimPromised", "metadata.annotations", message).try_fix(
                "Let the scheduler choose again",
                release,
                self.goal.clone(),
            );
        }
        let is_bare = node.is_some_and(|node| stage.lacks(&Resource::CSI_NODES.key("", node.clone())));
        // No CSI driver has a slash in its name.
        if !driver.contains('/') && (is_bare || super::lacks_driver(stage, driver, node.map(Text::as_str))) {
            return super::unregistered(stage, driver, node.map(Text::as_str))
                .detail([format!("So nothing makes the volumes of class {}", class.name())]);
        }
        if self.claim.spec.selector.is_some() {
            let message =
                format!("no free volume suits {}, and none is made for a claim that has a selector", self.name);
            return self.with_near_misses(self.cause("NoMatchingVolume", "spec.selector", message));
        }
        if let Some(event) = stage.event(&self.claim.object, &["ProvisioningFailed"]) {
            return self.failed(driver, &event.message);
        }
        match stage.is_settled(&self.claim.object) && !stage.is_trial() {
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

    fn failed(&self, provisioner: &str, said: &str) -> Cause {
        let message = format!("{} gets no volume from {provisioner}: {}", self.name, prose::quoted(said));
        self.cause("ProvisioningFailed", "", message)
    }

    /// For when the snapshot lacks what would tell.
    pub(super) fn as_reported(&self) -> Cause {
        let said = self
            .stage
            .events_about(&self.claim.object)
            .next()
            .map(|event| format!("Its last event: {}", prose::quoted(&event.message)));
        self.cause(
            UNEXPLAINED,
            "",
            format!("{} is not bound, and the cause lies in what could not be checked", self.name),
        )
        .detail(said)
    }
}
