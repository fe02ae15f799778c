//! A real etcd on loopback, and a relay to it that loses what it is told to.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use coracle_model::World;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::etcd::members::PAUSE;
use crate::{EtcdError, EtcdSettings, Store};

pub fn settings(port: u16, prefix: &str) -> EtcdSettings {
    EtcdSettings { servers: vec![format!("http://127.0.0.1:{port}")], prefix: prefix.into(), ..Default::default() }
}

pub async fn open(world: &World, port: u16, prefix: &str) -> Result<Store, EtcdError> {
    Store::on_etcd(world, &settings(port, prefix)).await
}

pub struct Member {
    pub port: u16,
    process: Child,
    _folder: TempDir,
}

impl Member {
    /// It takes the etcd that `cargo xtask interop` installs.
    pub async fn start() -> Self {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let cache = || variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
        let program = variable("CORACLE_UPSTREAM").unwrap_or_else(|| cache().join("coracle/upstream")).join("bin/etcd");
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        // etcd picks the port, so that no other test can take it first.
        let flags = "--listen-client-urls http://127.0.0.1:0 --advertise-client-urls http://127.0.0.1:0
            --listen-peer-urls http://127.0.0.1:0 --heartbeat-interval 10 --election-timeout 100 --logger zap";
        let mut command = Command::new(&program);
        command.args(flags.split_whitespace()).current_dir(folder.path()).stdin(Stdio::null());
        let process = command.stderr(std::fs::File::create(&log).unwrap()).spawn();
        let process =
            process.unwrap_or_else(|error| panic!("{program:?}: {error}: run `cargo xtask interop etcd` first"));
        let mut member = Self { port: 0, process, _folder: folder };
        while member.port == 0 {
            sleep(PAUSE / 5).await;
            let log = std::fs::read_to_string(&log).unwrap();
            assert!(member.process.try_wait().unwrap().is_none(), "{log}");
            let address = log.split_once("serving client traffic").and_then(|(_, rest)| rest.split_once("127.0.0.1:"));
            member.port = address.and_then(|(_, rest)| rest.split_once('"')?.0.parse().ok()).unwrap_or(0);
        }
        member
    }

    pub async fn open(&self, world: &World) -> Store {
        open(world, self.port, "/test").await.unwrap()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Loss {
    #[default]
    Nothing,
    Requests,
    Answers,
}

#[derive(Default)]
struct Traffic {
    destination: u16,
    loss: Loss,
    /// What clients have sent during a loss.
    sent: Vec<u8>,
    /// Connections to etcd that were cut, and the requests that they never carried.
    late: Vec<(TcpStream, Vec<u8>)>,
    cut: CancellationToken,
}

pub struct Relay {
    pub port: u16,
    traffic: Arc<Mutex<Traffic>>,
}

impl Relay {
    pub async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), traffic: Arc::default() };
        relay.lead_to(port);
        let traffic = relay.traffic.clone();
        tokio::spawn(async move {
            loop {
                let client = listener.accept().await.unwrap().0;
                let port = traffic.lock().destination;
                tokio::spawn(carry(client, TcpStream::connect(("127.0.0.1", port)).await.unwrap(), traffic.clone()));
            }
        });
        relay
    }

    pub fn lead_to(&self, port: u16) {
        self.traffic.lock().destination = port;
        self.lose(Loss::Nothing);
    }

    /// The end of a loss cuts the connections that suffered it.
    pub fn lose(&self, loss: Loss) {
        let mut traffic = self.traffic.lock();
        traffic.loss = loss;
        if loss == Loss::Nothing {
            std::mem::take(&mut traffic.cut).cancel();
        }
    }

    /// Waits until a client has sent `text` during a loss.
    pub async fn holds(&self, text: &str) {
        while !String::from_utf8_lossy(&self.traffic.lock().sent).contains(text) {
            sleep(PAUSE / 5).await;
        }
    }

    /// Passes on the lost requests, and waits for etcd to answer with a header of its own.
    pub async fn deliver_late(&self) {
        let (mut etcd, requests) = self.traffic.lock().late.remove(0);
        etcd.write_all(&requests).await.unwrap();
        const HEADERS: u8 = 1;
        let mut frame = [0; 9];
        while frame[3] != HEADERS {
            etcd.read_exact(&mut frame).await.unwrap();
            let length = u32::from_be_bytes([0, frame[0], frame[1], frame[2]]);
            etcd.read_exact(&mut vec![0; length as usize]).await.unwrap();
        }
    }
}

async fn carry(mut client: TcpStream, mut etcd: TcpStream, traffic: Arc<Mutex<Traffic>>) -> std::io::Result<()> {
    let (cut, mut held) = (traffic.lock().cut.clone(), Vec::new());
    loop {
        let (mut request, mut answer) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
        let count = tokio::select! {
            biased;
            () = cut.cancelled() => 0,
            count = client.read_buf(&mut request) => count.unwrap_or(0),
            count = etcd.read_buf(&mut answer) => count?,
        };
        if count == 0 {
            traffic.lock().late.extend((!held.is_empty()).then_some((etcd, held)));
            return Ok(());
        }
        let loss = traffic.lock().loss;
        traffic.lock().sent.extend(request.iter().filter(|_| loss != Loss::Nothing));
        match loss {
            Loss::Nothing => {}
            Loss::Requests => held.append(&mut request),
            Loss::Answers => answer.clear(),
        }
        etcd.write_all(&request).await?;
        client.write_all(&answer).await?;
    }
}
