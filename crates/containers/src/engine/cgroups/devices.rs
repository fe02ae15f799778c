//! Keeps a container from the host's devices. It may make any node, but open only the harmless ones and its volumes.

use std::fs::File;
use std::os::fd::AsFd;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cgroup, write};
use crate::engine::error::{Result, Step};
use crate::engine::syscalls;

/// Character devices: null, zero, full, random, urandom, tty, ptmx and the container's own terminals.
const HARMLESS: [(i32, Option<i32>); 8] =
    [(1, Some(3)), (1, Some(5)), (1, Some(7)), (1, Some(8)), (1, Some(9)), (5, Some(0)), (5, Some(2)), (136, None)];

/// Leave to open a block device.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Grant {
    pub major: u32,
    pub minor: u32,
    pub read_only: bool,
}

impl Grant {
    fn access(&self) -> &'static str {
        if self.read_only { "rm" } else { "rwm" }
    }
}

impl Cgroup {
    pub fn deny_devices(&self, granted: &[Grant]) -> Result<()> {
        match self {
            Self::V1 { devices, .. } => {
                write(devices, "devices.deny", "a")?;
                let minor = |minor: Option<i32>| minor.map_or("*".into(), |minor| minor.to_string());
                let rules = HARMLESS.iter().map(|device| format!("c {}:{} rwm", device.0, minor(device.1)));
                let granted = granted.iter().map(|it| format!("b {}:{} {}", it.major, it.minor, it.access()));
                let mut rules = rules.chain(granted).chain(["c *:* m".into(), "b *:* m".into()]);
                rules.try_for_each(|rule| write(devices, "devices.allow", rule))
            }
            Self::V2(folder) => File::open(folder)
                .and_then(|cgroup| syscalls::attach_device_program(cgroup.as_fd(), &program(granted)))
                .step("restrict the container's devices"),
        }
    }
}

/// For runc, which writes the rules anew and adds the harmless devices itself.
pub fn allowed_devices(privileged: bool, granted: &[Grant]) -> Value {
    let rule =
        |it: &Grant| json!({"allow": true, "type": "b", "major": it.major, "minor": it.minor, "access": it.access()});
    [json!({"allow": privileged, "access": "rwm"})].into_iter().chain(granted.iter().map(rule)).collect()
}

/// eBPF. Register 1 points to the access and kind of device in one word, then the major and the minor number.
fn program(granted: &[Grant]) -> Vec<[u8; 8]> {
    const LOAD: u8 = 0x61;
    const SET: u8 = 0xb7;
    const AND: u8 = 0x57;
    const SHIFT_RIGHT: u8 = 0x77;
    const SKIP_IF_NOT: u8 = 0x55;
    const SKIP_IF: u8 = 0x15;
    const SKIP_IF_ANY: u8 = 0x45;
    const EXIT: u8 = 0x95;
    const MAKE_NODE: i32 = 1;
    const WRITE: i32 = 4;
    const BLOCK: i32 = 1;
    const CHARACTER: i32 = 2;
    let op = |code, registers: u8, offset: i16, operand: i32| {
        let ([a, b], [c, d, e, f]) = (offset.to_le_bytes(), operand.to_le_bytes());
        [code, registers, a, b, c, d, e, f]
    };
    let load = |register: u8, word: i16| op(LOAD, (1 << 4) | register, word * 4, 0);
    let (allow, deny) = ([op(SET, 0, 0, 1), op(EXIT, 0, 0, 0)], [op(SET, 0, 0, 0), op(EXIT, 0, 0, 0)]);
    let (access, kind, major, minor) = (2, 3, 4, 5);

    let mut program = vec![load(access, 0), load(kind, 0), load(major, 1), load(minor, 2)];
    program.extend([op(SHIFT_RIGHT, access, 0, 16), op(SKIP_IF_NOT, access, 2, MAKE_NODE)]);
    program.extend(allow);
    program.push(op(AND, kind, 0, 0xffff));
    for device in granted {
        program.extend([
            op(SKIP_IF_NOT, kind, 5, BLOCK),
            op(SKIP_IF_NOT, major, 4, device.major.cast_signed()),
            op(SKIP_IF_NOT, minor, 3, device.minor.cast_signed()),
            op(SKIP_IF_ANY, access, 2, if device.read_only { WRITE } else { 0 }),
        ]);
        program.extend(allow);
    }
    program.push(op(SKIP_IF, kind, 2, CHARACTER));
    program.extend(deny);
    for device in HARMLESS {
        program.push(op(SKIP_IF_NOT, major, 2 + i16::from(device.1.is_some()), device.0));
        program.extend(device.1.map(|number| op(SKIP_IF_NOT, minor, 2, number)));
        program.extend(allow);
    }
    program.extend(deny);
    program
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::mounts::table;

    /// A hybrid host runs such programs too, in the hierarchy that has no controllers.
    #[test]
    fn the_v2_program_lets_only_harmless_and_granted_devices_be_opened() {
        let unified = table::read().unwrap().into_iter().find(|mount| mount.kind == "cgroup2");
        let folder = unified.expect("a cgroup2 mount").point.join(format!("coracle-test-{}", std::process::id()));
        let (cgroup, nodes) = (Cgroup::V2(folder.clone()), tempfile::tempdir().unwrap());
        cgroup.create().expect("root");
        let script = r#"echo 0 >"$0/cgroup.procs"; mknod disk b 1 3 && echo made
            for name in null zero urandom ptmx loop-control; do (: </dev/$name) && echo $name; done
            for minor in 1 2 3; do
                mknod $minor b 240 $minor
                (: <$minor) 2>&1 | grep -q permitted || echo read $minor
                (: >$minor) 2>&1 | grep -q permitted || echo write $minor
            done"#;
        // That major number is kept for experiments, so no device answers.
        let granted = [(1, true), (2, false)].map(|(minor, read_only)| Grant { major: 240, minor, read_only });
        let run = || Command::new("sh").args(["-c", script]).arg(&folder).current_dir(&nodes).output();
        let output = cgroup.deny_devices(&granted).map(|()| run());
        cgroup.remove().unwrap();
        assert_eq!(
            String::from_utf8(output.unwrap().unwrap().stdout).unwrap(),
            "made\nnull\nzero\nurandom\nptmx\nread 1\nread 2\nwrite 2\n"
        );
    }
}
