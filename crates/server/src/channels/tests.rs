//! Drives `exec`, `attach` and `portforward` from a client's side of the wire.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http::request::Builder;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::*;
use crate::spdy::{self, Decoder, Encoder, Frame};
use crate::streams::upgrade::Socket;
use crate::streams::websocket::{V1, V1_BASE64, V4, V4_BASE64, V5};
use crate::testbed::{CURT_PORT, ECHO_PORT, POD, Testbed, to_spdy, to_websocket};

const SUCCESS: &str = r#"{"metadata":{},"status":"Success"}"#;

/// Each message until the close, with its first byte.
async fn messages(socket: WebSocketStream<Socket>) -> Vec<String> {
    let messages = socket.map(Result::unwrap).collect::<Vec<_>>().await;
    assert!(matches!(messages.last(), Some(Message::Close(Some(close))) if u16::from(close.code) == 1000));
    let data = messages.into_iter().filter(|it| it.is_binary() || it.is_text());
    data.map(|it| String::from_utf8_lossy(&it.into_data()).into_owned()).collect()
}

struct Spdy {
    socket: Socket,
    encoder: Encoder,
    decoder: Decoder,
    received: BTreeMap<u32, Vec<u8>>,
}

impl Spdy {
    async fn connect(bed: &Testbed, path: &str, protocol: &str) -> Self {
        let socket = bed.upgrade(&format!("{POD}/{path}"), to_spdy(protocol)).await;
        Self { socket, encoder: Encoder::default(), decoder: Decoder::default(), received: BTreeMap::new() }
    }

    async fn send(&mut self, frame: Frame) {
        self.socket.write_all(&self.encoder.encode(&frame).unwrap()).await.unwrap();
        self.socket.flush().await.unwrap();
    }

    async fn write(&mut self, id: u32, text: &'static str, is_last: bool) {
        self.send(Frame::Data { id, bytes: text.into(), is_last }).await;
    }

    async fn next(&mut self) -> Option<Frame> {
        loop {
            if let Some(frame) = self.decoder.pop().unwrap() {
                if let Frame::Data { id, bytes, .. } = &frame {
                    self.received.entry(*id).or_default().extend_from_slice(bytes);
                }
                return Some(frame);
            }
            let mut chunk = Vec::with_capacity(4096);
            self.socket.read_buf(&mut chunk).await.ok().filter(|&count| count > 0)?;
            self.decoder.push(&chunk);
        }
    }

    /// Whether it was accepted.
    async fn open(&mut self, id: u32, headers: &[(&str, &str)]) -> bool {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        self.send(Frame::Open { id, headers, is_last: false }).await;
        loop {
            match self.next().await.unwrap() {
                Frame::Accept(it) if it == id => return true,
                Frame::Reset(it) if it == id => return false,
                _ => {}
            }
        }
    }

    /// They are numbered 1, 3, 5 and so on.
    async fn open_all(&mut self, kinds: &[&str]) {
        for (id, kind) in (1..).step_by(2).zip(kinds) {
            assert!(self.open(id, &[("streamtype", kind)]).await);
        }
    }

    /// The error stream is `id`, and the data stream the next.
    async fn forward(&mut self, id: u32, port: impl ToString) -> bool {
        let (request, port) = (id.to_string(), port.to_string());
        let headers = |kind| [("streamtype", kind), ("port", port.as_str()), ("requestid", request.as_str())];
        self.open(id, &headers("error")).await && self.open(id + 2, &headers("data")).await
    }

    async fn until_end_of(&mut self, stream: u32) {
        while !matches!(self.next().await.unwrap(), Frame::Data { id, is_last: true, .. } if id == stream) {}
    }

    fn text(&self, id: u32) -> String {
        String::from_utf8_lossy(self.received.get(&id).map_or(&[], Vec::as_slice)).into_owned()
    }
}

