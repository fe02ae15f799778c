//! A stand-in for AWS on loopback: moto, which is installed from PyPI on first use.

use std::{io, net::TcpListener, path::Path, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use http::{Method, Request, header};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::{poll, process::Process};

const VERSION: &str = "5.2.7";
const FORM: &str = "application/x-www-form-urlencoded";
pub const REGION: &str = "us-east-2";

pub struct Moto {
    address: String,
    _server: Process,
}

impl Moto {
    pub async fn start(folder: &Path) -> Result<Self> {
        let mut command = Command::new(find_or_install()?);
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
        // Loading its catalogue of images takes seconds.
        command.env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false").env("AWS_EC2_METADATA_DISABLED", "true");
        let mut server = Process::spawn(&mut command, folder)?;
        poll::eventually(async || Ok(server.ensure_running().and(Ok(TcpStream::connect(address).await?))?)).await?;
        Ok(Self { address: address.to_string(), _server: server })
    }

    /// Leads a program's AWS clients here and nowhere else.
    pub fn direct(&self, command: &mut Command) {
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.starts_with("AWS_") || upper.starts_with("S3_") || upper.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        command.env("AWS_ENDPOINT_URL", format!("http://{}", self.address)).env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("AWS_ACCESS_KEY_ID", "dummy").env("AWS_SECRET_ACCESS_KEY", "dummy");
    }

    /// Makes a bucket or an object.
    pub async fn put(&self, path: &str, body: &str) -> Result<()> {
        self.send("s3", "us-east-1", Method::PUT, path, "application/octet-stream", body).await.map(drop)
    }

    pub async fn make_launch_template(&self, name: &str) -> Result<()> {
        let data = "LaunchTemplateData.ImageId=ami-1&LaunchTemplateData.InstanceType=t3.medium";
        let form = format!("Version=2016-11-15&Action=CreateLaunchTemplate&LaunchTemplateName={name}&{data}");
        self.send("ec2", REGION, Method::POST, "/", FORM, &form).await.map(drop)
    }

    /// Calls Auto Scaling with parameters as in a query, and returns its XML.
    pub async fn scale(&self, parameters: &str) -> Result<String> {
        let form = format!("Version=2011-01-01&{parameters}");
        self.send("autoscaling", REGION, Method::POST, "/", FORM, &form).await
    }

    async fn send(
        &self,
        service: &str,
        region: &str,
        method: Method,
        path: &str,
        media_type: &str,
        body: &str,
    ) -> Result<String> {
        // moto tells the service by the signature, which it does not check.
        let signature = format!(
            "AWS4-HMAC-SHA256 Credential=dummy/20300101/{region}/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        let request = Request::builder().method(method).uri(path).header(header::HOST, &self.address);
        let request = request.header(header::AUTHORIZATION, signature).header(header::CONTENT_TYPE, media_type);
        let stream = TokioIo::new(TcpStream::connect(&self.address).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        let exchange = async move {
            let (head, answer) = sender.send_request(request.body(body.to_owned())?).await?.into_parts();
            let text = String::from_utf8(answer.collect().await?.to_bytes().into())?;
            ensure!(head.status.is_success(), "moto refused {path} {body}: {text}");
            Ok(text)
        };
        tokio::join!(exchange, connection).0
    }
}

fn find_or_install() -> Result<PathBuf> {
    let prefix = etcetera::choose_base_strategy()?.cache_dir().join(format!("coracle/moto-{VERSION}"));
    let server = prefix.join("bin/moto_server");
    if !server.is_file() {
        eprintln!("installing moto {VERSION} in {}", prefix.display());
        let run = |command: &mut Command| {
            let status = command.stdout(io::stderr()).status().context("moto needs python3, with its venv module")?;
            ensure!(status.success(), "could not install moto: {command:?} ended with {status}");
            Ok(())
        };
        run(Command::new("python3").args(["-m", "venv"]).arg(&prefix))?;
        let packages = [&format!("moto[s3]=={VERSION}"), "flask~=3.1", "flask-cors~=6.0"];
        run(Command::new(prefix.join("bin/pip")).args(["install", "--quiet"]).args(packages))?;
    }
    Ok(server)
}
