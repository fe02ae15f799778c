//! One upstream program, logging to a file and killed on drop.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, bail};

use super::Binaries;

pub struct Process {
    name: &'static str,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Runs `name` in `folder`, so that `flags`, which white space separates, can name files there.
    pub fn spawn(binaries: &Binaries, name: &'static str, folder: &Path, flags: &str) -> Result<Self> {
        let log = folder.join(name).with_extension("log");
        let output = File::create(&log)?;
        let child = Command::new(binaries.path(name))
            .args(flags.split_whitespace())
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .with_context(|| format!("starting {name}"))?;
        Ok(Self { name, child, log })
    }

    /// Fails with the end of the log if the program has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log)?;
        let lines: Vec<_> = log.lines().collect();
        bail!("{} ended ({status}):\n{}", self.name, lines[lines.len().saturating_sub(10)..].join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the program is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