#[tokio::test]
async fn the_exit_code_follows_all_output_in_the_form_of_each_websocket_protocol() {
    let bed = Testbed::new().await;
    let run = async |code: u8, protocol| {
        let path = format!("{POD}/exec?command=exit&command={code}&stdout=true&stderr=1");
        messages(bed.websocket(&path, protocol).await).await
    };
    assert_eq!(run(0, V5).await, ["\x01", "\x01out", "\x02err", &format!("\x03{SUCCESS}")]);
    assert_eq!(run(0, "").await, ["\x01", "\x01out", "\x02err"]);
    assert_eq!(run(0, V1_BASE64).await, ["1", "1b3V0", "2ZXJy"]);
    assert_eq!(run(0, V4_BASE64).await.len(), 4);
    assert!(run(3, V1).await[3].starts_with("\x03command terminated with non-zero exit code"));
    let status: Value = serde_json::from_str(&run(3, V4).await[3][1..]).unwrap();
    assert_eq!(status["reason"], "NonZeroExitCode");
    assert_eq!(status["details"]["causes"], json!([{"reason": "ExitCode", "message": "3"}]));

    let absent = messages(bed.websocket(&format!("{POD}/exec?command=ls&stdout=1"), V1).await).await;
    assert_eq!(absent[1], "\x03Internal error occurred: error executing command in container: ls is not in $PATH");
}

#[tokio::test]
async fn much_input_comes_back_whole_once_the_client_ends_it() {
    let bed = Testbed::new().await;
    let (mut wire, socket) = bed.websocket(&format!("{POD}/attach?stdin=1&stdout=1"), V5).await.split();
    let input = Vec::from_iter((0..2_000_000_u32).map(|it| (it % 251) as u8));
    let writing = async {
        for part in input.chunks(300_000) {
            wire.send(Message::binary([&[0], part].concat())).await.unwrap();
        }
        wire.send(Message::binary(vec![255, 0])).await.unwrap();
    };
    let ((), messages) = tokio::join!(writing, socket.map(|it| it.unwrap().into_data()).collect::<Vec<_>>());
    let of = |id| Vec::from_iter(messages.iter().filter_map(|it| it.strip_prefix(&[id]))).concat();
    assert!(of(1) == input);
    assert_eq!(of(3), SUCCESS.as_bytes());
}

#[tokio::test]
async fn a_size_may_come_in_parts_and_pings_are_answered() {
    let bed = Testbed::new().await;
    let mut socket = bed.websocket(&format!("{POD}/exec?command=size&stdout=1&stderr=1&tty=1"), V4).await;
    socket.send(Message::Ping("hi".into())).await.unwrap();
    while socket.next().await.unwrap().unwrap() != Message::Pong("hi".into()) {}
    for part in ["\x04{\"Width\":8", "\x09for no stream", "", "\x040,\"Height\":24}\n"] {
        socket.send(Message::binary(part)).await.unwrap();
    }
    assert!(messages(socket).await.contains(&"\x0180x24".to_owned()));
}

#[tokio::test]
async fn a_process_is_hung_up_on_when_its_client_has_gone() {
    let bed = Testbed::new().await;
    let mut socket = bed.websocket(&format!("{POD}/exec?command=wait&stdin=1&stdout=1"), V5).await;
    socket.close(None).await.unwrap();
    while !socket.next().await.unwrap().unwrap().is_close() {}
    bed.rig.advance(5).await;
    bed.node.hung_up.notified().await;
}

