//! All that a cluster could leave behind in its enclosure.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::{enclosure, process};

/// Lines of text, by their kind.
pub struct Traces(BTreeMap<&'static str, BTreeSet<String>>);

impl Traces {
    pub fn find() -> Result<Self> {
        enclosure::ensure_inside()?;
        let lines = |text: String| text.lines().map(String::from).collect();
        let processes = process::all()?.into_iter().map(|(id, arguments)| format!("{id} {arguments}"));
        let folders = WalkDir::new("/sys/fs/cgroup").into_iter().flatten().filter(|it| it.file_type().is_dir());
        // On v2, the enclosure's own processes have to step aside to `init`.
        let cgroups = folders.filter(|it| it.file_name() != "init").map(|it| it.path().display().to_string());
        Ok(Self(BTreeMap::from([
            ("processes", processes.collect()),
            ("mounts", lines(fs::read_to_string("/proc/self/mounts")?)),
            ("links", lines(output("ip", &["-oneline", "link"])?)),
            ("routes", lines(output("ip", &["route", "show", "table", "all"])?)),
            ("rules", lines(output("nft", &["list", "ruleset"])?)),
            ("cgroups", cgroups.collect()),
        ])))
    }

    /// Shows that they would be seen if they stayed.
    pub fn ensure_more_of_each_kind_than(&self, earlier: &Self) -> Result<()> {
        for ((kind, now), before) in self.0.iter().zip(earlier.0.values()) {
            ensure!(now.len() > before.len(), "a running cluster has no {kind}");
        }
        Ok(())
    }

    pub fn ensure_same_as(&self, earlier: &Self) -> Result<()> {
        for ((kind, now), before) in self.0.iter().zip(earlier.0.values()) {
            ensure!(now == before, "these {kind} differ: {:#?}", Vec::from_iter(now.symmetric_difference(before)));
        }
        Ok(())
    }
}

fn output(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).output().with_context(|| format!("this needs `{program}`"))?;
    ensure!(output.status.success(), "`{program}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
