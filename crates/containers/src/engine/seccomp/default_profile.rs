//! `RuntimeDefault`: denies the calls that reach past a container, unless it holds the capability meant for them.

use rustix::thread::CapabilitySet;
use serde_json::{Value, json};

/// Obsolete, not namespaced, or a large part of the kernel that few programs need.
const ALWAYS_DENIED: &str = "add_key keyctl request_key kexec_file_load kexec_load swapoff swapon sysfs _sysctl uselib \
    userfaultfd ustat nfsservctl io_uring_enter io_uring_register io_uring_setup";

/// Any one of the capabilities lifts the ban.
const GUARDED: [(CapabilitySet, &str); 13] = [
    (
        CapabilitySet::SYS_ADMIN,
        "fanotify_init fsconfig fsmount fsopen fspick lookup_dcookie mount mount_setattr move_mount open_tree \
         pivot_root quotactl quotactl_fd setdomainname sethostname setns umount2 unshare",
    ),
    (CapabilitySet::SYS_ADMIN.union(CapabilitySet::BPF), "bpf"),
    (CapabilitySet::SYS_ADMIN.union(CapabilitySet::PERFMON), "perf_event_open"),
    (CapabilitySet::SYS_ADMIN.union(CapabilitySet::SYSLOG), "syslog"),
    (CapabilitySet::DAC_READ_SEARCH, "open_by_handle_at"),
    (CapabilitySet::SYS_BOOT, "reboot"),
    (CapabilitySet::SYS_MODULE, "delete_module finit_module init_module"),
    (CapabilitySet::SYS_NICE, "get_mempolicy mbind migrate_pages move_pages set_mempolicy set_mempolicy_home_node"),
    (CapabilitySet::SYS_PACCT, "acct"),
    (CapabilitySet::SYS_PTRACE, "kcmp pidfd_getfd process_madvise"),
    (CapabilitySet::SYS_RAWIO, "ioperm iopl"),
    (CapabilitySet::SYS_TIME, "clock_settime settimeofday"),
    (CapabilitySet::SYS_TTY_CONFIG, "vhangup"),
];

pub fn allowing(capabilities: CapabilitySet) -> Value {
    let guarded = GUARDED.iter().filter(|(lifting, _)| !capabilities.intersects(*lifting)).map(|it| it.1);
    let mut rules = vec![
        deny(&Vec::from_iter(guarded.chain([ALWAYS_DENIED]).flat_map(str::split_whitespace)), libc::EPERM, &[]),
        // It leads to the hypervisor, whatever the network namespace.
        deny(&["socket"], libc::EPERM, &[first_has(u32::MAX, libc::AF_VSOCK)]),
    ];
    if !capabilities.contains(CapabilitySet::SYS_ADMIN) {
        // The other kinds of namespace need the capability anyway.
        rules.push(deny(&["clone"], libc::EPERM, &[first_has(libc::CLONE_NEWUSER as u32, libc::CLONE_NEWUSER)]));
        // A filter cannot read its flags. This error makes C libraries fall back on `clone`.
        rules.push(deny(&["clone3"], libc::ENOSYS, &[]));
    }
    json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules})
}

fn deny(names: &[&str], errno: i32, conditions: &[Value]) -> Value {
    json!({"names": names, "action": "SCMP_ACT_ERRNO", "errnoRet": errno, "args": conditions})
}

/// A condition on the first argument.
fn first_has(mask: u32, bits: i32) -> Value {
    json!({"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": bits})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capability_lifts_only_its_own_bans() {
        let denies = |capabilities, name: &str| allowing(capabilities).to_string().contains(&format!("{name:?}"));
        assert!(denies(CapabilitySet::SYS_TIME, "mount") && denies(CapabilitySet::SYS_TIME, "clone3"));
        assert!(!denies(CapabilitySet::SYS_ADMIN, "mount") && !denies(CapabilitySet::SYS_ADMIN, "clone3"));
        assert!(denies(CapabilitySet::all(), "keyctl"));
    }
}
