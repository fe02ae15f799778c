//! Starts a CronJob's Jobs on its schedule, and prunes the finished ones.

mod review;
#[cfg(test)]
mod tests;
mod timetable;
mod view;

use std::sync::Arc;

use coracle_api::{DeleteOptions, Propagation, Reason, Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::Typed;
use coracle_model::{Key, Object, Resource};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use review::{Finding, Review};
use serde_json::{Value, json};
use timetable::{Start, Timetable};
use view::{Concurrency, CronJob, Reference, Status};

use crate::family::is_news;
use crate::job::Job;
use crate::writes::{is_namespace_closing, write_all};

const SCHEDULED_FOR: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

struct Controller {
    context: Context,
    events: Recorder,
}

pub fn start(context: &Context) {
    let queue = Queue::default();
    let (keys, world) = (queue.clone(), context.world.clone());
    context.cache.listen(&[Resource::CRON_JOBS, Resource::JOBS], move |cache, change| {
        let key = &change.object.key;
        if key.resource == Resource::JOBS {
            change
                .states()
                .filter(|_| is_news::<Job>(change))
                .filter_map(|job| owner_of(job))
                .filter(|owner| !cache.object(owner).is_some_and(|it| cache.rests(&it)))
                .for_each(|it| keys.add(it));
            return;
        }
        // A new schedule begins with its next time, and does not make up for one that it would have had.
        let cron_job = Typed::<CronJob>::new(change.object.clone());
        let is_new =
            change.previous.as_ref().is_some_and(|before| !before.view::<CronJob>().keeps_time_with(&cron_job));
        match is_new.then(|| Timetable::of(&cron_job).ok()?.next(world.now())).flatten() {
            Some(next) => keys.add_at(key.clone(), next),
            None => keys.add(key.clone()),
        }
    });
    let controller = Arc::new(Controller { context: context.clone(), events: context.recorder("cronjob-controller") });
    context.run_on_change("cron job", queue, move |key| controller.clone().reconcile(key));
}

fn owner_of(job: &Object) -> Option<Key> {
    let owner = job.meta.controller().filter(|owner| owner.kind == "CronJob")?;
    Some(Resource::CRON_JOBS.key(job.namespace().clone(), owner.name.clone()))
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let Context { cache, client, .. } = &self.context;
        let Some(cron_job) = cache.object(&key).map(Typed::<CronJob>::new) else { return Ok(Next::OnChange) };
        let Review { mut status, findings, expired } = Review::of(&cron_job, &cache.controlled_by(&cron_job.object));
        findings.iter().for_each(|finding| self.announce(&cron_job.object, finding));
        let outcome = self.keep_schedule(&cron_job, &mut status).await;
        if status != cron_job.status {
            let status = json!(status);
            unless_gone(client.edit_status(&cron_job.object, |latest| latest.set("status", status.clone())).await)?;
        }
        // Last, so that the status knows of a success before its Job goes.
        write_all(expired.iter().map(|job| self.delete(&cron_job.object, job))).await?;
        outcome
    }

    fn announce(&self, about: &Arc<Object>, finding: &Finding) {
        match finding {
            Finding::Ended(name, outcome) => {
                let message = format!("Saw completed job: {name}, condition: {}", outcome.condition());
                self.events.normal(about, "SawCompletedJob", message);
            }
            Finding::Missing(name) => {
                self.events.normal(about, "MissingJob", format!("Active job went missing: {name}"))
            }
            Finding::Unexpected(name) => {
                let message = format!("Saw a job that the controller did not create or forgot: {name}");
                self.events.warning(about, "UnexpectedJob", message);
            }
        }
    }

    async fn keep_schedule(&self, cron_job: &Typed<CronJob>, status: &mut Status) -> Result<Next> {
        let (about, now) = (&cron_job.object, self.context.world.now());
        if cron_job.spec.suspend || cron_job.meta().is_terminating() {
            return Ok(Next::OnChange);
        }
        let timetable = match Timetable::of(cron_job) {
            Ok(timetable) => timetable,
            Err(fault) => {
                let (reason, message) = fault.explain(cron_job);
                self.events.warning(about, reason, message);
                return Ok(Next::OnChange);
            }
        };
        if let Some(start) = timetable.due(now) {
            if start.follows_many_missed {
                let message =
                    "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew";
                self.events.warning(about, "TooManyMissedTimes", message);
            }
            self.begin(cron_job, &start, status).await?;
        }
        Ok(timetable.next(now).into())
    }

    async fn begin(&self, cron_job: &Typed<CronJob>, start: &Start, status: &mut Status) -> Result<()> {
        let (Context { cache, client, .. }, about) = (&self.context, &cron_job.object);
        let job_named = |name: &str| cache.object(&Resource::JOBS.key(about.namespace().clone(), name));
        let name = job_name(cron_job, start.time);
        match cron_job.spec.concurrency_policy {
            _ if status.active.iter().any(|job| job.name == name) => return Ok(()),
            Concurrency::Forbid if !status.active.is_empty() => {
                let message = "Not starting job because prior execution is running and concurrency policy is Forbid";
                self.events.normal(about, "JobAlreadyActive", message);
                return Ok(());
            }
            Concurrency::Replace => {
                let running: Vec<_> = status.active.iter().filter_map(|job| job_named(&job.name)).collect();
                write_all(running.iter().map(|job| self.delete(about, job))).await?;
                status.active.clear();
            }
            Concurrency::Allow | Concurrency::Forbid => {}
        }
        let job = match client.create(manifest(about, &name, start)).await {
            Ok(job) => {
                self.events.normal(about, "SuccessfulCreate", format!("Created job {name}"));
                Some(job)
            }
            // It is this one's own if the process stopped between creating it and saying so.
            Err(error) if error.reason == Reason::AlreadyExists => {
                job_named(&name).filter(|job| job.meta.controller().is_some_and(|owner| owner.uid == about.meta.uid))
            }
            Err(error) if is_namespace_closing(&error) => None,
            Err(error) => {
                self.events.warning(about, "FailedCreate", format!("Error creating job: {error}"));
                return Err(error);
            }
        };
        if let Some(job) = job {
            status.active.push(Reference::to(&job));
            status.last_schedule_time = Some(start.time);
        }
        Ok(())
    }

    async fn delete(&self, about: &Arc<Object>, job: &Object) -> Result<()> {
        let options = DeleteOptions { propagation_policy: Some(Propagation::Background), ..DeleteOptions::default() };
        let outcome = self.context.client.delete_with(job, options).await;
        match &outcome {
            Ok(_) => self.events.normal(about, "SuccessfulDelete", format!("Deleted job {}", job.name())),
            Err(error) if error.reason == Reason::NotFound => {}
            Err(error) => self.events.warning(about, "FailedDelete", format!("Deleted job: {error}")),
        }
        outcome.map(drop)
    }
}

/// One name for each minute, so that no time is run twice.
fn job_name(cron_job: &Typed<CronJob>, time: Timestamp) -> String {
    format!("{}-{}", cron_job.name(), time.as_second() / 60)
}

fn manifest(cron_job: &Object, name: &str, start: &Start) -> Value {
    let mut template = cron_job.to_value().at("spec").remove("jobTemplate");
    let mut metadata =
        json!({"name": name, "namespace": cron_job.namespace(), "ownerReferences": [cron_job.as_controller()]});
    for member in ["labels", "annotations"] {
        metadata.set(member, template.at("metadata").remove(member));
    }
    metadata.at("annotations").set(SCHEDULED_FOR, start.local_time.as_str());
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template.remove("spec")})
}
