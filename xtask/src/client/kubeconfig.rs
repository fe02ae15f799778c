//! Reads the server and the credentials of a kubeconfig that embeds them.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use serde_json::Value;

/// What it takes to reach a server. Certificates and keys are PEM.
#[derive(Clone)]
pub struct Access {
    pub server: Uri,
    pub authority: Vec<u8>,
    pub identity: Identity,
}

#[derive(Clone)]
pub enum Identity {
    Token(String),
    Certificate { chain: Vec<u8>, key: Vec<u8> },
}

impl Access {
    pub fn read(path: &Path) -> Result<Self> {
        let config: Value = serde_saphyr::from_str(&fs::read_to_string(path)?)?;
        let context = entry(&config, "context", &config["current-context"])?;
        let cluster = entry(&config, "cluster", &context["cluster"])?;
        let user = entry(&config, "user", &context["user"])?;
        let identity = match user["token"].as_str() {
            Some(token) => Identity::Token(token.to_owned()),
            None => Identity::Certificate { chain: pem(user, "client-certificate")?, key: pem(user, "client-key")? },
        };
        let server = cluster["server"].as_str().context("the cluster has no server")?.parse()?;
        Ok(Self { server, authority: pem(cluster, "certificate-authority")?, identity })
    }
}

fn entry<'a>(config: &'a Value, kind: &str, name: &Value) -> Result<&'a Value> {
    let mut entries = config[format!("{kind}s")].as_array().into_iter().flatten();
    let found = entries.find(|entry| entry["name"] == *name).with_context(|| format!("no {kind} is named {name}"))?;
    Ok(&found[kind])
}

fn pem(entry: &Value, field: &str) -> Result<Vec<u8>> {
    let data = entry[format!("{field}-data")].as_str().with_context(|| format!("{field}-data is missing"))?;
    Ok(BASE64_STANDARD.decode(data)?)
}
