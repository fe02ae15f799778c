//! Runs a command in a container for as long as the server wants it.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, getpgid, kill_process, kill_process_group, pidfd_open};

use super::launch::{Launched, launch, reap};
use super::protocol::{self, Exec, Failure};

pub fn run(job: &Exec, stdio: Vec<OwnedFd>, mut server: &UnixStream) -> io::Result<()> {
    let Launched { pid, terminal, .. } = match launch(&job.folder, Some(job), stdio) {
        Ok(launched) => launched,
        Err(Failure::Create(reason) | Failure::Start(reason)) => {
            return protocol::send(server, &Err::<(), _>(reason), &[]);
        }
    };
    let told = protocol::send(server, &Ok::<_, String>(()), terminal.as_ref().map(AsFd::as_fd).as_slice());
    if !told.and_then(|()| ends_first(pid, server)).unwrap_or(false) {
        // Until it is reaped, neither its ID nor its group's can be another's.
        let _ = getpgid(Some(pid)).and_then(|group| kill_process_group(group, Signal::KILL));
        let _ = kill_process(pid, Signal::KILL);
    }
    server.write_all(&reap(pid)?.to_be_bytes())
}

/// Whether the process ends before the server hangs up.
fn ends_first(pid: Pid, server: &UnixStream) -> io::Result<bool> {
    let process = pidfd_open(pid, PidfdFlags::empty())?;
    let mut watched = [PollFd::new(&process, PollFlags::IN), PollFd::new(server, PollFlags::IN)];
    retry_on_intr(|| poll(&mut watched, None))?;
    Ok(!watched[0].revents().is_empty())
}
