//! Finds or pulls the image for each attempt, as its pull policy says.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_model::json::Json;
use coracle_model::{Resource, Text, time};
use coracle_node::runtime::{Effects, Pull, Task};
use parking_lot::Mutex;

use super::pod::{Ground, Pod};
use super::spec::Manifest;
use crate::images::Image;

/// How soon an image that may not be pulled is looked for again. Someone may have loaded it.
const SECONDS_TO_LOOK_AGAIN: i64 = 5;

/// The latest for each container.
#[derive(Default)]
pub struct Pulls(Mutex<BTreeMap<Text, (Want, Outcome)>>);

#[derive(Clone, PartialEq)]
struct Want {
    reference: Text,
    attempt: i32,
}

enum Outcome {
    UnderWay,
    Present(Arc<Image>),
    Failed(Text),
}

impl Want {
    fn of(task: &Task) -> Self {
        Self { reference: task.container.image.clone(), attempt: task.attempt }
    }
}

impl Pulls {
    pub fn image_for(&self, task: &Task) -> Option<Arc<Image>> {
        match self.0.lock().get(&task.container.name)? {
            (want, Outcome::Present(image)) if *want == Want::of(task) => Some(image.clone()),
            _ => None,
        }
    }
}

pub fn pull(pod: &Arc<Pod>, task: &Task, effects: &mut Effects) -> Pull {
    let (container, want) = (task.container, Want::of(task));
    let Some(ground) = pod.ground.get() else { return Pull::UnderWay };
    if pod.attempt(&container.name, task.attempt).is_some_and(|attempt| attempt.container().is_some()) {
        return Pull::Present;
    }
    let mut pulls = pod.pulls.0.lock();
    match pulls.get(&container.name).filter(|(known, _)| *known == want) {
        Some((_, Outcome::UnderWay)) => return Pull::UnderWay,
        Some((_, Outcome::Present(_))) => return Pull::Present,
        Some((_, Outcome::Failed(cause))) => {
            // The agent backs off, so its next question is a new try.
            let failure = Pull::Failed(cause.clone());
            pulls.remove(&container.name);
            return failure;
        }
        None => {}
    }
    let present = pod.site.parts.images.find(&want.reference).filter(|_| container.image_pull_policy != "Always");
    if let Some(image) = present {
        let message = format!("Container image {:?} already present on machine", want.reference);
        ground.tell(&task.field_path(), "Normal", "Pulled", message);
        pulls.insert(container.name.clone(), (want, Outcome::Present(Arc::new(image))));
        return Pull::Present;
    } else if container.image_pull_policy == "Never" {
        effects.wake_at(time::after_seconds(task.now, SECONDS_TO_LOOK_AGAIN));
        return Pull::Forbidden;
    }
    pulls.insert(container.name.clone(), (want.clone(), Outcome::UnderWay));
    let (pod, ground, name, field_path) = (pod.clone(), ground.clone(), container.name.clone(), task.field_path());
    pod.site.parts.world.clone().spawn(async move {
        let Some(outcome) = pod.ending.run_until_cancelled(fetch(&ground, &want.reference, &field_path)).await else {
            return;
        };
        if let Some((_, awaited)) = pod.pulls.0.lock().get_mut(&name).filter(|(known, _)| *known == want) {
            *awaited = outcome;
        }
        ground.wake();
    });
    Pull::UnderWay
}

async fn fetch(ground: &Ground, reference: &str, field_path: &str) -> Outcome {
    let (secrets, began) = (secrets(ground), Instant::now());
    ground.tell(field_path, "Normal", "Pulling", format!("Pulling image {reference:?}"));
    match ground.site.parts.images.pull(reference, &secrets).await {
        Ok(image) => {
            let took = match began.elapsed().as_millis() {
                millis @ ..1000 => format!("{millis}ms"),
                millis => format!("{}s", millis as f64 / 1000.0),
            };
            let message = format!(
                "Successfully pulled image {reference:?} in {took} ({took} including waiting). Image size: {} bytes.",
                image.size
            );
            ground.tell(field_path, "Normal", "Pulled", message);
            Outcome::Present(Arc::new(image))
        }
        Err(error) => Outcome::Failed(error.to_string().into()),
    }
}

/// The Docker configurations in the pod's pull secrets.
fn secrets(ground: &Ground) -> Vec<Vec<u8>> {
    let (pod, mut found, mut missing) = (ground.pod(), Vec::new(), Vec::new());
    for named in pod.parse::<Manifest>().spec.image_pull_secrets.into_iter().filter(|it| !it.name.is_empty()) {
        let key = Resource::SECRETS.key(pod.namespace().clone(), named.name.clone());
        match ground.site.parts.cache.object(&key).map(|secret| secret.to_value()) {
            Some(secret) => {
                let key = match secret["type"].text() {
                    "kubernetes.io/dockerconfigjson" => ".dockerconfigjson",
                    "kubernetes.io/dockercfg" => ".dockercfg",
                    _ => continue,
                };
                found.extend(STANDARD.decode(secret["data"][key].text()));
            }
            None => missing.push(named.name),
        }
    }
    if !missing.is_empty() {
        let message = format!(
            "Unable to retrieve some image pull secrets ({}); attempting to pull the image may not succeed.",
            missing.join(", ")
        );
        ground.tell("", "Warning", "FailedToRetrieveImagePullSecret", message);
    }
    found
}
