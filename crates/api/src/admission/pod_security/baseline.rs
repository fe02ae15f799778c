//! The baseline standard: nothing that is known to give a pod its node's privileges.

use std::collections::BTreeSet;

use coracle_model::json::Json;
use serde_json::Value;

use super::restricted;
use super::subject::{Subject, Violation, named, plural, quoted};

const CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
/// Each with the version since which it is allowed.
const SELINUX_TYPES: [(&str, u64); 5] =
    [("", 0), ("container_t", 0), ("container_init_t", 0), ("container_kvm_t", 0), ("container_engine_t", 31)];
const SYSCTLS: [(&str, u64); 12] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
];
const HANDLERS: [&str; 5] =
    ["/livenessProbe", "/readinessProbe", "/startupProbe", "/lifecycle/postStart", "/lifecycle/preStop"];
const HANDLER_HOSTS_SINCE: u64 = 34;

/// Leaves out, if `is_restricted`, the rules that the restricted standard has stricter forms of.
pub fn violations(pod: Subject, is_restricted: bool) -> impl Iterator<Item = Violation> {
    let is_superseded = |since| is_restricted && pod.minor >= since;
    let found = [
        app_armor(pod),
        capabilities(pod).filter(|_| !is_superseded(restricted::CAPABILITIES_SINCE)),
        host_namespaces(pod),
        host_paths(pod).filter(|_| !is_restricted),
        host_ports(pod),
        handler_hosts(pod).filter(|_| pod.minor >= HANDLER_HOSTS_SINCE),
        privileged(pod),
        proc_mount(pod),
        se_linux(pod),
        match pod.minor {
            ..restricted::SECCOMP_SINCE => seccomp_annotations(pod),
            _ => seccomp(pod).filter(|_| !is_restricted),
        },
        sysctls(pod),
        host_process(pod),
    ];
    found.into_iter().flatten()
}

fn allows(pod: Subject, known: &[(&str, u64)], value: &str) -> bool {
    known.iter().any(|&(name, since)| name == value && pod.minor >= since)
}

fn is_unconfined(profile_type: &Value) -> bool {
    !matches!(profile_type.text(), "RuntimeDefault" | "Localhost")
}

/// `key="value"` for each annotation that chooses a profile which is neither local nor one of `defaults`.
fn unconfining_annotations(pod: Subject, chooses_profile: impl Fn(&str) -> bool, defaults: &[&str]) -> Vec<String> {
    let annotations = pod.pod["metadata"]["annotations"].members().map(|(key, value)| (key, value.text()));
    let unconfining = annotations
        .filter(|(key, value)| chooses_profile(key) && !defaults.contains(value) && !value.starts_with("localhost/"));
    Vec::from_iter(BTreeSet::from_iter(unconfining.map(|(key, value)| format!("{key}={value:?}"))))
}

fn app_armor(pod: Subject) -> Option<Violation> {
    let (mut setters, mut values) = (Vec::new(), Vec::new());
    if let Some(it) = pod.blame_setting("/appArmorProfile/type", is_unconfined) {
        setters.push(it.to_string());
        values.extend(it.values);
    }
    let chooses_profile = |key: &str| key.starts_with("container.apparmor.security.beta.kubernetes.io/");
    let annotations = unconfining_annotations(pod, chooses_profile, &["", "runtime/default"]);
    if !annotations.is_empty() {
        setters.push(plural("annotation", annotations.len()));
        values.extend(annotations);
    }
    (!setters.is_empty()).then(|| {
        let detail = format!("{} must not set AppArmor profile type to {}", setters.join(" and "), quoted(&values));
        Violation::new(plural("forbidden AppArmor profile", values.len()), detail)
    })
}

fn capabilities(pod: Subject) -> Option<Violation> {
    Some(Violation::new("non-default capabilities", pod.added_capabilities(&CAPABILITIES)?))
}

fn host_namespaces(pod: Subject) -> Option<Violation> {
    let shared = ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|member| pod.spec()[member].is_true());
    let shared: Vec<_> = shared.map(|member| format!("{member}=true")).collect();
    (!shared.is_empty()).then(|| Violation::new("host namespaces", shared.join(", ")))
}

