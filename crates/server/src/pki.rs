//! A cluster's certificates and keys. They are P-256: making one RSA key would take longer than all of start-up.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};

pub(crate) const PROXY_NAME: &str = "front-proxy-client";
const SERVER_NAMES: [&str; 8] = [
    "127.0.0.1",
    "::1",
    "localhost",
    "10.96.0.1",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
];

#[derive(Debug, thiserror::Error)]
pub enum PkiError {
    #[error("cannot make or read a key: {0}")]
    Key(#[from] rcgen::Error),
    #[error("cannot read a certificate or key: {0}")]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error("{0:?} is neither a host name nor an IP address")]
    Name(String),
    #[error("the key that signs tokens must be RSA, or P-256 in PKCS#8")]
    TokenKey,
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("a certificate is not signed by its authority")]
    Signature,
    #[error("cannot verify clients: {0}")]
    Verifier(#[from] rustls::server::VerifierBuilderError),
}

/// Both are PEM.
#[derive(Clone, Deserialize, Serialize)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pki {
    pub authority: Identity,
    pub server: Identity,
    /// A member of `system:masters`.
    pub admin: Identity,
    /// Vouches for `proxy` alone, so that no certificate which the cluster signs can pass for it.
    pub proxy_authority: String,
    /// Shown to aggregated servers, which then trust the headers that name the user.
    pub proxy: Identity,
    /// Signs service account tokens.
    pub token_key: String,
    /// Others whose client certificates are accepted too, as PEM.
    #[serde(skip)]
    pub other_authorities: String,
}

impl Pki {
    pub fn generate() -> Result<Self, PkiError> {
        let (authority, issuer) = self_signed("coracle-ca")?;
        let (proxy_authority, proxy_issuer) = self_signed("front-proxy-ca")?;
        let server = named("kube-apiserver", CertificateParams::new(SERVER_NAMES.map(String::from))?);
        let mut admin = named("kubernetes-admin", CertificateParams::default());
        admin.distinguished_name.push(DnType::OrganizationName, coracle_api::auth::MASTERS);
        Ok(Self {
            authority,
            server: issue(&issuer, server, ExtendedKeyUsagePurpose::ServerAuth)?,
            admin: issue(&issuer, admin, ExtendedKeyUsagePurpose::ClientAuth)?,
            proxy_authority: proxy_authority.certificate,
            proxy: issue(
                &proxy_issuer,
                named(PROXY_NAME, CertificateParams::default()),
                ExtendedKeyUsagePurpose::ClientAuth,
            )?,
            token_key: new_key()?.serialize_pem(),
            other_authorities: String::new(),
        })
    }

    /// The same keys, with a server's certificate that also has these names and addresses.
    pub fn serving_as(self, names: &[String]) -> Result<Self, PkiError> {
        if let Some(name) = names.iter().find(|name| ServerName::try_from(name.as_str()).is_err()) {
            return Err(PkiError::Name(name.clone()));
        }
        let issuer = Issuer::from_ca_cert_pem(&self.authority.certificate, KeyPair::from_pem(&self.authority.key)?)?;
        let server =
            named("kube-apiserver", CertificateParams::new([&SERVER_NAMES.map(String::from), names].concat())?);
        Ok(Self { server: issue(&issuer, server, ExtendedKeyUsagePurpose::ServerAuth)?, ..self })
    }

    /// For calls to another server of this cluster.
    pub(crate) fn admin_tls(&self) -> Result<ClientConfig, PkiError> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.authority.certificate.as_bytes())?)?;
        let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        Ok(builder.with_root_certificates(roots).with_client_auth_cert(
            vec![CertificateDer::from_pem_slice(self.admin.certificate.as_bytes())?],
            PrivateKeyDer::from_pem_slice(self.admin.key.as_bytes())?,
        )?)
    }

    /// Finds damage that leaves the text well formed: a certificate that its authority did not sign, or a wrong key.
    pub fn verify(&self) -> Result<(), PkiError> {
        let own = &self.authority.certificate;
        let identities =
            [(&self.authority, own), (&self.server, own), (&self.admin, own), (&self.proxy, &self.proxy_authority)];
        for (Identity { certificate, key }, authority) in identities {
            let chain = vec![signed(certificate, authority)?];
            CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?, &crypto())?;
        }
        signed(&self.proxy_authority, &self.proxy_authority)?;
        Ok(KeyPair::from_pem(&self.token_key).map(drop)?)
    }

    /// Whose client certificates are accepted, as PEM.
    pub(crate) fn client_authorities(&self) -> String {
        format!("{}{}", self.authority.certificate, self.other_authorities)
    }

    /// A client may come without a certificate, but one that it shows must be from an authority that is trusted.
    pub(crate) fn tls(&self) -> Result<ServerConfig, PkiError> {
        let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        let provider = crypto();
        let mut roots = RootCertStore::empty();
        certificates(&self.client_authorities())?.into_iter().try_for_each(|authority| roots.add(authority))?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .allow_unauthenticated()
            .build()?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(
                certificates(&self.server.certificate)?,
                PrivateKeyDer::from_pem_slice(self.server.key.as_bytes())?,
            )?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing but a C compiler")]
pub(crate) fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn signed(certificate: &str, authority: &str) -> Result<CertificateDer<'static>, PkiError> {
    let [certificate, authority] = [certificate, authority].map(|pem| CertificateDer::from_pem_slice(pem.as_bytes()));
    let (certificate, authority) = (certificate?, authority?);
    let is_signed = match [&certificate, &authority].map(|der| x509_parser::parse_x509_certificate(der)) {
        [Ok((_, certificate)), Ok((_, authority))] => {
            certificate.verify_signature(Some(authority.public_key())).is_ok()
        }
        _ => false,
    };
    is_signed.then_some(certificate).ok_or(PkiError::Signature)
}

fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn self_signed(name: &str) -> Result<(Identity, Issuer<'static, KeyPair>), PkiError> {
    let mut params = named(name, CertificateParams::default());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    let key = new_key()?;
    Ok((Identity { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() }, Issuer::new(params, key)))
}

fn issue(
    issuer: &Issuer<KeyPair>,
    mut params: CertificateParams,
    purpose: ExtendedKeyUsagePurpose,
) -> Result<Identity, PkiError> {
    params.is_ca = IsCa::ExplicitNoCa;
    params.extended_key_usages = vec![purpose];
    params.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    Ok(Identity { certificate: params.signed_by(&key, issuer)?.pem(), key: key.serialize_pem() })
}

fn named(name: &str, mut params: CertificateParams) -> CertificateParams {
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}
