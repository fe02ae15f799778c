//! What the agent does about containers that fail or are slow to stop.

use coracle_model::time::Timestamp;

use super::*;
use crate::runtime::{Effects, Exit, Identity, Progress, Report, Task};

/// A container of the image `crash` exits at once, and one of `stubborn` runs until it is killed.
#[derive(Default)]
struct Troubled(Simulated);

impl Runtime for Troubled {
    fn identity(&self) -> &Identity {
        self.0.identity()
    }

    fn run(&self, task: &Task, effects: &mut Effects) -> Report {
        let mut report = self.0.run(task, effects);
        if let (Report::Launched { progress, .. }, "crash") = (&mut report, task.container.image.as_str()) {
            *progress = Progress::Exited(Exit::with_code(1, task.now));
        }
        report
    }

    fn stop(&self, task: &Task, cause: &str, deadline: Timestamp, effects: &mut Effects) -> Option<Exit> {
        if task.container.image != "stubborn" {
            return self.0.stop(task, cause, deadline, effects);
        }
        effects.wake_at(deadline);
        (task.now >= deadline).then(|| Exit::with_code(137, task.now))
    }
}

fn of_image(image: &str) -> Value {
    json!([{"name": image, "image": image}])
}

#[tokio::test]
async fn a_crashing_container_is_restarted_ever_more_slowly() {
    let site = Site::with(Troubled::default(), json!({})).await;
    site.run("web", json!({"containers": of_image("crash")})).await;
    for (seconds, restarts) in [(9, 1), (1, 2), (19, 2), (1, 3), (40 + 80 + 160 + 300 + 300, 8)] {
        site.advance(seconds).await;
        let status = site.status("web");
        assert_eq!(status["containerStatuses"][0]["restartCount"], restarts);
        assert_eq!(
            [&status["phase"], &status["containerStatuses"][0]["state"]["waiting"]["reason"]],
            ["Running", "CrashLoopBackOff"]
        );
    }
}

#[tokio::test]
async fn a_failing_init_container_holds_up_the_pod_or_fails_it() {
    let site = Site::with(Troubled::default(), json!({})).await;
    for (name, policy, phase) in [("patient", "Always", "Pending"), ("strict", "Never", "Failed")] {
        site.run(name, json!({"restartPolicy": policy, "initContainers": of_image("crash")})).await;
        let status = site.status(name);
        assert_eq!(
            [&status["phase"], &status["containerStatuses"][0]["state"]["waiting"]["reason"]],
            [phase, "PodInitializing"]
        );
        assert_eq!(conditions(&status)[1], "Initialized=False ContainersNotInitialized");
    }
}

#[tokio::test]
async fn a_sidecar_lasts_through_the_grace_period_of_the_container_that_it_serves() {
    let site = Site::with(Troubled::default(), json!({})).await;
    let sidecar = json!([{"name": "proxy", "image": "envoy", "restartPolicy": "Always"}]);
    let pod = site.run("web", json!({"containers": of_image("stubborn"), "initContainers": sidecar})).await;
    site.client.delete(&pod).await.unwrap();
    site.advance(29).await;
    assert!(site.status("web")["initContainerStatuses"][0]["state"]["running"].is_object());
    let mut states = site.record_pods();
    site.advance(1).await;
    assert_eq!(states()[0]["status"]["phase"], "Failed");
    assert!(site.cache.object(&pod.key).is_none());
}
