//! A real network, in a process that has network and mount namespaces of its own.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::{Object, Resource, yaml};
use coracle_reconcile::rig::Rig;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UdpSocket};
use tokio::time::timeout;

use crate::network::links::Links;
use crate::network::namespace::set_sysctl;
use crate::network::{Namespace, Network, sweep};

/// A slow machine can only make a test that expects silence pass, so that wait is short.
const SILENCE: Duration = Duration::from_millis(150);
const PATIENCE: Duration = Duration::from_secs(20);

/// Runs the calling test again under `unshare`, and there runs `test` with an empty folder and the host's namespace.
pub fn isolated(test: impl AsyncFnOnce(&Path, Namespace)) {
    const MARK: &str = "CORACLE_TEST_IS_ISOLATED";
    if std::env::var_os(MARK).is_none() {
        let user = (!rustix::process::geteuid().is_root()).then_some("--map-root-user");
        let mut command = Command::new("unshare");
        command.args(user).args(["--net", "--mount"]).arg(std::env::current_exe().unwrap()).env(MARK, "1");
        let output = command.args(["--exact", std::thread::current().name().unwrap()]).output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        return assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
    }
    assert!(Links::open().unwrap().routes().unwrap().is_empty(), "{MARK} is set, but this network is in use");
    Links::of_new_namespace().unwrap();
    set_sysctl("ipv4/ip_forward", "0").unwrap();
    let scratch = TempDir::with_prefix("with space").unwrap();
    let folder = scratch.path();
    rustix::mount::mount("tmpfs", folder, "tmpfs", rustix::mount::MountFlags::empty(), None).unwrap();
    std::fs::write(folder.join("resolv.conf"), "nameserver 127.0.0.1\n").unwrap();
    rustix::mount::mount_bind(folder.join("resolv.conf"), "/etc/resolv.conf").unwrap();
    std::fs::write(folder.join("namespace"), "").unwrap();
    rustix::mount::mount_bind("/proc/self/ns/net", folder.join("namespace")).unwrap();

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(test(folder, Namespace::adopt(folder).unwrap()));
    rustix::mount::unmount(folder, rustix::mount::UnmountFlags::DETACH).unwrap();
}

/// It has the nodes `1` and `2`.
pub struct Bench {
    pub rig: Rig,
    pub network: Network,
}

pub struct Pod {
    pub object: Arc<Object>,
    pub address: Ipv4Addr,
    pub namespace: Namespace,
}

impl Bench {
    pub async fn start(folder: &Path) -> Self {
        let rig = Rig::new(1).await;
        let network = Network::start(folder, &rig).unwrap();
        for number in [1, 2] {
            let (address, pods) = network.range().node(number).unwrap();
            network.add_node(&number.to_string(), address, pods).await.unwrap();
        }
        rig.world.settle().await;
        Self { rig, network }
    }

    pub fn node_address(&self, node: u8) -> Ipv4Addr {
        self.network.range().node(node).unwrap().0
    }

    /// It is labelled `app: NAME`, and serves on 8080. Its host port is 9000 + `number`.
    pub async fn pod(&self, name: &str, node: u8, number: usize) -> Pod {
        let container = format!("{{name: c, image: i, ports: [{{containerPort: 8080, hostPort: {}}}]}}", 9000 + number);
        let metadata = format!("{{name: {name}, labels: {{app: {name}}}}}");
        let manifest =
            format!("{{apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {{containers: [{container}]}}}}");
        let object = self.rig.client.create(yaml::parse(manifest.as_bytes()).unwrap()).await.unwrap();
        let address = self.network.range().node(node).unwrap().1.hosts().nth(number).unwrap();
        let namespace = self.network.add_pod(&node.to_string(), &object, address).await.unwrap();
        serve(&namespace, name);
        Pod { object, address, namespace }
    }

