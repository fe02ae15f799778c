//! Deletes an Event an hour after it last happened.

use coracle_api::{Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Key, Resource};
use coracle_reconcile::{Context, Next, Queue};

const SECONDS_KEPT: i64 = 60 * 60;

pub fn start(context: &Context) {
    let queue = Queue::default();
    let events = queue.clone();
    context.cache.listen(&[Resource::EVENTS], move |_, change| {
        if change.deleted {
            events.cancel_timer(&change.object.key);
        } else if let (None, Some(created)) = (&change.previous, change.object.meta.creation_timestamp) {
            events.add_at(change.object.key.clone(), time::after_seconds(created, SECONDS_KEPT));
        }
    });
    let shared = context.clone();
    context.run_on_change("event expiry", queue, move |key| reconcile(shared.clone(), key));
}

async fn reconcile(context: Context, key: Key) -> Result<Next> {
    let Some(object) = context.cache.object(&key) else { return Ok(Next::OnChange) };
    let event = object.to_value();
    let times =
        [&event["metadata"]["creationTimestamp"], &event["lastTimestamp"], &event["series"]["lastObservedTime"]];
    let latest = times.into_iter().filter_map(|time| time.text().parse::<Timestamp>().ok()).max();
    let expiry =
        latest.map(|latest| time::after_seconds(latest, SECONDS_KEPT)).filter(|&expiry| expiry > context.world.now());
    if expiry.is_none() {
        unless_gone(context.client.delete(&object).await)?;
    }
    Ok(expiry.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trial::Trial;

    #[tokio::test]
    async fn a_repeat_keeps_an_event_for_another_hour() {
        let trial = Trial::new().await;
        let (about, recorder) = (trial.object(Resource::NAMESPACES, "default"), trial.recorder("test"));
        recorder.normal(&about, "Once", "-");
        for _ in 0..2 {
            recorder.normal(&about, "Twice", "-");
            trial.advance(1800).await;
        }
        assert_eq!(trial.events(&about), ["Twice: -"]);
        trial.advance(1800).await;
        assert!(trial.events(&about).is_empty());
    }
}
