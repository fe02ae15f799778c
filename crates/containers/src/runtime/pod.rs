//! What one pod has on its node: its sandbox, its images and the attempts to run its containers.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use coracle_api::nodes::Usage;
use coracle_model::behaviour::Setting;
use coracle_model::{Object, Text};
use coracle_node::runtime::{Effects, Report, Task};
use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard};
use tokio_util::sync::CancellationToken;

use super::attempt::{self, Attempt};
use super::node::Site;
use super::pulls::Pulls;
use super::{Error, blocking, launch};
use crate::engine::{Container, Sandbox};
use crate::network::Namespace;

/// The stored status may be one attempt behind, and `logs --previous` wants the one before that.
const EARLIER_ATTEMPTS_KEPT: i32 = 2;

pub struct Pod {
    pub site: Arc<Site>,
    pub uid: Text,
    pub is_being_prepared: AtomicBool,
    pub ground: OnceLock<Arc<Ground>>,
    pub pulls: Pulls,
    /// Cancelled once the pod has finished or is gone.
    pub ending: CancellationToken,
    /// Shared by what makes something for the pod, and taken whole to remove it.
    gate: RwLock<()>,
    /// By container and number.
    attempts: Mutex<BTreeMap<(Text, i32), Arc<Attempt>>>,
    /// The simulation's annotations that it has been warned of.
    ignored: Mutex<Vec<Text>>,
}

/// A sandbox that is ready for containers.
pub struct Ground {
    pub site: Arc<Site>,
    /// As it was then.
    object: Arc<Object>,
    pub address: Ipv4Addr,
    pub namespace: Namespace,
    pub sandbox: Sandbox,
}

impl Site {
    /// The same pod as it is now, if it is still there.
    pub fn latest(&self, pod: &Arc<Object>) -> Arc<Object> {
        self.parts.cache.object(&pod.key).filter(|it| it.meta.uid == pod.meta.uid).unwrap_or_else(|| pod.clone())
    }
}

impl Ground {
    pub fn new(site: &Arc<Site>, pod: &Arc<Object>, address: Ipv4Addr, net: Namespace, sandbox: Sandbox) -> Arc<Self> {
        Arc::new(Self { site: site.clone(), object: pod.clone(), address, namespace: net, sandbox })
    }

    pub fn pod(&self) -> Arc<Object> {
        self.site.latest(&self.object)
    }

    /// Has the agent ask about the pod again.
    pub fn wake(&self) {
        self.site.pods.add(self.object.key.clone());
    }

    /// `field_path` is empty for the pod as a whole.
    pub fn tell(&self, field_path: &str, severity: &'static str, reason: &str, message: impl Into<Text>) {
        self.site.events.record(&self.object, field_path, severity, reason, message);
    }
}

impl Pod {
    pub fn new(site: &Arc<Site>, uid: &Text) -> Arc<Self> {
        Arc::new(Self {
            site: site.clone(),
            uid: uid.clone(),
            is_being_prepared: AtomicBool::new(false),
            ground: OnceLock::new(),
            pulls: Pulls::default(),
            ending: CancellationToken::new(),
            gate: RwLock::default(),
            attempts: Mutex::default(),
            ignored: Mutex::default(),
        })
    }

    /// Leave to make something for the pod, unless it is ending. Its removal waits for whoever has this.
    pub async fn permit(&self) -> Option<RwLockReadGuard<'_, ()>> {
        Some(self.gate.read().await).filter(|_| !self.ending.is_cancelled())
    }

    pub fn attempt(&self, container: &Text, number: i32) -> Option<Arc<Attempt>> {
        self.attempts.lock().get(&(container.clone(), number)).cloned()
    }

    pub fn add(&self, attempt: &Arc<Attempt>) {
        self.attempts.lock().insert((attempt.spec.name.clone(), attempt.number), attempt.clone());
    }

    pub fn running(&self, name: &str) -> Option<Container> {
        let attempts = self.attempts.lock();
        let containers = attempts.values().filter(|it| it.spec.name == name).filter_map(|it| it.container());
        containers.rev().find(|container| container.exit().is_none())
    }

    pub fn usage(&self) -> Usage {
        self.attempts.lock().values().filter_map(|attempt| attempt.usage()).sum()
    }

    pub fn run(self: &Arc<Self>, task: &Task, effects: &mut Effects) -> Report {
        let Some(ground) = self.ground.get() else { return Report::creating() };
        self.warn_of_simulation(ground, task);
        let attempt = match (self.attempt(&task.container.name, task.attempt), task.running_since) {
            (Some(attempt), _) => attempt,
            (None, Some(since)) => return attempt::report_vanished(task, since),
            (None, None) => {
                let attempt = Attempt::new(ground, &task.object.parse(), &task.container.name, task.attempt);
                self.add(&attempt);
                attempt
            }
        };
        if let Some(image) = self.pulls.image_for(task)
            && attempt.takes_launch(task, effects)
        {
            self.site.parts.world.spawn(launch::run(self.clone(), attempt.clone(), image));
        }
        attempt.report(task)
    }

    fn warn_of_simulation(&self, ground: &Ground, task: &Task) {
        let mut ignored = self.ignored.lock();
        for (key, _) in task.pod.metadata.annotations.iter() {
            if Setting::of(key).is_some_and(|setting| setting.is_known()) && !ignored.contains(key) {
                let message =
                    format!("The annotation {key} has no effect: this node is local, and runs the real image");
                ground.tell("", "Warning", "NotSimulated", message);
                ignored.push(key.clone());
            }
        }
    }

    /// Removes those that came long before `latest`, with their logs.
    pub async fn collect_attempts(&self, latest: &Attempt) {
        let name = &latest.spec.name;
        let old = (name.clone(), i32::MIN)..(name.clone(), latest.number.saturating_sub(EARLIER_ATTEMPTS_KEPT));
        let old = Vec::from_iter(self.attempts.lock().extract_if(old, |_, _| true));
        for container in old.into_iter().filter_map(|(_, attempt)| attempt.container()) {
            if let Err(error) = container.remove().await {
                tracing::warn!(pod = %self.uid, %error, "cannot remove an old container");
            }
        }
    }

    /// Removes all but its logs. The caller has cancelled [`Self::ending`].
    pub async fn finish(&self) -> Result<(), Error> {
        let _alone = self.gate.write().await;
        if let Some(ground) = self.ground.get() {
            ground.sandbox.stop().await?;
        }
        self.remove_surroundings().await
    }

    pub async fn remove(&self) -> Result<(), Error> {
        self.ending.cancel();
        let _alone = self.gate.write().await;
        if let Some(ground) = self.ground.get() {
            ground.sandbox.remove().await?;
        }
        self.remove_surroundings().await
    }

    async fn remove_surroundings(&self) -> Result<(), Error> {
        let (site, uid) = (self.site.clone(), self.uid.clone());
        // A driver may take any time, and the pod's host ports are free already.
        let disconnected = site.parts.network.remove_pod(&site.name, &uid).await;
        if site.csi.serves(&uid) {
            let (files, node, user) = (site.parts.files.clone(), site.name.clone(), uid.clone());
            blocking(move || files.unmount_sub_paths(&node, &user)).await?;
            let pod = site.parts.cache.pods_on(&site.name).into_iter().find(|pod| pod.meta().uid == uid);
            site.csi.withdraw(&uid, pod.as_ref().map(|pod| &pod.object)).await;
            pod.inspect(|pod| site.pods.add(pod.key().clone()));
        }
        blocking(move || site.parts.files.tear_down(&site.name, &uid)).await?;
        Ok(disconnected?)
    }
}
