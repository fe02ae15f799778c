//! A node's signs of life: its Lease every ten seconds, and its status when that is wrong or five minutes old.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::Result;
use coracle_model::fleet::Role;
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{NodeState, Typed, View};
use coracle_model::{Quantity, Resource, Text};
use coracle_reconcile::{Context, Next};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::host::Host;
use crate::runtime::NodeImage;
use crate::{Agent, mirror_pods, pressure, registration};

const LEASE_NAMESPACE: &str = "kube-node-lease";
const LEASE_SECONDS: i64 = 40;
const BEAT_SECONDS: i64 = 10;
const UNREAD_LEASE_SECONDS: i64 = 3600;
const STATUS_SECONDS: i64 = 300;
/// This many nodes beat in the same instant, so that they share a commit. The next ones beat a second later.
const NODES_IN_STEP: u32 = 512;

/// Tells the node controller that a node has beaten: its name, when the beat was due, and the time. It answers true
/// while nobody else reads Leases. That saves a write for each beat: they are renewed only once an hour.
pub type Stethoscope = Box<dyn Fn(&str, Timestamp, Timestamp) -> bool + Send + Sync>;

/// Type, status, reason and message, and the reason of the event that tells of it.
type Statement = [&'static str; 5];

pub const HEALTHY: [Statement; 4] = [
    [
        "MemoryPressure",
        "False",
        "KubeletHasSufficientMemory",
        "kubelet has sufficient memory available",
        "NodeHasSufficientMemory",
    ],
    ["DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure", "NodeHasNoDiskPressure"],
    ["PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available", "NodeHasSufficientPID"],
    ["Ready", "True", "KubeletReady", "kubelet is posting ready status", "NodeReady"],
];
const SHORT_OF_MEMORY: Statement = [
    "MemoryPressure",
    "True",
    "KubeletHasInsufficientMemory",
    "kubelet has insufficient memory available",
    "NodeHasInsufficientMemory",
];

type Amounts = BTreeMap<Text, Quantity>;

/// What the agent has said about a node.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeReport {
    pub spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    #[serde(rename = "podCIDR")]
    pub pod_cidr: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    capacity: Amounts,
    allocatable: Amounts,
    conditions: Vec<Condition>,
    images: Vec<NodeImage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: Text,
    status: Text,
    last_heartbeat_time: Option<Timestamp>,
}

