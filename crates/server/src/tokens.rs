//! Signs service account tokens, and checks their signatures.

mod signing_key;

use std::sync::Arc;

use coracle_api::subresources::TokenSigner;
use coracle_api::{ApiError, Result};
use jsonwebtoken::{Header, Validation};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::Value;
use signing_key::SigningKey;

use crate::{Pki, PkiError};

const MAX_REMEMBERED: usize = 4096;

pub struct Tokens {
    key: SigningKey,
    /// Checking a signature costs more than the rest of a small write.
    verified: Mutex<FxHashMap<String, Arc<Value>>>,
}

impl Tokens {
    pub fn new(pki: &Pki) -> Result<Self, PkiError> {
        Ok(Self { key: SigningKey::from_pem(&pki.token_key).ok_or(PkiError::TokenKey)?, verified: Mutex::default() })
    }
}

impl TokenSigner for Tokens {
    fn claims(&self, token: &str) -> Option<Arc<Value>> {
        if let Some(claims) = self.verified.lock().get(token) {
            return Some(claims.clone());
        }
        let mut signature_only = Validation::new(self.key.algorithm);
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        // The token of a Secret has no expiry.
        signature_only.required_spec_claims.clear();
        let claims = Arc::new(jsonwebtoken::decode::<Value>(token, &self.key.public, &signature_only).ok()?.claims);
        let mut verified = self.verified.lock();
        if verified.len() >= MAX_REMEMBERED {
            verified.clear();
        }
        verified.insert(token.to_owned(), claims.clone());
        Some(claims)
    }

    fn sign(&self, claims: &Value) -> Result<String> {
        let header =
            Header { kid: self.key.web_key["kid"].as_str().map(str::to_owned), ..Header::new(self.key.algorithm) };
        jsonwebtoken::encode(&header, claims, &self.key.private).map_err(ApiError::internal)
    }

    fn public_key(&self) -> &Value {
        &self.key.web_key
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_cluster_that_signed_a_token_accepts_it() {
        let [ours, theirs] = [(); 2].map(|()| Tokens::new(&Pki::generate().unwrap()).unwrap());
        let claims = json!({"sub": "robot"});
        let token = ours.sign(&claims).unwrap();
        assert_eq!(ours.claims(&token).as_deref(), Some(&claims));
        assert_eq!(theirs.claims(&token), None);
    }
}
