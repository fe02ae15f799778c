//! Runs a Job's pods until enough have succeeded, or too many have failed.
//!
//! Each pod is counted once, whenever this process stops and whoever deletes the pod. A finalizer keeps the pod until
//! its UID is listed in the status as uncounted, and the UID becomes a count only once the finalizer is gone.

mod attempt;
mod backoff;
mod failure_policy;
#[cfg(test)]
mod histories;
mod manifest;
mod roster;
mod staffing;
mod status;
mod tally;
#[cfg(test)]
pub mod tests;
mod verdict;
mod view;

use std::iter;
use std::sync::Arc;

use attempt::{Attempt, TRACKING};
use backoff::Streak;
use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Key, Resource};
use coracle_reconcile::{Context, Next, Queue};
use roster::Roster;
use serde_json::Value;
use staffing::Staffing;
use status::{Milestone, Report};
use tally::Tally;
use verdict::Verdict;
use view::controls;
pub use view::{Job, Outcome};

use crate::family::Family;
use crate::pods::{self, Pod, PodWriter};
use crate::writes::write_all;

struct Controller {
    context: Context,
    roster: Roster,
    family: Family<Job, PodState>,
    pods: PodWriter,
}

pub fn start(context: &Context) {
    let queue = Queue::default();
    let controller = Controller::new(context, &queue);
    context.run_on_change("job", queue, move |key| controller.clone().reconcile(key));
}

impl Controller {
    fn new(context: &Context, queue: &Queue) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            roster: Roster::watch(context, queue),
            family: Family::watch(context, queue),
            pods: PodWriter::new(context, "job-controller"),
        })
    }

    /// `key` is a Job's, or that of a tracked pod which has no controller.
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next> {
        let cache = &self.context.cache;
        if key.resource == Resource::PODS {
            let orphan = cache.object(&key).map(Pod::new).filter(|pod| pod.meta().controller().is_none());
            return self.untrack(orphan.as_slice()).await.map(|()| Next::OnChange);
        }
        // The pods are read first, so that the Job is at least as new as they are.
        let pods = self.roster.pods(&key);
        let job = cache.object(&key).map(Typed::<Job>::new);
        let job = job.filter(|job| job.is_managed_elsewhere() || job.ending().is_none());
        let is_leftover = |pod: &&Pod| job.as_ref().is_none_or(|job| !controls(job, pod));
        let leftovers: Vec<_> = pods.iter().filter(is_leftover).cloned().collect();
        self.untrack(&leftovers).await?;
        let next = match job.filter(|job| !job.is_managed_elsewhere()) {
            Some(job) => self.advance(&job).await?,
            None => Next::OnChange,
        };
        pods::rest_after(&self.context.world, pods.len()).await;
        Ok(next)
    }

    /// Takes one step. Its writes bring on the next.
    async fn advance(&self, job: &Typed<Job>) -> Result<Next> {
        let now = self.context.world.now();
        let attempts: Vec<_> =
            self.family.claim_among(job, |_| true, || self.pods_of(job)).await?.into_iter().map(Attempt::new).collect();
        let tally = Tally::of(job, &attempts, self.roster.streak(job));
        let verdict = Verdict::reach(job, &tally, now);
        let staffing = if verdict.is_none() { Staffing::decide(job, &tally, now) } else { Staffing::Keep };
        let mut report = Report::of(job, &tally, verdict.as_ref());

        // A refusal to create pods must not hold up the counting.
        let staffed = self.staff(job, &staffing).await;
        if !matches!(staffing, Staffing::Keep | Staffing::Wait(_)) {
            report.counts.count_live(self.pods_of(job).iter());
        }
        self.report(job, &report, tally.streak, now).await?;
        self.untrack(&report.settled).await?;
        if verdict.is_some() {
            // Only now that the verdict is stored: the end of these pods must not be able to change it.
            let active: Vec<_> = tally.active.iter().map(|attempt| attempt.pod.clone()).collect();
            self.pods.delete(&job.object, &active).await?;
        }
        let deadline = job.deadline().filter(|_| verdict.is_none());
        staffed.map(|()| deadline.into_iter().chain(staffing.resumes_at()).min().into())
    }

    fn pods_of(&self, job: &Typed<Job>) -> Vec<Pod> {
        self.roster.pods(job.key()).into_iter().filter(|pod| controls(job, pod)).collect()
    }

    async fn staff(&self, job: &Typed<Job>, staffing: &Staffing) -> Result<()> {
        match staffing {
            Staffing::Keep | Staffing::Wait(_) => Ok(()),
            Staffing::Add(count) => self.pods.create(&job.object, iter::repeat_n(manifest::plain(job), *count)).await,
            Staffing::Fill(vacancies) => self.pods.create(&job.object, manifest::indexed(job, vacancies)).await,
            Staffing::Dismiss(pods) => {
                // Untracked first, so that they do not count as failures.
                self.untrack(pods).await?;
                self.pods.delete(&job.object, pods).await
            }
        }
    }

    async fn report(&self, job: &Typed<Job>, report: &Report, streak: Streak, now: Timestamp) -> Result<()> {
        if report.counts != job.status.counts || !report.milestones.is_empty() {
            let write = |latest: &mut Value| {
                latest.at("metadata").set("resourceVersion", job.object.revision.to_string());
                report.write(latest.at("status"), now);
            };
            self.context.client.edit_status(&job.object, write).await?;
        }
        self.roster.set_streak(job, streak);
        report.milestones.iter().for_each(|milestone| self.announce(job, milestone));
        Ok(())
    }

    fn announce(&self, job: &Typed<Job>, milestone: &Milestone) {
        let (events, about) = (&self.pods.events, &job.object);
        match milestone {
            Milestone::Started | Milestone::Decided(_) => {}
            Milestone::Suspended => events.normal(about, "Suspended", "Job suspended"),
            Milestone::Resumed => events.normal(about, "Resumed", "Job resumed"),
            Milestone::Ended { verdict, .. } if verdict.outcome() == Outcome::Failed => {
                let (reason, message) = verdict.explain();
                events.warning(about, reason, message);
            }
            Milestone::Ended { succeeded, .. } => {
                if job.spec.completions.is_some_and(|completions| *succeeded > completions) {
                    let message = "Too many succeeded pods running after completion count reached";
                    events.warning(about, "TooManySucceededPods", message);
                }
                events.normal(about, "Completed", "Job completed");
            }
        }
    }

    /// Lifts the finalizer, except from a pod that has changed hands meanwhile.
    async fn untrack(&self, pods: &[Pod]) -> Result<()> {
        let lifts = pods.iter().filter(|pod| pod.meta().has_finalizer(TRACKING)).map(|pod| {
            let known = pod.meta().controller().map(|owner| owner.uid.as_str());
            self.context.client.edit(&pod.object, move |latest| {
                let owners = latest["metadata"]["ownerReferences"].items();
                if owners.iter().find(|owner| owner["controller"].is_true()).map(|owner| owner["uid"].text()) == known
                    && let Some(Value::Array(finalizers)) = latest.at("metadata").get_mut("finalizers")
                {
                    finalizers.retain(|name| name != TRACKING);
                }
            })
        });
        write_all(lifts).await
    }
}
