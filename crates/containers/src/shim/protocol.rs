//! What the server and the shims tell each other, over sockets and through a container's folder.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::user::{User, WantedUser};
use crate::engine::Mount;
use crate::engine::cgroups::Cgroup;
use crate::engine::process::Process;
use crate::engine::seccomp::Program;

/// Holds a [`Plan`].
pub const PLAN: &str = "plan.json";
/// Holds an [`crate::engine::Exit`].
pub const EXIT: &str = "exit.json";
/// Takes a [`Request`].
pub const SOCKET: &str = "shim.sock";

/// Well above the longest command that the kernel would run.
const LARGEST_MESSAGE: u32 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Answered with a `Result<Started, Failure>`. The connection then serves as a [`Request::Watch`].
    Run(Run),
    /// Comes with three streams. Answered with a `Result<(), String>` and any terminal, then with a bare exit code.
    Exec(Exec),
    /// Answered with a `Result<Process, String>`.
    Pause(Pause),
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub folder: PathBuf,
    pub cgroup: Cgroup,
    pub stdin: bool,
    pub stdin_once: bool,
    pub tty: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Exec {
    pub folder: PathBuf,
    pub container: Process,
    pub command: Vec<String>,
    pub tty: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Pause {
    pub folder: PathBuf,
    pub cgroup: Cgroup,
    pub namespaces: Vec<PathBuf>,
}

/// All that is needed to start a container, or a command in it.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// OCI's `config.json`, without the user.
    pub config: Value,
    pub layers: Vec<PathBuf>,
    pub volumes: Vec<Mount>,
    pub devices: Vec<crate::engine::cgroups::Grant>,
    pub user: WantedUser,
    pub seccomp: Option<Program>,
    pub oom_score_adj: i32,
    pub cgroup: Cgroup,
    pub pod_cgroup: Cgroup,
    pub oci_runtime: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Started {
    /// Nothing if it has ended already.
    pub process: Option<Process>,
    pub user: User,
}

#[derive(Serialize, Deserialize)]
pub enum Failure {
    Create(String),
    Start(String),
}

/// The shim closes each connection when it has written down the exit.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Watch,
    /// Asks for a byte whenever the log has grown.
    Follow,
    /// Comes with three streams, and says which are wanted. Answered with `()` and any terminal.
    Attach([bool; 3]),
}

/// A length, with up to three descriptors, and then JSON.
pub fn send(mut socket: &UnixStream, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(fds));
    }
    retry_on_intr(|| sendmsg(socket, &[IoSlice::new(&length)], &mut control, SendFlags::NOSIGNAL))?;
    socket.write_all(&body)
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = [0; 4];
    let (count, fds) = receive_descriptors(socket, &mut length)?;
    if count < length.len() || u32::from_le_bytes(length) > LARGEST_MESSAGE {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the process ended without an answer"));
    }
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, fds))
}

/// Also gives the number of bytes that came with them.
pub fn receive_descriptors(socket: &UnixStream, bytes: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received =
        retry_on_intr(|| recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::CMSG_CLOEXEC))?;
    let rights = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(fds) => Some(fds),
        _ => None,
    });
    Ok((received.bytes, rights.flatten().collect()))
}
