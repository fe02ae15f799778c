//! Drains nodes as `kubectl drain --ignore-daemonsets --delete-emptydir-data --force` does.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::Reason;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::PodState;
use coracle_model::{Object, Resource};
use coracle_report::duration;

use super::acting::{refused, unless_gone};
use super::{Defeat, Outcome, Player};
use crate::site::Kind;
use crate::stage::{Patch, Stage};

/// kubectl's.
const RETRY: Duration = Duration::from_secs(5);

impl<S: Stage> Player<'_, S> {
    /// Cordons all, and then empties one after another.
    pub(super) async fn drain(
        &mut self,
        kind: &Kind,
        nodes: &[Arc<Object>],
        deadline: Timestamp,
        timeout: Duration,
    ) -> Outcome {
        self.patch(kind, nodes, &Patch::cordon(true)).await?;
        for node in nodes {
            self.settle().await?;
            let here =
                self.record.objects(Resource::PODS).filter(|pod| pod.view::<PodState>().node_name == *node.name());
            let pods = Vec::from_iter(here.filter(|pod| !stays(pod)).cloned());
            let mut held = pods.clone();
            while let Some(refusal) = self.evict_each(&mut held).await? {
                if self.has_come(deadline) {
                    let expected = format!("within {}: that {} is drained", duration(timeout), node.name());
                    return Err(Defeat { expected, suspects: vec![node.key.clone()], ..refusal });
                }
                self.sleep(time::between(self.stage.world().now(), deadline).min(RETRY)).await?;
            }
            self.see_off(pods, deadline, timeout).await?;
        }
        Ok(())
    }

    /// Leaves those that a budget holds, and returns what it has said of the first.
    async fn evict_each(&mut self, pods: &mut Vec<Arc<Object>>) -> Outcome<Option<Defeat>> {
        let mut refusal = None;
        for pod in std::mem::take(pods) {
            match self.stage.evict(&pod).await {
                Err(error) if error.reason == Reason::TooManyRequests => {
                    refusal.get_or_insert_with(|| refused(&pod, &error));
                    pods.push(pod);
                }
                outcome => unless_gone(outcome, &pod)?,
            }
        }
        Ok(refusal)
    }
}

/// A DaemonSet's pod, or a node's own mirror pod.
fn stays(pod: &Object) -> bool {
    pod.meta.controller().is_some_and(|owner| owner.kind == "DaemonSet" || owner.kind == "Node")
}
