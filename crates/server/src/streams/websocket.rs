//! Streams over WebSocket: the first byte of each message says which stream it is of.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use coracle_model::World;
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};

use super::upgrade::Socket;
use super::{CHUNK_BYTES, Connection, Inlet, Outgoing, Stream, Wire};

pub const V1: &str = "channel.k8s.io";
pub const V1_BASE64: &str = "base64.channel.k8s.io";
pub const V4: &str = "v4.channel.k8s.io";
pub const V4_BASE64: &str = "v4.base64.channel.k8s.io";
pub const V5: &str = "v5.channel.k8s.io";

/// In base64 a stream is named by a character from `0` on, and ASCII has no more of those.
pub const MAX_STREAMS: u8 = 80;
const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// In version 5 this byte and a stream's number end that stream.
const END: u8 = 255;

/// Gives `work` the streams that are numbered from zero up to `count`.
pub async fn serve(
    world: World,
    socket: &mut Socket,
    protocol: &'static str,
    count: u8,
    work: impl FnOnce(Vec<Stream>) -> BoxFuture<'static, ()>,
) {
    let (messages, wire) = open(socket).await;
    let is_base64 = [V1_BASE64, V4_BASE64].contains(&protocol);
    let wire = wire.with_flat_map(move |outgoing| stream::iter(encode(outgoing, is_base64).map(Ok)));
    let connection = Connection::new(Box::pin(wire));
    let (inlets, streams) = (0..count.min(MAX_STREAMS)).map(|id| connection.outbox.open(id.into())).unzip();
    connection.run(&world, Box::pin(read(messages, inlets, is_base64, protocol == V5)), work(streams)).await;
}

/// The bytes of another protocol, in messages of any size.
pub async fn tunnel(socket: &mut Socket) -> (BoxStream<'_, Bytes>, Wire<'_, Bytes>) {
    let (messages, wire) = open(socket).await;
    (messages, Box::pin(wire.with(|bytes| future::ok(Message::Binary(bytes)))))
}

/// Pings are answered while the messages are read.
async fn open(socket: &mut Socket) -> (BoxStream<'_, Bytes>, Wire<'_, Message>) {
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().read_buffer_size(CHUNK_BYTES).max_message_size(limit).max_frame_size(limit);
    let (wire, messages) = WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await.split();
    let messages = messages.scan((), |(), message| future::ready(message.ok()));
    let payloads = messages.filter(|it| future::ready(it.is_binary() || it.is_text())).map(Message::into_data);
    (payloads.boxed(), Box::pin(wire.sink_map_err(io::Error::other)))
}

fn encode(outgoing: Outgoing, is_base64: bool) -> Option<Message> {
    match outgoing {
        Outgoing::Data(id, bytes) if is_base64 => {
            Some(Message::text(format!("{}{}", char::from(b'0' + id as u8), STANDARD.encode(bytes))))
        }
        Outgoing::Data(id, bytes) => Some(Message::binary([&[id as u8], &bytes[..]].concat())),
        // kubectl gives up without pongs, and its pings wait behind input that a process is slow to take.
        Outgoing::Heartbeat => Some(Message::Pong(Bytes::new())),
        // kubectl takes a close with no code for a failure.
        Outgoing::Goodbye => Some(Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }))),
        Outgoing::Accept(_) | Outgoing::Refuse(_) | Outgoing::End(_) | Outgoing::Pong(_) => None,
    }
}

async fn read(mut messages: BoxStream<'_, Bytes>, mut inlets: Vec<Inlet>, is_base64: bool, has_ends: bool) {
    while let Some(message) = messages.next().await {
        let (id, bytes) = match &message[..] {
            [] => continue,
            [END, id] if has_ends => {
                inlets.get_mut(usize::from(*id)).into_iter().for_each(Inlet::end);
                continue;
            }
            [digit, text @ ..] if is_base64 => match STANDARD.decode(text) {
                Ok(bytes) => (digit.wrapping_sub(b'0'), bytes.into()),
                Err(error) => return tracing::debug!(%error, "a WebSocket message is not base64"),
            },
            [id, ..] => (*id, message.slice(1..)),
        };
        if let Some(inlet) = inlets.get(usize::from(id)) {
            inlet.deliver(bytes).await;
        }
    }
}
