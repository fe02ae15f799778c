//! An enclosure's cgroup in each hierarchy, below this process's own, so that the same limits bind it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use walkdir::WalkDir;

const ROOT: &str = "/sys/fs/cgroup";

/// Dropping it removes them, with all that are below.
pub struct Cgroups(Vec<Hierarchy>);

struct Hierarchy {
    mount_point: String,
    kind: String,
    options: String,
    folder: PathBuf,
}

impl Cgroups {
    pub fn create() -> Result<Self> {
        let name = format!("xtask-{:08x}", rand::random::<u32>());
        let mut made = Self(Vec::new());
        let (mounts, memberships) =
            (fs::read_to_string("/proc/self/mountinfo")?, fs::read_to_string("/proc/self/cgroup")?);
        for mut hierarchy in mounts.lines().filter_map(|mount| Hierarchy::of(mount, &memberships)) {
            let parent = hierarchy.parent().to_owned();
            let folder = parent.join(&name);
            fs::create_dir(&folder).with_context(|| format!("making the cgroup {}", folder.display()))?;
            // On v1, a new cpuset is empty, and takes no process.
            let is_cpuset = hierarchy.options.split(',').any(|option| option == "cpuset");
            hierarchy.folder.clone_from(&folder);
            made.0.push(hierarchy);
            for file in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|_| is_cpuset) {
                fs::write(folder.join(file), fs::read(parent.join(file))?)?;
            }
        }
        Ok(made)
    }

    /// Shell commands that move the shell into them.
    pub fn joining(&self) -> Result<String> {
        let join = |hierarchy: &Hierarchy| {
            Ok(format!("echo 0 > {}/cgroup.procs\n", shlex::try_quote(&hierarchy.folder.to_string_lossy())?))
        };
        self.0.iter().map(join).collect()
    }

    /// Shell commands that, in a new cgroup namespace, mount them where the whole hierarchies were.
    pub fn mounting(&self) -> Result<String> {
        let mount = |Hierarchy { mount_point, kind, options, .. }: &Hierarchy| {
            Ok(shlex::try_join(["mount", "--mkdir", "-t", kind, "-o", options, kind, mount_point])? + "\n")
        };
        [Ok(format!("mount -t tmpfs tmpfs {ROOT}\n"))].into_iter().chain(self.0.iter().map(mount)).collect()
    }
}

impl Hierarchy {
    /// From a line of `mountinfo`, with this process's own cgroup as its folder.
    fn of(mount: &str, memberships: &str) -> Option<Self> {
        let fields: Vec<_> = mount.split(' ').collect();
        let [_, _, _, root, mount_point, .., kind @ ("cgroup" | "cgroup2"), _, options] = fields[..] else {
            return None;
        };
        let is_this = |controllers: &str| match kind {
            "cgroup" => controllers.split(',').all(|name| options.split(',').any(|option| option == name)),
            _ => controllers.is_empty(),
        };
        let mut memberships = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (controllers, own) = memberships.find(|(controllers, _)| is_this(controllers))?;
        let folder = Path::new(mount_point).join(Path::new(own).strip_prefix(root).ok()?);
        let options = if controllers.is_empty() { "rw" } else { controllers }.to_owned();
        mount_point.starts_with(ROOT).then(|| Self {
            mount_point: mount_point.into(),
            kind: kind.into(),
            options,
            folder,
        })
    }

    /// On v2 a cgroup that holds processes passes on no controller, so the nearest that does is taken.
    fn parent(&self) -> &Path {
        let shares_memory = |folder: &&Path| {
            fs::read_to_string(folder.join("cgroup.subtree_control")).is_ok_and(|names| names.contains("memory"))
        };
        self.folder.ancestors().find(shares_memory).unwrap_or(&self.folder)
    }

    fn remove(&self) -> io::Result<()> {
        let entries = WalkDir::new(&self.folder).contents_first(true).into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_dir()).try_for_each(|entry| fs::remove_dir(entry.path()))
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        // The processes of an enclosure that was cut short take a moment to die.
        let mut pauses = 0..100;
        for hierarchy in &self.0 {
            while let Err(error) = hierarchy.remove() {
                if pauses.next().is_none() {
                    eprintln!("warning: cannot remove the cgroup {}: {error}", hierarchy.folder.display());
                    break;
                }
                thread::sleep(Duration::from_millis(100));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hierarchy_has_the_folder_of_this_process() {
        let memberships = "3:name=systemd:/a\n2:memory:/outer/b\n1:cpu,cpuacct:/c\n0::/d\n";
        let folder = |mount| Hierarchy::of(mount, memberships).map(|it| it.folder.display().to_string());
        for (mount, expected) in [
            ("2 1 0:2 / /sys/fs/cgroup/cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct", Some("/sys/fs/cgroup/cpu/c")),
            ("3 1 0:3 /outer /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory", Some("/sys/fs/cgroup/memory/b")),
            ("4 1 0:4 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate", Some("/sys/fs/cgroup/d")),
            ("5 1 0:5 / /sys/fs/cgroup rw - tmpfs tmpfs rw", None),
        ] {
            assert_eq!(folder(mount).as_deref(), expected, "{mount}");
        }
    }
}
