//! A child process whose output goes to files, and which is killed on drop.

use std::{
    fmt, fs,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::poll;

const RUN_LIMIT: Duration = Duration::from_secs(90);
const LINES_SHOWN: usize = 30;

pub struct Process {
    title: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    /// Runs `command` in `folder`, which also holds its output.
    pub fn spawn(command: &mut Command, folder: &Path) -> Result<Self> {
        Self::spawn_reading(command, folder, Stdio::null())
    }

    pub fn spawn_reading(command: &mut Command, folder: &Path, input: Stdio) -> Result<Self> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
        let title = command.get_args().fold(name.clone(), |title, word| format!("{title} {}", word.display()));
        let log = |suffix| tempfile::Builder::new().prefix(&format!("{name}-")).suffix(suffix).tempfile_in(folder);
        let (stdout, stderr) = (log(".stdout")?, log(".stderr")?);
        command.current_dir(folder).stdin(input).stdout(stdout.reopen()?).stderr(stderr.reopen()?);
        let child = command.spawn().with_context(|| format!("starting `{title}`"))?;
        Ok(Self { title, child, stdout, stderr })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.stdout)?)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{}", self.outcome(status)?),
            None => Ok(()),
        }
    }

    /// Waits for it to end, and notices that within two milliseconds.
    pub async fn finish(self) -> Result<Outcome> {
        self.wait(RUN_LIMIT, Duration::from_millis(1)).await
    }

    /// Waits for long work, and leaves the cores to it.
    pub async fn finish_within(self, limit: Duration) -> Result<Outcome> {
        self.wait(limit, Duration::from_millis(100)).await
    }

    async fn wait(mut self, limit: Duration, pause: Duration) -> Result<Outcome> {
        let status = poll::until(limit, pause, async || {
            self.child.try_wait()?.with_context(|| format!("`{}` is still running", self.title))
        });
        let status = status.await?;
        self.outcome(status)
    }

    fn outcome(&self, status: ExitStatus) -> Result<Outcome> {
        let stderr = fs::read_to_string(&self.stderr)?;
        Ok(Outcome { title: self.title.clone(), status, stdout: self.stdout()?, stderr })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the program is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How a process ended.
pub struct Outcome {
    title: String,
    status: ExitStatus,
    stdout: String,
    stderr: String,
}

impl Outcome {
    /// The standard output of a process that must have succeeded.
    pub fn success(self) -> Result<String> {
        ensure!(self.status.success(), "{self}");
        Ok(self.stdout)
    }

    /// The standard error of a process that must have succeeded.
    pub fn log(self) -> Result<String> {
        ensure!(self.status.success(), "{self}");
        Ok(self.stderr)
    }

    /// Like [`Self::success`], for a process whose own errors say enough.
    pub fn quiet_success(self) -> Result<String> {
        ensure!(self.status.success(), "{}\n{}", self.status, self.stderr);
        Ok(self.stdout)
    }

    /// All the output of a process that must have exited with 1, which a crash does not.
    pub fn failure(self) -> Result<String> {
        self.exit_with(1)
    }

    /// All the output of a process that must have exited with `code`.
    pub fn exit_with(self, code: i32) -> Result<String> {
        ensure!(self.status.code() == Some(code), "expected exit status {code}, but {self}");
        Ok(self.stdout + &self.stderr)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ended with {}", self.title, self.status)?;
        let lines: Vec<_> = self.stdout.lines().chain(self.stderr.lines()).collect();
        lines.iter().skip(lines.len().saturating_sub(LINES_SHOWN)).try_for_each(|line| write!(f, "\n{line}"))
    }
}

/// The ID and the command line of each process that has not ended.
pub fn all() -> Result<Vec<(u32, String)>> {
    let ids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let describe = |id: u32| {
        let words = fs::read(format!("/proc/{id}/cmdline")).ok().filter(|words| !words.is_empty())?;
        Some((id, String::from_utf8_lossy(&words).replace('\0', " ")))
    };
    Ok(ids.filter_map(describe).collect())
}

pub fn resident_megabytes(id: u32) -> Result<f64> {
    megabytes(id, "status", "VmRSS:")
}

/// In the kernel and outside it, by all its threads.
pub fn processor_time(id: u32) -> Result<Duration> {
    const TICK: Duration = Duration::from_millis(10);
    let status = fs::read_to_string(format!("/proc/{id}/stat"))?;
    let after_name = status.rsplit(") ").next().unwrap_or_default().split(' ');
    Ok(TICK * after_name.skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// The most that has been resident so far.
pub fn peak_megabytes(id: u32) -> Result<f64> {
    megabytes(id, "status", "VmHWM:")
}

/// PSS, in which processes that share a page each count their part of it.
pub fn proportional_megabytes(id: u32) -> Result<f64> {
    megabytes(id, "smaps_rollup", "Pss:")
}

fn megabytes(id: u32, file: &str, label: &str) -> Result<f64> {
    let path = format!("/proc/{id}/{file}");
    let status = fs::read_to_string(&path).with_context(|| format!("reading {path}"))?;
    let field = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"));
    let kibibytes: f64 = field.with_context(|| format!("process {id} has ended"))?.trim().parse()?;
    Ok(kibibytes * 1024.0 / 1e6)
}
