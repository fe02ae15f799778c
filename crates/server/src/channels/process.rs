//! `exec` and `attach`: joins a client's streams to a process, and tells it how the process ended.

use std::time::Duration;

use coracle_api::nodes::{Channel, Entry, Pending, Session, TerminalSize};
use coracle_api::{Api, ApiError, Result};
use coracle_model::json::Json;
use coracle_model::{Key, World};
use futures_util::future::{self, OptionFuture};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::query::Query;
use crate::reply::Response;
use crate::spdy::{self, Opened};
use crate::streams::upgrade::Upgrade;
use crate::streams::websocket::{self, V1, V1_BASE64, V4, V4_BASE64, V5};
use crate::streams::{Input, Stream};

const V2: &str = "v2.channel.k8s.io";
const V3: &str = "v3.channel.k8s.io";
/// As SPDY names them, in the order in which WebSocket numbers them.
const STREAMS: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];
const OPENING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_SIZE_BYTES: usize = 1024;

type Streams = [Option<Stream>; STREAMS.len()];

pub fn entry(channel: Channel, query: &Query) -> Entry {
    let [stdin, stdout, stderr, tty] = ["stdin", "stdout", "stderr", "tty"].map(|name| query.flag(name) == Some(true));
    let command = (channel == Channel::Exec).then(|| query.all("command").map(String::from).collect());
    Entry { container: query.text("container").into(), command, stdin, stdout, stderr, tty }
}

/// As admission is shown them.
pub fn options(entry: &Entry) -> Value {
    let mut options = json!({});
    for (name, is_set) in
        [("stdin", entry.stdin), ("stdout", entry.stdout), ("stderr", entry.stderr), ("tty", entry.tty)]
    {
        options.set(name, is_set.then_some(true));
    }
    options.set("container", Some(entry.container.as_str()).filter(|name| !name.is_empty()));
    options.set("command", entry.command.clone());
    options
}

pub fn serve(api: &Api, pod: &Key, mut entry: Entry, upgrade: Upgrade) -> Result<Response> {
    entry.stderr &= !entry.tty;
    if !(entry.stdin || entry.stdout || entry.stderr) {
        return Err(ApiError::bad_request("you must specify at least 1 of stdin, stdout, stderr"));
    }
    if entry.command.as_ref().is_some_and(Vec::is_empty) {
        return Err(ApiError::bad_request("you must specify at least one command for the container"));
    }
    let is_websocket = upgrade.is_websocket;
    let protocol =
        upgrade.choose(if is_websocket { &[V5, V4, V4_BASE64, V1, V1_BASE64] } else { &[V4, V3, V2, V1] })?;
    let has_resize = entry.tty && (is_websocket || [V4, V3].contains(&protocol));
    let call = Call {
        wanted: [entry.stdin, entry.stdout, entry.stderr, true, has_resize],
        has_status: [V5, V4, V4_BASE64].contains(&protocol),
        command: entry.command.clone(),
        session: api.enter(pod, entry)?,
    };
    upgrade.accept(api.world(), protocol, move |world, socket| {
        Box::pin(async move {
            if is_websocket {
                let count = STREAMS.len() as u8;
                websocket::serve(world, socket, protocol, count, |streams| Box::pin(call.over_websocket(streams)))
                    .await;
            } else {
                spdy::serve(world.clone(), spdy::bare(socket), |opened| Box::pin(call.over_spdy(world, opened))).await;
            }
        })
    })
}

struct Call {
    wanted: [bool; STREAMS.len()],
    /// Before version 4 the error stream has a failure's message, and nothing else.
    has_status: bool,
    command: Option<Vec<String>>,
    session: Pending<Session>,
}

impl Call {
    async fn over_websocket(self, streams: Vec<Stream>) {
        let mut streams = streams.into_iter();
        let streams = self.wanted.map(|is_wanted| streams.next().filter(|_| is_wanted));
        // Clients take an empty message on the first output for the start of the session.
        if let Some(first) = streams.iter().skip(1).flatten().next() {
            first.output.send("").await;
        }
        self.converse(streams).await;
    }