impl View for NodeReport {
    const RESOURCE: Resource = Resource::NODES;
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lease {
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    renew_time: Option<Timestamp>,
}

pub async fn beat(agent: Arc<Agent>, name: Text) -> Result<Next> {
    let Some(host) = agent.host(&name) else { return Ok(Next::OnChange) };
    let context = &agent.context;
    let Some(node) = context.cache.get::<NodeReport>("", &name).filter(|node| node.meta().uid == host.node_uid) else {
        agent.leave(&name);
        return Ok(Next::OnChange);
    };
    let now = context.world.now();
    let lag = i64::from(host.subnet.number / NODES_IN_STEP);
    let due = Timestamp::from_second(now.as_second() - (now.as_second() - lag).rem_euclid(BEAT_SECONDS)).unwrap_or(now);
    let is_heard = agent.stethoscope.as_ref().is_some_and(|tell| tell(&name, due, now));
    let slack = if is_heard { UNREAD_LEASE_SECONDS } else { 0 };
    renew_lease(context, &host, time::after_seconds(due, -slack), now).await?;
    let is_short = pressure::is_short(&host);
    if is_short {
        host.pressure.lock().note_shortage(now);
    }
    // A twin's node that was not ready gets this far only once it has been healed.
    if is_short || !(context.cache.rests(&node.object) && node.object.view::<NodeState>().is_ready()) {
        post_status(&agent, &host, &node, now).await?;
    }
    if host.role == Role::ControlPlane && !host.is_adopted {
        mirror_pods::post(context, &node.object).await?;
    }
    if is_short && pressure::relieve(&agent, &host, &node.object, now).await? {
        return Ok(Next::At(time::after_seconds(now, pressure::GRACE_SECONDS)));
    }
    Ok(Next::At(time::after_seconds(due, BEAT_SECONDS)))
}

async fn renew_lease(context: &Context, host: &Host, due: Timestamp, now: Timestamp) -> Result<()> {
    let renew = |lease: &mut Value| {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": host.name, "uid": host.node_uid});
        lease.at("metadata").set("ownerReferences", vec![owner]);
        let renewed = time::format_micro(now);
        lease.set(
            "spec",
            json!({"holderIdentity": host.name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": renewed}),
        );
    };
    match context.cache.object(&Resource::LEASES.key(LEASE_NAMESPACE, host.name.clone())) {
        Some(lease) if lease.view::<Lease>().spec.renew_time >= Some(due) => Ok(()),
        Some(lease) => context.client.edit(&lease, renew).await.map(drop),
        None => {
            let metadata = json!({"name": host.name, "namespace": LEASE_NAMESPACE});
            let mut lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
            renew(&mut lease);
            context.client.create(lease).await.map(drop)
        }
    }
}

async fn post_status(agent: &Agent, host: &Host, node: &Typed<NodeReport>, now: Timestamp) -> Result<()> {
    let Status { capacity, allocatable, conditions, images } = &node.status;
    let mut statements = HEALTHY;
    if host.pressure.lock().holds(now) {
        statements[0] = SHORT_OF_MEMORY;
    }
    let said = |[name, status, ..]: &Statement| conditions.iter().find(|it| it.r#type == *name && it.status == *status);
    let is_fresh = |statement: &Statement| {
        said(statement)
            .and_then(|it| it.last_heartbeat_time)
            .is_some_and(|then| now < time::after_seconds(then, STATUS_SECONDS))
    };
    let amounts = |capacity: &Amounts| [&host.capacity, &host.allocatable].map(|own| with_advertised(own, capacity));
    let has_own_amounts = [capacity, allocatable] == [&host.capacity, &host.allocatable];
    let present = host.runtime.images();
    let has_new_images = !present.is_empty() && present != *images;
    let has_right_amounts = has_own_amounts || amounts(capacity).each_ref() == [capacity, allocatable];
    if statements.iter().all(is_fresh) && !has_new_images && has_right_amounts {
        return Ok(());
    }
    let report = |node: &mut Value| {
        let status = node.at("status");
        let [capacity, allocatable] = amounts(&Amounts::deserialize(&status["capacity"]).unwrap_or_default());
        status.set("capacity", json!(capacity));
        status.set("allocatable", json!(allocatable));
        report_conditions(status, statements, now);
        if !host.is_adopted {
            registration::report_runtime(status, &*host.runtime);
        }
        agent.detector.monitors().report(status, now);
    };
    agent.context.client.edit_status(&node.object, report).await?;
    for [.., event] in statements.iter().filter(|statement| said(statement).is_none()) {
        registration::announce_status(&host.events, &node.object, event);
    }
    Ok(())
}

/// The machine's own amounts, and the extended resources that others have advertised in its `capacity`.
fn with_advertised(own: &Amounts, capacity: &Amounts) -> Amounts {
    let advertised = capacity.iter().filter(|(name, _)| name.contains('/'));
    advertised.chain(own).map(|(name, amount)| (name.clone(), *amount)).collect()
}

/// Sets the agent's conditions in a Node's `status`, and keeps those of others.
pub fn report_conditions(status: &mut Value, statements: [Statement; 4], now: Timestamp) {
    let now = Value::from(time::format(now));
    for [name, state, reason, message, _] in statements {
        let said = status.items_at("conditions").iter_mut().find(|condition| condition["type"] == name);
        let since =
            said.as_ref().filter(|said| said["status"] == state).map_or(&now, |said| &said["lastTransitionTime"]);
        let condition = json!({
            "type": name, "status": state, "reason": reason, "message": message,
            "lastHeartbeatTime": now, "lastTransitionTime": since,
        });
        match said {
            Some(said) => *said = condition,
            None => status.push_to("conditions", condition),
        }
    }
}
