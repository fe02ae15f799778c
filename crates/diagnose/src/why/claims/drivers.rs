//! Why a CSI driver has not registered on a node, or does not answer.

use coracle_model::json::Json;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Object, Resource, Text};
use coracle_scheduler::storage::NodeDrivers;

use crate::why::action::{Action, shell};
use crate::why::prose;
use crate::why::stage::Stage;
use crate::why::trouble::Cause;

/// Whether the driver is known to be missing from `node` or, without one, from every node.
pub fn lacks_driver(stage: &Stage, driver: &str, node: Option<&str>) -> bool {
    let has_failed = || refusal(stage, driver, node).is_some();
    match node {
        Some(name) => stage.snapshot.get::<NodeDrivers>("", name).map_or_else(has_failed, |it| !it.has(driver)),
        None if stage.snapshot.list::<NodeDrivers>("").any(|it| it.has(driver)) => false,
        None => stage.sees(Resource::CSI_NODES, "") || has_failed(),
    }
}

/// A driver is missing from `node` or, without one, from every node.
pub fn unregistered(stage: &Stage, driver: &str, node: Option<&str>) -> Cause {
    stage.recall(&stage.memory.unregistered, (driver.into(), node.map(Text::from)), || absence(stage, driver, node))
}

/// Only local nodes tell of a call that is still under way.
pub fn slow_driver(stage: &Stage, pod: &Object) -> Option<Cause> {
    let (said, node) = (&stage.event(pod, &["SlowDriver"])?.message, &pod.view::<PodState>().node_name);
    let message = format!("pod {} waits on node {node}, where {}", pod.name(), prose::quoted(said));
    Some(Cause::new(&pod.key, "SlowDriver", message).at("spec.volumes"))
}

fn absence(stage: &Stage, driver: &str, node: Option<&str>) -> Cause {
    let having = stage.snapshot.list::<NodeDrivers>("").filter(|it| it.has(driver)).count();
    let (subject, field) = match node.filter(|_| having > 0) {
        Some(node) => (Resource::CSI_NODES.key("", node), format!("spec.drivers[{driver}]")),
        None => (Resource::CSI_DRIVERS.key("", driver), String::new()),
    };
    let cause =
        |state| Cause::new(&subject, "DriverNotRegistered", format!("the CSI driver {driver} {state}")).at(field);
    let others = prose::count(having, "node");
    if let Some((node, said)) = refusal(stage, driver, node) {
        let elsewhere = (having > 0).then(|| format!("It has registered on {others}"));
        return cause(format!("did not register on node {node}: {said}")).detail(elsewhere);
    }
    let cause = cause(match node {
        Some(node) if having > 0 => format!("has registered on {others}, but not on {node}"),
        Some(node) if !stage.sees(Resource::CSI_NODES, "") => format!("has not registered on node {node}"),
        Some(node) => format!("has registered on no node, and {node} needs it"),
        None => "has registered on no node".to_owned(),
    });
    with_its_pods(stage, cause, driver, node)
}

/// A node that has said why the driver did not register, and its words.
fn refusal(stage: &Stage, driver: &str, node: Option<&str>) -> Option<(Text, String)> {
    let opening = format!("CSI driver \"{driver}\" did not register: ");
    let said_by = |node: &Object| {
        let mut failures = stage.events_about(node).filter(|it| it.reason == "FailedDriverRegistration");
        failures.find_map(|it| it.message.strip_prefix(&opening)).map(|it| (node.name().clone(), prose::quoted(it)))
    };
    match node {
        Some(name) => said_by(stage.snapshot.object(&Resource::NODES.key("", name))?),
        None => stage.snapshot.objects(Resource::NODES, "").find_map(|node| said_by(node)),
    }
}

/// Adds the state of the pod that would register the driver, which is told by what its spec mentions.
fn with_its_pods(stage: &Stage, cause: Cause, driver: &str, node: Option<&str>) -> Cause {
    let registers = |pod: &Typed<PodState>| {
        let json = str::from_utf8(pod.object.body()).unwrap_or_default();
        json.contains(driver) && ["registrar", "plugins_registry"].iter().any(|sign| json.contains(sign))
    };
    let candidates = node.map_or_else(|| stage.snapshot.list("").collect(), |node| stage.pods_on(node));
    let Some(pod) = candidates.into_iter().filter(registers).min_by_key(|pod| pod.ready) else {
        let set = stage.one_of_each(Resource::DAEMON_SETS).into_iter().find(registers);
        let set = set.map(|pod| stage.name(&stage.family_of(pod.key())));
        return cause
            .detail(set.map(|set| format!("{set} has no running pod there: see its tolerations and node selector")));
    };
    let key = pod.key();
    if pod.ready {
        return cause.detail([format!("Its pod {key} runs: see the log of its registrar, and the socket's path")]);
    }
    let ask = shell(["coracle", "why", &format!("pod/{}", key.name), "-n", &key.namespace]);
    cause
        .detail([format!("Its pod {key} is not ready{}", waits(&pod.object))])
        .advise("Mend that pod", Action::command(ask))
}

/// Such as `: container plugin is in CrashLoopBackOff`, or nothing.
fn waits(pod: &Object) -> String {
    let status = pod.to_value().remove("status");
    let mut containers = ["initContainerStatuses", "containerStatuses"].iter().flat_map(|list| status[list].items());
    let waiting = containers.find_map(|it| Some((it["name"].text(), it["state"]["waiting"]["reason"].as_str()?)));
    waiting.map(|(name, reason)| format!(": container {name} is in {reason}")).unwrap_or_default()
}
