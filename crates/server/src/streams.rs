//! Many streams of bytes on one upgraded connection, whichever protocol frames them.
//!
//! Neither protocol has flow control that clients obey. So every queue is short, and one that is full stops the
//! connection's reading or the work's writing.

pub mod upgrade;
pub mod websocket;

use std::io;
use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use coracle_api::nodes::{Reader, Writer};
use coracle_model::World;
use futures_util::future::{self, BoxFuture};
use futures_util::{Sink, SinkExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio_util::io::ReaderStream;

pub const CHUNK_BYTES: usize = 32 << 10;
const QUEUED_PER_STREAM: usize = 4;
const QUEUED_PER_CONNECTION: usize = 16;
/// Finds out that a client has gone while its input is held up.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// How long a client may take to read the last output. To close while it still writes would discard that.
const LINGER: Duration = Duration::from_secs(600);
/// How long the work may take over the last input of a client that has gone.
const GRACE: Duration = Duration::from_secs(3);

pub type Wire<'a, T> = Pin<Box<dyn Sink<T, Error = io::Error> + Send + 'a>>;

/// What goes to the client. A protocol leaves out what it has no way to say.
pub enum Outgoing {
    Accept(u32),
    Refuse(u32),
    Data(u32, Bytes),
    End(u32),
    Pong(u32),
    Heartbeat,
    /// Nothing follows this.
    Goodbye,
}

/// The work's end of a stream.
pub struct Stream {
    pub input: Input,
    pub output: Output,
    /// Has a value once the client has abandoned the stream.
    pub reset: oneshot::Receiver<()>,
}

/// Once it is dropped, what the client sends is discarded.
pub struct Input(mpsc::Receiver<Bytes>);

impl Input {
    pub async fn next(&mut self) -> Option<Bytes> {
        self.0.recv().await
    }

    pub async fn copy_to(mut self, mut writer: Writer) -> io::Result<()> {
        while let Some(chunk) = self.next().await {
            writer.write_all(&chunk).await?;
            writer.flush().await?;
        }
        writer.shutdown().await
    }
}

pub struct Output {
    id: u32,
    outbox: Outbox,
}

impl Output {
    pub async fn send(&self, bytes: impl Into<Bytes>) {
        self.outbox.send(Outgoing::Data(self.id, bytes.into())).await;
    }

    /// A failed read is the end too: that is how a terminal says that its last process has gone.
    pub async fn copy_from(&self, reader: Reader) {
        let mut chunks = ReaderStream::with_capacity(reader, CHUNK_BYTES);
        while let Some(Ok(chunk)) = chunks.next().await {
            self.send(chunk).await;
        }
    }

    pub async fn end(&self) {
        self.outbox.send(Outgoing::End(self.id)).await;
    }
}

/// The connection's end of a stream.
pub struct Inlet {
    input: Option<mpsc::Sender<Bytes>>,
    reset: oneshot::Sender<()>,
}

impl Inlet {
    pub async fn deliver(&self, mut bytes: Bytes) {
        while let Some(input) = self.input.as_ref().filter(|it| !bytes.is_empty() && !it.is_closed()) {
            let _ = input.send(bytes.split_to(bytes.len().min(CHUNK_BYTES))).await;
        }
    }

    pub fn end(&mut self) {
        self.input = None;
    }

    pub fn reset(self) {
        let _ = self.reset.send(());
    }

    pub fn is_in_use(&self) -> bool {
        !self.reset.is_closed()
    }
}

#[derive(Clone)]
pub struct Outbox(mpsc::Sender<Outgoing>);

impl Outbox {
    pub async fn send(&self, outgoing: Outgoing) {
        let _ = self.0.send(outgoing).await;
    }

    pub fn open(&self, id: u32) -> (Inlet, Stream) {
        let ((sender, input), (resetter, reset)) = (mpsc::channel(QUEUED_PER_STREAM), oneshot::channel());
        let output = Output { id, outbox: self.clone() };
        (Inlet { input: Some(sender), reset: resetter }, Stream { input: Input(input), output, reset })
    }
}

pub struct Connection<'a> {
    pub outbox: Outbox,
    queued: mpsc::Receiver<Outgoing>,
    wire: Wire<'a, Outgoing>,
}

impl<'a> Connection<'a> {
    pub fn new(wire: Wire<'a, Outgoing>) -> Self {
        let (outbox, queued) = mpsc::channel(QUEUED_PER_CONNECTION);
        Self { outbox: Outbox(outbox), queued, wire }
    }

    /// Runs until the client has gone, which ends `reading`, or has been sent all that `work` had to say.
    pub async fn run(self, world: &World, reading: BoxFuture<'_, ()>, work: BoxFuture<'_, ()>) {
        let Self { outbox, mut queued, wire } = self;
        let mut working = pin!(future::maybe_done(async {
            work.await;
            outbox.send(Outgoing::Goodbye).await;
        }));
        let heartbeat = async {
            loop {
                world.real_sleep(HEARTBEAT).await;
                outbox.send(Outgoing::Heartbeat).await;
            }
        };
        let writing = async {
            if write(&mut queued, wire).await.is_ok() {
                queued.close();
                world.real_sleep(LINGER).await;
            }
        };
        tokio::select! {
            biased;
            () = reading => {}
            _ = future::join(working.as_mut(), heartbeat) => {}
            () = writing => {}
        }
        tokio::select! {
            biased;
            () = working => {}
            () = world.real_sleep(GRACE) => {}
        }
    }
}

async fn write(queued: &mut mpsc::Receiver<Outgoing>, mut wire: Wire<'_, Outgoing>) -> io::Result<()> {
    while let Some(outgoing) = queued.recv().await {
        let is_last = matches!(outgoing, Outgoing::Goodbye);
        wire.feed(outgoing).await?;
        if is_last {
            break;
        }
        if queued.is_empty() {
            wire.flush().await?;
        }
    }
    wire.flush().await?;
    wire.close().await
}
