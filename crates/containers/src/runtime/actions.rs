//! What a probe or a hook does: it runs a command in the container, or calls it from its node.

mod grpc;
mod http;
mod tls;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::pod::Ground;
use super::spec::{Action, ContainerSpec, Endpoint, Probe};
use crate::engine::{self, Container};
use crate::environment::expand_probe_command;

const PROBE_AGENT: &str = "kube-probe/1.34";
const HOOK_AGENT: &str = "kube-lifecycle/1.34";

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// It has passed, but not as it was meant to.
    Doubtful(String),
    Failed(String),
    /// It could not be tried.
    Errored(String),
}

impl Outcome {
    pub fn has_passed(&self) -> Option<bool> {
        match self {
            Self::Passed | Self::Doubtful(_) => Some(true),
            Self::Failed(_) => Some(false),
            Self::Errored(_) => None,
        }
    }
}

pub struct Subject<'a> {
    pub ground: &'a Ground,
    pub spec: &'a ContainerSpec,
    pub container: &'a Container,
}

/// Where connections come from.
trait Dialer: Sync {
    fn connect(&self, to: SocketAddr) -> impl Future<Output = io::Result<TcpStream>> + Send;

    /// It fails in Go's words, which people search for.
    fn dial(&self, to: &Place) -> impl Future<Output = Result<TcpStream, String>> + Send {
        async move {
            let found = tokio::net::lookup_host((to.host.as_str(), to.port)).await;
            let found = Vec::from_iter(found.into_iter().flatten());
            let address = found.iter().find(|address| address.is_ipv4()).or(found.first());
            let address = *address.ok_or_else(|| format!("dial tcp: lookup {}: no such host", to.host))?;
            self.connect(address).await.map_err(|error| match error.kind() {
                ErrorKind::HostUnreachable => format!("dial tcp {address}: connect: no route to host"),
                kind => format!("dial tcp {address}: connect: {kind}"),
            })
        }
    }
}

impl Dialer for Subject<'_> {
    async fn connect(&self, to: SocketAddr) -> io::Result<TcpStream> {
        self.ground.site.namespace.connect(to).await
    }
}

#[derive(Clone)]
struct Place {
    host: String,
    port: u16,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl Subject<'_> {
    fn place(&self, Endpoint { host, port }: &Endpoint) -> Result<Place, String> {
        let host = if host.is_empty() { self.ground.address.to_string() } else { host.to_string() };
        Ok(Place { host, port: self.spec.port(port.as_ref())? })
    }

    async fn exec(&self, command: Vec<String>, limit: Option<Duration>) -> Outcome {
        match self.container.run(command.clone(), limit).await {
            Ok(output) if output.code == 0 => Outcome::Passed,
            Ok(output) => Outcome::Failed(String::from_utf8_lossy(&output.text).into_owned()),
            Err(engine::Error::TimedOut) => {
                let (command, seconds) = (command.join(" "), limit.unwrap_or_default().as_secs());
                Outcome::Failed(format!("command timed out: {command:?} timed out after {seconds}s"))
            }
            Err(error) => Outcome::Errored(error.to_string()),
        }
    }
}

pub async fn probe(subject: &Subject<'_>, probe: &Probe) -> Outcome {
    let limit = probe.timeout();
    let outcome = async {
        Ok(match &probe.action {
            Action { exec: Some(exec), .. } => {
                let command = expand_probe_command(&subject.ground.pod(), &subject.spec.name, &exec.command);
                subject.exec(command, Some(limit)).await
            }
            Action { http_get: Some(get), .. } => http::probe(subject, subject.place(&get.endpoint)?, get, limit).await,
            Action { tcp_socket: Some(endpoint), .. } => knock(subject, &subject.place(endpoint)?, limit).await,
            Action { grpc: Some(call), .. } => {
                let place = Place { host: subject.ground.address.to_string(), port: call.port };
                grpc::probe(subject, &place, &call.service, limit).await
            }
            _ => return Err("missing probe handler".to_owned()),
        })
    };
    outcome.await.unwrap_or_else(Outcome::Errored)
}

async fn knock(dialer: &impl Dialer, place: &Place, limit: Duration) -> Outcome {
    let connection = timeout(limit, dialer.dial(place)).await;
    let connection = connection.unwrap_or_else(|_| Err(format!("dial tcp {place}: i/o timeout")));
    connection.map_or_else(Outcome::Failed, |_| Outcome::Passed)
}

/// It has no time limit of its own.
pub async fn hook(subject: &Subject<'_>, action: &Action) -> Outcome {
    match action {
        Action { exec: Some(exec), .. } => subject.exec(exec.command.clone(), None).await,
        Action { http_get: Some(get), .. } => match subject.place(&get.endpoint) {
            Ok(place) => http::hook(subject, place, get).await,
            Err(cause) => Outcome::Errored(cause),
        },
        Action { sleep: Some(sleep), .. } => {
            subject.ground.site.parts.world.sleep(Duration::from_secs(sleep.seconds)).await;
            Outcome::Passed
        }
        _ => Outcome::Errored("a hook is exec, httpGet or sleep".into()),
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    pub const PATIENCE: Duration = Duration::from_secs(60);

    pub struct Direct;

    impl Dialer for Direct {
        async fn connect(&self, to: SocketAddr) -> io::Result<TcpStream> {
            TcpStream::connect(to).await
        }
    }

    pub(super) async fn listener() -> (TcpListener, Place) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        (listener, Place { host: "127.0.0.1".into(), port })
    }

    #[tokio::test]
    async fn a_port_passes_only_if_something_listens() {
        let (_listener, open) = listener().await;
        assert_eq!(knock(&Direct, &open, PATIENCE).await, Outcome::Passed);
        let bound = tokio::net::TcpSocket::new_v4().unwrap();
        bound.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let closed = Place { port: bound.local_addr().unwrap().port(), ..open };
        let refusal = format!("dial tcp {closed}: connect: connection refused");
        assert_eq!(knock(&Direct, &closed, PATIENCE).await, Outcome::Failed(refusal));
    }
}
