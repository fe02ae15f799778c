//! The shim proper: the parent of one container, which logs its output and writes down how it ended.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, ioctl_fionbio, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::attachments::{self, Attachments};
use super::launch::{Launched, launch, reap};
use super::protocol::{self, Failure, Request, Run, Started};
use crate::engine::logs::LogWriter;
use crate::engine::process::Process;
use crate::engine::{Exit, ExitReason, records};

const BUFFER: usize = 32 << 10;
/// Enough to empty the largest pipe. A writer outside the container cannot keep the shim for ever.
const LAST_READS: usize = 64;
/// The server sends its request as soon as it has connected.
const REQUEST_PATIENCE: Duration = Duration::from_secs(10);

struct Supervisor {
    pid: Pid,
    pidfd: OwnedFd,
    /// Standard output, or the terminal, and standard error.
    outputs: [Option<OwnedFd>; 2],
    terminal: Option<OwnedFd>,
    log: LogWriter,
    listener: UnixListener,
    /// Each with whether it follows the log.
    watchers: Vec<(UnixStream, bool)>,
    attachments: Attachments,
}

#[derive(Clone, Copy)]
enum Event {
    Attachment(attachments::Event),
    Output(usize),
    WatcherLeft(usize),
    Call,
    Exit,
}

pub fn run(job: &Run, server: UnixStream) -> io::Result<()> {
    let (mut supervisor, started) = match Supervisor::start(job) {
        Ok(begun) => begun,
        Err(failure) => {
            let _ = job.cgroup.kill();
            return protocol::send(&server, &Err::<(), _>(failure), &[]);
        }
    };
    let mut buffer = vec![0; BUFFER];
    let told = protocol::send(&server, &Ok::<_, Failure>(started), &[]);
    supervisor.watchers.push((server, false));
    // A container that nobody knows of, or that cannot be served, is ended.
    if told.and_then(|()| supervisor.serve(&mut buffer)).is_err() {
        let _ = job.cgroup.kill();
    }
    let mut attachments = supervisor.conclude(job, &mut buffer)?;
    while attachments.is_behind() {
        for (event, flags) in wait(attachments.interests())? {
            attachments.handle(event, flags, &mut buffer);
        }
    }
    Ok(())
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Create(format!("the container's shim failed: {error}"))
    }
}

