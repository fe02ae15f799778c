//! The server's end of the process from which every shim is forked.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use parking_lot::Mutex;

use super::cgroups::Cgroup;
use super::error::{Error, Result, Step};
use super::read_only::ReadOnlyFile;
use crate::shim::SUBCOMMAND;
use crate::shim::protocol::{self, Job};

pub struct Spawner {
    /// A container can get hold of the file that started it, through `/proc/self/exe`.
    executable: ReadOnlyFile,
    folder: PathBuf,
    cgroup: Cgroup,
    /// The process ends when this is closed.
    socket: Mutex<Option<UnixStream>>,
}

impl Spawner {
    pub fn start(folder: &Path, cgroup: Cgroup) -> Result<Self> {
        let executable = std::env::current_exe().and_then(|path| ReadOnlyFile::new(&path));
        let executable = executable.step("mount this program read-only")?;
        let spawner = Self { executable, folder: folder.into(), cgroup, socket: Mutex::new(None) };
        *spawner.socket.lock() = Some(spawner.spawn()?);
        Ok(spawner)
    }

    /// Has a new process do the job, and gives the connection to it.
    pub fn submit(&self, job: &Job, fds: &[BorrowedFd]) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair().step("connect to a shim")?;
        let hand_over = |socket: &UnixStream| protocol::send(socket, &(), &[theirs.as_fd()]);
        let mut socket = self.socket.lock();
        if socket.as_ref().is_none_or(|socket| hand_over(socket).is_err()) {
            hand_over(socket.insert(self.spawn()?)).step("start a shim")?;
        }
        drop((socket, theirs));
        protocol::send(&ours, job, fds).step("instruct a shim").map(|()| ours)
    }

    fn spawn(&self) -> Result<UnixStream> {
        let spawn = || {
            let (ours, theirs) = UnixStream::pair()?;
            let mut child = Command::new(self.executable.path())
                .arg0("coracle")
                .arg(SUBCOMMAND)
                // Only so that `ps` tells clusters apart.
                .arg(&self.folder)
                .env_clear()
                .current_dir("/")
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            std::thread::Builder::new().name("spawner".into()).spawn(move || child.wait())?;
            protocol::send(&ours, &self.cgroup, &[])?;
            let (ready, _) = protocol::receive::<Result<(), String>>(&ours)?;
            io::Result::Ok(ready.map(|()| ours))
        };
        spawn().step("start the process that makes shims")?.map_err(Error::Create)
    }
}
