//! Issues the certificates of approved signing requests that name one of Kubernetes' own signers.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_api::Result;
use coracle_model::json::Json;
use coracle_model::time::{self, Timestamp};
use coracle_model::{Key, Resource, conditions};
use coracle_reconcile::{Context, Next, Queue};
use rcgen::{CertificateSigningRequestParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use serde_json::{Value, json};

use crate::authenticate::user_of_certificate;
use crate::{Pki, PkiError};

const LONGEST_LIFE_SECONDS: i64 = 365 * 24 * 3600;
/// For clocks that differ a little.
const BACKDATING_SECONDS: i64 = 300;

/// Each signer, the usage that it is for, and whether it signs only for nodes.
const SIGNERS: [(&str, &str, bool); 3] = [
    ("kubernetes.io/kube-apiserver-client", "client auth", false),
    ("kubernetes.io/kube-apiserver-client-kubelet", "client auth", true),
    ("kubernetes.io/kubelet-serving", "server auth", true),
];

type Authority = Issuer<'static, KeyPair>;

pub fn start(context: &Context, pki: &Pki) -> Result<(), PkiError> {
    let authority =
        Arc::new(Issuer::from_ca_cert_pem(&pki.authority.certificate, KeyPair::from_pem(&pki.authority.key)?)?);
    let (queue, worker) = (Queue::default(), context.clone());
    let changed = queue.clone();
    context.cache.listen(&[Resource::SIGNING_REQUESTS], move |_, change| changed.add(change.object.key.clone()));
    context.run("certificate-signing", queue, move |key| reconcile(worker.clone(), authority.clone(), key));
    Ok(())
}

async fn reconcile(context: Context, authority: Arc<Authority>, key: Key) -> Result<Next> {
    let Some(object) = context.cache.object(&key) else { return Ok(Next::OnChange) };
    let (request, now) = (object.to_value(), context.world.now());
    let has = |condition| conditions::find(&request["status"], condition).is_some();
    let is_due = has("Approved") && !has("Failed") && request["status"]["certificate"].is_null();
    if let Some(&(_, purpose, for_nodes)) =
        SIGNERS.iter().find(|(name, ..)| is_due && request["spec"]["signerName"] == *name)
    {
        // TLS goes by the machine's clock.
        let outcome = sign(&authority, &request["spec"], purpose, for_nodes, context.world.real_now());
        let conclude = |request: &mut Value| match &outcome {
            Ok(certificate) => request.at("status").set("certificate", STANDARD.encode(certificate)),
            Err(cause) => {
                let failed = json!({"type": "Failed", "status": "True", "reason": "SignerValidationFailure", "message": cause.to_string()});
                conditions::set(request.at("status"), failed, now);
            }
        };
        context.client.edit_status(&object, conclude).await?;
    }
    Ok(Next::OnChange)
}

/// Only the subject, the names and the key come from the request.
fn sign(
    authority: &Authority,
    spec: &Value,
    purpose: &str,
    for_nodes: bool,
    now: Timestamp,
) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
    let mut request =
        CertificateSigningRequestParams::from_pem(&String::from_utf8(STANDARD.decode(spec["request"].text())?)?)?;
    let params = &mut request.params;
    (params.is_ca, params.key_usages, params.extended_key_usages) = (IsCa::ExplicitNoCa, Vec::new(), Vec::new());
    for usage in spec["usages"].items().iter().map(Json::text) {
        match usage {
            "digital signature" => params.key_usages.push(KeyUsagePurpose::DigitalSignature),
            "key encipherment" => params.key_usages.push(KeyUsagePurpose::KeyEncipherment),
            "client auth" if usage == purpose => params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth),
            "server auth" if usage == purpose => params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth),
            _ => return Err(format!("invalid usage for this signer: {usage}").into()),
        }
    }
    if params.extended_key_usages.is_empty() || params.distinguished_name.get(&DnType::CommonName).is_none() {
        return Err(format!("the request needs a common name, and the usage {purpose}").into());
    }
    let life = spec["expirationSeconds"].as_i64().unwrap_or(i64::MAX).min(LONGEST_LIFE_SECONDS);
    let moment = |seconds| {
        rcgen::date_time_ymd(1970, 1, 1)
            + Duration::from_secs(time::after_seconds(now, seconds).as_second().unsigned_abs())
    };
    (params.not_before, params.not_after) = (moment(-BACKDATING_SECONDS), moment(life));
    params.use_authority_key_identifier_extension = true;

    let certificate = request.signed_by(authority)?;
    let is_node = user_of_certificate(certificate.der())
        .is_some_and(|user| user.name.starts_with("system:node:") && user.is_in("system:nodes"));
    if for_nodes && !is_node {
        return Err("the subject must be system:node:NAME, in the organization system:nodes".into());
    }
    Ok(certificate.pem())
}
