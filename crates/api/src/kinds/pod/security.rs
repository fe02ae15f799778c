//! The rules of security contexts and host namespaces.

use coracle_model::json::Json;
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::{each_container, operating_system, profiles};
use crate::validation::Field;

const MAX_SYSCTL_LENGTH: usize = 253;
const IPC_SYSCTLS: [&str; 10] = [
    "kernel.msg",
    "kernel.msgmax",
    "kernel.msgmnb",
    "kernel.msgmni",
    "kernel.sem",
    "kernel.shm",
    "kernel.shm_rmid_forced",
    "kernel.shmall",
    "kernel.shmmax",
    "kernel.shmmni",
];

pub fn validate_pod(spec: Field) {
    let context = spec.get("securityContext");
    if spec["shareProcessNamespace"].is_true() && spec["hostPID"].is_true() {
        let detail = "ShareProcessNamespace and HostPID cannot both be enabled";
        context.get("shareProcessNamespace").invalid_value(true, detail);
    }
    if spec["hostUsers"] == false {
        user_namespace(spec);
    }
    if context.is_zero() {
        return;
    }
    context.optional("fsGroup").into_iter().chain(context.get("supplementalGroups").each()).for_each(user_or_group);
    sysctls(context.get("sysctls"), &spec);
    for (member, supported) in [
        ("fsGroupChangePolicy", &["Always", "OnRootMismatch"][..]),
        ("supplementalGroupsPolicy", &["Merge", "Strict"]),
        ("seLinuxChangePolicy", &["Recursive"]),
    ] {
        context.optional(member).into_iter().for_each(|policy| policy.must_be_one_of(supported));
    }
    any(context);
}

pub fn validate_container(context: Field, spec: &Value) {
    any(context);
    if let Some(proc_mount) = context.optional("procMount") {
        proc_mount.must_be_one_of(&["Default", "Unmasked"]);
        if proc_mount.text() == "Unmasked" && spec["hostUsers"] != false {
            proc_mount.invalid("`hostUsers` must be false to use `Unmasked`");
        }
    }
    if context["allowPrivilegeEscalation"] == false {
        if context["privileged"].is_true() {
            context.invalid("cannot set `allowPrivilegeEscalation` to false and `privileged` to true");
        }
        if context["capabilities"]["add"].items().iter().any(|capability| capability == "CAP_SYS_ADMIN") {
            context.invalid("cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN");
        }
    }
}

fn any(context: Field) {
    ["runAsUser", "runAsGroup"].into_iter().filter_map(|member| context.optional(member)).for_each(user_or_group);
    context.optional("seccompProfile").into_iter().for_each(profiles::validate_seccomp);
    context.optional("windowsOptions").into_iter().for_each(operating_system::validate_windows_options);
    context.optional("appArmorProfile").into_iter().for_each(profiles::validate_app_armor);
}

fn user_or_group(id: Field) {
    id.must_be_within(0..=i32::MAX.into());
}

fn user_namespace(spec: Field) {
    const REFUSAL: &str = "when `hostUsers` is false";
    for (member, blamed) in [("hostNetwork", "hostNetwork"), ("hostPID", "HostPID"), ("hostIPC", "HostIPC")] {
        if spec[member].is_true() {
            spec.get(blamed).forbidden(REFUSAL);
        }
    }
    each_container(spec).filter_map(|it| it.optional("volumeDevices")).for_each(|devices| devices.forbidden(REFUSAL));
}

fn sysctls(sysctls: Field, spec: &Value) {
    let mut seen = FxHashSet::default();
    for name in sysctls.each().map(|sysctl| sysctl.get("name")).filter(|name| name.must_be_set()) {
        if !is_sysctl(name.text()) {
            name.invalid(format_args!(
                r"must have at most {MAX_SYSCTL_LENGTH} characters and match regex ^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$"
            ));
        } else if !seen.insert(name.text()) {
            name.duplicate();
        }
        let dotted = name.text().replace('/', ".");
        let shared_with_host = match dotted.as_str() {
            dotted if dotted.starts_with("net.") => "hostNetwork",
            dotted if dotted.starts_with("fs.mqueue.") || IPC_SYSCTLS.contains(&dotted) => "hostIPC",
            _ => continue,
        };
        if spec[shared_with_host].is_true() {
            name.invalid(format_args!("may not be specified when '{shared_with_host}' is true"));
        }
    }
}

fn is_sysctl(name: &str) -> bool {
    let is_plain = |sign: char| sign.is_ascii_lowercase() || sign.is_ascii_digit();
    name.len() <= MAX_SYSCTL_LENGTH
        && name.split(['.', '/']).all(|step| {
            step.starts_with(is_plain)
                && step.ends_with(is_plain)
                && step.chars().all(|sign| is_plain(sign) || sign == '-' || sign == '_')
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::pod::tests::{blamed_in_container, blamed_in_spec};

    #[test]
    fn a_pod_on_the_hosts_network_cannot_tune_it() {
        let context = json!({"sysctls": [{"name": "net/core/somaxconn"}, {"name": "kernel.sem"}]});
        assert_eq!(
            blamed_in_spec(json!({"hostNetwork": true, "securityContext": context})),
            ["spec.securityContext.sysctls[0].name Invalid"]
        );
    }

    #[test]
    fn a_privileged_container_can_always_escalate() {
        let context = json!({"privileged": true, "allowPrivilegeEscalation": false});
        assert_eq!(blamed_in_container(json!({"securityContext": context})), ["securityContext Invalid"]);
    }
}
