//! The cluster's nameserver. It listens in the hub, and asks the host's resolvers from the host's namespace.

pub mod reply;
pub mod zone;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use coracle_model::World;
use parking_lot::RwLock;
use reply::Transport;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::DNS_ADDRESS;
use super::namespace::Namespace;
use super::services::Catalog;

const PORT: u16 = 53;
/// Of queries to the host's resolvers, and of clients' connections. Each takes a file descriptor.
const MOST_AT_ONCE: usize = 256;
const RESOLVER_PATIENCE: Duration = Duration::from_secs(2);
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_DATAGRAM: usize = 4096;

struct Server {
    catalog: Arc<RwLock<Catalog>>,
    world: World,
    forwards: Semaphore,
}

pub fn start(hub: &Namespace, catalog: &Arc<RwLock<Catalog>>, world: &World) -> io::Result<()> {
    let address = (DNS_ADDRESS, PORT);
    let (udp, tcp) = hub.enter(|| Ok((std::net::UdpSocket::bind(address)?, std::net::TcpListener::bind(address)?)))?;
    udp.set_nonblocking(true)?;
    tcp.set_nonblocking(true)?;
    let server = Server { catalog: catalog.clone(), world: world.clone(), forwards: Semaphore::new(MOST_AT_ONCE) };
    let server = Arc::new(server);
    world.spawn(server.clone().serve_datagrams(Arc::new(UdpSocket::from_std(udp)?)));
    world.spawn(server.serve_connections(TcpListener::from_std(tcp)?));
    Ok(())
}

/// Read each time, since they change with the host's network.
pub fn host_resolvers() -> Vec<IpAddr> {
    let (config, _) = resolv_conf::Config::parse_with_errors(&std::fs::read("/etc/resolv.conf").unwrap_or_default());
    config.nameservers.iter().map(IpAddr::from).collect()
}

impl Server {
    async fn serve_datagrams(self: Arc<Self>, socket: Arc<UdpSocket>) {
        let mut datagram = vec![0; LARGEST_DATAGRAM];
        loop {
            let Ok((length, client)) = socket.recv_from(&mut datagram).await else { continue };
            let (server, socket, query) = (self.clone(), socket.clone(), datagram[..length].to_vec());
            self.world.spawn(async move {
                if let Some(reply) = server.answer(&query, Transport::Udp).await {
                    // A client that has gone needs no answer.
                    socket.send_to(&reply, client).await.ok();
                }
            });
        }
    }

    async fn serve_connections(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MOST_AT_ONCE));
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((client, _)) = listener.accept().await else {
                // Out of file descriptors, for now.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let server = self.clone();
            self.world.spawn(async move {
                server.converse(client).await;
                drop(place);
            });
        }
    }

    async fn converse(&self, mut client: TcpStream) -> Option<()> {
        loop {
            let query = timeout(CLIENT_PATIENCE, read_message(&mut client)).await.ok()?.ok()?;
            let reply = self.answer(&query, Transport::Tcp).await?;
            timeout(CLIENT_PATIENCE, write_message(&mut client, &reply)).await.ok()?.ok()?;
        }
    }

    async fn answer(&self, query: &[u8], transport: Transport) -> Option<Vec<u8>> {
        let look_up = |name: &str| zone::look_up(&self.catalog.read(), name);
        reply::to(query, transport, look_up, |query| self.forward(query, transport)).await
    }

    async fn forward(&self, query: Vec<u8>, transport: Transport) -> Option<Vec<u8>> {
        let _place = self.forwards.try_acquire().ok()?;
        for resolver in host_resolvers() {
            if let Ok(Ok(reply)) = timeout(RESOLVER_PATIENCE, ask((resolver, PORT).into(), &query, transport)).await {
                return Some(reply);
            }
        }
        None
    }
}

async fn ask(resolver: SocketAddr, query: &[u8], transport: Transport) -> io::Result<Vec<u8>> {
    if transport == Transport::Tcp {
        let mut stream = TcpStream::connect(resolver).await?;
        write_message(&mut stream, query).await?;
        return read_message(&mut stream).await;
    }
    let any: IpAddr = if resolver.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(resolver).await?;
    socket.send(query).await?;
    let mut reply = Vec::with_capacity(u16::MAX.into());
    socket.recv_buf(&mut reply).await?;
    Ok(reply)
}

async fn read_message(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

async fn write_message(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat()).await
}
