//! The logins to try at a registry: from pull secrets, matched as the kubelet matches them, and from Docker's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::secrets::RegistryAuth;
use serde::Deserialize;

use super::name::{DOCKER_HUB, DOCKER_INDEX, Name, split_port};

/// A credential helper may wait for a person who is not there.
const HELPER_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(untagged)]
enum Secret {
    ConfigJson { auths: BTreeMap<String, Login> },
    Legacy(BTreeMap<String, Login>),
}

#[derive(Deserialize)]
struct Login {
    username: Option<String>,
    password: Option<String>,
    auth: Option<String>,
}

impl Login {
    fn decode(self) -> Option<RegistryAuth> {
        let Some(auth) = self.auth.filter(|auth| !auth.is_empty()) else {
            return Some(RegistryAuth::Basic(self.username?, self.password.unwrap_or_default()));
        };
        let bytes = BASE64_STANDARD_NO_PAD.decode(auth.replace(['=', '\r', '\n'], "")).ok()?;
        let (user, password) = str::from_utf8(&bytes).ok()?.split_once(':')?;
        Some(RegistryAuth::Basic(user.into(), password.into()))
    }
}

/// The most specific comes first.
pub fn in_secrets(name: &Name, secrets: &[Vec<u8>]) -> Vec<RegistryAuth> {
    let mut matching = Vec::new();
    for secret in secrets {
        match serde_json::from_slice(secret) {
            Ok(Secret::ConfigJson { auths: logins } | Secret::Legacy(logins)) => {
                let scoped = logins.into_iter().map(|(key, login)| (scope(&key), login));
                matching.extend(scoped.filter(|(scope, _)| covers(scope, name)));
            }
            Err(_) => tracing::warn!(%name, "a pull secret is not a Docker configuration, and is passed over"),
        }
    }
    matching.sort_by(|(one, _), (other, _)| other.cmp(one));
    matching.into_iter().filter_map(|(_, login)| login.decode()).collect()
}

/// A key's host and path, without its scheme and API version.
fn scope(key: &str) -> (String, String) {
    let key = key.strip_prefix("https://").or(key.strip_prefix("http://")).unwrap_or(key);
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let path = path.strip_prefix("v1/").or(path.strip_prefix("v2/")).unwrap_or(path);
    (if host == DOCKER_INDEX { DOCKER_HUB } else { host }.into(), path.into())
}

fn covers((registry, path): &(String, String), name: &Name) -> bool {
    let ((patterns, port), (host, own_port)) = (split_port(registry), split_port(&name.registry));
    port == own_port
        && name.path.starts_with(path)
        && patterns.split('.').count() == host.split('.').count()
        && patterns.split('.').zip(host.split('.')).all(|(pattern, label)| fits(pattern, label))
}

/// A `*` stands for any text.
fn fits(pattern: &str, label: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == label };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = label.strip_prefix(start).and_then(|label| label.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

/// What `docker login` left for the user who runs the server.
pub async fn of_user(name: &Name) -> Option<RegistryAuth> {
    let server =
        if name.registry == DOCKER_HUB { format!("https://{DOCKER_INDEX}/v1/") } else { name.registry.clone() };
    let lookup = tokio::task::spawn_blocking(move || docker_credential::get_credential(&server));
    let problem = match tokio::time::timeout(HELPER_PATIENCE, lookup).await.map(Result::ok) {
        Ok(Some(Ok(DockerCredential::UsernamePassword(user, password)))) => {
            return Some(RegistryAuth::Basic(user, password));
        }
        Ok(Some(Ok(DockerCredential::IdentityToken(_)))) => "identity tokens are not supported".to_owned(),
        Ok(Some(Err(
            CredentialRetrievalError::ConfigNotFound
            | CredentialRetrievalError::ConfigReadError
            | CredentialRetrievalError::NoCredentialConfigured,
        ))) => return None,
        // What it printed may be a secret.
        Ok(Some(Err(CredentialRetrievalError::HelperFailure { helper, .. }))) => format!("{helper} gave none"),
        Ok(Some(Err(error))) => error.to_string(),
        Ok(None) | Err(_) => "the credential helper did not answer".to_owned(),
    };
    tracing::info!(%name, problem, "pulling without Docker's credentials");
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_covers_its_hosts_port_and_paths() {
        for (key, image, expected) in [
            ("https://index.docker.io/v1/", "nginx", true),
            ("docker.io/acme", "acme/web", true),
            ("docker.io/acme", "nginx", false),
            ("*.example", "a.example/web", true),
            ("*.example", "a.b.example/web", false),
            ("*.a.example", "a.example/web", false),
            ("eu-*-1*.example", "eu-west-1a.example/web", true),
            ("a*a.example", "a.example/web", false),
            ("http://a.example:5000/v2/team", "a.example:5000/team/web", true),
            ("a.example", "a.example:5000/web", false),
            ("a.example", "a.example.test/web", false),
        ] {
            assert_eq!(covers(&scope(key), &Name::parse(image).unwrap()), expected, "{key} {image}");
        }
    }

    #[test]
    fn both_formats_are_read_and_the_most_specific_login_comes_first() {
        let login = |user| json!({"username": user, "password": "p"});
        let secrets = [
            json!({"auths": {"*.example": login("any"), "b.example": login("other"), "a.example": login("host")}}),
            json!([1]),
            json!({"a.example/team": {"username": "unused", "auth": "dGVhbTpw\n"}}),
        ];
        let secrets = secrets.map(|secret| secret.to_string().into_bytes());
        let expected = ["team", "host", "any"].map(|user| RegistryAuth::Basic(user.into(), "p".into()));
        assert_eq!(in_secrets(&Name::parse("a.example/team/web").unwrap(), &secrets), expected);
    }
}
