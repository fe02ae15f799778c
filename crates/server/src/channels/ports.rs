//! `portforward`: each connection to a pod's port is a pair of streams, one for its data and one for an error.

use std::num::NonZeroU16;
use std::sync::Arc;

use coracle_api::nodes::Ports;
use coracle_api::{Api, ApiError, Result};
use coracle_model::Object;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, future};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;
use tokio::sync::oneshot::error::TryRecvError;

use crate::query::Query;
use crate::reply::Response;
use crate::spdy::{self, Opened};
use crate::streams::Stream;
use crate::streams::upgrade::Upgrade;
use crate::streams::websocket::{self, V4, V4_BASE64};

const OVER_SPDY: &str = "portforward.k8s.io";
const TUNNELLED: &str = "SPDY/3.1+portforward.k8s.io";
const MAX_LISTED: usize = websocket::MAX_STREAMS as usize / 2;

/// The ports that a plain WebSocket names beforehand.
pub fn listed(query: &Query) -> Result<Vec<u16>> {
    query.all("ports").filter(|list| !list.is_empty()).flat_map(|list| list.split(',')).map(number).collect()
}

fn number(text: &str) -> Result<u16> {
    let refusal = |_| ApiError::bad_request(format_args!("unable to parse {text:?} as a port"));
    text.parse().map(NonZeroU16::get).map_err(refusal)
}

pub fn serve(api: &Api, pod: &Object, listed: Vec<u16>, upgrade: Upgrade) -> Result<Response> {
    let forwarder = Forwarder { ports: api.ports(&pod.key)?, pod: format!("{}, uid {}", pod.name(), pod.meta.uid) };
    let protocol = upgrade.choose(if upgrade.is_websocket { &[TUNNELLED, V4, V4_BASE64] } else { &[OVER_SPDY] })?;
    if [OVER_SPDY, TUNNELLED].contains(&protocol) {
        return upgrade.accept(api.world(), protocol, move |world, socket| {
            Box::pin(async move {
                let carrier = if protocol == TUNNELLED { websocket::tunnel(socket).await } else { spdy::bare(socket) };
                spdy::serve(world, carrier, |opened| Box::pin(forwarder.over_spdy(opened))).await;
            })
        });
    }
    if !(1..=MAX_LISTED).contains(&listed.len()) {
        let complaint = format_args!("query parameter \"ports\" is required, with at most {MAX_LISTED} ports");
        return Err(ApiError::bad_request(complaint));
    }
    upgrade.accept(api.world(), protocol, move |world, socket| {
        let count = 2 * listed.len() as u8;
        let work = |streams| forwarder.over_websocket(listed, streams).boxed();
        Box::pin(websocket::serve(world, socket, protocol, count, work))
    })
}

struct Forwarder {
    ports: Arc<dyn Ports>,
    /// For messages.
    pod: String,
}

impl Forwarder {
    /// One connection to each port. Both of its streams start with the port's number.
    async fn over_websocket(self, ports: Vec<u16>, streams: Vec<Stream>) {
        let (mut streams, mut relays) = (streams.into_iter(), Vec::new());
        for port in ports {
            let (Some(data), Some(Stream { output: error, .. })) = (streams.next(), streams.next()) else { break };
            for output in [&data.output, &error] {
                output.send(port.to_le_bytes().to_vec()).await;
            }
            let forwarder = &self;
            relays.push(async move {
                if let Err(failure) = forwarder.relay(port, data, false).await {
                    error.send(failure.message).await;
                }
            });
        }
        future::join_all(relays).await;
    }

    async fn over_spdy(self, mut arrivals: mpsc::Receiver<Opened>) {
        let (mut unpaired, mut relays) = (FxHashMap::<String, Opened>::default(), FuturesUnordered::new());
        loop {
            let opened = tokio::select! {
                biased;
                Some(()) = relays.next() => continue,
                opened = arrivals.recv() => opened,
            };
            let Some(opened) = opened else { break };
            let is_data = opened.header("streamtype") == "data";
            // A client that names no request opens the error stream just before the other.
            let request = match opened.header("requestid") {
                "" => opened.id.saturating_sub(if is_data { 2 } else { 0 }).to_string(),
                named => named.to_owned(),
            };
            unpaired.retain(|_, it| it.stream.reset.try_recv() == Err(TryRecvError::Empty));
            match unpaired.remove(&request) {
                Some(other) if is_data => relays.push(self.relay_pair(opened, other)),
                Some(other) => relays.push(self.relay_pair(other, opened)),
                None => drop(unpaired.insert(request, opened)),
            }
        }
        relays.count().await;
    }

    async fn relay_pair(&self, data: Opened, error: Opened) {
        let is_pair = data.header("streamtype") == "data" && error.header("streamtype") == "error";
        let unpaired = || ApiError::bad_request("a request needs one data stream and one error stream");
        let port = number(data.header("port")).and_then(|port| is_pair.then_some(port).ok_or_else(unpaired));
        // Its `reset` is kept, so that it counts towards the connection's limit.
        let Stream { output: error, input, reset: _in_use } = error.stream;
        drop(input);
        let outcome = match port {
            Ok(port) => self.relay(port, data.stream, true).await,
            Err(refusal) => {
                data.stream.output.end().await;
                Err(refusal)
            }
        };
        if let Err(failure) = outcome {
            error.send(failure.message).await;
        }
        error.end().await;
    }

    /// Only a failure to connect is an error, because kubectl answers one by dropping all its other connections.
    /// A client that cannot be told of the end of the pod's output is not waited for after it.
    async fn relay(&self, port: u16, Stream { input, output, reset }: Stream, hears_end: bool) -> Result<()> {
        let copying = async {
            let (reader, writer) = match self.ports.dial_inside(port).await {
                Ok(connection) => connection,
                Err(cause) => {
                    output.end().await;
                    return Err(ApiError::bad_request(format_args!(
                        "error forwarding port {port} to pod {}: {cause}",
                        self.pod
                    )));
                }
            };
            let download = async {
                output.copy_from(reader).await;
                output.end().await;
                if hears_end { Ok(()) } else { Err(()) }
            };
            let upload = async { input.copy_to(writer).await.or(Ok(())) };
            let _ = future::try_join(upload, download).await;
            Ok(())
        };
        tokio::select! {
            biased;
            outcome = copying => outcome,
            Ok(()) = reset => Ok(()),
        }
    }
}
