//! OpenID discovery, by which others check service account tokens without asking this server each time.

use coracle_api::{Api, Result};
use http::request::Parts;
use serde_json::json;

use crate::reply::{self, Response};
use crate::{authority, unknown_path};

pub fn configuration(api: &Api, head: &Parts) -> Result<Response> {
    Ok(reply::json(&json!({
        "issuer": api.options().issuer,
        "jwks_uri": format!("https://{}/openid/v1/jwks", authority(head)),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [api.token_key().ok_or_else(unknown_path)?["alg"]],
    })))
}

pub fn key_set(api: &Api) -> Result<Response> {
    let keys = json!({"keys": [api.token_key().ok_or_else(unknown_path)?]});
    Ok(reply::bytes("application/jwk-set+json", keys.to_string()))
}
