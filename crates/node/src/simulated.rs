//! A runtime that runs nothing. It keeps no state either: a container's fate follows from its pod and the time.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::nodes::{Entry, Log, LogOptions, Pending, Ports, Session, Usage};
use coracle_api::{ApiError, Result};
use coracle_model::behaviour::Behaviour;
use coracle_model::fleet::SIMULATED_LABEL;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Object, Quantity, QuantityFormat};
use futures_util::{StreamExt, stream};

use crate::runtime::{
    AddressPlan, Check, ClaimedVolume, ContainerKind, Effects, Exit, Grace, Hitch, Identity, Launched, Progress, Pull,
    Report, Resizing, Runtime, Task, Verdict,
};

/// Clear of the Services' 10.96.0.0/12.
pub(crate) const ADDRESSES: AddressPlan = AddressPlan {
    first_node: Ipv4Addr::new(10, 0, 0, 2),
    first_pod_range: Ipv4Addr::new(10, 128, 0, 0),
    nodes: 1 << 15,
};
/// How long a container lasts that is meant to finish or to fail.
const MOMENT: Duration = Duration::from_secs(2);
const IDLE_MILLICORES: i64 = 1;
const IDLE_BYTES: i64 = 8 << 20;
/// The exit code after a SIGKILL.
const KILLED: i32 = 137;

pub struct Simulated(Identity);

impl Default for Simulated {
    fn default() -> Self {
        Self(Identity {
            os_image: "coracle (simulated)".into(),
            kernel_version: "simulated".into(),
            architecture: None,
            version: concat!("simulated://", env!("CARGO_PKG_VERSION")).into(),
            node_labels: vec![(SIMULATED_LABEL.into(), "true".into())],
            addresses: ADDRESSES,
            usage_window: Duration::from_secs(1),
        })
    }
}

impl Runtime for Simulated {
    fn identity(&self) -> &Identity {
        &self.0
    }

    fn mount(&self, volume: &ClaimedVolume) -> std::result::Result<(), Hitch> {
        volume.await_driver()?;
        volume.simulate()
    }

    fn pull(&self, task: &Task, effects: &mut Effects) -> Pull {
        let image = &task.container.image;
        if !behaviour(task).image_pull_fails {
            effects.normal(task, "Pulled", format!("Container image {image:?} already present on machine"));
            Pull::Present
        } else if task.container.image_pull_policy == "Never" {
            Pull::Forbidden
        } else {
            effects.normal(task, "Pulling", format!("Pulling image {image:?}"));
            let image = task.container.full_image();
            Pull::Failed(format!("failed to pull and unpack image {image:?}: not found (simulated)").into())
        }
    }

    fn run(&self, task: &Task, effects: &mut Effects) -> Report {
        let Task { object, container, attempt, .. } = task;
        let (behaviour, since) = (behaviour(task), task.running_since.unwrap_or(task.now));
        let (lifetime, ending) = fate(task, &behaviour);
        let progress = if has_passed(task, since, lifetime, effects) {
            Progress::Exited(ending.at(task.now))
        } else if !has_passed(task, since, behaviour.startup_delay, effects) {
            Progress::Starting
        } else if behaviour.never_ready {
            if !task.was_unready {
                effects.warning(task, "Unhealthy", "Readiness probe failed: simulated by coracle.dev/never-ready");
            }
            Progress::Unready
        } else {
            Progress::Ready
        };
        let id = format!("simulated://{}-{}-{attempt}", object.meta.uid, container.name).into();
        let (image, image_id) = (container.full_image(), container.full_image());
        Report::Launched(Box::new(Launched {
            id,
            image,
            image_id,
            since,
            user: None,
            progress,
            resizing: Resizing::Done,
        }))
    }

    fn stop(&self, task: &Task, grace: Grace, effects: &mut Effects) -> Option<Exit> {
        let needed = task.container.pre_stop_sleep().saturating_add(behaviour(task).stop_time);
        if has_passed(task, grace.since, needed, effects) {
            return Some(Exit::with_code(0, task.now));
        }
        effects.wake_at(grace.deadline);
        (task.now >= grace.deadline).then(|| Exit::with_code(KILLED, task.now))
    }