    /// At 10.96.0.N, with the port 80 and the node port 30000 + N for TCP and UDP. It is named `sN`.
    pub async fn service(&self, number: u8, spec: &str, pods: &[&Pod]) {
        let ports = |more: &str| format!("ports: [{{name: t, {more}}}, {{name: u, protocol: UDP, {more}}}]");
        let own_ports = ports(&format!("port: 80, nodePort: {}", 30000 + u32::from(number)));
        let spec = format!("{{type: LoadBalancer, clusterIP: 10.96.0.{number}, {own_ports}, {spec}}}");
        self.rig
            .create(&format!("{{apiVersion: v1, kind: Service, metadata: {{name: s{number}}}, spec: {spec}}}"))
            .await;
        let metadata = format!("{{name: s{number}, labels: {{kubernetes.io/service-name: s{number}}}}}");
        let head = "apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4";
        self.rig.create(&format!("{{{head}, metadata: {metadata}, {}}}", ports("port: 8080"))).await;
        self.set_endpoints(number, pods).await;
    }

    pub async fn set_endpoints(&self, number: u8, pods: &[&Pod]) {
        let endpoints: serde_json::Value =
            pods.iter().map(|pod| serde_json::json!({"addresses": [pod.address]})).collect();
        let slice = self.rig.object(Resource::ENDPOINT_SLICES, &format!("s{number}"));
        self.rig.client.edit(&slice, |it| it["endpoints"] = endpoints.clone()).await.unwrap();
        self.rig.world.settle().await;
    }

    pub async fn remove(&self, object: &Object) {
        self.rig.client.delete(object).await.unwrap();
        self.rig.world.settle().await;
    }

    pub async fn stop(self, folder: &Path) {
        self.rig.world.stop().await;
        sweep(folder).unwrap();
    }
}

/// Answers on 8080, over TCP and UDP, with its name and the client's address.
pub fn serve(namespace: &Namespace, name: &str) {
    let listener = namespace.enter(|| std::net::TcpListener::bind("0.0.0.0:8080")).unwrap();
    listener.set_nonblocking(true).unwrap();
    let (socket, name) = (datagrams(namespace, 8080), name.to_owned());
    let greeting = move |client: SocketAddr| format!("{name} sees {}", client.ip());
    tokio::spawn(async move {
        let (listener, mut datagram) = (TcpListener::from_std(listener).unwrap(), [0; 16]);
        loop {
            tokio::select! {
                Ok((mut stream, client)) = listener.accept() => drop(stream.write_all(greeting(client).as_bytes()).await),
                Ok((_, client)) = socket.recv_from(&mut datagram) => drop(socket.send_to(greeting(client).as_bytes(), client).await),
            }
        }
    });
}

pub fn datagrams(namespace: &Namespace, port: u16) -> UdpSocket {
    let socket = namespace.enter(|| std::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))).unwrap();
    socket.set_nonblocking(true).unwrap();
    UdpSocket::from_std(socket).unwrap()
}

/// The answer, or the kind of error.
pub async fn call(from: &Namespace, to: impl Into<Ipv4Addr>, port: u16) -> String {
    let (to, mut answer) = ((to.into(), port).into(), String::new());
    let outcome = timeout(PATIENCE, async { from.connect(to).await?.read_to_string(&mut answer).await }).await.unwrap();
    outcome.map_or_else(|error| error.kind().to_string(), |_| answer)
}

pub async fn is_silent(from: &Namespace, to: impl Into<Ipv4Addr>, port: u16) -> bool {
    timeout(SILENCE, from.connect((to.into(), port).into())).await.is_err()
}

/// Over a connected socket.
pub async fn exchange(socket: &UdpSocket, message: &[u8]) -> Result<Vec<u8>, ErrorKind> {
    let mut answer = vec![0; 512];
    socket.send(message).await.unwrap();
    let length = timeout(PATIENCE, socket.recv(&mut answer)).await.unwrap().map_err(|error| error.kind())?;
    Ok(answer[..length].into())
}
