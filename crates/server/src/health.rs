//! `/version`, `/healthz`, `/livez` and `/readyz`.

use coracle_api::Result;
use serde_json::json;

use crate::query::Query;
use crate::reply::{self, Response};
use crate::unknown_path;

pub fn version() -> Response {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    reply::json(&json!({
        "major": "1", "minor": "34", "emulationMajor": "1", "emulationMinor": "34",
        "minCompatibilityMajor": "1", "minCompatibilityMinor": "33",
        "gitVersion": concat!("v1.34.3+coracle.", env!("CARGO_PKG_VERSION")),
        "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "", "compiler": "rustc",
        "platform": format!("{}/{architecture}", std::env::consts::OS),
    }))
}

/// The server accepts no connection until the cluster is ready, so answering at all is the check.
pub fn report(endpoint: &str, check: &[&str], query: &Query) -> Result<Response> {
    let text = match check {
        [] if query.get("verbose").is_some() => format!("[+]ping ok\n{endpoint} check passed\n"),
        [] | ["ping"] => "ok".to_owned(),
        _ => return Err(unknown_path()),
    };
    Ok(reply::bytes("text/plain; charset=utf-8", text))
}
