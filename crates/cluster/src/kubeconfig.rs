//! Makes a cluster's kubeconfig, and adds its entries to another or takes them out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_model::json::Json;
use coracle_server::Pki;
use serde_json::{Value, json};

const SECTIONS: [&str; 3] = ["clusters", "contexts", "users"];

/// `name` names its cluster, its user and its context.
pub(crate) fn for_admin(name: &str, url: &str, pki: &Pki) -> String {
    let [authority, certificate, key] =
        [&pki.authority.certificate, &pki.admin.certificate, &pki.admin.key].map(|pem| STANDARD.encode(pem));
    let name = Value::from(name);
    format!(
        "apiVersion: v1
kind: Config
current-context: {name}
contexts:
- name: {name}
  context: {{cluster: {name}, user: {name}}}
clusters:
- name: {name}
  cluster:
    server: {url}
    certificate-authority-data: {authority}
users:
- name: {name}
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
"
    )
}

/// Copies the entries of `own` into `config`, and makes its context the current one.
pub fn merge(config: &mut Value, own: &Value) {
    remove(config, own["current-context"].text());
    for section in SECTIONS {
        config.push_to(section, own[section][0].clone());
    }
    for member in ["apiVersion", "kind", "current-context"] {
        config.set(member, own[member].clone());
    }
}

pub fn remove(config: &mut Value, name: &str) {
    for section in SECTIONS {
        if let Some(Value::Array(entries)) = config.get_mut(section) {
            entries.retain(|entry| entry["name"] != name);
        }
    }
    if config["current-context"] == name {
        config.set("current-context", json!(""));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_and_removing_leave_other_entries_alone() {
        let own =
            coracle_model::yaml::parse(for_admin("ours", "https://[::1]:1", &Pki::generate().unwrap()).as_bytes())
                .unwrap();
        let theirs = json!([{"name": "theirs", "user": {"token": "secret"}}]);
        let mut config = json!({"users": theirs, "clusters": null});
        merge(&mut config, &own);
        merge(&mut config, &own);
        assert_eq!((config["users"].items().len(), &config["current-context"]), (2, &json!("ours")));
        remove(&mut config, "ours");
        assert_eq!((&config["users"], &config["clusters"]), (&theirs, &json!([])));
    }
}