    async fn over_spdy(self, world: World, mut arrivals: mpsc::Receiver<Opened>) {
        let (mut streams, deadline) =
            (Streams::default(), coracle_model::time::after(world.real_now(), OPENING_TIMEOUT));
        while self.wanted.iter().zip(&streams).any(|(&is_wanted, stream)| is_wanted && stream.is_none()) {
            let opened = tokio::select! {
                biased;
                opened = arrivals.recv() => opened,
                () = world.real_sleep_until(deadline) => None,
            };
            let Some(opened) = opened else { return };
            match STREAMS.iter().position(|name| *name == opened.header("streamtype")) {
                Some(place) if self.wanted[place] => streams[place] = Some(opened.stream),
                _ => opened.stream.output.end().await,
            }
        }
        drop(arrivals);
        self.converse(streams).await;
    }

    async fn converse(self, [stdin, stdout, stderr, error, resize]: Streams) {
        let [stdin, resize] = [stdin, resize].map(|stream| stream.map(|it| it.input));
        let [stdout, stderr, error] = [stdout, stderr, error].map(|stream| stream.map(|it| it.output));
        let outcome = async {
            let session = self.session.await?;
            let feeding = future::join3(
                OptionFuture::from(stdin.zip(session.stdin).map(|(input, writer)| input.copy_to(writer))),
                OptionFuture::from(resize.map(|input| follow_size(input, &session.resize))),
                future::pending::<()>(),
            );
            let [stdout, stderr] = [(&stdout, session.stdout), (&stderr, session.stderr)].map(|(output, reader)| {
                OptionFuture::from(output.as_ref().zip(reader).map(|(to, from)| to.copy_from(from)))
            });
            tokio::select! {
                biased;
                _ = feeding => future::pending().await,
                (_, _, exit_code) = future::join3(stdout, stderr, session.exit_code) => exit_code,
            }
        };
        let status = status(self.command.as_deref(), outcome.await);
        let report = if self.has_status { status.to_string() } else { status["message"].text().to_owned() };
        for output in [stdout, stderr].iter().flatten() {
            output.end().await;
        }
        if let Some(error) = error {
            if !report.is_empty() {
                error.send(report).await;
            }
            error.end().await;
        }
    }
}

/// How the attached process ends is no business of the one who attached.
fn status(command: Option<&[String]>, outcome: Result<i32>) -> Value {
    match (command, outcome) {
        (None, Ok(_)) | (_, Ok(0)) => json!({"metadata": {}, "status": "Success"}),
        (Some(command), Ok(code)) => json!({
            "metadata": {}, "status": "Failure", "reason": "NonZeroExitCode",
            "message": format!(
                "command terminated with non-zero exit code: error executing command [{}], exit code {code}",
                command.join(" ")
            ),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
        (command, Err(error)) => {
            let step = if command.is_some() { "executing command in" } else { "attaching to" };
            let cause = error.message.trim_start_matches("Internal error occurred: ");
            ApiError::internal(format_args!("error {step} container: {cause}")).to_status()
        }
    }
}

/// The sizes are JSON objects, one after another. Anything else ends the following.
async fn follow_size(mut input: Input, resize: &mpsc::UnboundedSender<TerminalSize>) {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Size {
        #[serde(alias = "Width")]
        width: u16,
        #[serde(alias = "Height")]
        height: u16,
    }

    let mut unread = Vec::new();
    while unread.len() <= MAX_SIZE_BYTES
        && let Some(chunk) = input.next().await
    {
        unread.extend_from_slice(&chunk);
        let mut sizes = serde_json::Deserializer::from_slice(&unread).into_iter();
        for Size { width, height } in sizes.by_ref().map_while(Result::ok) {
            let _ = resize.send(TerminalSize { width, height });
        }
        let read = sizes.byte_offset();
        unread.drain(..read);
    }
}
