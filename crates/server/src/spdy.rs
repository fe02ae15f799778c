//! Streams over SPDY/3.1, as Kubernetes' clients speak it: they open every stream, and keep to no window.

mod dictionary;
mod frames;

use std::io;

use bytes::Bytes;
use coracle_model::World;
pub use frames::{Decoder, Encoder, Frame, FrameError, Headers};
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{SinkExt, StreamExt};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;
use tokio_util::codec::{BytesCodec, FramedWrite};
use tokio_util::io::ReaderStream;

use crate::streams::upgrade::Socket;
use crate::streams::{CHUNK_BYTES, Connection, Inlet, Outbox, Outgoing, Stream, Wire};

/// At once, on one connection. A forwarded connection takes two.
pub(crate) const MAX_STREAMS: usize = 4096;
/// A server's pings are even, and a client's odd.
const OWN_PING: u32 = 2;

pub(crate) type Carrier<'a> = (BoxStream<'a, Bytes>, Wire<'a, Bytes>);

/// A stream that the client has opened.
pub(crate) struct Opened {
    pub id: u32,
    pub stream: Stream,
    headers: Headers,
}

impl Opened {
    /// Empty where it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }
}

/// For SPDY with no tunnel around it.
pub(crate) fn bare(socket: &mut Socket) -> Carrier<'_> {
    let (reader, writer) = tokio::io::split(socket);
    let chunks = ReaderStream::with_capacity(reader, CHUNK_BYTES).scan((), |(), chunk| future::ready(chunk.ok()));
    (chunks.boxed(), Box::pin(FramedWrite::new(writer, BytesCodec::new())))
}

/// Once `work` has dropped its receiver, further streams are refused.
pub(crate) async fn serve(
    world: World,
    (chunks, wire): Carrier<'_>,
    work: impl FnOnce(mpsc::Receiver<Opened>) -> BoxFuture<'static, ()>,
) {
    let mut encoder = Encoder::default();
    let wire = wire.with_flat_map(move |outgoing| {
        stream::iter(frame_of(outgoing).map(|frame| encoder.encode(&frame).map_err(io::Error::other)))
    });
    let connection = Connection::new(Box::pin(wire));
    let (opened, arrivals) = mpsc::channel(1);
    let table = Table { inlets: FxHashMap::default(), last_id: 0, outbox: connection.outbox.clone(), opened };
    let reading = async {
        if let Err(error) = table.read(chunks).await {
            tracing::debug!(%error, "a client's SPDY is malformed");
        }
    };
    connection.run(&world, Box::pin(reading), work(arrivals)).await;
}

fn frame_of(outgoing: Outgoing) -> Option<Frame> {
    Some(match outgoing {
        Outgoing::Accept(id) => Frame::Accept(id),
        Outgoing::Refuse(id) => Frame::Reset(id),
        Outgoing::Data(id, bytes) => Frame::Data { id, bytes, is_last: false },
        Outgoing::End(id) => Frame::Data { id, bytes: Bytes::new(), is_last: true },
        Outgoing::Pong(number) => Frame::Ping(number),
        Outgoing::Heartbeat => Frame::Ping(OWN_PING),
        Outgoing::Goodbye => return None,
    })
}

struct Table {
    inlets: FxHashMap<u32, Inlet>,
    last_id: u32,
    outbox: Outbox,
    opened: mpsc::Sender<Opened>,
}

impl Table {
    async fn read(mut self, mut chunks: BoxStream<'_, Bytes>) -> Result<(), FrameError> {
        let mut decoder = Decoder::default();
        while let Some(chunk) = chunks.next().await {
            decoder.push(&chunk);
            while let Some(frame) = decoder.pop()? {
                self.take(frame).await;
            }
        }
        Ok(())
    }

    async fn take(&mut self, frame: Frame) {
        match frame {
            Frame::Open { id, headers, is_last } => self.open(id, headers, is_last).await,
            Frame::Data { id, bytes, is_last } => {
                if let Some(inlet) = self.inlets.get_mut(&id) {
                    inlet.deliver(bytes).await;
                    if is_last {
                        inlet.end();
                    }
                }
            }
            Frame::Reset(id) => self.inlets.remove(&id).into_iter().for_each(Inlet::reset),
            Frame::Ping(number) if number % 2 == 1 => self.outbox.send(Outgoing::Pong(number)).await,
            Frame::Ping(_) | Frame::Accept(_) => {}
        }
    }

    async fn open(&mut self, id: u32, headers: Headers, is_last: bool) {
        if self.inlets.len() >= MAX_STREAMS {
            self.inlets.retain(|_, inlet| inlet.is_in_use());
        }
        if id % 2 != 1 || id <= self.last_id || self.inlets.len() >= MAX_STREAMS || self.opened.is_closed() {
            return self.outbox.send(Outgoing::Refuse(id)).await;
        }
        let (mut inlet, stream) = self.outbox.open(id);
        if is_last {
            inlet.end();
        }
        self.last_id = id;
        self.inlets.insert(id, inlet);
        self.outbox.send(Outgoing::Accept(id)).await;
        let _ = self.opened.send(Opened { id, stream, headers }).await;
    }
}
