//! Gathers what the plan for a scale-down needs, and writes its verdicts to the Instances.

use std::sync::Arc;

use coracle_api::Result;
use coracle_model::fleet::{AutoscalerSettings, DrainReason, ScaleDownStatus};
use coracle_model::json::Json;
use coracle_model::{Key, Resource};
use coracle_reconcile::together;
use coracle_scheduler::{Pod, Snapshot};
use serde_json::{Value, json};

use super::Autoscaler;
use super::census::{Census, Roster};
use crate::groups::Member;
use crate::scale_down::{self, Budget, Cooldown, Group, Plan, Removal, Situation, Verdict};
use crate::{PodDetails, drain};

impl Autoscaler {
    pub(super) fn plan_scale_down(
        &self,
        census: &Census,
        snapshot: &Snapshot,
        pending: Vec<Pod>,
        is_growing: bool,
        settings: &AutoscalerSettings,
    ) -> Plan {
        let cache = &self.context.cache;
        let group = |roster: &Roster| Group {
            size: roster.remaining_target(),
            min_size: roster.group.spec.min_size,
            // A member that is obsolete because it is broken makes no roll.
            is_rolling: roster.members.iter().any(|member| !roster.group.spec.is_template_of(&member.instance.spec)),
        };
        let history = census.autoscaled().map(|roster| &roster.group.status.autoscaler).flat_map(|it| {
            let times = [it.last_scale_up, it.last_scale_down, it.last_scale_down_failure];
            [Cooldown::ScaleUp, Cooldown::ScaleDown, Cooldown::FailedScaleDown].into_iter().zip(times)
        });
        let history = history.chain([(Cooldown::ScaleUp, is_growing.then_some(census.now))]);
        let details = |pod: &Key| cache.object(pod).map_or_else(Arc::default, |pod| pod.view::<PodDetails>());
        let situation = Situation {
            now: census.now,
            snapshot,
            nodes: census.nodes.clone(),
            groups: census
                .autoscaled()
                .filter(|it| !it.is_as_imported)
                .map(|roster| (roster.name().clone(), group(roster)))
                .collect(),
            budgets: cache.objects(Resource::DISRUPTION_BUDGETS, "").iter().map(|it| Budget::from_object(it)).collect(),
            pending,
            details: &details,
            history: history.filter_map(|(cause, at)| Some((cause, at?))).collect(),
        };
        scale_down::plan(&situation, settings)
    }

    pub(super) async fn shrink(&self, census: &Census, plan: &Plan) -> Result<()> {
        let mut writes = Vec::new();
        for roster in &census.groups {
            let verdict = |member: &Member| plan.verdicts.get(member.name()).filter(|_| roster.is_autoscaled);
            if roster.members.iter().filter_map(verdict).any(|verdict| verdict.removal().is_some()) {
                self.record_now(&roster.group, "lastScaleDown").await?;
            }
            writes.extend(roster.members.iter().map(|member| self.deliver(member, verdict(member))));
        }
        together(writes).await.into_iter().collect()
    }

    async fn deliver(&self, member: &Member, verdict: Option<&Verdict>) -> Result<()> {
        let status = verdict.map(|verdict| ScaleDownStatus {
            reason: verdict.reason().into(),
            message: verdict.to_string().into(),
            unneeded_since: verdict.unneeded_since(),
        });
        if status != member.instance.status.scale_down {
            let edit = |instance: &mut Value| instance.at("status").set("scaleDown", json!(status));
            self.context.client.edit_status(&member.instance.object, edit).await?;
        }
        let Some(Removal { reason, utilization, pods }) = verdict.and_then(Verdict::removal) else { return Ok(()) };
        drain::begin(&self.context, &member.instance, *reason).await?;
        let node = member.name();
        if *reason == DrainReason::Empty {
            self.reporter.announce("ScaleDownEmpty", format!("Scale-down: removing empty node {node:?}"));
        } else {
            let (share, pods) = (utilization.share, Vec::from_iter(pods.iter().map(Key::to_string)).join(","));
            let message =
                format!("Scale-down: removing node {node}, utilization: {share:.2}, pods to reschedule: {pods}");
            self.reporter.announce("ScaleDown", message);
        }
        Ok(())
    }
}
