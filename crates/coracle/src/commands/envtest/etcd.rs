//! What stands where envtest expects etcd. It is healthy, and tells the API server where to keep its objects.

use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use coracle_cluster::envtest::Keeping;
use futures_util::{StreamExt, stream::FuturesUnordered};
use http::{Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;

use super::flags::{Flags, invalid};

/// envtest passes `--unsafe-no-fsync` if a line starts with it.
pub const HELP: &str = "coracle, in the place of etcd for envtest. It does not speak etcd's protocol.

  --listen-client-urls URL    Where to answer /health
  --data-dir FOLDER           Where coracle's kube-apiserver keeps its objects
  --unsafe-no-fsync           Do not wait for the disk";
pub const VERSION: &str = concat!("etcd Version: coracle ", env!("CARGO_PKG_VERSION"));
const KEEPING_PATH: &str = "/coracle/keeping";
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub async fn run(mut flags: Flags) -> Result<()> {
    let mut stop = std::pin::pin!(super::told_to_stop()?);
    let url = plain_url("listen-client-urls", &mut flags)?;
    let folder: PathBuf = flags.value("data-dir")?.context("--data-dir is needed")?;
    let syncs = flags.switch("unsafe-no-fsync")? != Some(true);
    let keeping = serde_json::to_string(&Keeping { folder: std::path::absolute(folder)?.join("coracle"), syncs })?;
    // There are no peers to listen for, or to tell.
    ["listen-peer-urls", "advertise-client-urls"].into_iter().for_each(|name| drop(flags.each(name)));
    flags.warning().into_iter().for_each(|warning| eprintln!("warning: etcd: {warning}"));

    let address = url.authority().map_or("", |authority| authority.as_str());
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &keeping))));
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            () = &mut stop => return Ok(()),
            Some(_) = connections.next() => {}
            accepted = listener.accept() => {
                connections.push(http1::Builder::new().serve_connection(TokioIo::new(accepted?.0), service));
            }
        }
    }
}

fn answer(path: &str, keeping: &str) -> Response<Full<Bytes>> {
    let (status, body) = match path {
        "/health" => (StatusCode::OK, r#"{"health":"true"}"#),
        KEEPING_PATH => (StatusCode::OK, keeping),
        _ => (StatusCode::NOT_IMPLEMENTED, HELP),
    };
    let mut response = Response::new(body.to_owned().into());
    *response.status_mut() = status;
    response
}

/// Asks the one that `--etcd-servers` names.
pub async fn keeping(flags: &mut Flags) -> Result<Keeping> {
    let url = plain_url("etcd-servers", flags)?;
    let question = Uri::builder().scheme("http").authority(url.authority().map_or("", |it| it.as_str()));
    let client = Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>();
    let reply = client.get(question.path_and_query(KEEPING_PATH).build()?).await;
    let reply = reply.with_context(|| format!("cannot reach etcd at {url}"))?;
    ensure!(reply.status().is_success(), "the etcd at {url} is not coracle's: take both from one KUBEBUILDER_ASSETS");
    let body = Limited::new(reply.into_body(), MAX_ANSWER_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
    let mut keeping: Keeping =
        serde_json::from_slice(&body.to_bytes()).with_context(|| format!("cannot read {url}"))?;
    // Servers with different prefixes share no object.
    let prefix = flags.text("etcd-prefix").unwrap_or_else(|| "registry".to_owned());
    let name = String::from_iter(form_urlencoded::byte_serialize(prefix.trim_matches('/').as_bytes()));
    keeping.folder.push(format!("prefix-{name}"));
    Ok(keeping)
}

fn plain_url(flag: &str, flags: &mut Flags) -> Result<Uri> {
    let text = flags.list(flag).join(",");
    let url = text.parse().ok().filter(|url: &Uri| url.scheme_str() == Some("http") && url.port().is_some());
    url.filter(|_| !text.contains(',')).ok_or_else(|| invalid(flag, &text, "must be one URL, as http://HOST:PORT"))
}
