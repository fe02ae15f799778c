//! The processes that stand between the server and its containers.
//!
//! The server starts this program once more, as the spawner, which forks for every job. The forks share its relocated
//! pages, so each costs little more than its stack. None of them has a second thread or an asynchronous runtime.

#![allow(clippy::disallowed_methods, reason = "real containers only run in real time")]

mod attachments;
mod destinations;
mod embedded;
mod exec;
mod external;
mod launch;
mod pause;
pub(crate) mod protocol;
pub(crate) mod root;
mod supervisor;
pub(crate) mod user;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use protocol::Job;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, setsid, umask};

use crate::engine::cgroups::Cgroup;
use crate::engine::syscalls;

pub(crate) const SUBCOMMAND: &str = "shim";
const MOST_OPEN_FILES: u64 = 1 << 20;

/// Becomes the spawner if the first argument says so. It must be called before any thread is started.
pub fn run_if_asked() -> Option<ExitCode> {
    (std::env::args_os().nth(1)? == SUBCOMMAND).then(|| match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: `coracle shim` is for the server's own use: {error}");
            ExitCode::FAILURE
        }
    })
}

/// Standard input is a socket to the server.
fn serve() -> io::Result<()> {
    syscalls::close_other_descriptors();
    let server = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (cgroup, _) = protocol::receive::<Cgroup>(&server)?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    shed_inheritance()?;
    let joined = cgroup.join().map_err(|error| error.to_string());
    protocol::send(&server, &joined, &[])?;
    joined.map_err(io::Error::other)?;

    // The kernel then reaps the children.
    syscalls::ignore_signal(libc::SIGCHLD, true);
    let mut server = Some(server);
    while let Some(Ok(((), connections))) = server.as_ref().map(protocol::receive) {
        for connection in connections {
            // The server learns of a failure when the connection closes.
            let _ = syscalls::fork(|| {
                server = None;
                let _ = work(connection);
            });
        }
    }
    Ok(())
}

/// Containers start the same way, however the server was started.
fn shed_inheritance() -> io::Result<()> {
    setsid()?;
    umask(0o022.into());
    (1..=64).for_each(|signal| syscalls::ignore_signal(signal, signal == libc::SIGPIPE));
    let most = getrlimit(Resource::Nofile).maximum.map_or(MOST_OPEN_FILES, |most| most.min(MOST_OPEN_FILES));
    setrlimit(Resource::Nofile, Rlimit { current: Some(most), maximum: Some(most) })?;
    // It would otherwise be named for the descriptor through which it was started.
    rustix::thread::set_name(c"coracle-shim")?;
    adjust_oom_score(-998);
    Ok(())
}

/// Without `CAP_SYS_RESOURCE` the score cannot be lowered, and stays as it is.
fn adjust_oom_score(adjustment: i32) {
    let _ = fs::write("/proc/self/oom_score_adj", adjustment.clamp(-1000, 1000).to_string());
}

fn work(connection: OwnedFd) -> io::Result<()> {
    syscalls::ignore_signal(libc::SIGCHLD, false);
    setsid()?;
    let server = UnixStream::from(connection);
    match protocol::receive(&server)? {
        (Job::Run(job), _) => supervisor::run(&job, server),
        (Job::Exec(job), stdio) => exec::run(&job, stdio, &server),
        (Job::Pause(job), _) => pause::run(&job, &server),
    }
}
