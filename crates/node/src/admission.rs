//! The checks that a node makes itself, which matter for pods that have bypassed the scheduler.

use std::fmt;

use coracle_model::Text;
use coracle_model::views::{Taint, TaintEffect};
use coracle_scheduler::{Node, Pod, Refusal, Shortage, Usage};

use crate::pod::Workload;
use crate::pressure;

/// Those that a kubelet allows without being told to.
pub const SAFE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

/// It displays as the message of upstream's event.
#[derive(Debug, PartialEq)]
pub enum Rejection {
    MemoryPressure,
    Sysctl(Text),
    OperatingSystem,
    OutOf(Shortage),
    NodeAffinity,
    NodePorts,
    TaintToleration,
}

/// Unlike the scheduler, a node does not mind its cordon, `NoSchedule` taints or the pods on other nodes.
pub fn check(pod: &Pod, workload: &Workload, node: &Node, usage: &Usage) -> Result<(), Rejection> {
    // An extended resource that the node does not list may be one of the whole cluster.
    let is_known = |it: &Shortage| !it.resource.contains('/') || node.allocatable.others.contains_key(&it.resource);
    let evicts = |taint: &Taint| taint.effect == TaintEffect::NoExecute && !taint.is_tolerated_by(&pod.tolerations);
    let mut sysctls = workload.spec.security_context.sysctls.iter().map(|sysctl| sysctl.name.replace('/', "."));
    if let Some(name) = sysctls.find(|name| !SAFE_SYSCTLS.contains(&name.as_str())) {
        Err(Rejection::Sysctl(name.into()))
    } else if workload.spec.os.name == "windows" {
        Err(Rejection::OperatingSystem)
    } else if let Some(shortage) = usage.shortages(pod, &node.allocatable).into_iter().find(is_known) {
        Err(Rejection::OutOf(shortage))
    } else if !pod.matches_node(node) {
        Err(Rejection::NodeAffinity)
    } else if usage.taken_port(pod).is_some() {
        Err(Rejection::NodePorts)
    } else if node.taints.iter().any(evicts) {
        Err(Rejection::TaintToleration)
    } else {
        Ok(())
    }
}

impl Rejection {
    pub fn reason(&self) -> Text {
        match self {
            Self::MemoryPressure => pressure::EVICTED.into(),
            Self::Sysctl(_) => "SysctlForbidden".into(),
            Self::OperatingSystem => "PodOSNotSupported".into(),
            Self::OutOf(shortage) => format!("OutOf{}", shortage.resource).into(),
            Self::NodeAffinity => "NodeAffinity".into(),
            Self::NodePorts => "NodePorts".into(),
            Self::TaintToleration => "TaintToleration".into(),
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause: &dyn fmt::Display = match self {
            Self::MemoryPressure => return write!(f, "The node had condition: [MemoryPressure]. "),
            Self::Sysctl(name) => return write!(f, "forbidden sysctl: {name:?} not allowlisted"),
            Self::OperatingSystem => return write!(f, "Failed to admit pod as the OS field doesn't match node OS"),
            Self::OutOf(Shortage { resource, requested, used, allocatable }) => {
                let amounts = format_args!("requested: {requested}, used: {used}, capacity: {allocatable}");
                return write!(f, "Node didn't have enough resource: {resource}, {amounts}");
            }
            Self::NodeAffinity => &Refusal::NodeAffinity,
            Self::NodePorts => &"node(s) didn't have free ports for the requested pod ports",
            Self::TaintToleration => &"node(s) had taints that the pod didn't tolerate",
        };
        write!(f, "Predicate {} failed: {cause}", self.reason())
    }
}
