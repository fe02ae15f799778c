//! What the agent answers the API: logs, connections and usage.

use std::sync::Arc;

use coracle_api::nodes::{Entry, Log, LogOptions, Nodes, Pending, Ports, Sample, Session, Usage};
use coracle_api::{ApiError, Reason, Result};
use coracle_model::time::Timestamp;
use coracle_model::views::{Phase, PodState};
use coracle_model::{Object, Text};

use crate::Agent;
use crate::host::Host;
use crate::pod::{Container, ContainerKind, ContainerStatus, IMAGE_BACK_OFF, IMAGE_FAILURE, State, Status, Workload};
use crate::runtime::Task;

impl Nodes for Agent {
    fn serves(&self, node: &str) -> bool {
        self.host(node).is_some()
    }

    fn logs(&self, object: &Object, name: &str, options: &LogOptions) -> Result<Log> {
        let pod: Workload = object.parse();
        let subject = format!("container {name:?} in pod {:?}", object.name());
        let found = pod.containers().find(|(_, container)| container.name == name).zip(pod.status.of(name));
        let Some((container, status)) = found else {
            return Err(ApiError::bad_request(format_args!("{subject} is not available")));
        };
        let (attempt, since) = logged_attempt(status, options.previous).ok_or_else(|| {
            let reason = status.state.waiting.as_ref().map(|waiting| waiting.reason.as_str());
            ApiError::bad_request(match reason {
                _ if options.previous => format!("previous terminated {subject} not found"),
                None => format!("{subject} is terminated"),
                Some(IMAGE_FAILURE) => format!("{subject} is waiting to start: image can't be pulled"),
                Some(IMAGE_BACK_OFF) => format!("{subject} is waiting to start: trying and failing to pull image"),
                Some(reason) => format!("{subject} is waiting to start: {reason}"),
            })
        })?;
        let task = Task { attempt, running_since: Some(since), ..self.reported(object, &pod, container, status) };
        self.host_of(object)?.runtime_for(&pod).logs(&task, options)
    }

    fn enter(&self, pod: &Object, entry: &Entry) -> Result<Pending<Session>> {
        self.host_of(pod)?.runtime_for(&pod.parse()).enter(pod, entry)
    }

    fn ports(&self, pod: &Object) -> Result<Arc<dyn Ports>> {
        self.host_of(pod)?.runtime_for(&pod.parse()).ports(pod)
    }

    fn pod_usage(&self, object: &Object) -> Option<Sample<Vec<(Text, Usage)>>> {
        let host = self.host_of(object).ok().filter(|_| object.view::<PodState>().phase == Phase::Running)?;
        let usage = self.usage_by_container(&host, object);
        (!usage.is_empty()).then(|| self.sample(Some(&host), usage))
    }

    fn node_usage(&self, node: &str) -> Sample<Usage> {
        let pods = self.context.cache.pods_on(node).into_iter().filter(|pod| !pod.phase.is_finished());
        let host = self.joined(node);
        let usage = pods.filter_map(|pod| Some(self.usage_by_container(host.as_ref()?, &pod.object))).flatten();
        self.sample(host.as_deref(), usage.map(|(_, usage)| usage).sum())
    }
}

impl Agent {
    fn host_of(&self, pod: &Object) -> Result<Arc<Host>> {
        let node = &pod.view::<PodState>().node_name;
        self.joined(node)
            .ok_or_else(|| ApiError::new(Reason::ServiceUnavailable, format_args!("node {node:?} is gone")))
    }

    fn usage_by_container(&self, host: &Host, object: &Object) -> Vec<(Text, Usage)> {
        let pod: Workload = object.parse();
        self.usage_in(host, object, &pod, &pod.status)
    }

    /// Of each container that runs, as `status` has it.
    pub(crate) fn usage_in(&self, host: &Host, object: &Object, pod: &Workload, status: &Status) -> Vec<(Text, Usage)> {
        let measure = |container: (ContainerKind, &Container)| {
            let status = status.of(&container.1.name).filter(|status| status.state.running.is_some())?;
            Some((status.name.clone(), host.runtime_for(pod).usage(&self.reported(object, pod, container, status))?))
        };
        pod.containers().filter_map(measure).collect()
    }

    fn sample<T>(&self, host: Option<&Host>, usage: T) -> Sample<T> {
        let window = host.map(|host| host.runtime.identity().usage_window).unwrap_or_default();
        Sample { at: self.context.world.now(), window, usage }
    }

    /// The attempt that `status` tells of.
    fn reported<'a>(
        &'a self,
        object: &'a Object,
        pod: &'a Workload,
        (kind, container): (ContainerKind, &'a Container),
        status: &'a ContainerStatus,
    ) -> Task<'a> {
        Task {
            object,
            pod,
            pod_ip: pod.status.pod_ip.parse().ok(),
            container,
            kind,
            resources: status.resources.as_ref().unwrap_or(&container.resources),
            attempt: status.restart_count,
            running_since: status.state.started_at(),
            was_unready: status.is_unready(),
            now: self.context.world.now(),
        }
    }
}

/// The attempt whose log is meant, and when it began. While a container waits, that is the one that ended last.
fn logged_attempt(status: &ContainerStatus, previous: bool) -> Option<(i32, Timestamp)> {
    let of = |state: &State, attempt| state.started_at().map(|since| (attempt, since));
    match of(&status.state, status.restart_count) {
        Some(_) if previous => of(&status.last_state, status.restart_count.saturating_sub(1)),
        present => present.or_else(|| of(&status.last_state, status.restart_count)),
    }
}
