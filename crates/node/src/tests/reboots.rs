//! What the agent does when a runtime has lost its sandboxes.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};

use coracle_api::Result;
use coracle_api::nodes::{Entry, Log, LogOptions, Pending, Ports, Session, Usage};

use super::*;
use crate::runtime::{Check, ClaimedVolume, Effects, Exit, Grace, Hitch, Identity, Pull, Report, Task, Verdict};

/// The simulated runtime, with no sandbox until it has prepared one.
#[derive(Default)]
struct Rebooted {
    inner: Simulated,
    has_sandbox: AtomicBool,
}

impl Runtime for Rebooted {
    fn prepare(&self, _: &Arc<Object>, _: Ipv4Addr) -> bool {
        self.has_sandbox.store(true, Ordering::Relaxed);
        true
    }

    fn has_lost(&self, _: &Object) -> bool {
        !self.has_sandbox.load(Ordering::Relaxed)
    }

    fn identity(&self) -> &Identity {
        self.inner.identity()
    }

    fn mount(&self, volume: &ClaimedVolume) -> std::result::Result<(), Hitch> {
        self.inner.mount(volume)
    }

    fn pull(&self, task: &Task, effects: &mut Effects) -> Pull {
        self.inner.pull(task, effects)
    }

    fn run(&self, task: &Task, effects: &mut Effects) -> Report {
        self.inner.run(task, effects)
    }

    fn stop(&self, task: &Task, grace: Grace, effects: &mut Effects) -> Option<Exit> {
        self.inner.stop(task, grace, effects)
    }

    fn logs(&self, task: &Task, options: &LogOptions) -> Result<Log> {
        self.inner.logs(task, options)
    }

    fn enter(&self, pod: &Object, entry: &Entry) -> Result<Pending<Session>> {
        self.inner.enter(pod, entry)
    }

    fn ports(&self, pod: &Object) -> Result<Arc<dyn Ports>> {
        self.inner.ports(pod)
    }

    fn usage(&self, task: &Task) -> Option<Usage> {
        self.inner.usage(task)
    }

    fn check(&self, check: &Check) -> Verdict {
        self.inner.check(check)
    }
}

async fn after_reboot(settings: &[(&str, &str)], spec: Value) -> Site {
    let mut site = Site::new().await;
    site.run_as("web", settings, spec).await;
    site.advance(10).await;
    assert_eq!(site.status("web")["phase"], "Running");
    site.runtime = Arc::new(Rebooted::default());
    site.restart().await;
    site
}

#[tokio::test]
async fn the_init_containers_run_again_before_the_main_one_restarts() {
    let spec = json!({"initContainers": [{"name": "setup", "image": "sh"}]});
    let site = after_reboot(&[("run-time.setup", "5s")], spec).await;
    let setup = site.status("web")["initContainerStatuses"][0].clone();
    assert!(setup["state"]["running"].is_object() && setup["restartCount"] == 1, "{setup}");
    assert_eq!(site.container("web")["state"]["waiting"]["reason"], "PodInitializing");
    site.advance(5).await;
    let web = site.container("web");
    assert_eq!((web["ready"].is_true(), web["restartCount"].int()), (true, 1));
    assert_eq!(web["lastState"]["terminated"]["exitCode"], 255);
}

#[tokio::test]
async fn a_pod_that_never_restarts_has_failed() {
    let site = after_reboot(&[("run-time", "1h")], json!({"restartPolicy": "Never"})).await;
    assert_eq!(site.status("web")["phase"], "Failed");
    assert_eq!(site.container("web")["state"]["terminated"]["reason"], "Unknown");
}
