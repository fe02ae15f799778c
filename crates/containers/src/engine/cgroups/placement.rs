//! Where the cluster's cgroup goes: below the server's, so that whatever limits the server also limits its pods.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::{Cgroup, MOUNT_POINT, V2_CONTROLLERS, members, write};
use crate::engine::error::{Error, Result, Step};
use crate::mounts::table::{self, Mounted};

pub fn check() -> Result<()> {
    let own = of_server()?;
    if let Some(folder) = own.folders().into_iter().find(|folder| access(*folder, Access::WRITE_OK).is_err()) {
        return Err(Error::Missing(format!("real containers need to make cgroups in {}", folder.display())));
    }
    if let Cgroup::V2(_) = own {
        let offered = fs::read_to_string(Path::new(MOUNT_POINT).join("cgroup.controllers")).step("read the cgroups")?;
        let lacking = ["cpu", "memory"].into_iter().find(|name| !offered.split_whitespace().any(|it| it == *name));
        return lacking.map_or(Ok(()), |name| Err(missing(name)));
    }
    Ok(())
}

pub fn choose_parent() -> Result<Cgroup> {
    match of_server()? {
        Cgroup::V2(own) => delegating_ancestor(Path::new(MOUNT_POINT), &own).map(Cgroup::V2),
        own => Ok(own),
    }
}

fn of_server() -> Result<Cgroup> {
    let memberships = fs::read_to_string("/proc/self/cgroup").step("read the server's cgroups")?;
    locate(&memberships, &table::read().step("read the mounts")?)
}

fn missing(controller: &str) -> Error {
    Error::Missing(format!("real containers need the {controller} cgroup controller under {MOUNT_POINT}"))
}

fn locate(memberships: &str, mounts: &[Mounted]) -> Result<Cgroup> {
    let names = |list: &str, controller: &str| list.split(',').any(|name| name == controller);
    let folder = |mount: &Mounted, controller: &str| {
        let mut entries = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let path = entries.find(|(controllers, _)| names(controllers, controller))?.1;
        Some(PathBuf::from_iter(mount.point.join(Path::new(path).strip_prefix(&mount.root).ok()?).components()))
    };
    if let Some(mount) = table::holding(mounts, Path::new(MOUNT_POINT)).filter(|it| it.kind == "cgroup2") {
        return folder(mount, "").map(Cgroup::V2).ok_or_else(|| missing("unified"));
    }
    let v1 = |controller| {
        let hierarchies = mounts.iter().rev().filter(|it| it.kind == "cgroup" && it.point.starts_with(MOUNT_POINT));
        let found = hierarchies.filter(|it| names(&it.options, controller)).find_map(|it| folder(it, controller));
        found.ok_or_else(|| missing(controller))
    };
    Ok(Cgroup::V1 { cpu: v1("cpu")?, cpuacct: v1("cpuacct")?, memory: v1("memory")?, devices: v1("devices")? })
}

/// On v2, only the machine's root cgroup can both hold processes and share out memory. The nearest that can is taken.
fn delegating_ancestor(root: &Path, own: &Path) -> Result<PathBuf> {
    let delegate = |folder: &Path| write(folder, "cgroup.subtree_control", V2_CONTROLLERS);
    if let Some(folder) = own.ancestors().take_while(|it| it.starts_with(root)).find(|it| delegate(it).is_ok()) {
        return Ok(folder.into());
    }
    // Only the root of a container has a type. Its processes must step aside, as for any runtime that is nested.
    if root.join("cgroup.type").exists() {
        let aside = root.join("init");
        Cgroup::V2(aside.clone()).create()?;
        for pid in members(root) {
            // It may have ended. If it stays, the last step says so.
            let _ = write(&aside, "cgroup.procs", pid);
        }
    }
    delegate(root).map(|()| root.into())
}

#[cfg(test)]
mod tests {
    use super::super::tests::fake_tree;
    use super::*;

    #[test]
    fn each_v1_hierarchy_has_its_own_path() {
        let mounts = table::parse(
            b"1 0 0:1 / /sys/fs/cgroup rw - tmpfs tmpfs rw\n\
              2 1 0:2 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
              3 1 0:3 /outer /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
              4 1 0:4 / /sys/fs/cgroup/devices rw - cgroup cgroup rw,devices\n\
              5 1 0:5 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n",
        );
        let own = locate("4:cpuset:/x\n3:devices:/\n2:memory:/outer/a:b\n1:cpu,cpuacct:/c\n0::/d\n", &mounts).unwrap();
        let expected = ["cpu,cpuacct/c", "devices", "memory/a:b"].map(|path| Path::new(MOUNT_POINT).join(path));
        assert_eq!(Vec::from_iter(own.folders()), expected);
        let error = locate("1:cpu,cpuacct:/\n", &mounts).unwrap_err();
        assert_eq!(error.to_string(), "real containers need the memory cgroup controller under /sys/fs/cgroup");
    }

    #[test]
    fn v2_has_one_path() {
        let mounts = table::parse(b"1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
        assert_eq!(locate("0::/user/login\n", &mounts).unwrap(), Cgroup::V2("/sys/fs/cgroup/user/login".into()));
    }

    #[test]
    fn a_v2_cgroup_that_refuses_controllers_is_passed_over() {
        let tree = fake_tree(&[("user/cgroup.subtree_control", ""), ("user/login/cgroup.procs", "7\n")]);
        let user = tree.path().join("user");
        assert_eq!(delegating_ancestor(tree.path(), &user.join("login")).unwrap(), user);
        assert_eq!(fs::read_to_string(user.join("cgroup.subtree_control")).unwrap(), "+cpu +memory");
    }
}