fn host_paths(pod: Subject) -> Option<Violation> {
    let volumes = pod.spec()["volumes"].items().iter().filter(|volume| !volume["hostPath"].is_null());
    let names: Vec<_> = volumes.map(|volume| volume["name"].text()).collect();
    (!names.is_empty()).then(|| Violation::new("hostPath volumes", named("volume", names)))
}

fn host_ports(pod: Subject) -> Option<Violation> {
    let it = pod.blame(|it| it["ports"].items().iter().map(|port| port["hostPort"].int()).filter(|&port| port != 0))?;
    let ports = Vec::from_iter(it.values.iter().map(String::as_str));
    Some(Violation::new("hostPort", format!("{} {} {}", it.using(), plural("hostPort", ports.len()), ports.join(", "))))
}

fn handler_hosts(pod: Subject) -> Option<Violation> {
    const REASON: &str = "probe or lifecycle host";
    let mut it = pod.blame(|container| {
        let handlers = HANDLERS.into_iter().filter_map(move |path| container.pointer(path));
        let hosts = handlers.flat_map(|handler| ["httpGet", "tcpSocket"].map(|action| handler[action]["host"].text()));
        hosts.filter(|host| !host.is_empty())
    })?;
    it.containers.sort_unstable();
    Some(Violation::new(REASON, format!("{} {}", it.using(), named(REASON, &it.values))))
}

fn privileged(pod: Subject) -> Option<Violation> {
    let it = pod.blame_contexts(|context| context["privileged"].is_true())?;
    Some(Violation::new("privileged", format!("{it} must not set securityContext.privileged=true")))
}

fn proc_mount(pod: Subject) -> Option<Violation> {
    let it = pod.blame(|it| it["securityContext"]["procMount"].as_str().filter(|&mount| mount != "Default"))?;
    Some(Violation::new("procMount", format!("{it} must not set securityContext.procMount to {}", quoted(&it.values))))
}

fn se_linux(pod: Subject) -> Option<Violation> {
    let setters = pod.blame_setting("/seLinuxOptions", |options| {
        !allows(pod, &SELINUX_TYPES, options["type"].text()) || !options["user"].is_zero() || !options["role"].is_zero()
    })?;
    let types = pod.blame_setting("/seLinuxOptions/type", |name| !allows(pod, &SELINUX_TYPES, name.text()));
    let mut faults = Vec::from_iter(types.map(|it| named("type", &it.values)));
    for member in ["user", "role"] {
        let set = pod.blame_setting(&format!("/seLinuxOptions/{member}"), |value| !value.is_zero());
        faults.extend(set.map(|_| format!("{member} may not be set")));
    }
    let detail = format!("{setters} set forbidden securityContext.seLinuxOptions: {}", faults.join("; "));
    Some(Violation::new("seLinuxOptions", detail))
}

pub fn seccomp(pod: Subject) -> Option<Violation> {
    let it = pod.blame_setting("/seccompProfile/type", is_unconfined)?;
    let detail = format!("{it} must not set securityContext.seccompProfile.type to {}", quoted(&it.values));
    Some(Violation::new("seccompProfile", detail))
}

fn seccomp_annotations(pod: Subject) -> Option<Violation> {
    let chooses_profile = |key: &str| match key.strip_prefix("container.seccomp.security.alpha.kubernetes.io/") {
        Some(name) => pod.containers().any(|container| container["name"] == name),
        None => key == "seccomp.security.alpha.kubernetes.io/pod",
    };
    let found = unconfining_annotations(pod, chooses_profile, &["runtime/default", "docker/default"]);
    let detail = format!("forbidden {} {}", plural("annotation", found.len()), found.join(", "));
    (!found.is_empty()).then(|| Violation::new("seccompProfile", detail))
}

fn sysctls(pod: Subject) -> Option<Violation> {
    let names = pod.spec()["securityContext"]["sysctls"].items().iter().map(|sysctl| sysctl["name"].text());
    let forbidden: Vec<_> = names.filter(|name| !allows(pod, &SYSCTLS, name)).collect();
    (!forbidden.is_empty()).then(|| Violation::new("forbidden sysctls", forbidden.join(", ")))
}

fn host_process(pod: Subject) -> Option<Violation> {
    let it = pod.blame_setting("/windowsOptions/hostProcess", Json::is_true)?;
    Some(Violation::new("hostProcess", format!("{it} must not set securityContext.windowsOptions.hostProcess=true")))
}
