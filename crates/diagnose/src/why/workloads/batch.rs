//! Why a Job does not complete, or a CronJob does not run.

use coracle_model::json::Json;
use coracle_model::views::Phase;
use coracle_model::{Object, Resource, conditions};
use serde_json::json;

use super::admission;
use crate::why::prose;
use crate::why::stage::Stage;
use crate::why::trouble::{Cause, Lead, Trouble};

fn suspended(stage: &Stage, object: &Object) -> Trouble {
    let cause =
        Cause::new(&object.key, "Suspended", format!("{} is suspended", stage.name(&object.key))).at("spec.suspend");
    Trouble::new(
        "suspended",
        cause.deliberate().advise("Resume it", stage.patch(&object.key, json!({"spec": {"suspend": false}}))),
    )
}

pub fn examine_job(stage: &Stage, object: &Object) -> Option<Trouble> {
    let (job, key) = (object.to_value(), &object.key);
    let outcome = |name| conditions::find(&job["status"], name).filter(|it| it["status"] == "True");
    if outcome("Complete").is_some() {
        return None;
    }
    let pods = stage.family(key);
    let last_failed =
        pods.iter().filter(|pod| pod.phase == Phase::Failed).max_by_key(|pod| pod.meta().creation_timestamp);
    let last_failed = last_failed.map(|pod| Lead::from(pod.key().clone()));
    if let Some(failure) = outcome("Failed") {
        let (reason, said) = (failure["reason"].text(), prose::quoted(failure["message"].text()));
        let field = if reason == "DeadlineExceeded" { "spec.activeDeadlineSeconds" } else { "" };
        let own = || {
            Cause::new(key, "JobFailed", format!("{} has failed with {reason}. {said}", stage.name(key)).trim_end())
                .at(field)
                .into()
        };
        return Some(Trouble::new(
            format!("failed: {reason}"),
            last_failed.filter(|_| field.is_empty()).unwrap_or_else(own),
        ));
    }
    if job["spec"]["suspend"].is_true() {
        return Some(suspended(stage, object));
    }
    let mut leads = Vec::from_iter(super::unready(&pods).chain(admission::refusal(stage, key, object).map(Lead::from)));
    if !pods.iter().any(|pod| pod.ready) {
        leads.extend(last_failed);
    }
    if job["spec"]["parallelism"] == 0 {
        leads.push(
            Cause::new(key, "NoParallelism", format!("{} may run no pod", stage.name(key)))
                .at("spec.parallelism")
                .deliberate()
                .into(),
        );
    }
    (!leads.is_empty()).then(|| Trouble { symptom: "not complete".to_owned(), leads })
}

pub fn examine_cron_job(stage: &Stage, object: &Object) -> Option<Trouble> {
    let (schedule, key) = (object.to_value(), &object.key);
    if schedule["spec"]["suspend"].is_true() {
        return Some(suspended(stage, object));
    }
    let trouble = ["FailedCreate", "UnparseableSchedule", "UnknownTimeZone", "MissSchedule", "TooManyMissedTimes"];
    if let Some(event) = stage
        .event(object, &[&trouble[..], &["SuccessfulCreate"]].concat())
        .filter(|it| it.reason != "SuccessfulCreate")
    {
        let message = format!("{} starts no Job: {}", stage.name(key), prose::quoted(&event.message));
        return Some(Trouble::new("starts no Job", Cause::new(key, "NoJobStarted", message)));
    }
    let jobs = stage.dependents(object).filter(|it| it.key.resource == Resource::JOBS);
    let latest = jobs.max_by_key(|job| job.meta.creation_timestamp)?;
    let is_blocked = stage
        .event(object, &["JobAlreadyActive", "SuccessfulCreate"])
        .is_some_and(|it| it.reason == "JobAlreadyActive");
    let symptom = if is_blocked {
        "skips runs, as concurrencyPolicy is Forbid and its last Job has not ended"
    } else {
        "its last Job is affected"
    };
    let mut trouble = Trouble::new(symptom, latest.key.clone());
    if is_blocked && !schedule["status"]["active"].is_zero() && examine_job(stage, latest).is_none() {
        let message = format!("{} skips its runs while Job {} goes on", stage.name(key), latest.name());
        let cause = Cause::new(key, "JobStillActive", message).at("spec.concurrencyPolicy").deliberate();
        trouble.leads.push(cause.advise("End that Job", stage.remove(&latest.key)).into());
    }
    Some(trouble)
}
