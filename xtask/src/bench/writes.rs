//! Durable creates of ConfigMaps, by a service account that RBAC allows to.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::load;
use crate::{client::Client, poll};

pub const CONNECTIONS: usize = 64;
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";

/// The time from the first request to the last reply, over connections that are already open.
pub async fn time(admin: &Client, count: u32) -> Result<Duration> {
    let payload: String = (0..1024).map(|_| rand::random_range('a'..='z')).collect();
    let config_map = |number: u32| {
        format!(
            r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"map-{number}"}},"data":{{"payload":"{payload}"}}}}"#
        )
    };
    let writer = admin.with_token(writer_token(admin).await?)?;
    // The grant takes a moment to reach the authoriser.
    poll::eventually(async || writer.connect().await?.post(CONFIG_MAPS, config_map(0)).await).await?;

    let mut connections = load::connect(&writer, CONNECTIONS).await?;
    let started = Instant::now();
    load::create_all(&mut connections, CONFIG_MAPS, (1..=count).map(config_map)).await?;
    Ok(started.elapsed())
}

async fn writer_token(admin: &Client) -> Result<String> {
    let metadata = json!({"name": "writer"});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata,
        "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}],
    });
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "writer"},
        "subjects": [{"kind": "ServiceAccount", "name": "writer", "namespace": "default"}],
    });
    let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});

    let mut connection = admin.connect().await?;
    connection.post(ACCOUNTS, account.to_string()).await?;
    connection.post(&format!("{RBAC}/roles"), role.to_string()).await?;
    connection.post(&format!("{RBAC}/rolebindings"), binding.to_string()).await?;
    let reply = connection.post(&format!("{ACCOUNTS}/writer/token"), request.to_string()).await?;
    let reply: Value = serde_json::from_slice(&reply)?;
    Ok(reply["status"]["token"].as_str().context("the reply holds no token")?.to_owned())
}
