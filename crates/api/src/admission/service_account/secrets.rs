//! Which secrets a pod may refer to: none if it is a mirror, and only its account's if the account insists.

use coracle_model::json::Json;
use serde_json::Value;

const ENFORCED: &str = "kubernetes.io/enforce-mountable-secrets";
const CONTAINERS: [(&str, &str); 3] =
    [("initContainers", "init container"), ("containers", "container"), ("ephemeralContainers", "ephemeral container")];

pub fn refusal_of_mirror(spec: &Value) -> Option<&'static str> {
    let volumes = || spec["volumes"].items().iter();
    let projects = |source: &str| {
        volumes().flat_map(|volume| volume["projected"]["sources"].items()).any(|it| !it[source].is_null())
    };
    let names_secret = |(_, source): (&String, &Value)| {
        ["secretName", "secretRef", "nodePublishSecretRef"].iter().any(|member| !source[member].is_zero())
    };
    if !spec["serviceAccountName"].is_zero() {
        Some("a mirror pod may not reference service accounts")
    } else if !spec["imagePullSecrets"].is_zero()
        || !in_environment(spec).is_empty()
        || volumes().flat_map(Json::members).any(names_secret)
        || projects("secret")
    {
        Some("a mirror pod may not reference secrets")
    } else {
        projects("serviceAccountToken").then_some("a mirror pod may not use ServiceAccountToken volume projections")
    }
}

pub fn are_enforced(annotations: &Value) -> bool {
    matches!(annotations[ENFORCED].text(), "1" | "t" | "T" | "true" | "True" | "TRUE")
}

pub fn refusal_by(account: &Value, spec: &Value) -> Option<String> {
    let lacks = |list: &str, secret: &str| !account[list].items().iter().any(|it| it["name"] == secret);
    let refusal = |reference: String, noun: &str| {
        let account = account["metadata"]["name"].text();
        format!("{reference} is not allowed because service account {account} does not reference that {noun}")
    };
    let in_volumes = spec["volumes"].items().iter().filter_map(|volume| volume["secret"]["secretName"].as_str());
    let mut mounted = in_volumes.map(|secret| ("volume with".to_owned(), secret)).chain(in_environment(spec));
    if let Some((place, secret)) = mounted.find(|(_, secret)| lacks("secrets", secret)) {
        return Some(refusal(format!("{place} secret.secretName={secret:?}"), "secret"));
    }
    let mut pulled = spec["imagePullSecrets"].items().iter().map(|it| it["name"].text()).enumerate();
    let (index, secret) = pulled.find(|(_, secret)| lacks("imagePullSecrets", secret))?;
    Some(refusal(format!("imagePullSecrets[{index}].name={secret:?}"), "imagePullSecret"))
}

/// Each secret that a container's environment reads, after the words for where it does.
fn in_environment(spec: &Value) -> Vec<(String, &str)> {
    let mut found = Vec::new();
    for (list, noun) in CONTAINERS {
        for container in spec[list].items() {
            let place = |how: &str| format!("{noun} {} with {how} referencing", container["name"].text());
            for variable in container["env"].items() {
                let secret = variable["valueFrom"]["secretKeyRef"]["name"].as_str();
                found.extend(secret.map(|secret| (place(&format!("envVar {}", variable["name"].text())), secret)));
            }
            let whole = container["envFrom"].items().iter().filter_map(|it| it["secretRef"]["name"].as_str());
            found.extend(whole.map(|secret| (place("envFrom"), secret)));
        }
    }
    found
}