    fn logs(&self, task: &Task, options: &LogOptions) -> Result<Log> {
        let written = task.running_since.unwrap_or(task.now);
        let stamp = if options.timestamps { format!("{written:.9} ") } else { String::new() };
        let (pod, container) = (task.object.name(), &task.container.name);
        let line = format!("{stamp}coracle: pod {pod} is simulated, so no process runs in its container {container}\n");
        let mut line = line.into_bytes();
        line.truncate(options.limit_bytes.unwrap_or(usize::MAX));
        let is_wanted = options.tail_lines != Some(0) && options.since.is_none_or(|since| since <= written);
        Ok(stream::iter(is_wanted.then_some(line)).boxed())
    }

    fn enter(&self, pod: &Object, entry: &Entry) -> Result<Pending<Session>> {
        let lack = if entry.command.is_some() { "it cannot run a command" } else { "there is nothing to attach to" };
        Err(refusal(pod, lack))
    }

    fn ports(&self, pod: &Object) -> Result<Arc<dyn Ports>> {
        Err(refusal(pod, "nothing listens on its ports"))
    }

    fn check(&self, check: &Check) -> Verdict {
        check.staged.map(|it| Verdict { exit_code: it.exit_code, output: it.output.clone() }).unwrap_or_default()
    }

    fn usage(&self, task: &Task) -> Option<Usage> {
        let Behaviour { cpu, memory, .. } = behaviour(task);
        let within = |resource, amount: Quantity| limit(task, resource).map_or(amount, |limit| amount.min(limit));
        Some(Usage {
            cpu: within("cpu", cpu.unwrap_or(Quantity::from_millis(IDLE_MILLICORES))),
            memory: within("memory", memory.unwrap_or(Quantity::new(IDLE_BYTES, QuantityFormat::Binary))),
        })
    }
}

fn refusal(pod: &Object, lack: &str) -> ApiError {
    ApiError::bad_request(format_args!("pod {} is simulated: no process runs in it, and {lack}", pod.name()))
}

fn behaviour(task: &Task) -> Behaviour {
    Behaviour::of(&task.pod.metadata.annotations, &task.container.name, task.kind == ContainerKind::Main)
}

/// The container's, or else the whole pod's. Zero is no limit.
fn limit(task: &Task, resource: &str) -> Option<Quantity> {
    let stated = [task.resources, &task.pod.spec.resources].into_iter().filter_map(|it| it.limits.get(resource));
    stated.copied().find(|limit| !limit.is_zero())
}

/// If it has not, the agent is to look again when it has. A status holds whole seconds, so a wait is rounded up.
fn has_passed(task: &Task, since: Timestamp, wait: Duration, effects: &mut Effects) -> bool {
    let seconds = wait.as_secs().saturating_add((wait.subsec_nanos() > 0).into());
    let due = time::after(since, Duration::from_secs(seconds));
    if task.now < due && due < Timestamp::MAX {
        effects.wake_at(due);
    }
    task.now >= due
}

enum Ending {
    Code(u8),
    OutOfMemory,
}

impl Ending {
    fn at(self, time: Timestamp) -> Exit {
        match self {
            Self::Code(code) => Exit::with_code(code.into(), time),
            Self::OutOfMemory => Exit { reason: "OOMKilled".into(), ..Exit::with_code(KILLED, time) },
        }
    }
}

/// How long this attempt lasts unless it is stopped, and how it ends.
fn fate(task: &Task, behaviour: &Behaviour) -> (Duration, Ending) {
    let Behaviour { run_time, exit_code, crashes, out_of_memory, memory, .. } = *behaviour;
    if memory.is_some_and(|used| limit(task, "memory").is_some_and(|limit| used > limit)) {
        return (run_time.map_or(MOMENT, |time| time.min(MOMENT)), Ending::OutOfMemory);
    }
    let has_recovered = crashes.is_some_and(|count| i64::from(task.attempt) >= i64::from(count));
    let failure =
        if out_of_memory { Some(Ending::OutOfMemory) } else { exit_code.or(crashes.and(Some(1))).map(Ending::Code) };
    if let Some(ending) = failure.filter(|_| !has_recovered) {
        return (run_time.unwrap_or(MOMENT), ending);
    }
    let usual = match task.kind {
        ContainerKind::Init => Duration::ZERO,
        ContainerKind::Main if task.pod.spec.restart_policy != "Always" => MOMENT,
        ContainerKind::Main | ContainerKind::Sidecar | ContainerKind::Ephemeral => Duration::MAX,
    };
    (run_time.unwrap_or(usual), Ending::Code(0))
}
