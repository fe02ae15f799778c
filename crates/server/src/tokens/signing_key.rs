//! The key that signs tokens. A cluster's own is P-256; one that envtest supplies may be RSA.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey};
use ring::digest::{SHA256, digest};
use ring::rsa;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use x509_parser::der_parser::parse_der;

use crate::pki::crypto;

pub struct SigningKey {
    pub algorithm: Algorithm,
    pub private: EncodingKey,
    pub public: DecodingKey,
    pub web_key: Value,
}

impl SigningKey {
    pub fn from_pem(pem: &str) -> Option<Self> {
        let der = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
        let mut key = match &der {
            PrivateKeyDer::Pkcs1(_) => Self::rsa(der.secret_der()),
            // The third part of PKCS#8 is the key in its own format.
            _ => Self::elliptic(der.secret_der()).or_else(|| {
                Self::rsa(parse_der(der.secret_der()).ok()?.1.as_sequence().ok()?.get(2)?.as_slice().ok()?)
            }),
        }?;
        let id = digest(&SHA256, &crypto().key_provider.load_private_key(der).ok()?.public_key()?);
        key.web_key["kid"] = URL_SAFE_NO_PAD.encode(id).into();
        Some(key)
    }

    fn elliptic(pkcs8: &[u8]) -> Option<Self> {
        let key = rcgen::KeyPair::try_from(pkcs8).ok().filter(|it| it.algorithm() == &rcgen::PKCS_ECDSA_P256_SHA256)?;
        // The point's coordinates follow a byte that says that it is not compressed.
        let coordinates = key.public_key_raw().get(1..)?;
        let (x, y) = coordinates.split_at(coordinates.len() / 2);
        let [x, y] = [x, y].map(|bytes| URL_SAFE_NO_PAD.encode(bytes));
        Some(Self {
            algorithm: Algorithm::ES256,
            private: EncodingKey::from_ec_der(pkcs8),
            public: DecodingKey::from_ec_der(key.public_key_raw()),
            web_key: json!({"use": "sig", "kty": "EC", "crv": "P-256", "alg": "ES256", "x": x, "y": y}),
        })
    }

    fn rsa(pkcs1: &[u8]) -> Option<Self> {
        let key = rsa::KeyPair::from_der(pkcs1).ok()?;
        let public = rsa::PublicKeyComponents::<Vec<u8>>::from(key.public());
        let [n, e] = [&public.n, &public.e].map(|bytes| URL_SAFE_NO_PAD.encode(bytes));
        Some(Self {
            algorithm: Algorithm::RS256,
            private: EncodingKey::from_rsa_der(pkcs1),
            public: DecodingKey::from_rsa_raw_components(&public.n, &public.e),
            web_key: json!({"use": "sig", "kty": "RSA", "alg": "RS256", "n": n, "e": e}),
        })
    }
}
