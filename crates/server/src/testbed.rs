//! For tests: a server on loopback whose node runs make-believe processes, and clients that upgrade.

use std::sync::Arc;

use bytes::Bytes;
use coracle_api::nodes::{Entry, Log, LogOptions, Nodes, Pending, Ports, Reader, Sample, Session, Usage, Writer};
use coracle_api::outbound::Destination;
use coracle_api::{ApiError, Result};
use coracle_model::json::Json;
use coracle_model::{Object, Text, World};
use coracle_reconcile::rig::Rig;
use futures_util::FutureExt;
use http::request::Builder;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, duplex};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::streams::upgrade::Socket;
use crate::{Outbound, Pki, Server};

pub const POD: &str = "/api/v1/namespaces/default/pods/web";
/// What it is sent comes back.
pub const ECHO_PORT: u16 = 7;
/// Says a word and closes.
pub const CURT_PORT: u16 = 13;
/// Leads to [`Testbed::listener`].
pub const OPEN_PORT: u16 = 8080;
const PIPE_BYTES: usize = 64 << 10;

pub struct Testbed {
    pub rig: Rig,
    pub pki: Pki,
    pub listener: TcpListener,
    pub node: Arc<Node>,
    pub destination: Destination,
    client: Outbound,
}

impl Testbed {
    /// The pod `web` runs, and the pod `ghost` is refused as a simulated one is.
    pub async fn new() -> Self {
        let (rig, pki) = (Rig::new(1).await, Pki::generate().unwrap());
        rig.create("{apiVersion: v1, kind: Node, metadata: {name: n1}}").await;
        for (name, ip) in [("web", "10.0.0.1"), ("ghost", "10.0.0.2")] {
            let spec = format!(
                "{{nodeName: n1, containers: [{{name: app, image: app, ports: [{{containerPort: {OPEN_PORT}}}]}}]}}"
            );
            let pod = rig
                .create(&format!(
                    "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, namespace: default}}, spec: {spec}}}"
                ))
                .await;
            let run = |pod: &mut serde_json::Value| {
                [("podIP", ip), ("phase", "Running")]
                    .into_iter()
                    .for_each(|(name, value)| pod.at("status").set(name, value))
            };
            rig.client.edit_status(&pod, run).await.unwrap();
        }
        let (own, listener) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let node = Arc::new(Node {
            world: rig.world.clone(),
            port: listener.local_addr().unwrap().port(),
            hung_up: Arc::default(),
        });
        let api = rig.client.api();
        api.attach_nodes(Arc::downgrade(&node) as _);
        let address = own.local_addr().unwrap().to_string();
        Server::new(api.clone(), &pki).listen(own, &pki).unwrap();
        let destination = Destination { address, server_name: "localhost".into(), authorities: None };
        Self { client: Outbound::showing(pki.admin.clone()), rig, pki, listener, node, destination }
    }

    pub async fn send(&self, path: &str, request: Builder, body: impl Into<Bytes>) -> http::Response<Incoming> {
        self.client.send(&self.destination, path, request, body.into()).await.unwrap()
    }

    /// The code and the body.
    pub async fn answer(&self, path: &str, request: Builder) -> String {
        let (head, body) = self.send(path, request, "").await.into_parts();
        format!("{} {}", head.status.as_u16(), String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()))
    }

    pub async fn upgrade(&self, path: &str, request: Builder) -> Socket {
        let response = self.send(path, request, "").await;
        assert_eq!(response.status(), 101, "{:?}", response.into_body().collect().await.unwrap().to_bytes());
        TokioIo::new(hyper::upgrade::on(response).await.unwrap())
    }

    pub async fn websocket(&self, path: &str, protocol: &str) -> WebSocketStream<Socket> {
        WebSocketStream::from_raw_socket(self.upgrade(path, to_websocket(protocol)).await, Role::Client, None).await
    }
}

pub fn to_websocket(protocol: &str) -> Builder {
    let request = Builder::new().header("connection", "keep-alive, Upgrade").header("upgrade", "websocket");
    let request = request.header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==").header("sec-websocket-version", "13");
    request.header("sec-websocket-protocol", protocol)
}

