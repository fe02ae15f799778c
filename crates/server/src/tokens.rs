//! Signs service account tokens, and checks their signatures.

use std::sync::Arc;

use coracle_api::subresources::TokenSigner;
use coracle_api::{ApiError, Result};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::{Pki, PkiError};

const MAX_REMEMBERED: usize = 4096;

pub struct Tokens {
    private: EncodingKey,
    public: DecodingKey,
    /// Checking a signature costs more than the rest of a small write.
    verified: Mutex<FxHashMap<String, Arc<Value>>>,
}

impl Tokens {
    pub fn new(pki: &Pki) -> Result<Self, PkiError> {
        let key = rcgen::KeyPair::from_pem(&pki.token_key)?;
        Ok(Self {
            private: EncodingKey::from_ec_der(key.serialized_der()),
            public: DecodingKey::from_ec_der(key.public_key_raw()),
            verified: Mutex::default(),
        })
    }
}

impl TokenSigner for Tokens {
    fn claims(&self, token: &str) -> Option<Arc<Value>> {
        if let Some(claims) = self.verified.lock().get(token) {
            return Some(claims.clone());
        }
        let mut signature_only = Validation::new(Algorithm::ES256);
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        let claims = Arc::new(jsonwebtoken::decode::<Value>(token, &self.public, &signature_only).ok()?.claims);
        let mut verified = self.verified.lock();
        if verified.len() >= MAX_REMEMBERED {
            verified.clear();
        }
        verified.insert(token.to_owned(), claims.clone());
        Some(claims)
    }

    fn sign(&self, claims: &Value) -> Result<String> {
        jsonwebtoken::encode(&Header::new(Algorithm::ES256), claims, &self.private).map_err(ApiError::internal)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_cluster_that_signed_a_token_accepts_it() {
        let [ours, theirs] = [(); 2].map(|()| Tokens::new(&Pki::generate().unwrap()).unwrap());
        let claims = json!({"sub": "robot", "exp": 1});
        let token = ours.sign(&claims).unwrap();
        assert_eq!(ours.claims(&token).as_deref(), Some(&claims));
        assert_eq!(theirs.claims(&token), None);
    }
}
