//! Pipes and terminals as asynchronous streams.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::io::Errno;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::error::{Result, Step};

/// One end of a pipe, or a terminal's master. Shutting it down closes it, which tokio's own pipes do not.
pub struct End(Option<AsyncFd<OwnedFd>>);

impl End {
    pub fn new(fd: impl Into<OwnedFd>) -> Result<Self> {
        let fd = fd.into();
        rustix::io::ioctl_fionbio(&fd, true).step("watch a stream")?;
        #[expect(unsafe_code, reason = "tokio has no safe way for a terminal")]
        // SAFETY: an `OwnedFd` keeps one open descriptor for as long as it lives.
        let watched = unsafe { AsyncFd::register(fd) };
        Ok(Self(Some(watched.step("watch a stream")?)))
    }

    /// What can be read at once, even if the runtime has not noticed it yet.
    pub fn read_now(&self, buffer: &mut [u8]) -> usize {
        self.0.as_ref().and_then(|fd| rustix::io::read(fd, buffer).ok()).unwrap_or(0)
    }
}

impl AsyncRead for End {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let Some(fd) = &self.0 else { return Poll::Ready(Ok(())) };
        loop {
            let read = |fd: &AsyncFd<OwnedFd>| match rustix::io::read(fd, buffer.initialize_unfilled()) {
                // This is how a terminal ends.
                Err(Errno::IO) => Ok(0),
                outcome => Ok(outcome?),
            };
            if let Ok(outcome) = ready!(fd.poll_read_ready(context))?.try_io(read) {
                return Poll::Ready(outcome.map(|count| buffer.advance(count)));
            }
        }
    }
}

impl AsyncWrite for End {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let closed = || Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        let Some(fd) = &self.0 else { return closed() };
        loop {
            let mut readiness = ready!(fd.poll_write_ready(context))?;
            // A terminal that has hung up stays ready, and stays full.
            if readiness.ready().is_write_closed() {
                return closed();
            }
            if let Ok(outcome) = readiness.try_io(|fd| Ok(rustix::io::write(fd, bytes)?)) {
                return Poll::Ready(outcome);
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.0 = None;
        Poll::Ready(Ok(()))
    }
}

pub fn connection(socket: std::os::unix::net::UnixStream) -> Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(socket)).step("watch a shim")
}
