//! CPU and memory limits, in the numbers that the kubelet writes.

use std::fmt::Display;
use std::path::Path;

use super::{Cgroup, write};
use crate::engine::error::Result;
use crate::engine::{Refusal, Resources};

/// The kernel's default.
const PERIOD_MICROS: u64 = 100_000;

impl Cgroup {
    pub fn limit(&self, resources: Resources) -> Result<()> {
        let shares = (resources.cpu_request_millis.saturating_mul(1024) / 1000).clamp(2, 262_144);
        let quota = resources.cpu_limit_millis.filter(|&millis| millis > 0);
        let quota = quota.map(|millis| millis.saturating_mul(PERIOD_MICROS / 1000).max(1000));
        let bytes = resources.memory_limit_bytes.filter(|&bytes| bytes > 0);
        let or = |limit: Option<u64>, none: &str| limit.map_or(none.into(), |limit| limit.to_string());
        match self {
            Self::V1 { cpu, memory, .. } => {
                write(cpu, "cpu.shares", shares)?;
                write(cpu, "cpu.cfs_quota_us", or(quota, "-1"))?;
                // The limit that includes swap may never be the lower one.
                write_if_counted(memory, "memory.memsw.limit_in_bytes", -1)?;
                write(memory, "memory.limit_in_bytes", or(bytes, "-1"))?;
                write_if_counted(memory, "memory.memsw.limit_in_bytes", or(bytes, "-1"))
            }
            Self::V2(folder) => {
                write(folder, "cpu.weight", 1 + (shares - 2) * 9999 / 262_142)?;
                write(folder, "cpu.max", format_args!("{} {PERIOD_MICROS}", or(quota, "max")))?;
                write(folder, "memory.max", or(bytes, "max"))?;
                write_if_counted(folder, "memory.swap.max", 0)
            }
        }
    }

    /// Like [`Self::limit`], but refuses a memory limit that would kill what runs.
    pub fn resize(&self, resources: Resources) -> Result<()> {
        let used = self.counters().map_or(0, |counters| counters.working_set_bytes);
        match resources.memory_limit_bytes {
            Some(limit) if (1..used).contains(&limit) => Err(Refusal::MemoryInUse { limit, used }.into()),
            _ => self.limit(resources),
        }
    }

    /// Running out of memory then kills all of its processes. v1 can only kill one.
    pub fn kill_together(&self) -> Result<()> {
        match self {
            Self::V1 { .. } => Ok(()),
            Self::V2(folder) => write(folder, "memory.oom.group", 1),
        }
    }
}

/// A kernel that does not count swap has no file for it.
fn write_if_counted(folder: &Path, file: &str, value: impl Display) -> Result<()> {
    if folder.join(file).exists() { write(folder, file, value) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::super::tests::fake_tree;
    use super::*;

    #[test]
    fn limits_are_set_and_lifted_on_v2() {
        let files = ["cpu.weight", "cpu.max", "memory.max", "memory.swap.max"];
        let tree = fake_tree(&files.map(|file| (file, "")));
        let written = |resources| {
            Cgroup::V2(tree.path().into()).limit(resources).unwrap();
            files.map(|file| fs::read_to_string(tree.path().join(file)).unwrap())
        };
        let limited = Resources { cpu_request_millis: 1000, cpu_limit_millis: Some(5), memory_limit_bytes: Some(4096) };
        assert_eq!(written(limited), ["39", "1000 100000", "4096", "0"]);
        assert_eq!(written(Resources::default()), ["1", "max 100000", "max", "0"]);
    }
}
