//! The `token` subresource, and the user that such a token stands for.

use std::sync::Arc;

use coracle_model::json::Json;
use coracle_model::{Resource, Text, time};
use serde_json::{Value, json};

use super::secret_token;
use crate::auth::User;
use crate::write::check;
use crate::{Api, ApiError, Reason, Request, Result};

/// By default the issuer of tokens, and the audience of those that are meant for the API server.
pub const API_AUDIENCE: &str = "https://kubernetes.default.svc";
const KUBERNETES_CLAIM: &str = "kubernetes.io";
/// What a token can be bound to: the kind, its claim and its resource.
const BINDABLE: [(&str, &str, Resource); 3] =
    [("Pod", "pod", Resource::PODS), ("Secret", "secret", Resource::SECRETS), ("Node", "node", Resource::NODES)];

pub trait TokenSigner: Send + Sync {
    /// A JSON Web Token with these claims.
    fn sign(&self, claims: &Value) -> Result<String>;
    /// The claims of a token that this signer made. Whether they still hold is for the API to say, by its clock.
    fn claims(&self, token: &str) -> Option<Arc<Value>>;
    /// The JSON Web Key with which anyone can check its signatures.
    fn public_key(&self) -> &Value;
}

impl Api {
    /// Absent in a cluster that signs no tokens.
    pub fn token_key(&self) -> Option<&Value> {
        Some(self.outside.signer.as_ref()?.public_key())
    }

    pub(super) fn signer(&self) -> Result<&dyn TokenSigner> {
        let signer = self.outside.signer.as_deref();
        signer.ok_or_else(|| ApiError::new(Reason::ServiceUnavailable, "this cluster signs no tokens"))
    }

    pub(super) fn issue_token(&self, request: &Request, mut body: Value) -> Result<Value> {
        let signer = self.signer()?;
        let (account, namespace) = (self.get(request)?, &request.key.namespace);
        let spec = body.at("spec");
        spec.set_default("expirationSeconds", 3600);
        if spec["audiences"].is_zero() {
            spec.set("audiences", json!(self.options().audiences));
        }
        check(request, &body, |body| match body.get("spec").get("expirationSeconds") {
            seconds if seconds.int() < 600 => seconds.invalid("may not specify a duration less than 10 minutes"),
            seconds if seconds.int() > 1 << 32 => {
                seconds.invalid("may not specify a duration larger than 2^32 seconds")
            }
            _ => {}
        })?;

        let mut identity =
            json!({"namespace": namespace, "serviceaccount": {"name": account.name(), "uid": account.meta.uid}});
        let reference = &body["spec"]["boundObjectRef"];
        if !reference.is_null() {
            let (_, claim, resource) =
                BINDABLE.iter().find(|(kind, ..)| reference["kind"] == *kind).ok_or_else(|| {
                    ApiError::bad_request(format_args!(
                        "cannot bind token to object of type {}",
                        reference["kind"].text()
                    ))
                })?;
            let key = resource.key(if *resource == Resource::NODES { "" } else { namespace }, reference["name"].text());
            let bound = self.store.get(&key).ok_or_else(|| ApiError::not_found(&key))?;
            if reference["uid"].as_str().is_some_and(|uid| uid != bound.meta.uid) {
                return Err(ApiError::conflict(
                    &key,
                    "the UID in the bound object reference does not match the UID in record",
                ));
            }
            identity.set(claim, json!({"name": bound.name(), "uid": bound.meta.uid}));
            if *resource == Resource::PODS {
                let pod = bound.to_value();
                if pod["spec"]["serviceAccountName"] != account.name().as_str() {
                    return Err(ApiError::bad_request(format_args!(
                        "cannot bind token for serviceaccount {:?} to pod running with different serviceaccount name.",
                        account.name()
                    )));
                }
            }
        }

        // Those who hold a token, or check it, go by the machine's clock.
        let now = self.world.real_now();
        let expiry = time::after_seconds(now, body["spec"]["expirationSeconds"].int());
        let token = signer.sign(&json!({
            "iss": self.options().issuer, "aud": body["spec"]["audiences"], "jti": self.chance.lock().uid(),
            "sub": format!("system:serviceaccount:{namespace}:{}", account.name()),
            "iat": now.as_second(), "nbf": now.as_second(), "exp": expiry.as_second(), KUBERNETES_CLAIM: identity,
        }))?;
        body.at("metadata").set("creationTimestamp", time::format(now));
        body.set("status", json!({"token": token, "expirationTimestamp": time::format(expiry)}));
        Ok(body)
    }

    /// The user of a token, if it is this cluster's, is meant for `audience`, and all that it names still exists.
    pub fn user_of_token(&self, token: &str, audience: &str) -> Option<User> {
        let is_for_api = self.options().audiences.iter().any(|own| own == audience);
        if let Some(user) = self.options().static_tokens.get(token) {
            return is_for_api.then(|| user.clone());
        }
        let claims = self.outside.signer.as_ref()?.claims(token)?;
        if claims["iss"] == secret_token::ISSUER {
            return self.user_of_secret_token(token, &claims).filter(|_| is_for_api);
        }
        let identity = &claims[KUBERNETES_CLAIM];
        let namespace = identity["namespace"].text();
        let exists = |claim: &str, resource: Resource| {
            let key =
                resource.key(if resource == Resource::NODES { "" } else { namespace }, identity[claim]["name"].text());
            self.cache.object(&key).is_some_and(|object| identity[claim]["uid"].text() == object.meta.uid)
        };
        let options = self.options();
        let holds = self.world.real_now().as_second() < claims["exp"].int()
            && [&options.issuer]
                .into_iter()
                .chain(&options.other_issuers)
                .any(|issuer| claims["iss"].text() == *issuer)
            && claims["aud"].items().iter().any(|listed| listed == audience)
            && exists("serviceaccount", Resource::SERVICE_ACCOUNTS)
            && BINDABLE.iter().all(|&(_, claim, resource)| identity[claim].is_null() || exists(claim, resource));
        let account = &identity["serviceaccount"];
        let mut user =
            User { uid: account["uid"].text().into(), ..User::service_account(namespace, account["name"].text()) };
        let credential = format!("JTI={}", claims["jti"].text());
        user.extra.insert(Text::new_static("authentication.kubernetes.io/credential-id"), vec![credential.into()]);
        for claim in ["pod", "node"] {
            for (member, value) in identity[claim].members() {
                user.extra
                    .insert(format!("authentication.kubernetes.io/{claim}-{member}").into(), vec![value.text().into()]);
            }
        }
        holds.then_some(user)
    }
}