pub fn to_spdy(protocol: &str) -> Builder {
    let request = Builder::new().method("POST").header("connection", "Upgrade").header("upgrade", "SPDY/3.1");
    request.header("x-stream-protocol-version", protocol)
}

#[derive(Clone)]
pub struct Node {
    world: World,
    port: u16,
    /// Told when the session of the command `wait` is dropped.
    pub hung_up: Arc<Notify>,
}

fn refuse_ghost(pod: &Object) -> Result<()> {
    if pod.name() == "ghost" { Err(ApiError::bad_request("pod ghost is simulated")) } else { Ok(()) }
}

impl Nodes for Node {
    fn serves(&self, _: &str) -> bool {
        true
    }

    /// The commands are `cat`, `exit CODE`, `size` and `wait`. What is attached to is `cat`.
    fn enter(&self, pod: &Object, entry: &Entry) -> Result<Pending<Session>> {
        refuse_ghost(pod)?;
        let (entry, Self { world, hung_up, .. }) = (entry.clone(), self.clone());
        let command = entry.command.unwrap_or_else(|| vec!["cat".into()]);
        let [(stdin, mut input), (stdout, mut output), (stderr, mut errors)] = [(); 3].map(|()| duplex(PIPE_BYTES));
        let ((resize, mut sizes), (exit, exit_code)) = (mpsc::unbounded_channel(), oneshot::channel());
        let session = Session {
            stdin: entry.stdin.then(|| Box::pin(stdin) as Writer),
            stdout: entry.stdout.then(|| Box::pin(stdout) as Reader),
            stderr: entry.stderr.then(|| Box::pin(stderr) as Reader),
            resize,
            exit_code: exit_code.map(|code| Ok(code.unwrap_or_default())).boxed(),
        };
        Ok(Box::pin(async move {
            match command[0].as_str() {
                "cat" => world.spawn(async move { drop((tokio::io::copy(&mut input, &mut output).await, exit)) }),
                "exit" => world.spawn(async move {
                    exit.send(command[1].parse().unwrap()).unwrap();
                    coracle_model::world::yield_now().await;
                    let _ = (output.write_all(b"out").await, errors.write_all(b"err").await);
                }),
                "size" => world.spawn(async move {
                    let size = sizes.recv().await.unwrap();
                    output.write_all(format!("{}x{}", size.width, size.height).as_bytes()).await.unwrap();
                }),
                "wait" => world.spawn(async move {
                    while sizes.recv().await.is_some() {}
                    hung_up.notify_one();
                    drop((exit, input));
                }),
                other => return Err(ApiError::internal(format_args!("{other} is not in $PATH"))),
            };
            Ok(session)
        }))
    }

    fn ports(&self, pod: &Object) -> Result<Arc<dyn Ports>> {
        refuse_ghost(pod).map(|()| Arc::new(self.clone()) as _)
    }

    fn logs(&self, _: &Object, _: &str, _: &LogOptions) -> Result<Log> {
        Err(ApiError::bad_request("this node keeps no logs"))
    }

    fn pod_usage(&self, _: &Object) -> Option<Sample<Vec<(Text, Usage)>>> {
        None
    }

    fn node_usage(&self, _: &str) -> Sample<Usage> {
        Sample { at: self.world.now(), window: Default::default(), usage: Usage::default() }
    }
}

impl Ports for Node {
    fn dial_inside(&self, port: u16) -> Pending<(Reader, Writer)> {
        self.dial_address(port)
    }

    fn dial_address(&self, port: u16) -> Pending<(Reader, Writer)> {
        let open = self.port;
        Box::pin(async move {
            let (reader, mut writer) = duplex(PIPE_BYTES);
            Ok(match port {
                ECHO_PORT => (Box::pin(reader) as Reader, Box::pin(writer) as Writer),
                CURT_PORT => {
                    writer.write_all(b"noon").await.unwrap();
                    (Box::pin(reader) as _, Box::pin(tokio::io::sink()) as _)
                }
                OPEN_PORT => {
                    let (reader, writer) = TcpStream::connect(("127.0.0.1", open)).await.unwrap().into_split();
                    (Box::pin(reader) as _, Box::pin(writer) as _)
                }
                _ => return Err(ApiError::bad_request("connection refused")),
            })
        })
    }
}