impl Supervisor {
    fn start(job: &Run) -> Result<(Self, Started), Failure> {
        std::env::set_current_dir(&job.folder)?;
        let (log, listener) = (LogWriter::create(Path::new("."))?, UnixListener::bind(protocol::SOCKET)?);
        let (mut stdin, mut outputs, mut stdio) = (None, [None, None], Vec::<OwnedFd>::new());
        if job.stdin && !job.tty {
            let (reader, writer) = io::pipe()?;
            stdin = Some(writer.into());
            stdio.push(reader.into());
        } else {
            stdio.push(File::open("/dev/null")?.into());
        }
        for output in outputs.iter_mut().filter(|_| !job.tty) {
            let (reader, writer) = io::pipe()?;
            *output = Some(reader.into());
            stdio.push(writer.into());
        }
        let Launched { pid, user, terminal } = launch(&job.folder, None, stdio)?;
        if let Some(terminal) = &terminal {
            outputs[0] = Some(terminal.try_clone()?);
            stdin = job.stdin.then(|| terminal.try_clone()).transpose()?;
        }
        outputs.iter().flatten().try_for_each(|output| ioctl_fionbio(output, true)).map_err(io::Error::from)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).map_err(io::Error::from)?;
        let attachments = Attachments::new(stdin, job.stdin_once && !job.tty)?;
        let supervisor = Self { pid, pidfd, outputs, terminal, log, listener, watchers: Vec::new(), attachments };
        Ok((supervisor, Started { process: Process::find(pid), user }))
    }

    /// Until the container's first process ends.
    fn serve(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        loop {
            for (event, flags) in wait(self.interests())? {
                match event {
                    Event::Attachment(event) => self.attachments.handle(event, flags, buffer),
                    Event::Output(stream) => drop(self.pass_output(stream, buffer)),
                    Event::WatcherLeft(index) => drop(self.watchers.remove(index)),
                    Event::Call => drop(self.answer()),
                    Event::Exit => return Ok(()),
                }
            }
        }
    }

    fn interests(&mut self) -> Vec<(Event, PollFd<'_>)> {
        let readable = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let paused = self.attachments.is_behind();
        let attached = self.attachments.interests().into_iter().map(|(event, fd)| (Event::Attachment(event), fd));
        let outputs = self.outputs.iter().enumerate().filter(|_| !paused);
        let outputs = outputs.filter_map(|(stream, fd)| Some((Event::Output(stream), readable(fd.as_ref()?.as_fd()))));
        // From the last, so that removing one moves none that is still to come.
        let watchers = self.watchers.iter().enumerate().rev();
        let watchers = watchers.map(|(index, watcher)| (Event::WatcherLeft(index), readable(watcher.0.as_fd())));
        let own = [(Event::Call, readable(self.listener.as_fd())), (Event::Exit, readable(self.pidfd.as_fd()))];
        attached.chain(outputs).chain(watchers).chain(own).collect()
    }

    /// Whether there was any.
    fn pass_output(&mut self, stream: usize, buffer: &mut [u8]) -> bool {
        let Some(output) = &self.outputs[stream] else { return false };
        let count = match retry_on_intr(|| rustix::io::read(output, &mut *buffer)) {
            Ok(count @ 1..) => count,
            Err(Errno::AGAIN) => return false,
            _ => {
                self.outputs[stream] = None;
                return false;
            }
        };
        self.log.write(stream, &buffer[..count], Timestamp::now());
        self.attachments.broadcast(stream, &buffer[..count]);
        for (follower, _) in self.watchers.iter_mut().filter(|(_, follows)| *follows) {
            // If its socket is full, it has been told already.
            let _ = follower.write(&[0]);
        }
        true
    }

    fn answer(&mut self) -> io::Result<()> {
        let (connection, _) = self.listener.accept()?;
        connection.set_read_timeout(Some(REQUEST_PATIENCE))?;
        let (request, fds) = protocol::receive(&connection)?;
        if let Request::Attach(wanted) = request {
            protocol::send(&connection, &(), self.terminal.as_ref().map(AsFd::as_fd).as_slice())?;
            let mut fds = fds.into_iter();
            return self.attachments.add(connection, wanted.map(|wanted| fds.next().filter(|_| wanted)));
        }
        connection.set_nonblocking(true)?;
        let follows = matches!(request, Request::Follow);
        if follows {
            // The log may have grown while the call was waiting to be accepted.
            (&connection).write_all(&[0])?;
        }
        self.watchers.push((connection, follows));
        Ok(())
    }

    /// Closes every connection but those of attached clients, who may still be reading.
    fn conclude(mut self, job: &Run, buffer: &mut [u8]) -> io::Result<Attachments> {
        let (code, finished_at) = (reap(self.pid)?, Timestamp::now());
        // In a shared PID namespace, the others do not end with the first.
        let message = job.cgroup.kill().err().map(|error| error.to_string()).unwrap_or_default();
        for stream in 0..self.outputs.len() {
            (0..LAST_READS).all(|_| self.pass_output(stream, buffer));
        }
        self.log.finish(Timestamp::now());
        let reason = match code {
            0 => ExitReason::Completed,
            _ if job.cgroup.ran_out_of_memory() => ExitReason::OomKilled,
            _ => ExitReason::Error,
        };
        records::write(Path::new(protocol::EXIT), &Exit { code, reason, message, finished_at })
            .map_err(io::Error::other)?;
        Ok(self.attachments)
    }
}

/// Gives the events that have happened, in the order in which they were asked for.
fn wait<T>(interests: Vec<(T, PollFd)>) -> io::Result<Vec<(T, PollFlags)>> {
    let (events, mut fds): (Vec<_>, Vec<_>) = interests.into_iter().unzip();
    retry_on_intr(|| poll(&mut fds, None))?;
    Ok(events.into_iter().zip(fds.iter().map(PollFd::revents)).filter(|(_, flags)| !flags.is_empty()).collect())
}
