//! Keeps a container from the host's devices. It may make any node, but open only the harmless ones.

use std::fs::File;
use std::os::fd::AsFd;

use serde_json::{Value, json};

use super::{Cgroup, write};
use crate::engine::error::{Result, Step};
use crate::engine::syscalls;

/// Character devices: null, zero, full, random, urandom, tty, ptmx and the container's own terminals.
const HARMLESS: [(i32, Option<i32>); 8] =
    [(1, Some(3)), (1, Some(5)), (1, Some(7)), (1, Some(8)), (1, Some(9)), (5, Some(0)), (5, Some(2)), (136, None)];

impl Cgroup {
    pub fn deny_devices(&self) -> Result<()> {
        match self {
            Self::V1 { devices, .. } => {
                write(devices, "devices.deny", "a")?;
                let minor = |minor: Option<i32>| minor.map_or("*".into(), |minor| minor.to_string());
                let rules = HARMLESS.iter().map(|device| format!("c {}:{} rwm", device.0, minor(device.1)));
                let mut rules = rules.chain(["c *:* m".into(), "b *:* m".into()]);
                rules.try_for_each(|rule| write(devices, "devices.allow", rule))
            }
            Self::V2(folder) => File::open(folder)
                .and_then(|cgroup| syscalls::attach_device_program(cgroup.as_fd(), &program()))
                .step("restrict the container's devices"),
        }
    }
}

/// For runc, which writes the rules anew and adds the harmless devices itself.
pub fn allowed_devices(privileged: bool) -> Value {
    json!([{"allow": privileged, "access": "rwm"}])
}

/// eBPF. Register 1 points to the access and kind of device in one word, then the major and the minor number.
fn program() -> Vec<[u8; 8]> {
    const LOAD: u8 = 0x61;
    const SET: u8 = 0xb7;
    const AND: u8 = 0x57;
    const SHIFT_RIGHT: u8 = 0x77;
    const SKIP_IF_NOT: u8 = 0x55;
    const SKIP_IF: u8 = 0x15;
    const EXIT: u8 = 0x95;
    const MAKE_NODE: i32 = 1;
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
    program.extend([op(AND, kind, 0, 0xffff), op(SKIP_IF, kind, 2, CHARACTER)]);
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
    fn the_v2_program_lets_only_harmless_devices_be_opened() {
        let unified = table::read().unwrap().into_iter().find(|mount| mount.kind == "cgroup2");
        let folder = unified.expect("a cgroup2 mount").point.join(format!("coracle-test-{}", std::process::id()));
        let (cgroup, nodes) = (Cgroup::V2(folder.clone()), tempfile::tempdir().unwrap());
        cgroup.create().expect("root");
        let script = r#"echo 0 >"$0/cgroup.procs"; mknod disk b 1 3 && echo made
            for name in null zero urandom ptmx loop-control; do (: </dev/$name) && echo $name; done"#;
        let run = || Command::new("sh").args(["-c", script]).arg(&folder).current_dir(&nodes).output();
        let output = cgroup.deny_devices().map(|()| run());
        cgroup.remove().unwrap();
        assert_eq!(String::from_utf8(output.unwrap().unwrap().stdout).unwrap(), "made\nnull\nzero\nurandom\nptmx\n");
    }
}
