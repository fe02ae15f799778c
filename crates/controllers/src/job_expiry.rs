//! Deletes a finished Job, with its pods, once its `ttlSecondsAfterFinished` has passed.

use coracle_api::{DeleteOptions, Preconditions, Propagation, Result, unless_gone};
use coracle_model::time::{self, Timestamp};
use coracle_model::{Key, Object, Resource};
use coracle_reconcile::{Context, Next, Queue};

use crate::job::Job;

pub fn start(context: &Context) {
    let queue = Queue::default();
    let jobs = queue.clone();
    context.cache.listen(&[Resource::JOBS], move |_, change| {
        if change.deleted {
            jobs.cancel_timer(&change.object.key);
        } else if let Some(expiry) = expiry(&change.object) {
            jobs.add_at(change.object.key.clone(), expiry);
        }
    });
    let shared = context.clone();
    context.run_on_change("job expiry", queue, move |key| reconcile(shared.clone(), key));
}

fn expiry(object: &Object) -> Option<Timestamp> {
    let job = object.view::<Job>();
    let seconds = job.spec.ttl_seconds_after_finished.filter(|_| !object.meta.is_terminating())?;
    Some(time::after_seconds(job.ending()?.1.last_transition_time?, seconds))
}

async fn reconcile(context: Context, key: Key) -> Result<Next> {
    let Some(job) = context.cache.object(&key) else { return Ok(Next::OnChange) };
    let expiry = expiry(&job);
    if expiry.is_none_or(|expiry| expiry > context.world.now()) {
        return Ok(expiry.into());
    }
    let options = DeleteOptions {
        propagation_policy: Some(Propagation::Foreground),
        // Someone may be extending its time just now.
        preconditions: Some(Preconditions { uid: None, resource_version: Some(job.revision.to_string().into()) }),
        ..DeleteOptions::default()
    };
    unless_gone(context.client.delete_with(&job, options).await).map(|()| Next::OnChange)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::job::tests::{end_all, job};
    use crate::trial::Trial;

    #[tokio::test]
    async fn the_time_runs_from_the_end_and_can_be_extended() {
        let trial = Trial::new().await;
        let job = trial.create(&job("ttlSecondsAfterFinished: 10")).await;
        trial.advance(100).await;
        end_all(&trial, 0).await;
        trial.edit(&job, json!({"spec": {"ttlSecondsAfterFinished": 60}})).await;
        trial.advance(59).await;
        assert!(trial.exists(&job));
        trial.advance(1).await;
        assert!(!trial.exists(&job) && trial.pods().is_empty());
    }
}
