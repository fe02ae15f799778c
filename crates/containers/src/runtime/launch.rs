//! Describes a container to the engine, and has it started.

use std::sync::Arc;

use coracle_model::{Object, Text};
use coracle_node::runtime::{Report, Requirements, label};

use super::attempt::Attempt;
use super::pod::Pod;
use super::spec::{self, Manifest};
use super::{adoption, blocking, sandbox, supervisor};
use crate::engine::{self, Container, ContainerSpec};
use crate::images::Image;
use crate::pod_files::{self, Access, ConfigError, Launch, Prepared};

const BAD_CONFIGURATION: &str = "CreateContainerConfigError";
/// A kubelet's `oom_score_adj` for the containers that go last, and for those that go first.
const GUARANTEED: i32 = -997;
const BEST_EFFORT: i32 = 1000;

enum Failure {
    /// Its volumes are not ready, as events have said, or its pod is ending.
    Postponed,
    Refused(&'static str, String),
}

impl From<engine::Error> for Failure {
    fn from(error: engine::Error) -> Self {
        Self::Refused(error.reason(), error.to_string())
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::Refused(BAD_CONFIGURATION, error.to_string())
    }
}

/// Starts the attempt, and stays with it to its end.
pub async fn run(pod: Arc<Pod>, attempt: Arc<Attempt>, image: Arc<Image>) {
    let Some(permit) = pod.permit().await else { return };
    let started = start(&pod, &attempt, &image).await;
    drop(permit);
    match started {
        Ok(container) => {
            {
                let mut state = attempt.state.lock();
                (state.container, state.image_id) = (Some(container.clone()), image.repo_digest.as_str().into());
            }
            let collection = async {
                if let Some(_permit) = pod.permit().await {
                    pod.collect_attempts(&attempt).await;
                }
            };
            tokio::join!(supervisor::supervise(&attempt, &container), collection);
        }
        Err(Failure::Postponed) => attempt.fail_launch(Report::CREATING.into(), Text::default()),
        Err(Failure::Refused(reason, message)) => {
            attempt.tell("Warning", "Failed", format!("Error: {message}"));
            attempt.fail_launch(reason.into(), message.into());
        }
    }
}

async fn start(pod: &Pod, attempt: &Arc<Attempt>, image: &Arc<Image>) -> Result<Container, Failure> {
    let Attempt { ground, spec, number, .. } = &**attempt;
    let (object, granted) = (ground.pod(), attempt.state.lock().resources.clone());
    let refused = |message| Failure::Refused(BAD_CONFIGURATION, message);
    if let Some(size) = granted.limits.iter().find(|(name, it)| name.starts_with("hugepages-") && !it.is_zero()) {
        return Err(refused(format!("local nodes have no {}", size.0)));
    }
    let target = Some(&spec.target_container_name).filter(|name| !name.is_empty());
    let target =
        target.map(|name| pod.running(name).ok_or_else(|| refused(format!("unable to find target container {name}"))));
    let target = target.transpose()?;
    if let Err(failures) = ground.site.parts.files.set_up(&object).await {
        sandbox::tell_of_mounts(&ground.site, &object, &failures);
        return Err(Failure::Postponed);
    }
    let Prepared { command, env, mounts, devices, warnings, .. } = prepare(attempt, &object, image).await?;
    warnings.into_iter().for_each(|(reason, message)| ground.tell("", "Warning", reason, message));
    let description = ContainerSpec {
        name: format!("{}-{number}", spec.name),
        labels: adoption::container_labels(attempt, image),
        layers: image.layers.iter().rev().cloned().collect(),
        argv: command,
        env: env.iter().filter_map(|it| it.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect(),
        working_dir: if spec.working_dir.is_empty() { &image.config.working_dir } else { &spec.working_dir }.clone(),
        image_user: image.config.user.clone(),
        mounts: mounts.into_iter().map(mount).collect(),
        devices,
        security: spec.security_context.clone(),
        resources: spec::resources(&granted),
        oom_score_adj: oom_score_adjustment(&object.parse(), &granted, machine_memory()),
        target,
        stdin: spec.stdin,
        stdin_once: spec.stdin_once,
        tty: spec.tty,
        stop_signal: image.config.stop_signal.clone(),
        described_as: format!("pod: {:?}, container: {}", label(&object), spec.name),
    };
    let _turn = pod.ending.run_until_cancelled(ground.site.parts.starts.acquire()).await.ok_or(Failure::Postponed)?;
    Ok(ground.sandbox.start(description).await?)
}

async fn prepare(attempt: &Arc<Attempt>, pod: &Arc<Object>, image: &Arc<Image>) -> Result<Prepared, ConfigError> {
    let (attempt, pod, image) = (attempt.clone(), pod.clone(), image.clone());
    blocking(move || {
        let ground = &attempt.ground;
        ground.site.parts.files.prepare(&Launch {
            pod: &pod,
            container: &attempt.spec.name,
            attempt: attempt.number,
            pod_ip: ground.address,
            host_ip: ground.site.address,
            image_entrypoint: &image.config.entrypoint,
            image_cmd: &image.config.cmd,
            image_env: &image.config.env,
        })
    })
    .await
}

fn mount(pod_files::Mount { source, destination, access, propagation }: pod_files::Mount) -> engine::Mount {
    engine::Mount {
        source,
        target: destination.to_string_lossy().into_owned(),
        read_only: !matches!(access, Access::ReadWrite),
        recursive_read_only: matches!(access, Access::RecursivelyReadOnly),
        propagation,
    }
}

fn machine_memory() -> i128 {
    let machine = rustix::system::sysinfo();
    i128::from(machine.totalram) * i128::from(machine.mem_unit)
}

/// When the machine runs out of memory, a burstable container goes the later, the more of it that it has requested.
fn oom_score_adjustment(pod: &Manifest, granted: &Requirements, machine_memory: i128) -> i32 {
    let request = granted.requests.get("memory").map_or(0, |memory| memory.units());
    let thousandths = (i128::from(request) * 1000 / machine_memory.max(1)).clamp(0, 1000) as i32;
    match pod.status.qos_class.as_str() {
        _ if pod.spec.priority_class_name == "system-node-critical" => GUARANTEED,
        "Guaranteed" => GUARANTEED,
        "BestEffort" => BEST_EFFORT,
        _ => (BEST_EFFORT - thousandths).clamp(BEST_EFFORT + GUARANTEED, BEST_EFFORT - 1),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_burstable_container_is_ranked_between_the_other_classes() {
        let score = |class, memory| {
            let pod = from_value(json!({"status": {"qosClass": class}})).unwrap();
            oom_score_adjustment(&pod, &from_value(json!({"requests": {"memory": memory}})).unwrap(), 4 << 30)
        };
        assert_eq!(["0", "1Gi", "1Ei"].map(|memory| score("Burstable", memory)), [999, 750, 3]);
        assert_eq!([score("Guaranteed", "1Gi"), score("BestEffort", "0")], [-997, 1000]);
    }
}