#[tokio::test]
async fn spdy_carries_input_to_its_end_sizes_and_the_status() {
    let bed = Testbed::new().await;
    let mut client = Spdy::connect(&bed, "exec?command=cat&stdin=1&stdout=1", &format!("{V5}, {V4}")).await;
    client.open_all(&["error", "stdin", "stdout"]).await;
    assert!(!client.open(7, &[("streamtype", "stderr")]).await);
    client.send(Frame::Ping(9)).await;
    assert_eq!(client.next().await, Some(Frame::Ping(9)));
    client.write(3, "hello", true).await;
    client.until_end_of(1).await;
    assert_eq!([client.text(5), client.text(1)], ["hello", SUCCESS]);
    assert_eq!(client.next().await, None);

    let mut client = Spdy::connect(&bed, "exec?command=size&stdout=1&tty=1", "v3.channel.k8s.io").await;
    client.open_all(&["error", "stdout", "resize"]).await;
    client.write(5, r#"{"Width":80,"Height":24}"#, false).await;
    client.until_end_of(1).await;
    assert_eq!([client.text(3), client.text(1)], ["80x24", ""]);

    let mut client = Spdy::connect(&bed, "exec?command=exit&command=2&stdout=1&tty=1", V1).await;
    client.open_all(&["error", "stdout"]).await;
    client.until_end_of(1).await;
    assert!(client.text(1).ends_with("exit code 2"));
}

#[tokio::test]
async fn a_client_that_never_opens_its_streams_is_let_go() {
    let bed = Testbed::new().await;
    let mut client = Spdy::connect(&bed, "exec?command=cat&stdout=1", V4).await;
    client.open_all(&["error"]).await;
    bed.rig.advance(31).await;
    while let Some(frame) = client.next().await {
        assert_eq!(frame, Frame::Ping(2));
    }
}

#[tokio::test]
async fn forwarded_connections_end_each_on_its_own() {
    let bed = Testbed::new().await;
    let mut client = Spdy::connect(&bed, "portforward", "portforward.k8s.io").await;
    assert!(client.forward(1, ECHO_PORT).await && client.forward(5, ECHO_PORT).await && client.forward(9, 81).await);
    client.until_end_of(9).await;
    assert!(client.text(9).starts_with("error forwarding port 81 to pod web, uid "));
    assert!(client.text(9).ends_with(": connection refused"));
    client.send(Frame::Reset(7)).await;
    client.until_end_of(5).await;
    client.write(3, "half", true).await;
    client.until_end_of(1).await;
    assert_eq!([1, 3, 5].map(|id| client.text(id)), ["", "half", ""]);
    assert!(client.forward(13, 65536).await);
    client.until_end_of(13).await;
    assert_eq!(client.text(13), r#"unable to parse "65536" as a port"#);
    assert!(!client.open(13, &[]).await && !client.open(100, &[]).await);
}

#[tokio::test]
async fn only_streams_in_use_count_towards_the_limit() {
    let bed = Testbed::new().await;
    let mut client = Spdy::connect(&bed, "portforward", "portforward.k8s.io").await;
    let end = 2 * spdy::MAX_STREAMS as u32 + 1;
    for id in (1..end).step_by(4) {
        assert!(client.forward(id, ECHO_PORT).await);
    }
    assert!(!client.forward(end, ECHO_PORT).await);
    client.write(3, "", true).await;
    client.until_end_of(1).await;
    assert!(client.forward(end + 4, ECHO_PORT).await);
}

#[tokio::test]
async fn spdy_is_spoken_inside_a_websocket() {
    let bed = Testbed::new().await;
    let mut socket = bed.websocket(&format!("{POD}/portforward"), "SPDY/3.1+portforward.k8s.io").await;
    let ping = Encoder::default().encode(&Frame::Ping(1)).unwrap();
    for part in ping.chunks(5) {
        socket.send(Message::Binary(Bytes::copy_from_slice(part))).await.unwrap();
    }
    assert_eq!(socket.next().await.unwrap().unwrap(), Message::Binary(ping));
}

#[tokio::test]
async fn a_plain_websocket_forwards_the_listed_ports_and_closes_after_the_last() {
    let bed = Testbed::new().await;
    let heard = messages(bed.websocket(&format!("{POD}/portforward?ports={CURT_PORT},81"), V4).await).await;
    assert_eq!(heard[..5], ["\0\x0d\0", "\x01\x0d\0", "\x02Q\0", "\x03Q\0", "\0noon"]);
    assert!(heard[5].starts_with("\x03error forwarding port 81"));
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_the_upgrade() {
    let bed = Testbed::new().await;
    for (path, request, code, complaint) in [
        ("web/exec?command=cat&stdout=1", Builder::new(), "400", "Upgrade request required"),
        ("none/exec", Builder::new(), "404", "not found"),
        ("web/exec?command=cat&stderr=1&tty=1", to_spdy(V4), "400", "at least 1 of stdin, stdout, stderr"),
        ("web/exec?stdout=1", to_spdy(V4), "400", "at least one command"),
        ("web/attach?stdout=1&container=db", to_spdy(V4), "400", "container db is not valid for pod web"),
        ("web/attach?stdout=1", to_spdy(""), "400", "X-Stream-Protocol-Version is required"),
        ("web/attach?stdout=1", to_spdy(V5), "403", "unable to negotiate protocol"),
        ("web/attach?stdout=1", to_websocket("chat"), "403", "unable to negotiate protocol"),
        ("web/attach?stdout=1", to_spdy(V4).header("impersonate-user", "eve"), "403", "cannot create resource"),
        ("ghost/attach?stdout=1", to_websocket(V5), "400", "is simulated"),
        ("ghost/portforward", to_spdy("portforward.k8s.io"), "400", "is simulated"),
        ("web/portforward", to_websocket(V4), "400", "is required"),
        ("web/portforward?ports=0", to_websocket(V4), "400", "as a port"),
    ] {
        let answer = bed.answer(&format!("/api/v1/namespaces/default/pods/{path}"), request).await;
        assert!(answer.starts_with(code) && answer.contains(complaint), "{path}: {answer}");
    }
}

#[tokio::test]
async fn a_policy_on_connect_sees_the_options_and_may_refuse() {
    let bed = Testbed::new().await;
    let head =
        "apiVersion: admissionregistration.k8s.io/v1\nmetadata: {name: no-shell}\nkind: ValidatingAdmissionPolicy";
    let policy = r#"
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec], resourceNames: [web]}]
  validations:
    - expression: object.command[0] != 'sh'
      messageExpression: "[request.operation, request.name, request.subResource, request.kind.kind].join(' ')"
"#;
    bed.rig.create(&format!("{head}{policy}")).await;
    bed.rig.create(&format!("{head}Binding\nspec: {{policyName: no-shell, validationActions: [Deny]}}")).await;
    let answer = bed.answer(&format!("{POD}/exec?command=sh&stdout=1"), to_spdy(V4)).await;
    assert!(answer.contains(r#"pods \"web\" is forbidden"#), "{answer}");
    assert!(answer.contains("denied request: CONNECT web exec PodExecOptions"), "{answer}");
    for allowed in ["exec?command=cat&stdout=1", "attach?stdout=1"] {
        assert_eq!(bed.send(&format!("{POD}/{allowed}"), to_spdy(V4), "").await.status(), 101);
    }
}

#[test]
fn log_options_are_read_or_refused_with_their_fields() {
    let read = |query| log_options("web", &Query::parse(query), Timestamp::from_second(100).unwrap());
    let options = read("sinceSeconds=40&tailLines=0&previous=true").unwrap();
    assert_eq!((options.since.unwrap().as_second(), options.tail_lines, options.previous), (60, Some(0), true));
    for (query, complaint) in [
        ("tailLines=-1", "tailLines: Invalid value: -1: must be greater than or equal to 0"),
        ("limitBytes=0", "limitBytes: Invalid value: 0: must be greater than 0"),
        ("sinceSeconds=-9223372036854775808", "must be greater than 0"),
        ("sinceSeconds=1&sinceTime=2020-01-01T00:00:00Z", "at most one of"),
        ("sinceTime=noon", "sinceTime: "),
    ] {
        assert!(read(query).unwrap_err().to_string().contains(complaint), "{query}");
    }
}
