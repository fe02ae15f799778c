//! Fills the Secrets that ask for a service account's token, and deletes those whose account does not exist.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use coracle_api::{Result, unless_gone};
use coracle_model::json::Json;
use coracle_model::views::{Typed, View};
use coracle_model::{Key, Object, Resource, Text};
use coracle_reconcile::{Context, Next, Queue};
use serde::Deserialize;
use serde_json::Value;

use crate::annotations::Annotated;

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// Every Secret has this view, so it keeps nothing of other types.
#[derive(Default, Deserialize)]
#[serde(from = "Secret")]
struct Request {
    annotations: BTreeMap<Text, Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Secret {
    metadata: Annotated,
    r#type: Text,
}

impl From<Secret> for Request {
    fn from(secret: Secret) -> Self {
        let asks = secret.r#type == "kubernetes.io/service-account-token";
        Self { annotations: if asks { secret.metadata.annotations } else { BTreeMap::new() } }
    }
}

impl View for Request {
    const RESOURCE: Resource = Resource::SECRETS;
}

pub fn start(context: &Context, root_ca: &str) {
    let queue = Queue::default();
    let secrets = queue.clone();
    context.cache.listen(&[Resource::SECRETS, Resource::SERVICE_ACCOUNTS], move |cache, change| {
        let affected = match change.object.key.resource {
            Resource::SECRETS => vec![Typed::new(change.object.clone())],
            _ if change.deleted => cache.list::<Request>(change.object.namespace()),
            _ => return,
        };
        for secret in affected {
            if let Some(account) = secret.annotations.get(ACCOUNT_NAME) {
                secrets.add((secret.key().clone(), account.clone()));
            }
        }
    });
    let (shared, root_ca) = (context.clone(), Text::from(root_ca));
    context.run("token", queue, move |(key, account)| reconcile(shared.clone(), key, account, root_ca.clone()));
}

async fn reconcile(context: Context, key: Key, account_name: Text, root_ca: Text) -> Result<Next> {
    let Context { cache, client, .. } = &context;
    let account = cache.object(&Resource::SERVICE_ACCOUNTS.key(key.namespace.clone(), account_name.clone()));
    let Some(secret) = cache.object(&key).map(Typed::<Request>::new) else {
        let unlist = |account: &mut Value| {
            if let Some(Value::Array(secrets)) = account.get_mut("secrets") {
                secrets.retain(|secret| secret["name"] != key.name.as_str());
            }
        };
        if let Some(account) = account {
            unless_gone(client.edit(&account, unlist).await)?;
        }
        return Ok(Next::OnChange);
    };
    if secret.annotations.get(ACCOUNT_NAME) == Some(&account_name) {
        let uid = secret.annotations.get(ACCOUNT_UID).filter(|uid| !uid.is_empty());
        match account.filter(|account| uid.is_none_or(|uid| *uid == account.meta.uid)) {
            Some(account) => fill(&context, &secret.object, &account, &root_ca).await?,
            None => unless_gone(client.delete(&secret.object).await)?,
        }
    }
    Ok(Next::OnChange)
}

async fn fill(context: &Context, secret: &Arc<Object>, account: &Object, root_ca: &str) -> Result<()> {
    let before = secret.to_value().remove("data");
    let mut data = before.clone();
    data.set("ca.crt", BASE64_STANDARD.encode(root_ca));
    data.set_default("namespace", BASE64_STANDARD.encode(secret.namespace().as_str()));
    if data["token"].is_zero() {
        data.set("token", BASE64_STANDARD.encode(context.client.api().sign_secret_token(account, secret.name())?));
    }
    if data == before {
        return Ok(());
    }
    let write = |written: &mut Value| {
        written.set("data", data.clone());
        written.at("metadata").at("annotations").set(ACCOUNT_UID, account.meta.uid.as_str());
        // Had it changed, it might name another account.
        written.at("metadata").set("resourceVersion", secret.revision.to_string());
    };
    unless_gone(context.client.edit(secret, write).await)
}

#[cfg(test)]
mod tests {
    use coracle_api::Outside;
    use coracle_api::subresources::{API_AUDIENCE, TokenSigner};
    use coracle_reconcile::rig::Rig;
    use parking_lot::Mutex;

    use super::*;

    /// A token is the place of its claims in the list.
    #[derive(Default)]
    struct Register(Mutex<Vec<Arc<Value>>>);

    impl TokenSigner for Register {
        fn sign(&self, claims: &Value) -> Result<String> {
            let mut signed = self.0.lock();
            signed.push(Arc::new(claims.clone()));
            Ok((signed.len() - 1).to_string())
        }

        fn claims(&self, token: &str) -> Option<Arc<Value>> {
            self.0.lock().get(token.parse::<usize>().ok()?).cloned()
        }

        fn public_key(&self) -> &Value {
            &Value::Null
        }
    }

    const ACCOUNT: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, secrets: [{name: key}]}";
    const SECRET: &str = "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
        metadata: {name: key, annotations: {kubernetes.io/service-account.name: robot}}}";

    async fn rig() -> Rig {
        let rig = Rig::with(1, Outside { signer: Some(Arc::new(Register::default())), ..Outside::default() }).await;
        start(&rig, "PEM");
        rig
    }

    fn read(rig: &Rig, key: &str) -> String {
        let secret = rig.object(Resource::SECRETS, "key").to_value();
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].text()).unwrap()).unwrap()
    }

    #[tokio::test]
    async fn a_token_authenticates_until_its_secret_goes() {
        let rig = rig().await;
        let (account, secret) = (rig.create(ACCOUNT).await, rig.create(SECRET).await);
        assert_eq!([read(&rig, "ca.crt"), read(&rig, "namespace")], ["PEM", "default"]);
        let token = read(&rig, "token");
        let user = |audience| rig.client.api().user_of_token(&token, audience).map(|user| user.name);
        rig.advance(10 * 365 * 24 * 3600).await;
        assert_eq!(user(API_AUDIENCE).unwrap(), "system:serviceaccount:default:robot");
        assert_eq!(user("vault"), None);

        rig.client.delete(&secret).await.unwrap();
        rig.world.settle().await;
        assert!(rig.object(Resource::SERVICE_ACCOUNTS, account.name()).to_value()["secrets"].is_null());
        rig.create(SECRET).await;
        assert_eq!(user(API_AUDIENCE), None);
    }

    #[tokio::test]
    async fn a_secret_does_not_outlast_its_account() {
        let rig = rig().await;
        let early = rig.create(SECRET).await;
        assert!(rig.cache.object(&early.key).is_none());
        let (account, secret) = (rig.create(ACCOUNT).await, rig.create(SECRET).await);
        assert!(rig.cache.object(&secret.key).is_some());
        rig.client.delete(&account).await.unwrap();
        rig.world.settle().await;
        assert!(rig.cache.object(&secret.key).is_none());
    }
}
