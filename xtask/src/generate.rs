//! Writes the tables of facts that come from upstream: the schemas and the default RBAC policy.

mod go_types;
mod policy_table;
mod schema_table;

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::{
    client::Connection,
    upstream::{Binaries, Upstream},
};

const HEADER: &str = "# Written by `cargo xtask generate`. Do not edit.\n";

/// Rewrites both tables from the `kube-apiserver` program and from a new server that it runs.
pub async fn run() -> Result<()> {
    let binaries = Binaries::find_or_install()?;
    let program = fs::read(binaries.path("kube-apiserver")).context("reading kube-apiserver")?;
    let upstream = Upstream::start(&binaries).await?;
    let mut connection = upstream.client.connect().await?;

    let schemas = openapi_schemas(&mut connection).await?;
    let table = schema_table::render(&go_types::GoProgram::parse(&program)?, &schemas)?;
    write("crates/model/src/schema/upstream.table", &table)?;

    let mut policy = String::new();
    for kind in ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"] {
        let list =
            get(&mut connection, &format!("/apis/rbac.authorization.k8s.io/v1/{}s", kind.to_lowercase())).await?;
        let objects = list["items"].as_array().with_context(|| format!("upstream lists no {kind}"))?;
        policy.extend(objects.iter().map(|object| policy_table::render(kind, object)));
    }
    write("crates/api/src/bootstrap_policy/upstream.table", &policy)
}

async fn openapi_schemas(connection: &mut Connection) -> Result<Map<String, Value>> {
    let index = get(connection, "/openapi/v3").await?;
    let paths = index["paths"].as_object().context("the OpenAPI index has no paths")?;
    let mut schemas = Map::new();
    for path in paths.keys().filter(|path| path.starts_with("api")) {
        let document = get(connection, &format!("/openapi/v3/{path}")).await?;
        schemas.extend(document["components"]["schemas"].as_object().cloned().unwrap_or_default());
    }
    Ok(schemas)
}

async fn get(connection: &mut Connection, path: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&connection.get(path).await?)?)
}

fn write(path: &str, table: &str) -> Result<()> {
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    fs::write(target, format!("{HEADER}{table}")).with_context(|| format!("writing {path}"))?;
    println!("wrote {path}: {} lines", table.lines().count());
    Ok(())
}
