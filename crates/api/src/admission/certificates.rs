//! Who asked for a certificate, and who may approve and sign it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_model::conditions;
use coracle_model::json::Json;
use serde_json::Value;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::prelude::FromDer;

use super::forbid;
use crate::auth::{Action, MASTERS, ResourceAction};
use crate::kind::Subresource;
use crate::write::check;
use crate::{Api, Plugin, Request, Result};

const DECISIONS: [&str; 2] = ["Approved", "Denied"];

/// Takes back or refuses what this request may not say.
pub fn confine(request: &Request, csr: &mut Value, old: Option<&Value>) -> Result<()> {
    match (request.subresource, old) {
        (None, None) => {
            let user = request.user.to_json();
            ["username", "uid", "groups", "extra"]
                .iter()
                .for_each(|member| csr.at("spec").set(member, user[member].clone()));
        }
        (Some(Subresource::Approval), Some(old)) => {
            csr.at("status").set("certificate", old["status"]["certificate"].clone())
        }
        (Some(Subresource::Status), Some(old)) => {
            for decision in DECISIONS {
                let decided = conditions::find(&old["status"], decision);
                let mut stated = csr.at("status").items_at("conditions").iter_mut().filter(|it| it["type"] == decision);
                match decided {
                    Some(decided) => stated.for_each(|stated| stated.clone_from(decided)),
                    None if stated.next().is_some() => check(request, csr, |csr| {
                        let listed = csr.get("status").get("conditions");
                        listed.forbidden(format_args!("updates may not add a condition of type {decision:?}"));
                    })?,
                    None => {}
                }
            }
        }
        _ => {}
    }
    Ok(())
}

pub fn require_signer_permission(api: &Api, request: &Request, csr: &Value, old: &Value) -> Result<()> {
    let verb = match request.subresource {
        Some(Subresource::Approval) if api.runs(Plugin::CertificateApproval) => "approve",
        Some(Subresource::Status) if csr["status"] != old["status"] && api.runs(Plugin::CertificateSigning) => "sign",
        _ => return Ok(()),
    };
    let signer = old["spec"]["signerName"].text();
    let whole_domain = format!("{}/*", signer.split('/').next().unwrap_or_default());
    let may = |name| {
        let action = ResourceAction {
            verb,
            group: "certificates.k8s.io",
            resource: "signers",
            name,
            ..ResourceAction::default()
        };
        api.allows(&request.user, Action::Resource(action))
    };
    if may(signer) || may(&whole_domain) {
        return Ok(());
    }
    Err(forbid(request, csr, format_args!("user not permitted to {verb} requests with signerName {signer:?}")))
}

pub fn refuse_masters(request: &Request, csr: &Value) -> Result<()> {
    const SIGNER: &str = "kubernetes.io/kube-apiserver-client";
    let asks_for_masters = || {
        let pem = STANDARD.decode(csr["spec"]["request"].text()).ok()?;
        let (_, block) = x509_parser::pem::parse_x509_pem(&pem).ok()?;
        let (_, parsed) = X509CertificationRequest::from_der(&block.contents).ok()?;
        Some(parsed.certification_request_info.subject.iter_organization().any(|group| group.as_str() == Ok(MASTERS)))
    };
    if csr["spec"]["signerName"] == SIGNER && asks_for_masters() == Some(true) {
        return Err(forbid(request, csr, format_args!("use of {SIGNER} signer with {MASTERS} group is not allowed")));
    }
    Ok(())
}
