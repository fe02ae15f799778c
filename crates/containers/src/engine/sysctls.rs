//! The kernel parameters that a pod may set: those that touch no other pod.

use coracle_node::runtime::SAFE_SYSCTLS;
use serde::{Deserialize, Serialize};

use super::{Refusal, SandboxSpec};

/// As under containerd 2, any user may listen on a low port and ping.
const NETWORK_DEFAULTS: [(&str, &str); 2] =
    [("net.ipv4.ip_unprivileged_port_start", "0"), ("net.ipv4.ping_group_range", "0 2147483647")];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sysctl {
    name: String,
    value: String,
}

/// The files to write from inside the pod's namespaces, in order, each with its content.
pub fn settings(spec: &SandboxSpec) -> Result<Vec<(String, String)>, Refusal> {
    let own_network = spec.network.is_some() && !spec.host_network;
    let setting = |name: &str, value: &str| (format!("/proc/sys/{}", name.replace('.', "/")), value.to_owned());
    let mut settings = Vec::from_iter(NETWORK_DEFAULTS.iter().filter(|_| own_network).map(|it| setting(it.0, it.1)));
    for Sysctl { name, value } in &spec.security.sysctls {
        let name = name.replace('/', ".");
        if !SAFE_SYSCTLS.contains(&name.as_str()) {
            return Err(Refusal::Sysctl { name });
        }
        let (namespace, own) = if name.starts_with("net.") { ("net", own_network) } else { ("ipc", !spec.host_ipc) };
        if !own {
            return Err(Refusal::HostSysctl { name, namespace });
        }
        settings.push(setting(&name, value));
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(name: &str, mut spec: SandboxSpec) -> String {
        spec.security.sysctls.push(Sysctl { name: name.into(), value: "1".into() });
        settings(&spec).unwrap_err().to_string()
    }

    #[test]
    fn nothing_is_set_outside_the_pod() {
        let on_host =
            SandboxSpec { network: Some("node".into()), host_network: true, host_ipc: true, ..Default::default() };
        assert_eq!(settings(&on_host), Ok(Vec::new()));
        assert_eq!(settings(&SandboxSpec::default()), Ok(Vec::new()));
        assert_eq!(refusal("vm.swappiness", on_host.clone()), r#"forbidden sysctl: "vm.swappiness" not allowlisted"#);
        assert!(refusal("net/ipv4/tcp_syncookies", on_host.clone()).ends_with("not allowed with host net enabled"));
        assert!(refusal("kernel.shm_rmid_forced", on_host).ends_with("not allowed with host ipc enabled"));
    }
}
