//! Connections to what runs in a pod: to a process, for `exec` and `attach`, and to a port.

use std::pin::Pin;

use coracle_model::Text;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;

use crate::Result;

pub type Pending<T> = BoxFuture<'static, Result<T>>;
pub type Reader = Pin<Box<dyn AsyncRead + Send>>;
/// Shutting it down tells the other end that no more will come.
pub type Writer = Pin<Box<dyn AsyncWrite + Send>>;

/// A request to join a process in a container, and the streams that are wanted of it.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub container: Text,
    /// What `exec` starts. Without it, the container's own process is attached to.
    pub command: Option<Vec<String>>,
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
    /// A terminal has one output, which is `stdout`.
    pub tty: bool,
}

/// It has the streams that the [`Entry`] asked for. Dropping it hangs up.
pub struct Session {
    pub stdin: Option<Writer>,
    pub stdout: Option<Reader>,
    pub stderr: Option<Reader>,
    pub resize: mpsc::UnboundedSender<TerminalSize>,
    /// It may be ready before the output has been read to its end.
    pub exit_code: Pending<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TerminalSize {
    pub width: u16,
    pub height: u16,
}

/// Opens TCP connections to a pod's ports.
pub trait Ports: Send + Sync {
    /// As a process in the pod would reach it on `localhost`.
    fn dial_inside(&self, port: u16) -> Pending<(Reader, Writer)>;

    /// At the pod's address. What listens on its loopback alone is out of reach.
    fn dial_address(&self, port: u16) -> Pending<(Reader, Writer)>;
}
