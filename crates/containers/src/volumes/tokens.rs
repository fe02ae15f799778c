//! Service account tokens that are bound to a pod.

use std::time::Duration;

use coracle_api::Result;
use coracle_api::kind::Subresource;
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Resource, Text};
use coracle_reconcile::Context;
use serde_json::json;

use super::VolumeError;
use crate::pod_files::spec::{Pod, TokenSource};

const LONGEST_USE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Token {
    pub text: Text,
    pub expiry: Text,
    pub renewal: Timestamp,
}

/// A token for each source: the one that is `held` for it, unless that is due.
pub async fn renew(
    context: &Context,
    pod: &Pod<'_>,
    sources: Vec<&TokenSource>,
    held: Vec<Token>,
) -> Result<Vec<Token>, VolumeError> {
    let (mut held, mut tokens) = (held.into_iter(), Vec::new());
    for source in sources {
        tokens.push(match held.next().filter(|token| context.world.now() < token.renewal) {
            Some(token) => token,
            None => request(context, pod, source).await.map_err(VolumeError::Token)?,
        });
    }
    Ok(tokens)
}

async fn request(Context { client, world, .. }: &Context, pod: &Pod<'_>, source: &TokenSource) -> Result<Token> {
    let account = Resource::SERVICE_ACCOUNTS.key(pod.object.namespace().clone(), pod.spec.service_account_name.clone());
    let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.object.name(), "uid": pod.object.meta.uid});
    let audiences = Vec::from_iter([&source.audience].into_iter().filter(|audience| !audience.is_empty()));
    let mut spec = json!({"audiences": audiences, "boundObjectRef": bound});
    spec.set("expirationSeconds", source.expiration_seconds);
    let (request, asked) = (client.request(&account)?.with_subresource(Some(Subresource::Token)), world.now());
    let answer = client.api().act(&request, json!({"spec": spec})).await?;
    let life = Duration::from_secs(answer["spec"]["expirationSeconds"].int().unsigned_abs());
    let renewal = time::after(asked, (life / 5 * 4).min(LONGEST_USE));
    let [text, expiry] = ["token", "expirationTimestamp"].map(|field| answer["status"][field].text().into());
    Ok(Token { text, expiry, renewal })
}
